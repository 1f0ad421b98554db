#include "transport/zeromq/packets.hpp"

#include <array>

#include "transport/loop/passage.hpp"

namespace towpath::transport {
namespace {

/// Nothing of a message is seen until all of it has come. On a slow link, sessions end them sooner.
constexpr std::size_t full_burst_bytes = std::size_t{1} << 20;

}  // namespace

Burst first_burst(std::span<const protocol::Packet> packets) noexcept {
  std::size_t count = 1;
  std::size_t bytes = packets[0].body.size();
  while (count < std::min(packets.size(), packets_per_burst) && !packets[count - 1].body.empty() &&
         !packets[count - 1].ends_burst) {
    bytes += packets[count].head.size() + packets[count].body.size();
    if (bytes > full_burst_bytes) break;
    ++count;
  }
  return packets.first(count);
}

bool send_burst(Socket& socket, Burst burst) {
  // All are made first, so that running out of memory cannot leave half a message.
  std::array<zmq::message_t, 2 * packets_per_burst> parts;
  std::size_t count = 0;
  for (const protocol::Packet& packet : burst) {
    parts[count++] = to_part(packet.head);
    if (!packet.body.empty()) parts[count++] = to_part(packet.body);
  }
  note_passage(std::memory_order_release);
  for (std::size_t index = 0; index < count; ++index) {
    if (!socket.send(parts[index], index + 1 < count)) return false;
  }
  return true;
}

bool receive_burst(Socket& socket, zmq::message_t& part, std::vector<protocol::Packet>& packets) {
  note_passage(std::memory_order_acquire);
  const std::size_t before = packets.size();
  for (std::size_t index = 0; index < 2 * packets_per_burst; ++index) {
    const bool is_last = !part.more();
    (index % 2 == 0 ? packets.emplace_back().head : packets.back().body) = from_part(part);
    if (is_last) return true;
    if (!socket.receive(part)) break;
  }
  while (part.more() && socket.receive(part)) {
  }
  packets.resize(before);
  return false;
}

Error too_many_parts() {
  return {Errc::protocol_error,
          "the peer sent a message of more than 32 parts, so it is not a Towpath bus"};
}

Error connection_broke() { return {Errc::unreachable, "the connection was closed or broke"}; }

}  // namespace towpath::transport
