#include "transport/attempt.hpp"
#include "transport/packets.hpp"

namespace towpath::transport {
namespace {

/// A DEALER that lives for one connection. Its receive queue has no limit: when a connection breaks
/// while that queue is full, libzmq discards what it has not read yet.
class DealerAttempt final : public Attempt {
 public:
  DealerAttempt(Endpoint& owner, Target target) : owner_{owner}, target_{std::move(target)} {
    socket_.dial(target_, owner_.loop().security());
    owner_.watch(socket_);
  }
  ~DealerAttempt() override {
    owner_.retire(socket_, is_up_ && !end_ ? parting_time : std::chrono::milliseconds{});
  }

  Progress advance(bool has_news, std::vector<Packet>& packets) override {
    // No packet comes before the monitor's word, but the socket's signal must be used up.
    if (!is_up_) static_cast<void>(socket_.has_input());
    if (has_news || !is_up_) read_monitor();
    if (!is_up_) return {.end = end_};

    zmq::message_t part;
    while (socket_.receive(part)) {
      std::optional<Packet> packet = receive_packet(socket_, part);
      if (!packet) return {.is_up = true, .end = too_many_parts()};
      packets.push_back(std::move(*packet));
      if (packets.size() == packets_per_turn) return {.is_up = true, .has_more = true};
    }
    return {.is_up = true, .end = end_};
  }

  void send(const Packet& packet) override {
    if (end_) return;
    if (!send_packet(socket_, packet)) end_ = connection_broke();
    if (end_ || socket_.has_input()) owner_.call();
  }

 private:
  void read_monitor() {
    while (const std::optional<MonitorEvent> event = socket_.monitor().next()) {
      if (end_) continue;
      if (event->kind == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
        is_up_ = true;
      } else if (event->kind == ZMQ_EVENT_CONNECT_RETRIED) {
        end_ = nothing_listens(target_.address);
      } else if (event->kind == ZMQ_EVENT_DISCONNECTED || event->rebuff()) {
        end_ = is_up_ ? connection_broke()
                      : dialler_rebuffed(event->rebuff().value_or(Rebuff::unknown),
                                         owner_.loop().security(), target_);
      }
    }
  }

  Endpoint& owner_;
  const Target target_;
  Socket socket_{zmq::socket_type::dealer, protocol::max_part_bytes};
  bool is_up_ = false;
  std::optional<Error> end_;
};

}  // namespace

std::unique_ptr<Attempt> dial_socket(Endpoint& owner, const Target& target) {
  return std::make_unique<DealerAttempt>(owner, target);
}

}  // namespace towpath::transport
