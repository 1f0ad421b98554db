#pragma once

#include <span>
#include <towpath/core/error.hpp>
#include <vector>

#include "protocol/link.hpp"
#include "transport/zeromq/socket.hpp"

// A ZeroMQ message is a burst of packets: a head and a body for each, where only the last may lack
// its body. A burst wakes each thread on its way once, which is most of what a packet costs.

namespace towpath::transport {

using Burst = std::span<const protocol::Packet>;

inline constexpr std::size_t packets_per_burst = 16;

/// As many of the first of `packets` as go in one message.
[[nodiscard]] Burst first_burst(std::span<const protocol::Packet> packets) noexcept;

/// False if the connection is gone.
[[nodiscard]] bool send_burst(Socket& socket, Burst burst);

/// Reads the rest of the message that `part` begins, and appends its packets. False, with nothing
/// appended, if it has too many parts.
[[nodiscard]] bool receive_burst(Socket& socket, zmq::message_t& part,
                                 std::vector<protocol::Packet>& packets);

[[nodiscard]] Error too_many_parts();
[[nodiscard]] Error connection_broke();

}  // namespace towpath::transport
