#pragma once

#include <cstddef>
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

/// False if `stop` came first.
bool pause(Duration time, const std::stop_token& stop);

}  // namespace towpath::cli
