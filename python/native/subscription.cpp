#include "subscription.hpp"

#include "arguments.hpp"
#include "bus.hpp"
#include "object.hpp"
#include "stats.hpp"
#include "waiting.hpp"

namespace towpath::python {
namespace {

using detail::Poll;

/// Peers choose how many types there are.
constexpr std::size_t most_writer_types = 256;

std::shared_ptr<Subscribing> subscribe(py::object owner, const BusHandle& bus, py::handle pattern,
                                       std::shared_ptr<Codec> codec, const py::dict& options,
                                       bool is_tap) {
  const Options given{options};
  SubscriptionOptions chosen{.manual_settle = true};
  given.read("budget_bytes", chosen.budget_bytes);
  given.read("producers", chosen.producers);
  given.read("limits", chosen.limits);
  if (!is_tap) {
    given.read("group", chosen.group);
    given.read("drop_oldest", chosen.drop_oldest);
    given.read("prefetch", chosen.prefetch);
    given.read("attempts", chosen.attempts);
    given.read("retry_delay", chosen.retry_delay);
    given.read("settle_within", chosen.settle_within);
    given.read("start", chosen.start);
  }
  auto raw = std::make_unique<detail::RawSubscription>(bus.engine(), text_of(pattern, "pattern"),
                                                       codec ? codec->type() : WireType{},
                                                       std::move(chosen), is_tap);
  return std::make_shared<Subscribing>(std::move(owner), std::move(raw), std::move(codec));
}

/// Leases that go back untried, unless they are moved out.
struct Taken {
  ~Taken() {
    for (detail::Lease& lease : leases) lease.give_back();
  }
  std::vector<detail::Lease> leases;
};

/// A list of deliveries: empty at the end, and `None` if the time ran out. `attempt` does not wait,
/// and may run without the GIL.
py::object take(const std::shared_ptr<Subscribing>& from, py::handle timeout, std::uintptr_t task,
                bool is_drained, const std::function<Poll(std::vector<detail::Lease>&)>& attempt) {
  const Wait wait = wait_of(timeout);
  py::list deliveries;
  while (deliveries.empty()) {
    Taken taken;
    Poll poll = Poll::empty;
    const auto has_answer = [&] { return (poll = attempt(taken.leases)) != Poll::empty; };
    if (!has_answer() && !wait_for(*from->raw().readable(), wait, has_answer)) return py::none{};
    if (poll == Poll::ended) break;
    bool is_held_up = false;
    for (auto lease = taken.leases.begin(); lease != taken.leases.end() && !is_held_up; ++lease) {
      const py::object delivery =
          deliver(from, std::move(*lease), {.task = task}, is_drained, is_held_up);
      if (delivery) deliveries.append(delivery);
    }
  }
  return deliveries;
}

using Shared = const std::shared_ptr<Subscribing>&;

py::object take_one(Shared self, py::handle timeout) {
  return take(self, timeout, 0, false, [&](std::vector<detail::Lease>& leases) {
    detail::Lease lease;
    const Poll poll = self->raw().take(lease, detail::Borrower::receiver);
    if (poll == Poll::ready) leases.push_back(std::move(lease));
    return poll;
  });
}

py::object take_batch(Shared self, std::size_t most, py::handle patience, py::handle timeout) {
  const Duration longest = duration_of(patience, "patience");
  return take(self, timeout, 0, false, [&](std::vector<detail::Lease>& leases) {
    return self->raw().take_batch(leases, most, longest);
  });
}

py::object take_for(Shared self, const Lanes& lanes, std::uintptr_t task, py::handle timeout) {
  return take(self, timeout, task, true, [&](std::vector<detail::Lease>& leases) {
    if (lanes.is_stopped()) return Poll::ended;
    const Poll poll = self->raw().take_for(lanes.draining(), leases);
    if (poll == Poll::ready) lanes.wake_others(self->raw());
    return poll;
  });
}

}  // namespace

const std::shared_ptr<Codec>& Subscribing::codec_for(const detail::Run& run) {
  if (codec_) return codec_;
  const std::shared_ptr<const WireType>& type = run.origin->type;
  if (const auto known = writers_.find(type); known != writers_.end()) return known->second;
  if (writers_.size() == most_writer_types) writers_.clear();
  return writers_.emplace(type, std::make_shared<Codec>(*type)).first->second;
}

Result<py::object> Subscribing::decode(const detail::Run& run, std::uint32_t index) {
  const detail::Batch& batch = *run.batch;
  if (batch.is_detached && batch.is_deflated()) {
    if (Status done = without_gil([&] { return batch.inflate(); }); !done) return done.error();
  }
  const detail::Received message{batch.payload(index), batch.body().owner(), raw_->limits()};
  if (codec_) return codec_->decode(message);
  // Decoding may let another thread run, which could forget this writer's codec.
  return std::shared_ptr { codec_for(run) } -> decode(message);
}

Lanes::Lanes(std::shared_ptr<Subscribing> from, std::size_t count, std::size_t batch)
    : from_{std::move(from)}, draining_{.lanes = count, .batch = batch} {
  from_->raw().add_drain(draining_);
}

void Lanes::stop() {
  is_stopped_ = true;
  if (from_) from_->raw().readable()->notify_all();
}

void Lanes::end() {
  stop();
  if (const std::shared_ptr<Subscribing> from = std::move(from_)) {
    from->raw().remove_drain(draining_);
  }
}

void bind_subscription(py::module_& module) {
  bind_delivery(module);
  bind_loop(module);
  py::class_<Lanes, std::shared_ptr<Lanes>>{module, "Lanes"}
      .def(py::init<std::shared_ptr<Subscribing>, std::size_t, std::size_t>())
      .def("stop", &Lanes::stop)
      .def("end", &Lanes::end);
  py::class_<Subscribing, std::shared_ptr<Subscribing>>{module, "Subscription"}
      .def(py::init(&subscribe))
      .def("loop",
           [](Shared self, std::shared_ptr<Lanes> lanes, std::uintptr_t task) {
             py::object made = Class<Loop>::make();
             Class<Loop>::of(made).open(self, std::move(lanes), task);
             return made;
           })
      .def("take_one", &take_one)
      .def("take_batch", &take_batch)
      .def("take_for", &take_for)
      .def("columns",
           [](Shared self, py::handle delivery) {
             if (Py_TYPE(delivery.ptr()) != Class<Delivered>::type) {
               throw wrong_type("each item of a batch", "a Delivery", delivery);
             }
             return std::shared_ptr {
               self->codec_for(Class<Delivered>::of(delivery).run)
             } -> columns();
           })
      .def("notice", [](Shared self) { return next_notice(self->raw().readable()); })
      .def("leave", [](Shared self) { return Pending{self->raw().leave()}; })
      .def("check_outcome", [](Shared self) { checked(self->raw().outcome()); })
      .def("stats", [](Shared self) { return to_python(self->raw().stats()); });
  module.def("abandon", [](py::handle bus, std::uintptr_t task, bool is_leaving) {
    break_off_loops(bus, {.task = task});
    abandon_deliveries(bus, {.task = task}, is_leaving);
  });
}

}  // namespace towpath::python
