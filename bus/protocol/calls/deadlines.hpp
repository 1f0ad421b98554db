#pragma once

#include "protocol/timers.hpp"

namespace towpath::protocol {

/// The base of whatever `Deadlines` holds.
using Timed = detail::TimerQueue::Entry;

/// The deadlines of many calls behind one timer. Most calls end long before theirs, so an entry is
/// not sorted until the timer has run, and leaves the timer set when it is removed.
class Deadlines {
 public:
  /// `on_due` gets an entry that has been removed.
  Deadlines(Timers& timers, Function<void(Timed&)> on_due)
      : timers_{timers}, on_due_{std::move(on_due)}, timer_{timers, [this] { run(); }} {}

  /// Replaces any time that `entry` had. `Time::max()` is never.
  void set(Timed& entry, Time due) {
    remove(entry);
    if (due == Time::max()) return;
    if (due < queue_.next()) timer_.at(due);
    queue_.add_unsorted(entry, due);
  }
  void remove(Timed& entry) noexcept { queue_.remove(entry); }
  /// For good, once it is empty. It may then be destroyed on any thread.
  void stop() noexcept { timer_.cancel(); }

 private:
  void run() {
    while (Timed* const entry = queue_.take_due(timers_.now())) on_due_(*entry);
    timer_.at(queue_.next());
  }

  Timers& timers_;
  Function<void(Timed&)> on_due_;
  Timer timer_;  // set for no later than `queue_.next()`
  detail::TimerQueue queue_;
};

}  // namespace towpath::protocol
