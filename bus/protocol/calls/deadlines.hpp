#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "protocol/timers.hpp"

namespace towpath::protocol {

/// The base of whatever `Deadlines` holds.
class Timed {
  friend class Deadlines;
  static constexpr std::size_t nowhere = std::numeric_limits<std::size_t>::max();
  std::size_t place_ = nowhere;
  bool is_in_heap_ = false;
};

/// Many times behind one timer. Most calls end long before theirs, so an entry allocates nothing,
/// is not sorted until the timer has run, and leaves the timer set when it is removed.
class Deadlines {
 public:
  /// `on_due` gets an entry that has been removed.
  Deadlines(Timers& timers, Function<void(Timed&)> on_due)
      : timers_{timers}, on_due_{std::move(on_due)}, timer_{timers, [this] { run(); }} {}

  /// Replaces any time that `entry` had. `Time::max()` is never.
  void set(Timed& entry, Time due);
  void remove(Timed& entry) noexcept;
  /// Once it is empty, lets it be destroyed on any thread.
  void stop() noexcept { timer_.cancel(); }

 private:
  struct Slot {
    Time due;
    Timed* entry;
  };
  void run();
  /// Puts `slot` where it belongs, starting from the vacant `place`.
  void settle(std::size_t place, Slot slot) noexcept;

  Timers& timers_;
  Function<void(Timed&)> on_due_;
  Timer timer_;
  std::vector<Slot> unsorted_;
  std::vector<Slot> heap_;
};

}  // namespace towpath::protocol
