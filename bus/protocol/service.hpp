#pragma once

#include <towpath/core/result.hpp>

#include "protocol/control.hpp"
#include "protocol/frame.hpp"

namespace towpath::protocol {

class Session;

/// Something carried by sessions: publishers, subscribers, calls. Every service sees every input
/// and ignores what is not its own. Returning an error ends the session as a protocol violation.
/// To act on a whole control message as one step, a service sets a `Timer` to `soon`.
class Service {
 public:
  virtual ~Service() = default;

  /// The session can carry messages: announce all that there is. It lasts until `on_end`.
  virtual void on_start(Session& session) = 0;
  virtual Status on_op(Session& session, const wire::Op& op) = 0;
  virtual Status on_message(Session& /*session*/, const Incoming& /*message*/) { return {}; }
  /// `Session::has_room` may have become true.
  virtual void on_room(Session& /*session*/) {}
  /// `why` is `closed` after a goodbye, from either side, and otherwise `peer_lost`.
  virtual void on_end(Session& session, const Error& why) = 0;
};

}  // namespace towpath::protocol
