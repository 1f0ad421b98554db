#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <towpath/interop/zeromq_options.hpp>
#include <towpath/runtime/detail/signal.hpp>

#include "transport/plain/plain_socket.hpp"

namespace towpath::detail {

/// A plain socket with the thread that polls it, and its user's error hook. The thread shares it
/// until `close`, so the hook may close or drop its own handle.
class PlainPort {
 public:
  using OnError = std::function<void(const Error&)>;

  /// `settings` has all but what `endpoints` says.
  [[nodiscard]] static std::shared_ptr<PlainPort> open(zeromq::Endpoints endpoints,
                                                       transport::PlainSettings settings,
                                                       OnError on_error);
  PlainPort(transport::PlainSettings settings, OnError on_error);

  [[nodiscard]] transport::PlainSocket& socket() { return socket_; }
  /// Notified whenever the socket may have a new answer.
  [[nodiscard]] const std::shared_ptr<Signal>& changed() const { return changed_; }
  /// True in a forked child, which must leave the socket, its locks and the thread alone.
  [[nodiscard]] bool is_inherited() const;
  /// Nothing more will be read.
  [[nodiscard]] bool is_closed() const { return is_closed_.load(); }

  void report(const Error& error) noexcept;
  /// Only the first call does anything. It returns what `PlainSocket::close` does.
  bool close(std::chrono::milliseconds linger);

 private:
  void run();

  transport::PlainSocket socket_;
  const OnError on_error_;
  const std::shared_ptr<Signal> changed_ = std::make_shared<Signal>();
  const std::uint32_t generation_;
  std::atomic<bool> is_stopping_{false};
  std::atomic<bool> is_closed_{false};
  std::mutex mutex_;  // guards the rest
  std::thread thread_;
  std::map<Errc, std::uint64_t> reported_;
};

}  // namespace towpath::detail
