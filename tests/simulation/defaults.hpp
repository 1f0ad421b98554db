#pragma once

#include <cstdint>

namespace towpath::simulation {

/// A way in which the first release lost messages, put back to show that the oracle notices.
enum class Regression {
  none,
  no_roll_call,
  three_attempts,
  group_timeout,
  no_resuming,
  no_key_order
};

/// Services that set no option, through late starts, restarts, kills, pauses, outages and sick
/// members. Throws unless every group that was running or known handles every message.
void simulate_defaults(std::uint64_t seed, Regression regression = Regression::none);

}  // namespace towpath::simulation
