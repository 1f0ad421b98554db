#pragma once

#include <optional>
#include <string>
#include <towpath/bus/detail/raw_subscription.hpp>
#include <towpath/bus/message.hpp>
#include <towpath/codecs/detail/message.hpp>
#include <utility>

namespace towpath {

namespace detail {
template <typename T, typename C>
class TopicDecoder;
}

/// A received message, which its publisher keeps until it is settled. Move-only; one thread at a
/// time may use it, and deliveries may be settled in any order.
///
/// The first of `settle`, `retry` and `reject` decides, and the value stays readable afterwards.
/// Destruction settles, except during unwinding or with `manual_settle`, where it is a failed
/// attempt. A delivery of a batch that was never looked at comes again.
template <typename T>
class Delivery {
 public:
  /// The value; for a table, the table itself.
  const T& operator*() const noexcept { return detail::unheld<T>(value()); }
  const T* operator->() const noexcept { return std::addressof(**this); }
  /// The value as it is held, a table as its `Flat`. Move it out to keep it beyond the delivery.
  [[nodiscard]] Held<T>& value() & noexcept { return lease_.mark_read(), value_; }
  [[nodiscard]] const Held<T>& value() const& noexcept { return lease_.mark_read(), value_; }
  [[nodiscard]] Held<T> value() && { return std::move(value()); }
  /// Valid until this delivery is moved or destroyed.
  [[nodiscard]] MessageInfo info() const noexcept {
    lease_.mark_read();
    return {lease_.run(), lease_.run().begin};
  }

  /// It was handled.
  void settle() { lease_.settle(); }
  /// This attempt failed. The message comes again after the back-off, or after `pause`. In a loop
  /// those behind it wait; in a drain with several lanes, only those of its key.
  void retry() { lease_.retry(std::nullopt); }
  void retry(Duration pause) { lease_.retry(pause); }
  /// It cannot be handled: the publisher is told `reason`, and nobody tries again.
  void reject(std::string reason) { lease_.fail({Errc::rejected, std::move(reason)}); }

 private:
  template <typename, typename>
  friend class detail::TopicDecoder;
  template <typename, typename>
  friend class detail::TopicSource;

  Delivery(detail::Lease lease, Held<T> value)
      : lease_{std::move(lease)}, value_{std::move(value)} {}

  detail::Lease lease_;
  Held<T> value_;
  /// What a drain's handler was given, which a coroutine refers to until it ends.
  std::optional<MessageInfo> lent_info_;
};

}  // namespace towpath
