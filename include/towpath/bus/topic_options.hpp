#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <towpath/bus/message.hpp>
#include <towpath/bus/start.hpp>
#include <towpath/codecs/compression.hpp>
#include <towpath/codecs/reader.hpp>
#include <towpath/core/wait.hpp>
#include <vector>

namespace towpath {

/// For `Bus::publisher`.
struct PublisherOptions {
  /// Messages, Stop too, are held while fewer destinations than this are matched. A destination is
  /// a subscription without a group, or a group. With 0, what has nowhere to go is only counted.
  std::size_t min_destinations = 1;
  /// Messages are held until each of these groups has appeared. They never time out.
  std::vector<std::string> required_groups = {};
  /// How long a group without members is waited for, before its backlog is reported. By default for
  /// ever, or until `Publisher::forget_group`.
  Duration group_timeout = Duration::max();
  /// `send` waits while unsettled messages take this much memory, so one message may go past it.
  std::size_t budget_bytes = std::size_t{16} << 20;
  /// Applied to whole batches, and skipped where it saves less than a tenth.
  Compression compression = Compression::none;
  /// Gets each message that a destination did not handle, on the bus's callback thread, before
  /// `flush` returns. Without it the bus raises an `undelivered` event.
  std::function<void(const Undelivered&)> on_undelivered = {};
  /// A message that no handler has started this long after its `send`, or that is still failing
  /// then, is dropped and counted. Its tracked send fails with `timed_out`; `flush` does not.
  Duration expire_after = Duration::max();
  /// A folder to keep the messages in, which is made if it is missing. A `send` that has returned
  /// then survives this process, and a restart goes on where it stopped, with the same ids and
  /// groups. Making the publisher throws if the folder is in use, damaged, or holds anything else.
  std::string store = {};
  /// The most that the store takes on disk, beside one large message and last values beyond a
  /// quarter of it; at least 1 MiB. Handled messages stay until their room is needed, and `send`
  /// waits while unhandled ones fill it.
  std::uint64_t store_bytes = std::uint64_t{1} << 30;
  /// Keeps the newest message of each key, in up to one more `budget_bytes`, and gives a new
  /// destination those before the stream. Messages without a key count as one key.
  bool keep_last = false;
};

/// For `SubscriptionOptions::attempts`: a message is tried until it is handled or rejected.
inline constexpr std::uint32_t unlimited_attempts = std::numeric_limits<std::uint32_t>::max();

/// For `Bus::subscribe` and `Bus::tap`.
struct SubscriptionOptions {
  /// Subscriptions that name the same group share the messages, and take over what a lost member
  /// had not settled. A group, even of one, is what survives a consumer's restart.
  std::string group = {};
  /// The subscription ends once this many publishers have finished and none is still open.
  /// With 0 it never ends by itself.
  std::size_t producers = 1;
  /// When behind, lose the oldest messages rather than slow the publisher. Both ends count the
  /// drops. Not for a group.
  bool drop_oldest = false;
  /// The memory for unsettled messages, shared among the matched publishers. Each of them may go
  /// past its share by one batch or one large message, and a share once given is not taken back:
  /// n publishers that come one by one and then all flood may hold up to 1 + ln(n) times this.
  std::size_t budget_bytes = std::size_t{8} << 20;
  /// How many unsettled messages a group member may hold of each publisher's. With 0 that follows
  /// the member's measured pace.
  std::size_t prefetch = 0;
  /// Destroying an unsettled `Delivery` is a failed attempt, rather than settling it.
  bool manual_settle = false;
  /// How often a message is tried before it is given up, and reported to its publisher. A limit
  /// also gives up one that keeps crashing members of the group.
  std::uint32_t attempts = unlimited_attempts;
  /// The pause before the first retry. It doubles each time, up to 64 times this.
  Duration retry_delay = std::chrono::milliseconds{50};
  /// What decoding one message may cost. One that is over them is reported to its publisher.
  DecodeLimits limits = {};
  /// In a group, a message that is in hand for longer than this goes to another member, marked, if
  /// there is one. Its handler is not stopped, but what it comes to no longer counts.
  Duration settle_within = Duration::max();
  /// Which of a publisher's kept messages it starts with. One that may drop always starts now.
  Start start = {};
};

}  // namespace towpath
