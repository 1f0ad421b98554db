#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <towpath/codecs/wire_type.hpp>
#include <towpath/core/result.hpp>
#include <towpath/core/wait.hpp>
#include <vector>

namespace towpath {

/// A destination's account, in messages. Always, accepted = handled + reported + dropped + pending.
struct Ledger {
  std::uint64_t accepted = 0;
  std::uint64_t handled = 0;
  /// Given to `on_undelivered`, or raised as an event.
  std::uint64_t reported = 0;
  /// By the policy of a `drop_oldest` subscription, or by expiry.
  std::uint64_t dropped = 0;
  std::uint64_t pending = 0;
};

/// A group, or a subscription without one, as a publisher sees it.
struct DestinationStats {
  /// The group's name; otherwise the subscriber's bus, a slash and its subscription's number.
  std::string name = {};
  bool is_group = false;
  std::uint64_t members = 0;
  Ledger ledger = {};
  /// Attempts of its handlers that failed, and were to be repeated.
  std::uint64_t retries = 0;
  /// The part of `ledger.dropped` that expired.
  std::uint64_t expired = 0;
  /// Sent before it came, or while it was given up, and no longer kept.
  std::uint64_t missed = 0;
  /// Pending messages that crash its members, and are offered only rarely.
  std::uint64_t parked = 0;
  /// The age of its oldest pending message; zero if there is none.
  Duration oldest_pending = {};
  /// What keeps that message pending, for people: who holds it, and its last error.
  std::string waiting_for = {};
  /// What it has given up, and the store keeps.
  std::uint64_t dead_letters = 0;
};

/// A publisher's store. A group's lag is its `ledger.pending`.
struct StoreStats {
  std::string folder = {};
  /// What it takes on disk, and `store_bytes`.
  std::uint64_t bytes = 0;
  std::uint64_t limit_bytes = 0;
  /// The sequence number of the oldest message that it keeps.
  std::uint64_t first = 0;
  /// How many messages it has ever taken, and how many of those are synced.
  std::uint64_t stored = 0;
  std::uint64_t synced = 0;
  std::uint64_t dead_letters = 0;
  /// How often messages were written and synced since it was opened, and how long that took.
  std::uint64_t syncs = 0;
  Duration sync_time = {};
  /// Why it takes nothing more; empty if all is well.
  std::string error = {};
};

/// Counts are of messages since the publisher was made, unless they say bytes.
struct PublisherStats {
  std::string topic = {};
  std::string type = {};
  /// As in `MessageId`.
  std::uint64_t id = 0;
  /// Messages that `send` took, and their bytes as records.
  std::uint64_t sent = 0;
  std::uint64_t sent_bytes = 0;
  /// Waiting for `min_destinations` or `required_groups`.
  std::uint64_t held = 0;
  /// Had nowhere to go, with `min_destinations = 0`.
  std::uint64_t unrouted = 0;
  /// How much of the budget is in use.
  std::uint64_t unsettled_bytes = 0;
  /// The sum over all destinations, past ones too.
  Ledger total = {};
  std::vector<DestinationStats> destinations = {};
  /// The whole of `type`. Null from a peer that does not tell it.
  std::shared_ptr<const WireType> wire_type = {};
  /// Those of its destinations, past ones too, and for `expired` of messages that were held.
  std::uint64_t retries = 0;
  std::uint64_t expired = 0;
  std::uint64_t missed = 0;
  /// Matches that were refused for their type.
  std::uint64_t mismatches = 0;
  /// The age of its oldest message that is held or pending; zero if there is none.
  Duration oldest_pending = {};
  /// What it waits for beside its destinations, for people: a first one, or the roll call.
  std::string waiting_for = {};
  std::optional<StoreStats> store = {};
};

/// How long handlers took. Quick ones are timed a slice at a time, and each gets the slice's mean.
struct Histogram {
  /// The upper bound of each count but the last, which has none.
  static constexpr std::array<std::chrono::microseconds, 9> bounds{
      std::chrono::microseconds{1}, std::chrono::microseconds{10}, std::chrono::microseconds{100},
      std::chrono::milliseconds{1}, std::chrono::milliseconds{10}, std::chrono::milliseconds{100},
      std::chrono::seconds{1},      std::chrono::seconds{10},      std::chrono::seconds{100}};
  /// Not cumulative.
  std::array<std::uint64_t, bounds.size() + 1> counts = {};
  Duration sum = {};
};

/// Always, received = handled + failed + returned + pending + the part of `dropped` lost here.
struct SubscriptionStats {
  std::string pattern = {};
  std::string group = {};
  std::string type = {};
  /// Counts this bus's subscriptions from 1.
  std::uint64_t id = 0;
  /// Matched now.
  std::uint64_t publishers = 0;
  std::uint64_t received = 0;
  std::uint64_t handled = 0;
  /// Rejected, undecodable or out of attempts.
  std::uint64_t failed = 0;
  /// By `drop_oldest` or by expiry, here or at a publisher.
  std::uint64_t dropped = 0;
  /// Handed back unstarted, or discarded because their publisher was gone.
  std::uint64_t returned = 0;
  /// Queued or running, and their bytes.
  std::uint64_t pending = 0;
  std::uint64_t pending_bytes = 0;
  Histogram handler_time = {};
  /// The whole of `type`. Null from a peer that does not tell it.
  std::shared_ptr<const WireType> wire_type = {};
  /// Attempts that failed, and were to be repeated.
  std::uint64_t retries = 0;
  /// The part of `pending` that others may pass, in a drain with several lanes: it waits for
  /// another attempt, or for an earlier message of its key.
  std::uint64_t set_aside = 0;
  /// The part of `dropped` that expired.
  std::uint64_t expired = 0;
  /// Messages that it, or its group, will never get: it came late, or was given up meanwhile.
  std::uint64_t missed = 0;
  /// Publishers that were refused for their type.
  std::uint64_t mismatches = 0;
  /// The last failed attempt, for people: which message, and why.
  std::string last_error = {};
  bool is_tap = false;
};

/// A bus that has a session with this one.
struct PeerStats {
  std::string name = {};
  /// The bus's random identity.
  std::uint64_t id = 0;
  std::string address = {};
  /// Its proven public key in Z85; empty without keys.
  std::string key = {};
  /// False between a broken connection and the next.
  bool connected = false;
  std::uint64_t reconnects = 0;
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  /// What is sent to it goes through shared memory, and not through a socket.
  bool shared_memory = false;
};

/// A method that a bus serves.
struct MethodStats {
  std::string name = {};
  std::string request_type = {};
  std::string reply_type = {};
  /// Calls that ended with a reply, and those that ended otherwise.
  std::uint64_t answered = 0;
  std::uint64_t failed = 0;
  /// Queued or running.
  std::uint64_t pending = 0;
};

/// What one publisher answered to `Bus::forget_group`.
struct Forgotten {
  /// The name of its bus.
  std::string peer = {};
  std::string topic = {};
  /// How many messages the group had pending, or why it was not forgotten.
  Result<std::uint64_t> pending = std::uint64_t{0};
};

/// One consistent view of a bus.
struct Stats {
  std::string name = {};
  std::uint64_t id = 0;
  std::vector<PublisherStats> publishers = {};
  std::vector<SubscriptionStats> subscriptions = {};
  std::vector<MethodStats> methods = {};
  std::vector<PeerStats> peers = {};
  /// Events not passed on because `on_event` was thousands behind.
  std::uint64_t events_dropped = 0;
};

}  // namespace towpath
