#pragma once

#include <memory>
#include <optional>
#include <span>

#include "transport/shm/link.hpp"

// How two buses that meet over ipc come to share memory.
//
// libzmq cannot pass descriptors, so the dialler first connects by itself, makes ZeroMQ's handshake
// and sends one message, the *knock*. The listener writes a link's file and socket straight to that
// connection, which then closes. So whoever can reach the socket file can share memory, from any
// container, and there is no second address.
//
// Any other answer is a refusal, and the dialler then connects with libzmq. To a listener that does
// not know it, the knock is a heartbeat without a session, which it quietly answers with a reset.

namespace towpath::transport::shm {

[[nodiscard]] Packet knock();
[[nodiscard]] bool is_knock(std::span<const Packet> burst);

/// For a listener that has read a knock from libzmq's descriptor `connection`. Nothing if there is
/// a proxy in between, or no room for a link; the listener must then refuse.
[[nodiscard]] std::optional<LinkEnd> answer_knock(int connection);

/// As `dial_socket`, for an ipc address. A bus with keys never shares memory.
[[nodiscard]] std::unique_ptr<DialAttempt> dial(Endpoint& owner, const Target& target);

}  // namespace towpath::transport::shm
