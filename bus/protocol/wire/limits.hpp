#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <towpath/core/wait.hpp>

// What a peer can make us hold. docs/protocol.md states each of these.

namespace towpath::protocol {

inline constexpr std::uint16_t version = 1;
inline constexpr std::uint16_t oldest_version = 1;

inline constexpr std::size_t max_name_bytes = 255;
/// Longer reasons are cut, not refused.
inline constexpr std::size_t max_reason_bytes = 1024;
inline constexpr std::size_t max_hello_bytes = 4096;
inline constexpr std::size_t max_control_bytes = std::size_t{64} << 20;
inline constexpr std::size_t largest_message_limit = std::size_t{1} << 30;

/// Of each kind on one bus: publishers, subscriptions, methods.
inline constexpr std::size_t max_handles = 100'000;
/// The rest are for one session, in one direction.
inline constexpr std::size_t max_flows = 250'000;
inline constexpr std::size_t max_type_bytes = std::size_t{32} << 20;
/// Control that the peer has not acknowledged.
inline constexpr std::size_t max_unacknowledged_bytes = 2 * max_control_bytes;
/// What its subscriptions may cost in one step: 1 for each topic compared with a pattern, and
/// `work_per_match` for each that fits.
inline constexpr std::size_t max_matching_work = 32'000'000;
inline constexpr std::size_t work_per_match = 64;
/// Refused matches past this many in one step are not spoken of.
inline constexpr std::size_t max_refusals_told = 16384;

/// Connections that have not said hello, or are being ignored.
inline constexpr std::size_t max_strangers = 4096;
inline constexpr std::size_t max_links_per_session = 16;

inline constexpr Duration shortest_timeout = std::chrono::milliseconds{20};

}  // namespace towpath::protocol
