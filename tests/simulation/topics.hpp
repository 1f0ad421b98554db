#pragma once

#include <cstdint>

namespace towpath::simulation {

/// Draws buses, publishers, subscriptions and faults from `seed`, and runs them. Throws at the
/// first step that breaks a topic promise, or if anything is stuck once the faults have stopped.
void simulate_topics(std::uint64_t seed);

}  // namespace towpath::simulation
