#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <towpath/bus/event.hpp>
#include <towpath/bus/security.hpp>
#include <towpath/core/wait.hpp>
#include <vector>

namespace towpath {

/// For `Bus`'s constructor, which throws `Exception` for a bad value.
struct BusOptions {
  /// What peers call this bus in their events and statistics. By default the program's name and
  /// process id.
  std::string name = {};
  /// Who may link to this bus, and whether links are encrypted.
  Security security = {};
  /// A peer silent for this long is lost. At least 20 ms.
  Duration peer_timeout = std::chrono::seconds{5};
  /// How long a destructor waits for peers.
  Duration linger = std::chrono::seconds{5};
  /// The largest encoded message that this bus sends or takes. At most 1 GiB.
  std::size_t max_message_bytes = std::size_t{64} << 20;
  /// Further peers are refused.
  std::size_t max_peers = 4096;
  /// Gets every event, in order, on the bus's callback thread. Without it the bad ones go to
  /// stderr, at most ten in ten seconds.
  std::function<void(const Event&)> on_event = {};
  /// After a `listen` (for 0.7 s) or a `connect` (until that address answers, or `peer_timeout`),
  /// publishers keep every message for consumers that are running but not linked yet, and no
  /// `flush`, `finish`, `close` or tracked send succeeds. Without it, the first consumer to be
  /// linked may be the only one.
  bool roll_call = true;
};

/// For `Bus::connect` and `Bus::connect_all`.
struct ConnectOptions {
  /// The listener's public key, if it has keys. This bus then needs keys too.
  std::optional<PublicKey> server_key = {};
  /// Further keys that the listener may have, as while it changes its key, or among replicas.
  std::vector<PublicKey> server_keys = {};
};

}  // namespace towpath
