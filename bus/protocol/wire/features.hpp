#pragma once

#include <cstdint>

// The bits of `Hello.features`. An addition is used on a session only if both ends have its bit.

namespace towpath::protocol {

/// Data with times and with gaps in its numbers, failed attempts, resuming, trials and `Forget`.
inline constexpr std::uint64_t feature_delivery = 1;
/// Frames in pieces, acknowledgements of part of a frame, and more slots for fragments.
inline constexpr std::uint64_t feature_pace = 2;
/// Only relays set it, so a session that has it joins two of them.
inline constexpr std::uint64_t feature_between_relays = 4;
/// `Relaying`, and what a relay says of the buses beyond it.
inline constexpr std::uint64_t feature_relay = 8;
/// `Grant`, `Denied` and `NextKey`.
inline constexpr std::uint64_t feature_rights = 16;
/// A stream's items in batches.
inline constexpr std::uint64_t feature_item_batches = 64;

inline constexpr std::uint64_t all_features =
    feature_delivery | feature_pace | feature_relay | feature_rights | feature_item_batches;

}  // namespace towpath::protocol
