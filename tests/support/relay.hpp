#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <limits>
#include <list>
#include <mutex>
#include <string>
#include <thread>

namespace towpath::test {

/// A connected socket to `tcp://127.0.0.1:PORT` or `ipc://PATH` for the caller to close, or -1.
[[nodiscard]] int dial_locally(const std::string& address);

/// A TCP forwarder on loopback that can reset, stall and trickle. Any thread may use it.
class Relay {
 public:
  /// `target` is as for `dial_locally`.
  explicit Relay(std::string target);
  ~Relay();
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  [[nodiscard]] const std::string& address() const noexcept { return address_; }

  /// Resets all connections once exactly `bytes` more have passed, counting both directions. A
  /// further call counts from that reset.
  void reset_after(std::size_t bytes);
  /// Passes nothing more, with all sockets left open.
  void stall() { trickle(0); }
  /// Passes at most this much each way for each millisecond.
  void trickle(std::size_t bytes);
  void heal() { trickle(unlimited); }

  [[nodiscard]] std::size_t resets() const;
  [[nodiscard]] std::size_t bytes_passed() const;

 private:
  static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

  /// One direction of a connection.
  struct Pipe {
    int from = -1;
    int to = -1;
    std::string pending = {};
  };
  using Connection = std::array<Pipe, 2>;

  void run(const std::stop_token& stop);
  void await_traffic();
  void admit();
  /// False if the connection has ended.
  bool pump(Pipe& pipe, std::size_t most);
  void reset_all();

  std::string target_;
  int listener_;
  std::string address_;
  std::list<Connection> connections_;  // the thread's own

  mutable std::mutex mutex_;
  std::deque<std::size_t> until_reset_;
  std::size_t rate_ = unlimited;
  std::size_t resets_ = 0;
  std::size_t passed_ = 0;

  std::jthread thread_;
};

}  // namespace towpath::test
