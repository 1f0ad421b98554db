#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "support/compare.hpp"

// Each run has a new folder under TMPDIR, which must be on the disk that is to be measured.

namespace bench {

using StoreClock = std::chrono::steady_clock;

inline double seconds_since(StoreClock::time_point start) {
  return std::chrono::duration<double>{StoreClock::now() - start}.count();
}

/// Calls `send_some`, which returns a count of messages, for half a second, and then `finish`.
template <typename SendSome, typename Finish>
double messages_a_second(SendSome send_some, Finish finish) {
  const StoreClock::time_point start = StoreClock::now();
  std::uint64_t count = 0;
  while (seconds_since(start) < 0.5) count += send_some();
  finish(count);
  return static_cast<double>(count) / seconds_since(start);
}

/// Until a pool in another process has settled the last message.
double through_store(std::size_t size);
/// The others only write, unless their name says more.
std::vector<Side> store_peers(std::size_t size);

/// The median time in microseconds for one 64-byte message.
double lone_send_stored();
double lone_write_and_sync();

/// Fills a store for an absent group, kills its producer, opens it and drains it. Prints the time
/// to open, and each process's peak memory.
void report_backlog(std::uint64_t gigabytes);

/// The processes that those start.
void run_store_role(const std::vector<std::string>& words);

}  // namespace bench
