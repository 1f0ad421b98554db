#pragma once

#include <optional>

#include "protocol/link.hpp"
#include "transport/socket.hpp"

namespace towpath::transport {

/// False if the connection is gone.
[[nodiscard]] inline bool send_packet(Socket& socket, const protocol::Packet& packet) {
  // Both are made first, so that running out of memory cannot leave half a message.
  zmq::message_t head = to_part(packet.head);
  if (packet.body.empty()) return socket.send(head, false);
  zmq::message_t body = to_part(packet.body);
  return socket.send(head, true) && socket.send(body, false);
}

/// Reads the rest of the message that `part` begins. Nothing if it has more than two parts.
[[nodiscard]] inline std::optional<protocol::Packet> receive_packet(Socket& socket,
                                                                    zmq::message_t& part) {
  protocol::Packet packet;
  for (SharedBytes* bytes : {&packet.head, &packet.body}) {
    const bool is_last = !part.more();
    *bytes = from_part(part);
    if (is_last) return packet;
    if (!socket.receive(part)) return std::nullopt;
  }
  while (part.more() && socket.receive(part)) {
  }
  return std::nullopt;
}

[[nodiscard]] inline Error too_many_parts() {
  return {Errc::protocol_error,
          "the peer sent a message of more than two parts, so it is not a Towpath bus"};
}

[[nodiscard]] inline Error connection_broke() {
  return {Errc::unreachable, "the connection was closed or broke"};
}

}  // namespace towpath::transport
