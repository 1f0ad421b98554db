#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/budget.hpp"
#include "transport/dial_attempt.hpp"
#include "transport/plain/plain_socket.hpp"
#include "transport/zeromq/connections.hpp"

namespace towpath::transport {

class PlainWire;

/// What the wires of one plain socket share, under its loop's mutex.
struct PlainState {
  PlainSettings settings;
  /// Those that can carry messages now.
  std::vector<PlainWire*> wires = {};
  std::deque<PlainMessage> received = {};
  detail::ByteBudget received_bytes{settings.budget_bytes};
  /// Some wire has stopped reading for want of room.
  bool is_paused = false;
  std::chrono::milliseconds linger = {};
  /// The ipc connections of a sender that is closing, which stay open until they have been read.
  std::vector<Descriptor> parting = {};
};

/// The memory that `message` takes while it waits to be received.
[[nodiscard]] std::size_t weight_of(const PlainMessage& message);

/// One ZeroMQ socket of a plain socket: for one listening address, or one attempt to connect.
class PlainWire {
 public:
  PlainWire(Endpoint& owner, PlainState& state, Binding binding);
  PlainWire(Endpoint& owner, PlainState& state, const Target& target);
  ~PlainWire();

  [[nodiscard]] Socket& socket() { return socket_; }
  /// Each peer's prefixes count once each, however often it has asked for them.
  [[nodiscard]] std::size_t subscriptions() const;

  /// Appends what the monitor has told. `has_news` is as for `Endpoint::serve`.
  void take_events(bool has_news, std::vector<MonitorEvent>& events);
  /// Whether `take_events` may have more without news.
  [[nodiscard]] bool has_events() const;
  /// What a receiver has lost since the last call, if anything.
  [[nodiscard]] std::optional<Error> take_loss();

  /// Whether it is offered messages to send.
  void set_usable(bool is_usable);
  [[nodiscard]] bool send(const PlainMessage& message);

  enum class ReadResult { emptied, has_more, paused };
  /// Reads a turn's worth of messages or subscriptions.
  ReadResult read();

 private:
  PlainWire(Endpoint& owner, PlainState& state, const Address& address);
  [[nodiscard]] bool is_sender() const;
  void read_one(zmq::message_t& part);
  void update_connections();
  void note_subscription(int connection, std::string_view request);

  Endpoint& owner_;
  PlainState& state_;
  Socket socket_;
  Connections connections_;
  std::vector<MonitorEvent> events_;
  std::map<int, std::set<std::string>> prefixes_;  // by connection
  bool is_usable_ = false;
};

}  // namespace towpath::transport
