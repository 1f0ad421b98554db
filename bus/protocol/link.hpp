#pragma once

#include <cstddef>
#include <cstdint>
#include <towpath/core/bytes.hpp>

// What the protocol and whatever carries it have in common.

namespace towpath::protocol {

/// One connection. Packets on it arrive whole and in order until it breaks; an id is never reused.
using LinkId = std::uint64_t;

/// The link from a bus to itself. A transport counts from 1.
inline constexpr LinkId self_link = 0;

/// No part of a packet is longer.
inline constexpr std::size_t max_part_bytes = (std::size_t{1} << 20) + (std::size_t{256} << 10);

/// One frame: `head` alone, or two ZeroMQ parts if there is a `body`. Received parts are aligned
/// to 8.
struct Packet {
  SharedBytes head = {};
  SharedBytes body = {};
  /// The receiver should see it without waiting for those behind it to arrive.
  bool ends_burst = false;
  /// On a received packet: it came through shared memory.
  bool is_from_memory = false;
  /// The body still lies in the sender's memory, where the sender could change it.
  bool is_body_lent = false;
};

}  // namespace towpath::protocol
