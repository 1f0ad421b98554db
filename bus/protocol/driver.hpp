#pragma once

#include <towpath/bus/event.hpp>

#include "protocol/link.hpp"

namespace towpath::protocol {

/// What the protocol asks of the world: real sockets, or a simulation. None of these may call back
/// into the protocol.
class Driver {
 public:
  virtual ~Driver() = default;

  /// The packet may be a draft, so that its bytes need not be read within the step. Call
  /// `add_checksum` on each in the order that they come, even on one whose link has broken.
  virtual void send(LinkId link, const Packet& packet) = 0;
  /// The protocol has forgotten this link: hang up, once what was sent has had time to leave. One
  /// that we dialled is to be dialled again.
  virtual void drop(LinkId link) = 0;
  /// A link that we dialled has reached a bus that will have us.
  virtual void confirm(LinkId link) = 0;
  virtual void raise(Event event) = 0;
  /// A count that grows as bytes arrive, even in the middle of a packet; 0 if there is none.
  [[nodiscard]] virtual std::uint64_t bytes_received(LinkId /*link*/) { return 0; }
  /// Whether packets have come that the protocol has yet to be given.
  [[nodiscard]] virtual bool has_unread_input() { return false; }
  /// Whether a peer may have this key: at a listener of ours, or at one that we dialled.
  [[nodiscard]] virtual bool accepts(const std::string& /*key*/, bool /*is_dialled*/) {
    return true;
  }
  /// A peer is about to change to this key, so it is the one to try first.
  virtual void expect_key(const std::string& /*key*/) {}
};

}  // namespace towpath::protocol
