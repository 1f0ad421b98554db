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
  };
  /// One end, and what is on its way there.
  struct Side {
    std::weak_ptr<Process> process;
    /// 0 while the listener has not been spoken to, or has dropped the link.
    protocol::LinkId link = 0;
    std::deque<Arrival> arrivals = {};
    Time stalled_until = {};
    bool is_pumping = false;
    /// Nothing more can be sent towards it.
    bool is_severed = false;
  };

  std::size_t route = 0;
  Duration latency = {};
  std::array<Side, 2> sides = {};

  [[nodiscard]] std::size_t side_of(const Process& process, protocol::LinkId link) const {
    return sides[0].link == link && sides[0].process.lock().get() == &process ? 0 : 1;
  }
};

}  // namespace towpath::simulation
