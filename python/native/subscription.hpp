#pragma once

// A subscription, its loops and its deliveries. The GIL guards all of it.
//
// A loop claims a slice of messages at a time, as a drain's lane does in C++, so going on to the
// next takes no lock. Only a delivery that is given an outcome of its own needs a lease.

#include <atomic>
#include <map>
#include <thread>
#include <towpath/bus/detail/raw_subscription.hpp>

#include "codec.hpp"

namespace towpath::python {

/// Who has a loop or a delivery, so that a bus's closer does not wait for itself.
struct Holder {
  std::thread::id thread = std::this_thread::get_id();
  /// The `id` of an asyncio task, or 0.
  std::uintptr_t task = 0;

  /// Whether it cannot go on while `closer` waits.
  [[nodiscard]] bool is_held_up_by(const Holder& closer) const noexcept {
    return thread == closer.thread && (task == 0 || closer.task == 0 || task == closer.task);
  }
};

class Subscribing {
 public:
  /// `bus` is Python's, which stays open for as long. Without `codec`, each writer's type is used.
  Subscribing(py::object bus, std::unique_ptr<detail::RawSubscription> raw,
              std::shared_ptr<Codec> codec)
      : bus_{std::move(bus)}, raw_{std::move(raw)}, codec_{std::move(codec)} {}

  [[nodiscard]] detail::RawSubscription& raw() const noexcept { return *raw_; }
  [[nodiscard]] bool belongs_to(py::handle bus) const noexcept { return bus_.is(bus); }
  [[nodiscard]] const std::shared_ptr<Codec>& codec_for(const detail::Run& run);
  /// As `Codec::decode`.
  [[nodiscard]] Result<py::object> decode(const detail::Run& run, std::uint32_t index);

  /// How many loops there are outside drains.
  std::size_t loops = 0;

 private:
  py::object bus_;
  std::unique_ptr<detail::RawSubscription> raw_;
  std::shared_ptr<Codec> codec_;
  std::map<std::shared_ptr<const WireType>, std::shared_ptr<Codec>> writers_;
};

/// The lanes of one drain, which the subscription knows of until `end`.
class Lanes {
 public:
  Lanes(std::shared_ptr<Subscribing> from, std::size_t count, std::size_t batch);
  ~Lanes() { end(); }
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;

  /// Each lane ends when it next asks for work.
  void stop();
  void end();
  [[nodiscard]] bool is_stopped() const noexcept { return is_stopped_; }
  [[nodiscard]] const detail::Draining& draining() const noexcept { return draining_; }
  /// For a lane that has found work: the others are not told of what is left beside it.
  void wake_others(detail::RawSubscription& raw) const noexcept {
    if (draining_.lanes > 1 && raw.has_more()) raw.readable()->notify_all();
  }

 private:
  std::shared_ptr<Subscribing> from_;  // null once ended
  detail::Draining draining_;
  std::atomic<bool> is_stopped_{false};  // read by lanes that wait
};

class Loop;

/// What `towpath.Delivery` holds. Until it has an outcome it has either a `loop` or a `lender`.
struct Delivered {
  Delivered() = default;
  ~Delivered();
  Delivered(const Delivered&) = delete;
  Delivered& operator=(const Delivered&) = delete;

  /// With the subscription, which must not be the last to hold its bus while the lease is open.
  struct Duty {
    std::shared_ptr<Subscribing> lender;
    detail::Lease lease;
    detail::Lease* operator->() noexcept { return &lease; }
  };

  /// The duty to give its outcome, which is empty if that was given. With `may_come_again`, no more
  /// is started of its loop's claim.
  [[nodiscard]] Duty take_duty(bool may_come_again);
  /// A failed attempt, which was not its holder's choice.
  void abandon();

  py::object value;
  detail::Run run;
  std::uint32_t index = 0;

  Loop* loop = nullptr;  // whose claim it is the current message of
  std::shared_ptr<Subscribing> lender;
  detail::Lease lease;
  Holder holder;
  bool is_drained = false;
  bool is_unread = false;
  bool was_abandoned = false;
};

/// A `towpath.Delivery` for a lease; null if that does not decode, and was refused. Then
/// `holds_up` says whether those behind it must wait.
[[nodiscard]] py::object deliver(const std::shared_ptr<Subscribing>& from, detail::Lease lease,
                                 const Holder& holder, bool is_drained, bool& holds_up);

class Loop {
 public:
  Loop() = default;
  ~Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  /// `lanes` is null outside a drain.
  void open(std::shared_ptr<Subscribing> from, std::shared_ptr<Lanes> lanes, std::uintptr_t task);
  /// Settles the last delivery and returns the next: `None` if the time ran out, and null at the
  /// end. Throws at the end if messages may be missing.
  [[nodiscard]] py::object next(const Wait& wait);
  /// Settles the last delivery, and gives back the rest of the claim.
  void rest();
  /// Abandons the last delivery, and gives back the rest of the claim.
  void break_off();
  [[nodiscard]] detail::Lease lend_current(bool rests);

  [[nodiscard]] bool is_held_up_by(py::handle bus, const Holder& closer) const noexcept;

 private:
  void settle_current();
  detail::Poll attempt(detail::Lease& lease, bool has_company);
  py::object deliver_claimed();
  void close();

  std::shared_ptr<Subscribing> from_;  // null once it has ended
  std::shared_ptr<Lanes> lanes_;
  std::unique_ptr<detail::Claim> claim_;
  py::object current_;
  Holder holder_;
  bool is_busy_ = false;  // in `next`, where other threads may run
};

/// Abandons what `closer` has of the bus's messages. Those from `receive` may have been passed to
/// another thread, and are left unless `is_leaving`.
void abandon_deliveries(py::handle bus, const Holder& closer, bool is_leaving);
void break_off_loops(py::handle bus, const Holder& closer);

void bind_delivery(py::module_& module);
void bind_loop(py::module_& module);

}  // namespace towpath::python
