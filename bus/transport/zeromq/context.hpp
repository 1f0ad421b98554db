#pragma once

#include <memory>
#include <mutex>
#include <zmq.hpp>

#include "transport/zeromq/gatekeeper.hpp"

namespace towpath::transport {

/// The ZeroMQ context that all sockets of a process share, so that a bus costs no threads of
/// libzmq's. It ends with its last socket. It has one I/O thread, which orders monitor events.
class Context {
 public:
  /// Throws if the process is out of descriptors or threads.
  [[nodiscard]] static std::shared_ptr<Context> shared();

  Context();
  ~Context();

  [[nodiscard]] zmq::context_t& zmq() { return context_; }
  /// Started when first needed.
  [[nodiscard]] Gatekeeper& gatekeeper();

 private:
  zmq::context_t context_;
  std::mutex mutex_;  // guards the creation of the next
  std::unique_ptr<Gatekeeper> gatekeeper_;
};

}  // namespace towpath::transport
