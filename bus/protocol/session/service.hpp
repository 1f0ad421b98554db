#pragma once

#include <bitset>
#include <initializer_list>
#include <towpath/core/result.hpp>

#include "protocol/wire/control.hpp"
#include "protocol/wire/frame.hpp"

namespace towpath::protocol {

class Session;

/// Something carried by sessions: publishers, subscribers, calls. Every service sees every
/// operation, and ignores what is not its own. Returning an error ends the session as a protocol
/// violation. To act on a whole control message as one step, a service sets a `Timer` to
/// `at_end_of_step`.
class Service {
 public:
  Service() = default;
  /// `on_message` gets the messages of these kinds.
  Service(std::initializer_list<MessageKind> kinds) noexcept {
    for (const MessageKind kind : kinds) kinds_[static_cast<std::size_t>(kind)] = true;
  }
  virtual ~Service() = default;

  [[nodiscard]] bool takes(MessageKind kind) const noexcept {
    return kinds_[static_cast<std::size_t>(kind)];
  }

  /// Whether a bus that has said hello may have a session. If not, it is `refused`.
  virtual Status admit(std::uint64_t /*identity*/, std::string_view /*name*/) const { return {}; }
  /// The session can carry messages: announce all that there is. It lasts until `on_end`.
  virtual void on_start(Session& session) = 0;
  virtual Status on_op(Session& session, const wire::Op& op) = 0;
  virtual Status on_message(Session& /*session*/, const Incoming& /*message*/) { return {}; }
  /// `Session::has_room` may have become true.
  virtual void on_room(Session& /*session*/) {}
  /// The session has lost its last connection, or has one again.
  virtual void on_connection(Session& /*session*/) {}
  /// `Session::is_in_doubt` has become false.
  virtual void on_trust(Session& /*session*/) {}
  /// The peer's key or its limits have changed. If the limits have, `on_end` follows.
  virtual void on_key(Session& /*session*/) {}
  /// The node's roll call has opened or ended.
  virtual void on_roll_call() {}
  /// `why` is `closed` after a goodbye, from either side, and otherwise `peer_lost`.
  virtual void on_end(Session& session, const Error& why) = 0;

 private:
  std::bitset<256> kinds_;
};

}  // namespace towpath::protocol
