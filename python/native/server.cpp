#include <thread>
#include <towpath/runtime/thread_pool.hpp>

#include "arguments.hpp"
#include "bus.hpp"
#include "codec.hpp"
#include "stats.hpp"
#include "stream.hpp"
#include "waiting.hpp"

namespace towpath::python {
namespace {

using detail::Answer;

/// A server, and the threads of its handler if it has any.
struct Offer {
  std::optional<ThreadPool> pool;
  std::optional<detail::RawServer> raw;
};

class Serving {
 public:
  /// With a `handler`, which takes an `Answer`, calls run on threads. Without, they wait for
  /// `take`.
  Serving(const BusHandle& bus, py::handle name, const Codec& request, const Codec& reply,
          bool streams_requests, bool streams_replies, py::handle handler,
          const py::dict& options) {
    const Options given{options};
    ServerOptions chosen;
    given.read("max_calls", chosen.max_calls);
    given.read("budget_bytes", chosen.budget_bytes);
    given.read("concurrency", chosen.concurrency);
    given.read("stream_window_bytes", chosen.stream_window_bytes);
    given.read("limits", chosen.limits);
    std::optional<AnyExecutor> executor;
    detail::CallHandler run;
    if (!handler.is_none()) {
      executor = offer_->pool.emplace(
          ThreadPoolOptions{.threads = chosen.concurrency, .name = "towpath-py"});
      run = [handler = share(handler)](Answer& answer) {
        with_gil([&] { call(handler.get(), {py::cast(std::move(answer))}); });
      };
    }
    offer_->raw.emplace(bus.engine(), text_of(name, "method"),
                        MethodType{request.type(), reply.type(), streams_requests, streams_replies},
                        chosen, std::move(executor), std::move(run));
  }
  /// Destroying an offer waits for its running handlers, however long they take.
  ~Serving() {
    if (has_exited() || raw().close(no_wait).code() != Errc::timed_out) {
      dispose(std::move(offer_));
    } else {
      std::thread{[last = std::move(offer_)] {}}.detach();
    }
  }
  Serving(const Serving&) = delete;
  Serving& operator=(const Serving&) = delete;

  [[nodiscard]] detail::RawServer& raw() const noexcept { return *offer_->raw; }

  /// A list of one call: empty once the method is withdrawn, and `None` if there is none yet.
  [[nodiscard]] py::object take() const {
    std::optional<Result<Answer>> taken = raw().take();
    if (!taken) return py::none{};
    py::list calls;
    if (*taken) calls.append(py::cast(std::move(**taken)));
    return calls;
  }

  /// The blocking form runs here, since from the method's own handler it must not wait.
  [[nodiscard]] py::object close(py::handle timeout, bool is_async) const {
    if (is_async) return py::cast(Pending{raw().close_async(wait_of(timeout))});
    checked(
        block_repeatable(wait_of(timeout), [&](const Wait& wait) { return raw().close(wait); }));
    return py::none{};
  }

 private:
  std::shared_ptr<Offer> offer_ = std::make_shared<Offer>();
};

/// A list of the request; empty if it does not decode, and the call has failed.
py::list read_request(const Answer& self, Codec& codec) {
  py::list found;
  if (const Result<py::object> request = codec.decode(self.request())) {
    found.append(*request);
  } else {
    self.refuse(request.error());
  }
  return found;
}

// Nobody is left to tell if the caller has gone, so what `respond` says is dropped.
void respond(const Answer& self, Codec& codec, py::handle value) {
  Message reply;
  codec.encode(value, reply);
  static_cast<void>(self.respond(reply.encoded()));
}

/// Ready when the call is stopped or answered.
Pending call_ended(const Answer& self) {
  Promise<void> promise;
  Future<void> future = promise.future();
  self.context().on_cancel([promise = std::move(promise)] { promise.set_value(); });
  return Pending{std::move(future)};
}

py::object time_left(const Answer& self) {
  const Time deadline = self.context().deadline();
  if (deadline == Time::max()) return py::none{};
  return py::float_{seconds_of(std::max(deadline - Clock::now(), Duration::zero()))};
}

py::tuple call_facts(const Answer& self) {
  const CallContext& context = self.context();
  const Headers headers = context.headers();
  return py::make_tuple(user_headers(headers), to_str(headers.traceparent), to_str(context.peer()),
                        to_str(context.peer_key()));
}

}  // namespace

void bind_server(py::module_& module) {
  py::class_<Answer>{module, "Answer"}
      .def("request", &read_request)
      .def("stream", [](const Answer& self) { return Stream{self.stream()}; })
      .def("respond", &respond)
      .def("fail",
           [](const Answer& self, py::handle why) { static_cast<void>(self.fail(to_error(why))); })
      .def("ended", &call_ended)
      .def("is_stopped", [](const Answer& self) { return self.context().stop_requested(); })
      .def("time_left", &time_left)
      .def("facts", &call_facts)
      .def("set_reply_headers", [](const Answer& self, const py::tuple& headers) {
        checked(self.context().set_reply_headers(headers_from(headers).value_or(Headers{})));
      });
  py::class_<Serving>{module, "Server"}
      .def(py::init<const BusHandle&, py::handle, const Codec&, const Codec&, bool, bool,
                    py::handle, const py::dict&>())
      .def("take", &Serving::take)
      .def("notice", [](const Serving& self) { return next_notice(self.raw().changed()); })
      .def("close", &Serving::close)
      .def("stats", [](const Serving& self) { return to_python(self.raw().stats()); });
}

}  // namespace towpath::python
