#pragma once

#include <memory>
#include <optional>
#include <zmq.hpp>

#include "transport/security/policy.hpp"
#include "transport/zeromq/context.hpp"

namespace towpath::transport {

struct MonitorEvent {
  int kind = 0;  ///< One of ZMQ_EVENT_*.
  int value = 0;

  /// What it says about a failed handshake, if anything.
  [[nodiscard]] std::optional<Rebuff> rebuff() const;
};

/// What libzmq reports about one socket's connections. It must outlive that socket: an event with
/// no reader blocks libzmq's I/O thread, and with it every socket of the process.
class Monitor {
 public:
  Monitor(std::shared_ptr<Context> context, zmq::socket_t& socket);
  /// Waits until libzmq has finished with the socket, which must have been closed. That takes at
  /// most the socket's linger.
  ~Monitor();

  /// Readable when `next` may have more, once `next` has returned nothing.
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] std::optional<MonitorEvent> next() { return read(ZMQ_DONTWAIT); }
  /// Discards events up to one of `kind`, or the last.
  void wait_for(int kind);
  /// The socket is gone, and what it had to send has left or been given up.
  [[nodiscard]] bool has_stopped() const { return has_stopped_; }

 private:
  std::optional<MonitorEvent> read(int flags);

  std::shared_ptr<Context> context_;
  zmq::socket_t reader_;
  int descriptor_ = -1;
  bool has_stopped_ = false;
};

}  // namespace towpath::transport
