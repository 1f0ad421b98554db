#pragma once

#include <cstddef>
#include <vector>

#include "transport/transport.hpp"

namespace towpath::detail {

/// The packets of one step, on their way from the protocol to the transport.
class Outbox {
 public:
  void add(protocol::LinkId link, const protocol::Packet& packet);
  [[nodiscard]] bool is_empty() const noexcept { return packets_.empty(); }
  /// Gives them their checksums, sends them in order, and is left empty.
  void send(transport::Transport::Sender& sender);

 private:
  /// Consecutive packets for one link, which can travel in one burst.
  struct Stretch {
    protocol::LinkId link;
    std::size_t count;
  };

  std::vector<protocol::Packet> packets_;
  std::vector<Stretch> stretches_;
};

}  // namespace towpath::detail
