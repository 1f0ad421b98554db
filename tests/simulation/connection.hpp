#pragma once

#include <array>

#include "simulation/network.hpp"

namespace towpath::simulation {

/// A TCP connection, as the network keeps it. Side 0 dialled, and side 1 listens.
struct Connection {
  struct Arrival {
    Time at;
    /// Nothing, for the news that the connection has broken.
    std::optional<protocol::Packet> packet;
    /// Its bytes come evenly over this time before `at`.
    Duration span = {};

    [[nodiscard]] std::size_t size() const {
      return packet ? packet->head.size() + packet->body.size() : 0;
    }
  };
  /// One end, and what is on its way there.
  struct Side {
    std::weak_ptr<Process> process;
    /// 0 while the listener has not been spoken to, or has dropped the link.
    protocol::LinkId link = 0;
    std::deque<Arrival> arrivals = {};
    /// Of the packets that have arrived.
    std::uint64_t bytes = 0;
    Time stalled_until = {};
    bool is_pumping = false;
    /// Only the newest wait for an arrival counts.
    std::uint64_t pumps = 0;
    /// Nothing more can be sent towards it.
    bool is_severed = false;
  };

  std::size_t route = 0;
  Duration latency = {};
  std::array<Side, 2> sides = {};
  /// How many more bytes it carries, once that has been drawn.
  std::optional<std::size_t> bytes_left = {};

  [[nodiscard]] std::size_t side_of(const Process& process, protocol::LinkId link) const {
    return sides[0].link == link && sides[0].process.lock().get() == &process ? 0 : 1;
  }
};

}  // namespace towpath::simulation
