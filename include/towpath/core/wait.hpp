#pragma once

#include <chrono>
#include <stop_token>
#include <utility>

namespace towpath {

/// Every time limit is on the steady clock, so setting the date moves none.
using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;
using Time = Clock::time_point;

namespace detail {

/// `time + span`, or `Time::max()` where that would overflow.
[[nodiscard]] constexpr Time later(Time time, Duration span) noexcept {
  return span > Duration::zero() && time > Time::max() - span ? Time::max() : time + span;
}

/// `span` rounded up, and held within zero and `Duration::max()`.
template <typename Rep, typename Period>
[[nodiscard]] constexpr Duration clamped(std::chrono::duration<Rep, Period> span) noexcept {
  using Seconds = std::chrono::duration<double>;
  if (!(span > span.zero())) return Duration::zero();
  if (Seconds{span} >= Seconds{Duration::max()} - Seconds{1}) return Duration::max();
  return std::chrono::ceil<Duration>(span);
}

}  // namespace detail

/// How long a call may wait: a duration or a steady time, a stop token, or both. The default is
/// for ever, as is any duration too long to represent; zero means "try". A call that can succeed
/// without waiting does so, whatever its `Wait`; otherwise it ends in `timed_out` or `cancelled`.
class Wait {
 public:
  Wait() noexcept = default;
  Wait(std::stop_token stop) noexcept : stop_{std::move(stop)} {}
  /// The duration counts from the start of each call that is given it.
  template <typename Rep, typename Period>
  Wait(std::chrono::duration<Rep, Period> limit, std::stop_token stop = {}) noexcept
      : limit_{detail::clamped(limit)}, stop_{std::move(stop)} {}
  template <typename Span>
  Wait(std::chrono::time_point<Clock, Span> deadline, std::stop_token stop = {}) noexcept
      : limit_{detail::clamped(deadline.time_since_epoch())},
        is_absolute_{true},
        stop_{std::move(stop)} {}

  /// When a wait that starts now would end; `Time::max()` for never.
  [[nodiscard]] Time deadline() const noexcept {
    if (is_absolute_ || limit_ == Duration::max() || is_try()) return Time{limit_};
    return detail::later(Clock::now(), limit_);
  }
  /// This wait with its clock started, to share one limit among several calls.
  [[nodiscard]] Wait started() const noexcept { return {deadline(), stop_}; }
  /// Whether the limit is zero.
  [[nodiscard]] bool is_try() const noexcept { return limit_ == Duration::zero(); }
  [[nodiscard]] const std::stop_token& stop_token() const noexcept { return stop_; }

 private:
  Duration limit_ = Duration::max();
  bool is_absolute_ = false;
  std::stop_token stop_;
};

}  // namespace towpath
