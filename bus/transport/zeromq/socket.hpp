#pragma once

#include <chrono>
#include <memory>
#include <towpath/core/bytes.hpp>
#include <towpath/core/wait.hpp>
#include <zmq.hpp>

#include "transport/zeromq/binding.hpp"
#include "transport/zeromq/monitor.hpp"

namespace towpath::transport {

/// How long a closed socket may go on sending what it has queued.
inline constexpr std::chrono::milliseconds parting_time{500};
/// libzmq reads this much at a time. A part that fits may lie anywhere in that buffer and keeps
/// all of it alive. When sending, it copies such a part anyway.
inline constexpr std::size_t zmq_batch_bytes = 8192;
/// Its own, two for its monitor, and one for a connection.
inline constexpr std::size_t descriptors_per_socket = 4;

/// A ZeroMQ socket with its monitor, for one listening address or one attempt to connect. Nothing
/// blocks, and signals are ridden out. One thread at a time may use it. Set-up throws `Exception`.
class Socket {
 public:
  /// Queues have no limit until the caller sets one.
  Socket(zmq::socket_type type, std::size_t max_part_bytes);
  ~Socket();

  [[nodiscard]] zmq::socket_t& zmq() { return socket_; }
  [[nodiscard]] Monitor& monitor() { return *monitor_; }
  /// Readable when something may have arrived, once `receive` or `has_input` has found nothing.
  /// Any other call, `send` too, may use up that signal: ask `has_input` after it.
  [[nodiscard]] int descriptor() const { return descriptor_; }

  void listen(Binding binding, const Security& security);
  /// Replaces the keys that a listener admits.
  void allow(const std::vector<PublicKey>& allowed);
  /// The same listening socket, for another to take over; and then its file.
  [[nodiscard]] Binding share_binding(const Address& address) const;
  void take_file_of(Socket& other) { file_ = std::move(other.file_); }
  /// Makes a single attempt, to a numeric address.
  void dial(const Target& target, const Security& security);
  /// The key and host of the peer that the monitor has just reported as unlisted.
  [[nodiscard]] std::string take_refusal();
  /// For each `ZMQ_EVENT_ACCEPT_FAILED`: keeps libzmq from spinning. Returns what to report.
  [[nodiscard]] std::optional<Error> on_accept_failed(int number, std::string_view address);

  [[nodiscard]] bool has_input();
  [[nodiscard]] bool receive(zmq::message_t& part);
  /// False if there is no such peer or no room; `part` is then unchanged.
  [[nodiscard]] bool send(zmq::message_t& part, bool has_more);

  /// A listener's address is free on return. Keep the monitor until it has stopped, or destroy it
  /// to wait for that.
  [[nodiscard]] std::unique_ptr<Monitor> close(std::chrono::milliseconds linger);

 private:
  void use_keys(const KeyPair& keys);

  std::shared_ptr<Context> context_;
  std::unique_ptr<Monitor> monitor_;
  zmq::socket_t socket_;
  int descriptor_ = -1;
  int listener_ = -1;  // libzmq owns it
  Address numeric_;
  Time turned_away_at_;
  Time accept_failed_at_ = Time{} - std::chrono::hours{1};
  SocketFile file_;
  std::string gate_;
};

/// A part that shares `bytes` until libzmq has sent or discarded it.
[[nodiscard]] zmq::message_t lend_part(const SharedBytes& bytes);
/// The same for a large part, and a copy of a small one.
[[nodiscard]] zmq::message_t to_part(const SharedBytes& bytes);
/// Aligned to 8. A large part is taken over and not copied.
[[nodiscard]] SharedBytes from_part(zmq::message_t& part);

}  // namespace towpath::transport
