#pragma once

#include <cstdint>
#include <map>
#include <towpath/core/error.hpp>

namespace towpath::simulation {

struct CallTally {
  std::uint64_t seeds = 0;
  std::map<Errc, std::uint64_t> outcomes;
};

/// Callers and servers under every fault, with cancels, deadlines, streams, retries and servers
/// that close. Throws unless each call has one outcome that is true of it, runs no more often than
/// allowed, and calls succeed again afterwards.
void simulate_calls(std::uint64_t seed, CallTally& tally);

}  // namespace towpath::simulation
