#pragma once

#include <deque>
#include <vector>

#include "transport/attempt.hpp"
#include "transport/plain_socket.hpp"

namespace towpath::transport {

class PlainWire;

/// What the wires of one plain socket share, under its loop's mutex.
struct PlainState {
  PlainSettings settings;
  /// Those that can carry messages now.
  std::vector<PlainWire*> wires = {};
  std::deque<PlainMessage> inbox = {};
  std::size_t inbox_bytes = 0;
  /// Some wire has stopped reading for want of room.
  bool is_paused = false;
  std::chrono::milliseconds linger = {};
};

/// The memory that `message` takes in an inbox.
[[nodiscard]] std::size_t weight_of(const PlainMessage& message);

/// One ZeroMQ socket of a plain socket: for one listening address, or one attempt to connect.
class PlainWire {
 public:
  PlainWire(Endpoint& owner, PlainState& state, Binding binding);
  PlainWire(Endpoint& owner, PlainState& state, const Target& target);
  ~PlainWire();

  [[nodiscard]] Socket& socket() { return socket_; }
  [[nodiscard]] std::size_t subscriptions() const { return subscriptions_; }

  /// Whether it is offered messages to send.
  void set_usable(bool is_usable);
  [[nodiscard]] bool send(const PlainMessage& message);

  enum class Turn { emptied, has_more, paused };
  /// Reads a turn's worth of messages or subscriptions.
  Turn read();

 private:
  PlainWire(Endpoint& owner, PlainState& state);
  void read_one(zmq::message_t& part);

  Endpoint& owner_;
  PlainState& state_;
  Socket socket_;
  std::size_t subscriptions_ = 0;
  bool is_usable_ = false;
};

}  // namespace towpath::transport
