#pragma once

#include <chrono>
#include <map>
#include <string>

#include "protocol/timers.hpp"

namespace towpath::protocol {

class Node;
class Session;

/// A dialler never pauses longer than this between attempts, jitter included.
inline constexpr Duration longest_redial = std::chrono::milliseconds{500};

/// The time in which peers that are already running may not have been met yet: after a `listen`, a
/// `connect`, or a time in which this process stood still. Publishers keep every message meanwhile.
class RollCall {
 public:
  explicit RollCall(Node& node);

  [[nodiscard]] bool is_open() const noexcept { return is_open_ || !relays_.empty(); }
  /// The same, leaving aside the roll calls of relays.
  [[nodiscard]] bool is_open_here() const noexcept { return is_open_; }
  /// Whom it waits for, as a phrase. Needs `is_open`.
  [[nodiscard]] std::string waiting_for() const;
  /// The bus has a publisher, so an address that never answers is worth an event.
  void heed() noexcept { is_heeded_ = true; }

  /// Waits for as long as a running peer needs to dial again.
  void on_listen();
  /// Waits until a link that was dialled to `address` has a session, or for the peer timeout.
  void on_connect(const std::string& address);
  /// That address has turned us away, which is an answer too.
  void on_refusal(const std::string& address);
  void on_disconnect(const std::string& address);
  /// Waits while the relay of this session has a roll call of its own.
  void on_relay(const Session& session, bool is_calling);

  // For the node.

  void on_stood_still();
  /// A session has opened, ended or proved itself.
  void on_change();
  void stop();

 private:
  void open();
  void review();

  Node& node_;
  bool is_open_ = false;
  bool is_heeded_ = false;
  bool is_listening_ = false;
  Time listening_until_;
  Time greeting_until_;
  Time looked_at_;
  /// Every address that the bus dials, and until when it is waited for; `Time::min()` if it is not.
  std::map<std::string, Time> addresses_;
  /// The names of the relays that are waited for, by their sessions' epochs.
  std::map<std::uint32_t, std::string> relays_;
  Timer review_;
  /// Without a session no timer runs, and a standstill shows only as a timer that is late.
  Timer watch_;
};

}  // namespace towpath::protocol
