#pragma once

#include <cstddef>
#include <string>
#include <thread>
#include <towpath/bus/bus.hpp>

namespace towpath::cli {

/// While it lives, says on stderr whom the bus is waiting for, and shows progress on a terminal.
class Activity {
 public:
  /// Each publisher wants `subscribers`. Leave progress off where data goes to the same terminal.
  Activity(const Bus& bus, std::size_t subscribers, bool with_progress);

 private:
  std::jthread thread_;
};

/// While it lives, asks `give_up` to stop once a publisher has waited for `patience` on end for a
/// consumer that is not there. A consumer that is only slow does not count.
class AbsenceLimit {
 public:
  /// Without `needs_destinations` the publishers have no `min_destinations` or `required_groups`.
  /// Each waits for `subscribers` before its first message.
  AbsenceLimit(const Bus& bus, bool needs_destinations, std::size_t subscribers, Duration patience,
               std::stop_source give_up);

 private:
  std::jthread thread_;
};

/// "waiting for" and whom, if each publisher wants `subscribers`. Empty if it waits for nobody.
[[nodiscard]] std::string whom_it_awaits(const Stats& stats, std::size_t subscribers);

/// False if `stop` came first.
bool pause(Duration time, const std::stop_token& stop);

}  // namespace towpath::cli
