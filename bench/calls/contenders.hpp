#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "bus/trial.hpp"

namespace bench {

/// Each request, and so each reply.
inline const std::string call_payload(64, 'x');

/// The calling side of a contender. Every reply is checked.
class EchoCaller {
 public:
  virtual ~EchoCaller() = default;
  /// One call, waited for.
  virtual void call() = 0;
  /// `count` calls, with `window` of them in flight.
  virtual void pipeline(std::size_t count, std::size_t window) = 0;
};

struct CallContender {
  std::string name;
  /// Announces its address, and echoes until `Board::done`.
  std::function<void(Board&)> serve;
  std::function<std::unique_ptr<EchoCaller>(const std::string& address)> connect;
};

CallContender towpath_calls(bool run_inline);
/// DEALER to ROUTER, echoed on the socket's own thread.
CallContender zeromq_calls();
/// The asynchronous server, which answers on its completion queue's thread.
CallContender grpc_calls();

}  // namespace bench
