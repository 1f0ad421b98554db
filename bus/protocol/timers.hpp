#pragma once

#include <cstdint>
#include <map>
#include <towpath/core/function.hpp>
#include <towpath/core/wait.hpp>
#include <utility>

namespace towpath::protocol {

class Timer;

/// The protocol's notion of time, which only its driver moves.
class Timers {
 public:
  [[nodiscard]] Time now() const noexcept { return now_; }
  void advance(Time now) noexcept { now_ = std::max(now_, now); }
  /// When the first timer is due; `Time::max()` if none is set.
  [[nodiscard]] Time next() const noexcept;
  /// Runs what is due, also what becomes so meanwhile, in the order of time and then of setting.
  void run();

 private:
  friend class Timer;
  using Queue = std::multimap<Time, Timer*>;

  Time now_;
  Queue queue_;
};

/// Runs its action once after being set. It is also how work is put off to the end of a step, so
/// that many inputs lead to one reaction. Setting it again allocates nothing.
class Timer {
 public:
  Timer(Timers& timers, Function<void()> action) : timers_{&timers}, action_{std::move(action)} {}
  /// An unset timer does not touch its `Timers`, so it may be destroyed on any thread.
  ~Timer() { cancel(); }
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  /// Runs no later than `time`: an earlier setting stands.
  void at(Time time);
  void after(Duration delay) { at(detail::later(timers_->now(), delay)); }
  void at_end_of_step() { at(timers_->now()); }
  void cancel() noexcept;
  [[nodiscard]] bool is_set() const noexcept { return is_set_; }

 private:
  friend class Timers;

  Timers* timers_;
  Function<void()> action_;
  bool is_set_ = false;
  Timers::Queue::iterator place_;
  Timers::Queue::node_type spare_;
};

}  // namespace towpath::protocol
