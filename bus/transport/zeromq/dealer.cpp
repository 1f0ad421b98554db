#include "transport/dial_attempt.hpp"
#include "transport/zeromq/connections.hpp"
#include "transport/zeromq/packets.hpp"

namespace towpath::transport {
namespace {

/// A DEALER that lives for one connection. Its receive queue has no limit: when a connection breaks
/// while that queue is full, libzmq discards what it has not read yet.
class DealerAttempt final : public DialAttempt {
 public:
  DealerAttempt(Endpoint& owner, Target target) : owner_{owner}, target_{std::move(target)} {
    socket_.dial(target_, owner_.loop().security());
    owner_.watch(socket_);
  }
  ~DealerAttempt() override {
    owner_.retire(socket_,
                  state_.is_up && !state_.end ? parting_time : std::chrono::milliseconds{});
  }

  Progress advance(bool has_news, std::vector<Packet>& packets) override {
    // No packet comes before the monitor's word, but the socket's signal must be used up.
    if (!state_.is_up) static_cast<void>(socket_.has_input());
    if (has_news || !state_.is_up) read_monitor();
    if (!state_.is_up) return state_;

    zmq::message_t part;
    while (socket_.receive(part)) {
      const std::size_t before = packets.size();
      if (!receive_burst(socket_, part, packets)) return {.is_up = true, .end = too_many_parts()};
      owner_.loop().warm_heap().note(std::span{packets}.subspan(before));
      if (packets.size() >= packets_per_turn) return {.is_up = true, .has_more = true};
    }
    return state_;
  }

  void send(std::span<const Packet> burst) override {
    if (state_.end) return;
    if (!send_burst(socket_, burst)) state_.end = connection_broke();
    if (state_.end || socket_.has_input()) owner_.call();
  }

  [[nodiscard]] std::uint64_t bytes_received() const override {
    return state_.end ? 0 : bytes_received_on(connection_);
  }

 private:
  void read_monitor() {
    while (const std::optional<MonitorEvent> event = socket_.monitor().next()) {
      if (event->kind == ZMQ_EVENT_CONNECTED) connection_ = event->value;
      apply_event(*event, owner_, target_, state_);
    }
  }

  Endpoint& owner_;
  const Target target_;
  Socket socket_{zmq::socket_type::dealer, protocol::max_part_bytes};
  Progress state_;
  int connection_ = -1;
};

}  // namespace

void apply_event(const MonitorEvent& event, const Endpoint& owner, const Target& target,
                 DialAttempt::Progress& state) {
  if (state.end) return;
  if (event.kind == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
    state.is_up = true;
  } else if (event.kind == ZMQ_EVENT_CONNECT_RETRIED) {
    state.end = nothing_listens(target.address);
  } else if (event.kind == ZMQ_EVENT_DISCONNECTED || event.rebuff()) {
    state.end = state.is_up ? connection_broke()
                            : dialler_rebuffed(event.rebuff().value_or(Rebuff::unknown),
                                               owner.loop().security(), target);
  }
}

std::unique_ptr<DialAttempt> dial_socket(Endpoint& owner, const Target& target) {
  return std::make_unique<DealerAttempt>(owner, target);
}

}  // namespace towpath::transport
