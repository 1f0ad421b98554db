#pragma once

#include <chrono>
#include <towpath/core/wait.hpp>

// The times in docs/delivery.md that more than one part of a topic goes by.

namespace towpath::protocol {

/// How long the two ends of a flow wait for each other after a silence has ended their session.
inline constexpr Duration longest_silence = std::chrono::minutes{1};
/// How long a bus runs one trial of suspects before it lets another begin.
inline constexpr Duration longest_trial = std::chrono::seconds{30};
/// How long a wait lasts before an event explains it. Later events come at doubling intervals.
inline constexpr Duration first_stall = std::chrono::seconds{10};
inline constexpr Duration longest_between_events = std::chrono::minutes{30};

}  // namespace towpath::protocol
