#include "transport/zeromq/monitor.hpp"

#include <atomic>
#include <cstdint>
#include <cstring>

#include "transport/loop/descriptor.hpp"

namespace towpath::transport {

std::optional<Rebuff> MonitorEvent::rebuff() const {
  if (kind == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) return Rebuff::unlisted;
  if (kind != ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL) return std::nullopt;
  if (value == ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH) return Rebuff::keys_on_one_side;
  if (value == ZMQ_PROTOCOL_ERROR_ZMTP_CRYPTOGRAPHIC) return Rebuff::wrong_server_key;
  return std::nullopt;
}

Monitor::Monitor(std::shared_ptr<Context> context, zmq::socket_t& socket)
    : context_{std::move(context)}, reader_{context_->zmq(), zmq::socket_type::pair} {
  constexpr int events = ZMQ_EVENT_CONNECTED | ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_ACCEPTED |
                         ZMQ_EVENT_ACCEPT_FAILED | ZMQ_EVENT_CLOSED | ZMQ_EVENT_DISCONNECTED |
                         ZMQ_EVENT_MONITOR_STOPPED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED |
                         ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL;
  static constinit std::atomic<std::uint64_t> count{0};
  const std::string address = "inproc://towpath.monitor." + std::to_string(++count);
  reader_.set(zmq::sockopt::linger, 0);
  reader_.set(zmq::sockopt::rcvhwm, 0);  // a full queue would block libzmq's I/O thread too
  descriptor_ = reader_.get(zmq::sockopt::fd);
  const auto start = [&] { return zmq_socket_monitor(socket.handle(), address.c_str(), events); };
  const auto join = [&] { return zmq_connect(reader_.handle(), address.c_str()); };
  // The reader comes first: stopping a monitor is itself an event, and would block without one.
  if (uninterrupted(join) != 0 || uninterrupted(start) != 0) throw zmq::error_t{};
}

Monitor::~Monitor() { wait_for(ZMQ_EVENT_MONITOR_STOPPED); }

void Monitor::wait_for(int kind) {
  while (!has_stopped_) {
    const std::optional<MonitorEvent> event = read(0);
    if (!event || event->kind == kind) return;
  }
}

std::optional<MonitorEvent> Monitor::read(int flags) {
  zmq::message_t frame;
  const auto receive = [&] { return zmq_msg_recv(frame.handle(), reader_.handle(), flags); };
  if (uninterrupted(receive) < 0) return std::nullopt;
  std::uint16_t kind = 0;
  std::int32_t value = 0;
  std::memcpy(&kind, frame.data(), sizeof kind);
  std::memcpy(&value, frame.data<char>() + sizeof kind, sizeof value);
  uninterrupted(receive);  // the address, which we know
  if (kind == ZMQ_EVENT_MONITOR_STOPPED) has_stopped_ = true;
  return MonitorEvent{kind, value};
}

}  // namespace towpath::transport
