#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <towpath/bus/security.hpp>
#include <towpath/codecs/reader.hpp>
#include <towpath/core/error.hpp>
#include <towpath/core/wait.hpp>
#include <vector>

namespace towpath::zeromq {

/// Where a plain socket meets its peers: at least one tcp or ipc address. They are checked as a
/// bus's are, and beyond this host they need keys or `allow_plaintext`.
struct Endpoints {
  /// What ZeroMQ calls `bind`.
  std::vector<std::string> listen = {};
  /// Tried again and again, for as long as the socket is open.
  std::vector<std::string> connect = {};
  /// The public key of the listeners in `connect`, if they use CURVE.
  std::optional<PublicKey> server_key = {};
  Security security = {};
};

/// For `push` and `pub`.
struct SenderOptions {
  /// A larger message is refused.
  std::size_t max_message_bytes = std::size_t{64} << 20;
  /// `send` waits while unsent messages take this much memory, so one message may go past it.
  std::size_t budget_bytes = std::size_t{16} << 20;
  /// For `pub` alone: skip a subscriber that is 256 messages behind, uncounted, as an ordinary PUB
  /// socket does, rather than wait for it. The budget then does not apply.
  bool drop_when_behind = false;
  /// How long destruction waits for unsent messages.
  Duration linger = std::chrono::seconds{5};
  /// Gets what no call's result tells: failed attempts to connect (`unreachable`, `refused`), and
  /// what destruction left unsent. It may be called from several threads at once. If empty, the
  /// 1st, 2nd, 4th, 8th (and so on) error of each code goes to standard error.
  std::function<void(const Error&)> on_error = {};
};

/// For `pull` and `sub`.
struct ReceiverOptions {
  /// For `sub` alone: take messages whose first frame starts with one of these. Empty takes all.
  std::vector<std::string> prefixes = {};
  /// libzmq hangs up on a peer that sends a larger frame, and does not tell us that this was why.
  std::size_t max_message_bytes = std::size_t{64} << 20;
  /// Reading pauses while waiting messages take this much memory. libzmq then holds up to 256 more
  /// for each connection, and after that the peer must wait or drop.
  std::size_t budget_bytes = std::size_t{8} << 20;
  /// What decoding one message may cost.
  DecodeLimits limits = {};
  /// As in `SenderOptions`; it gets each message that did not decode or whose handler failed, and
  /// `undelivered` when an ipc sender has hung up with messages unread.
  std::function<void(const Error&)> on_error = {};
};

/// Counts since the socket was made.
struct ReceiverStats {
  /// Messages that did not decode, or had more than two frames. No handler saw them.
  std::uint64_t undecodable = 0;
  /// Messages whose handler, in a drain, threw or returned an error.
  std::uint64_t failed = 0;
};

}  // namespace towpath::zeromq
