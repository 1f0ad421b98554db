#pragma once

#include <cstdint>
#include <towpath/core/function.hpp>
#include <towpath/core/wait.hpp>
#include <utility>

#include "runtime/timer_queue.hpp"

namespace towpath::protocol {

class Followup;

/// The protocol's notion of time, which only its driver moves, and the work that waits for it.
class Timers {
 public:
  [[nodiscard]] Time now() const noexcept { return now_; }
  void advance(Time now) noexcept { now_ = std::max(now_, now); }
  /// When `run` next has something to do; `Time::max()` for never.
  [[nodiscard]] Time next() const noexcept { return first_ != nullptr ? now_ : queue_.next(); }
  /// Runs the timers that are due, by time and then in the order of setting, and then the
  /// follow-ups in the order of their requests, until neither is left.
  void run();

 private:
  friend class Followup;
  friend class Timer;

  Time now_;
  detail::TimerQueue queue_;
  Followup* first_ = nullptr;
  Followup* last_ = nullptr;
};

/// Runs its action once after being set. Setting it allocates nothing.
class Timer : private detail::TimerQueue::Entry {
 public:
  Timer(Timers& timers, Function<void()> action) : timers_{&timers}, action_{std::move(action)} {}
  /// An unset timer does not touch its `Timers`, so it may be destroyed on any thread.
  ~Timer() { cancel(); }
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  /// Runs no later than `time`: an earlier setting stands.
  void at(Time time);
  void after(Duration delay) { at(detail::later(timers_->now(), delay)); }
  /// For an action that is sometimes due at once. One that always is, is a `Followup`.
  void at_end_of_step() { at(timers_->now()); }
  void cancel() noexcept {
    if (is_set()) timers_->queue_.remove(*this);
  }
  [[nodiscard]] bool is_set() const noexcept { return is_queued(); }

 private:
  friend class Timers;

  Timers* timers_;
  Function<void()> action_;
  Time due_;
};

/// An action that runs once at the end of the step, however often it was requested. So many inputs
/// lead to one reaction, and an input's handler never re-enters its caller.
class Followup {
 public:
  Followup(Timers& timers, Function<void()> action)
      : timers_{&timers}, action_{std::move(action)} {}
  /// Between steps it does not touch its `Timers`, so it may be destroyed on any thread.
  ~Followup() { cancel(); }
  Followup(const Followup&) = delete;
  Followup& operator=(const Followup&) = delete;

  void request() noexcept;
  void cancel() noexcept;
  [[nodiscard]] bool is_requested() const noexcept { return is_requested_; }

 private:
  friend class Timers;

  Timers* timers_;
  Function<void()> action_;
  bool is_requested_ = false;
  Followup* previous_ = nullptr;
  Followup* next_ = nullptr;
};

}  // namespace towpath::protocol
