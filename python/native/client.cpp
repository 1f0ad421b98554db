#include <stop_token>

#include "arguments.hpp"
#include "bus.hpp"
#include "codec.hpp"
#include "stream.hpp"
#include "waiting.hpp"

namespace towpath::python {
namespace {

/// A reply as it arrived. It is decoded by the thread that asks for it, which has the GIL.
struct RawReply {
  SharedBytes bytes;
  SharedBytes headers;
  Duration queue_time;
  Duration run_time;
  std::string server;
};

void keep_reply(detail::FutureCore& future, const void* /*codec*/,
                const detail::ArrivedReply& reply) {
  const detail::Received& message = reply.message;
  static_cast<detail::FutureState<RawReply>&>(future).resolve(
      RawReply{message.owner ? SharedBytes{message.owner, message.bytes}
                             : SharedBytes::copy_of(message.bytes),
               reply.headers, reply.queue_time, reply.run_time, reply.server});
}

/// Cancels a call with streams. The library does so when they are dropped, which in Python may be
/// much later.
struct Canceller {
  std::stop_source source;
};

class Calling {
 public:
  Calling(const BusHandle& bus, py::handle name, std::shared_ptr<Codec> request,
          std::shared_ptr<Codec> reply, bool streams_requests, bool streams_replies,
          const py::dict& options)
      : request_{std::move(request)},
        reply_{std::move(reply)},
        type_{request_->type(), reply_->type(), streams_requests, streams_replies} {
    const Options given{options};
    given.read("max_calls", options_.max_calls);
    given.read("budget_bytes", options_.budget_bytes);
    given.read("attempts", options_.attempts);
    given.read("retry_delay", options_.retry_delay);
    given.read("stream_window_bytes", options_.stream_window_bytes);
    given.read("limits", options_.limits);
    raw_.emplace(bus.engine(), text_of(name, "method"), type_, options_, nullptr, true);
  }

  Pending start(py::handle value, const py::tuple& given, py::handle timeout,
                bool with_info) const {
    Message request;
    request_->encode(value, request);
    const std::optional<Headers> headers = headers_from(given);
    const Wait wait = wait_of(timeout);
    auto* const state = new detail::ReplyState<RawReply>;
    Future<RawReply> reply = detail::adopt(state);
    raw_->call(request.encoded(), or_null(headers), wait, {detail::FutureRef{state}, keep_reply},
               state->call);
    return pending(std::move(reply), with_info);
  }

  /// The stream of requests or `None`; the stream of replies or a `Pending`; and a `Canceller`.
  py::tuple open(py::handle value, const py::tuple& given, py::handle timeout) const {
    Message request;
    if (!type_.streams_requests) request_->encode(value, request);
    const std::optional<Headers> headers = headers_from(given);
    Canceller canceller;
    const Wait wait{wait_of(timeout).deadline(), canceller.source.get_token()};
    Future<RawReply> reply;
    detail::ReplySlot slot;
    if (!type_.streams_replies) {
      reply = detail::adopt(new detail::ReplyState<RawReply>);
      slot = {detail::FutureRef{detail::Access::core(reply)}, keep_reply};
    }
    const detail::OpenedStreams ends =
        raw_->open(request.encoded(), or_null(headers), wait, std::move(slot));
    return py::make_tuple(type_.streams_requests ? py::cast(Stream{ends.requests}) : py::none{},
                          type_.streams_replies ? py::cast(Stream{ends.replies})
                                                : py::cast(pending(std::move(reply), false)),
                          std::move(canceller));
  }

  [[nodiscard]] Pending wait_for_server(py::handle timeout) const {
    return {raw_->wait_for_server_async(wait_of(timeout)),
            [](const MethodType& /*type*/) { return py::none{}; }};
  }

 private:
  [[nodiscard]] Pending pending(Future<RawReply> future, bool with_info) const {
    return {std::move(future),
            [codec = reply_, limits = options_.limits, with_info](const RawReply& reply) {
              py::object value =
                  checked(codec->decode({reply.bytes.view(), reply.bytes.owner(), limits}));
              if (!with_info) return value;
              return call(record_class("Response"),
                          {value, user_headers(detail::read_headers(reply.headers)),
                           py::float_{seconds_of(reply.queue_time)},
                           py::float_{seconds_of(reply.run_time)}, to_str(reply.server)});
            }};
  }

  std::shared_ptr<Codec> request_;
  std::shared_ptr<Codec> reply_;
  MethodType type_;
  ClientOptions options_;
  std::optional<detail::RawClient> raw_;
};

}  // namespace

void bind_client(py::module_& module) {
  py::class_<Canceller>{module, "Canceller"}.def(
      "cancel", [](Canceller& self) { self.source.request_stop(); });
  py::class_<Calling>{module, "Client"}
      .def(py::init<const BusHandle&, py::handle, std::shared_ptr<Codec>, std::shared_ptr<Codec>,
                    bool, bool, const py::dict&>())
      .def("start", &Calling::start)
      .def("open", &Calling::open)
      .def("wait_for_server", &Calling::wait_for_server);
}

}  // namespace towpath::python
