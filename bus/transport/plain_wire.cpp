#include "transport/plain_wire.hpp"

#include "transport/packets.hpp"

namespace towpath::transport {
namespace {

using PlainType = PlainSettings::Type;

/// How many messages libzmq queues for one plain connection.
constexpr int plain_queue_length = 256;

zmq::socket_type zmq_type_of(PlainType type) {
  if (type == PlainType::push) return zmq::socket_type::push;
  if (type == PlainType::pull) return zmq::socket_type::pull;
  // XPUB is a PUB that shows us its subscriptions.
  return type == PlainType::pub ? zmq::socket_type::xpub : zmq::socket_type::sub;
}

}  // namespace

std::size_t weight_of(const PlainMessage& message) {
  constexpr std::size_t bookkeeping = 128;
  return bookkeeping + message.payload.size() + (message.topic ? message.topic->size() : 0);
}

PlainWire::PlainWire(Endpoint& owner, PlainState& state)
    : owner_{owner},
      state_{state},
      socket_{zmq_type_of(state.settings.type), state.settings.max_part_bytes} {
  const PlainSettings& settings = state_.settings;
  zmq::socket_t& socket = socket_.zmq();
  socket.set(zmq::sockopt::rcvhwm, plain_queue_length);
  if (settings.type == PlainType::push || settings.is_lossy) {
    socket.set(zmq::sockopt::sndhwm, plain_queue_length);
  }
  if (settings.type == PlainType::pub) socket.set(zmq::sockopt::xpub_verboser, true);
  for (const std::string& prefix : settings.prefixes) socket.set(zmq::sockopt::subscribe, prefix);
}

PlainWire::PlainWire(Endpoint& owner, PlainState& state, Binding binding)
    : PlainWire{owner, state} {
  socket_.listen(std::move(binding), state_.settings.security);
  owner_.watch(socket_);
  set_usable(true);
}

PlainWire::PlainWire(Endpoint& owner, PlainState& state, const Target& target)
    : PlainWire{owner, state} {
  socket_.dial(target, state_.settings.security);
  owner_.watch(socket_);
}

PlainWire::~PlainWire() {
  owner_.retire(socket_, is_usable_ ? state_.linger : std::chrono::milliseconds{});
  set_usable(false);
}

void PlainWire::set_usable(bool is_usable) {
  if (std::exchange(is_usable_, is_usable) == is_usable) return;
  if (is_usable) {
    state_.wires.push_back(this);
  } else {
    std::erase(state_.wires, this);
  }
}

bool PlainWire::send(const PlainMessage& message) {
  zmq::message_t payload = lend_part(message.payload);
  bool has_room = true;
  if (message.topic) {
    zmq::message_t topic = to_part(*message.topic);
    has_room = socket_.send(topic, true);
  }
  const bool is_sent = has_room && socket_.send(payload, false);
  if (state_.settings.type == PlainType::pub && socket_.has_input()) owner_.call();
  return is_sent;
}

PlainWire::Turn PlainWire::read() {
  // Whatever the socket signalled, room or input, somebody may be waiting for it.
  owner_.loop().wake();
  const bool is_sender =
      state_.settings.type == PlainType::push || state_.settings.type == PlainType::pub;
  if (!socket_.has_input()) return Turn::emptied;
  zmq::message_t part;
  for (std::size_t count = 0; count < packets_per_turn; ++count) {
    if (!is_sender && state_.inbox_bytes >= state_.settings.budget_bytes) {
      state_.is_paused = true;
      return Turn::paused;
    }
    if (!socket_.receive(part)) return Turn::emptied;
    read_one(part);
  }
  return Turn::has_more;
}

void PlainWire::read_one(zmq::message_t& part) {
  const bool has_topic = part.more();
  std::vector<Packet> pairs;
  const bool has_two_parts_at_most = receive_burst(socket_, part, pairs) && pairs.size() == 1;
  Packet* const packet = has_two_parts_at_most ? pairs.data() : nullptr;
  if (state_.settings.type == PlainType::pub) {
    if (packet == nullptr || packet->head.empty()) return;
    if (packet->head[0] == std::byte{1}) ++subscriptions_;
    if (packet->head[0] == std::byte{0} && subscriptions_ > 0) --subscriptions_;
    return;
  }
  PlainMessage& message = state_.inbox.emplace_back();
  if (packet == nullptr) {
    message.is_overlong = true;
  } else if (has_topic) {
    message = {std::move(packet->head), std::move(packet->body)};
  } else {
    message.payload = std::move(packet->head);
  }
  state_.inbox_bytes += weight_of(message);
}

}  // namespace towpath::transport
