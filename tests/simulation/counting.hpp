#pragma once

#include <cstdint>

namespace towpath::simulation {

/// Three buses count to each other through faults. Throws if a number is skipped or repeated within
/// a session, or if sessions are not all up and steady once the faults have stopped.
void simulate_sessions(std::uint64_t seed);

}  // namespace towpath::simulation
