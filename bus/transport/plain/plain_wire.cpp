#include "transport/plain/plain_wire.hpp"

#include <fmt/core.h>

#include "transport/zeromq/packets.hpp"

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

PlainWire::PlainWire(Endpoint& owner, PlainState& state, const Address& address)
    : owner_{owner},
      state_{state},
      socket_{zmq_type_of(state.settings.type), state.settings.max_part_bytes},
      connections_{socket_.monitor(), address.scheme == Address::Scheme::ipc} {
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
    : PlainWire{owner, state, binding.address} {
  socket_.listen(std::move(binding), state_.settings.security);
  owner_.watch(socket_);
  set_usable(true);
}

PlainWire::PlainWire(Endpoint& owner, PlainState& state, const Target& target)
    : PlainWire{owner, state, target.address} {
  socket_.dial(target, state_.settings.security);
  owner_.watch(socket_);
}

PlainWire::~PlainWire() {
  if (is_usable_ && is_sender() && state_.linger.count() > 0) {
    std::ranges::move(connections_.take_duplicates(), std::back_inserter(state_.parting));
  }
  owner_.retire(socket_, is_usable_ ? state_.linger : std::chrono::milliseconds{});
  set_usable(false);
}

bool PlainWire::is_sender() const {
  return state_.settings.type == PlainType::push || state_.settings.type == PlainType::pub;
}

std::size_t PlainWire::subscriptions() const {
  std::size_t count = 0;
  for (const auto& [connection, prefixes] : prefixes_) count += prefixes.size();
  return count;
}

void PlainWire::update_connections() {
  connections_.update();
  while (const std::optional<MonitorEvent> event = connections_.next_event()) {
    if (event->kind == ZMQ_EVENT_DISCONNECTED) prefixes_.erase(event->value);
    events_.push_back(*event);
  }
}

void PlainWire::take_events(bool has_news, std::vector<MonitorEvent>& events) {
  if (has_news || connections_.is_behind()) update_connections();
  events.insert(events.end(), events_.begin(), events_.end());
  events_.clear();
}

bool PlainWire::has_events() const { return !events_.empty() || connections_.is_behind(); }

std::optional<Error> PlainWire::take_loss() {
  const std::size_t bytes = connections_.take_unread_bytes();
  if (bytes == 0 || is_sender()) return std::nullopt;
  return Error{Errc::undelivered,
               fmt::format("the last {} bytes from a plain ZeroMQ sender were lost: it hung up "
                           "while this end was behind, or sent a message over the limit. Over "
                           "tcp://, hanging up loses nothing",
                           bytes)};
}

// libzmq passes on each request to subscribe, but tells of a peer that leaves only once for each
// prefix, and not who it was. So subscriptions are kept by connection, and end with it.
void PlainWire::note_subscription(int connection, std::string_view request) {
  update_connections();  // it has this connection's arrival by now
  if (request.empty() || !connections_.is_open(connection)) return;
  std::string prefix{request.substr(1)};
  if (request[0] == 1)
    prefixes_[connection].insert(std::move(prefix));
  else if (request[0] == 0)
    prefixes_[connection].erase(prefix);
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

PlainWire::ReadResult PlainWire::read() {
  // Whatever the socket signalled, room or input, somebody may be waiting for it.
  owner_.loop().wake();
  if (!socket_.has_input()) return ReadResult::emptied;
  zmq::message_t part;
  for (std::size_t count = 0; count < packets_per_turn; ++count) {
    if (!is_sender() && !state_.received_bytes.has_room()) {
      state_.is_paused = true;
      return ReadResult::paused;
    }
    if (!socket_.receive(part)) return ReadResult::emptied;
    read_one(part);
  }
  return ReadResult::has_more;
}

void PlainWire::read_one(zmq::message_t& part) {
  const bool has_topic = part.more();
  const bool is_pub = state_.settings.type == PlainType::pub;
  const int connection = is_pub ? zmq_msg_get(part.handle(), ZMQ_SRCFD) : -1;
  std::vector<Packet> pairs;
  const bool has_two_parts_at_most = receive_burst(socket_, part, pairs) && pairs.size() == 1;
  Packet* const packet = has_two_parts_at_most ? pairs.data() : nullptr;
  if (is_pub) {
    if (packet != nullptr) note_subscription(connection, as_text(packet->head));
    return;
  }
  owner_.loop().warm_heap().note(pairs);
  PlainMessage& message = state_.received.emplace_back();
  if (packet == nullptr) {
    message.is_overlong = true;
  } else if (has_topic) {
    message = {std::move(packet->head), std::move(packet->body)};
  } else {
    message.payload = std::move(packet->head);
  }
  state_.received_bytes.take(weight_of(message));
}

}  // namespace towpath::transport
