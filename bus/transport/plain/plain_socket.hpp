#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <towpath/bus/security.hpp>
#include <towpath/core/bytes.hpp>
#include <towpath/core/result.hpp>
#include <vector>

namespace towpath::transport {

struct PlainSettings {
  enum class Type { push, pull, pub, sub };

  Type type = Type::push;
  std::vector<std::string> listen = {};
  std::vector<std::string> connect = {};
  std::optional<PublicKey> server_key = {};
  Security security = {};
  std::size_t max_part_bytes = 0;
  /// For `pull` and `sub`: reading pauses while this much waits to be taken.
  std::size_t budget_bytes = 0;
  /// For `sub`.
  std::vector<std::string> prefixes = {};
  /// For `pub`: drop for a subscriber that is behind, rather than queue without limit.
  bool is_lossy = false;
};

struct PlainMessage {
  std::optional<SharedBytes> topic = {};
  SharedBytes payload = {};
  /// It had more than two frames, and their contents are gone.
  bool is_overlong = false;
};

/// What peers see as one ordinary ZeroMQ socket, with the addresses, keys and retries of a bus.
/// One thread calls `poll`; any thread may call the rest.
class PlainSocket {
 public:
  /// Throws as `Transport::listen` and `Transport::connect` do.
  explicit PlainSocket(PlainSettings settings);
  ~PlainSocket();

  /// What it listens on, with the ports it got.
  [[nodiscard]] const std::vector<std::string>& addresses() const;

  /// False if no peer of a `push` has room. The payload's owner is kept until it has left, or its
  /// connection has ended, and may be released on libzmq's thread.
  [[nodiscard]] bool send(const PlainMessage& message);
  [[nodiscard]] std::size_t subscriptions() const;

  [[nodiscard]] std::optional<PlainMessage> take();
  /// Puts `messages` ahead of all others.
  void put_back(std::deque<PlainMessage> messages);

  /// Waits until one of the calls above may have a new answer, or `wake`. Returns what went wrong
  /// with connections meanwhile.
  [[nodiscard]] std::vector<Error> poll();
  void wake() noexcept;

  /// Ends all connections, and waits at most `linger` for what is queued to leave. What has been
  /// read can still be taken. Not while another thread polls. False if an ipc peer has left some
  /// of what was sent unread.
  bool close(std::chrono::milliseconds linger);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace towpath::transport
