#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <towpath/bus/topic_options.hpp>
#include <towpath/codecs/detail/message.hpp>
#include <towpath/runtime/detail/signal.hpp>
#include <vector>

#include "engine/bus_lock.hpp"
#include "protocol/topics/batch_builder.hpp"

namespace towpath::store {
class Intake;
}

namespace towpath::detail {

/// A message that has passed its checks. It points at the sender's memory unless it `own`s.
struct Outgoing {
  ByteView payload;
  const Headers* headers = nullptr;
  std::size_t header_bytes = 0;
  /// Set for a payload that is a batch of its own.
  std::optional<protocol::Sealed> detached = {};
  std::optional<Promise<void>> tracker = {};
  /// Told when it is synced.
  std::optional<Promise<void>> on_synced = {};
  /// It is too large for the store's intake, and so safe only once it is synced.
  bool must_sync = false;
  /// Set if it is refused: `closed`, or what is wrong with the store.
  Status refusal = {};

  /// About the memory that it takes once it `own`s.
  [[nodiscard]] std::size_t own_cost() const noexcept {
    return payload.size() + header_bytes + 512;
  }
  /// Copies what it points at, to wait beyond the sender's call.
  void own();

  SharedBytes own_payload = {};
  std::unique_ptr<Headers> own_headers = {};
  /// What it has of `Staging::reserve_waiting`.
  std::size_t reserved = 0;
};

/// Where a publisher's senders put their messages, and wait for its budget. It has a mutex of its
/// own, so that most sends never take the bus's lock.
class Staging {
 public:
  /// A place in the line of senders that wait for room.
  using PlaceInLine = std::list<std::shared_ptr<Signal>>::iterator;

  enum class Admission {
    added,
    /// Added, and the engine should `collect`: the message starts or ends a batch.
    added_at_edge,
    no_room,
    /// See `Outgoing::refusal`.
    refused,
  };

  /// What `collect` does with the open batch. After a full one more is coming, so `if_alone` waits.
  enum class Sealing { never, if_alone, always };

  struct Collected {
    std::vector<protocol::Sealed> batches;
    std::vector<std::pair<std::uint64_t, Promise<void>>> trackers;
    std::vector<std::pair<std::uint64_t, Promise<void>>> unsynced;
    bool has_open_batch = false;
  };

  /// With a store, each message is also copied to its `intake`, which must last until `close`.
  Staging(const PublisherOptions& options, std::size_t max_message_bytes, store::Intake* intake,
          std::uint64_t first, protocol::BatchBuilder::SharedBlocks shared_blocks);

  /// The common case, a small message without headers that joins the open batch.
  bool try_append(ByteView payload) {
    const std::size_t record = protocol::record_size(payload.size(), 0);
    if (!has_open_batch()) return false;
    const Lock lock{mutex_};
    if (!fits_open_batch(payload, record)) return false;
    builder_.append(payload);
    charged_ += record;
    return true;
  }

  /// The same with a key alone.
  bool try_append(ByteView payload, std::string_view key) {
    const std::size_t header_bytes = protocol::header_entry_bytes + key.size();
    const std::size_t record = protocol::record_size(payload.size(), header_bytes);
    if (!has_open_batch()) return false;
    const Lock lock{mutex_};
    if (header_bytes > max_header_bytes || !fits_open_batch(payload, record)) return false;
    builder_.append(payload, key);
    charged_ += record;
    return true;
  }
  /// The same with any headers, whose block has `header_bytes`.
  bool try_append(ByteView payload, const Headers& headers, std::size_t header_bytes) {
    const std::size_t record = protocol::record_size(payload.size(), header_bytes);
    if (!has_open_batch()) return false;
    const Lock lock{mutex_};
    if (!fits_open_batch(payload, record)) return false;
    builder_.append(payload, headers, header_bytes);
    charged_ += record;
    return true;
  }

  /// Does what needs no lock: the checks, and the copy and compression of a large message.
  Result<Outgoing> prepare(const Encoded& message, const Headers* headers);
  /// As `Outgoing::must_sync`.
  [[nodiscard]] bool must_sync(std::size_t payload, std::size_t header_bytes) const noexcept {
    return protocol::record_size(payload, header_bytes) > largest_unsynced_;
  }
  /// Without a `turn`, it goes behind anyone who has one, unless `may_skip_line`. `at_once` ignores
  /// the budget. From `calm_from` on nothing is expected to join a lone message, so it is sealed
  /// here.
  Admission admit(Outgoing& message, const PlaceInLine* turn, bool at_once, Time calm_from);

  /// Counts what waiting `send_async` calls hold. `overloaded` if there is no room for more.
  Status reserve_waiting(std::size_t bytes);
  void release_waiting(std::size_t bytes) noexcept { waiting_bytes_ -= bytes; }

  [[nodiscard]] PlaceInLine join_line();
  void leave_line(PlaceInLine turn);

  /// Takes the sealed batches, for one thread at a time. `into` is empty.
  void collect(Sealing sealing, Collected& into);
  /// Whether sealing the open batch might take long.
  [[nodiscard]] bool would_compress() const;
  void seal_open_batch();
  /// Counts memory that is kept for the hook, or again for a group that came late.
  void charge(std::size_t bytes);
  /// Returns whom to wake, if anyone.
  [[nodiscard]] std::shared_ptr<Signal> release(std::size_t bytes);
  /// Frees the intake of the messages before `sequence`. It may wait for the disk.
  void on_synced(std::uint64_t sequence);
  /// After that: whether the store can take more. Returns whom to wake, if anyone.
  [[nodiscard]] std::shared_ptr<Signal> on_stored(bool is_full, const Status& trouble);
  /// Refuses further messages. Returns whom to wake, who in turn wakes the next.
  [[nodiscard]] std::shared_ptr<Signal> close();

  /// Whether a sender waits for room.
  [[nodiscard]] bool is_blocked() const;
  /// The sequence number of the next message.
  [[nodiscard]] std::uint64_t next_sequence() const;

 private:
  [[nodiscard]] bool has_open_batch() const noexcept {
    return has_open_batch_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] bool has_budget() const noexcept TOWPATH_REQUIRES(mutex_) {
    return charged_ - released_ < budget_;
  }
  [[nodiscard]] bool fits_open_batch(ByteView payload, std::size_t record) const noexcept
      TOWPATH_REQUIRES(mutex_) {
    return payload.size() <= largest_packed_ && !builder_.is_empty() && builder_.has_room(record) &&
           is_quick_ && has_budget() && may_skip_line();
  }
  /// Threads that wait are passed while half the budget is free. Otherwise each would queue again
  /// behind the others, and every message would cost a thread's wake-up, however much room there
  /// is. A waiting `send_async` is never passed, since it may be this sender's own.
  [[nodiscard]] bool may_skip_line() const noexcept TOWPATH_REQUIRES(mutex_) {
    return line_.empty() || (waiting_bytes_ == 0 && charged_ - released_ < budget_ / 2);
  }
  [[nodiscard]] std::shared_ptr<Signal> first_to_wake() const TOWPATH_REQUIRES(mutex_);
  /// Needs an open batch.
  [[nodiscard]] protocol::Sealed close_batch() TOWPATH_REQUIRES(mutex_);
  void seal() TOWPATH_REQUIRES(mutex_);
  void take_lone(Collected& into);
  /// What keeps the message out, if anything.
  [[nodiscard]] std::optional<Admission> obstacle(Outgoing& message, const PlaceInLine* turn,
                                                  bool at_once) const TOWPATH_REQUIRES(mutex_);
  Admission admit_after_writing(Outgoing& message, const PlaceInLine* turn, bool at_once);
  Admission add(Outgoing& message, Time calm_from) TOWPATH_REQUIRES(mutex_);

  const std::size_t budget_;
  const std::size_t max_message_bytes_;
  const std::size_t largest_packed_;
  /// The largest record that needs no sync to be safe.
  const std::size_t largest_unsynced_;
  /// Null without a store. `writing_` guards it if it is written to, and `mutex_` if it is mapped.
  store::Intake* const intake_;
  const bool is_intake_written_;
  const bool compresses_;
  protocol::BatchCompressor compressor_;

  std::atomic<std::size_t> waiting_bytes_{0};

  // Written under the mutex, and read without it to spare locking in vain. A thread that sets one
  // then takes a step or wakes the store's thread, so a reader that missed it is not the last.
  std::atomic<bool> has_open_batch_{false};
  std::atomic<bool> has_uncollected_{false};
  std::atomic<bool> has_line_{false};

  /// A lone message's batch, which comes before all in `sealed_`. A sender fills it while the flag
  /// is clear, and `collect` empties it while the flag is set, without the mutex.
  protocol::Sealed lone_;
  std::atomic<bool> has_lone_{false};

  /// Held while the intake's file is written, so that steps need not wait for the disk.
  Mutex writing_ TOWPATH_ACQUIRED_AFTER(bus_lock);
  mutable Mutex mutex_ TOWPATH_ACQUIRED_AFTER(writing_);
  bool is_open_ TOWPATH_GUARDED_BY(mutex_) = true;
  /// Open, and without a store: `try_append` may be used.
  bool is_quick_ TOWPATH_GUARDED_BY(mutex_);
  /// Totals, whose difference is in use. Releasing takes the mutex only if there is a line, so that
  /// settlement does not contend with a busy sender.
  std::size_t charged_ TOWPATH_GUARDED_BY(mutex_) = 0;
  std::atomic<std::size_t> released_{0};
  protocol::BatchBuilder builder_ TOWPATH_GUARDED_BY(mutex_);
  /// When the open batch got its first message.
  Time opened_at_ TOWPATH_GUARDED_BY(mutex_);
  std::chrono::system_clock::time_point opened_on_ TOWPATH_GUARDED_BY(mutex_);
  std::vector<protocol::Sealed> sealed_ TOWPATH_GUARDED_BY(mutex_);
  std::vector<std::pair<std::uint64_t, Promise<void>>> trackers_ TOWPATH_GUARDED_BY(mutex_);
  std::vector<std::pair<std::uint64_t, Promise<void>>> unsynced_ TOWPATH_GUARDED_BY(mutex_);
  bool is_store_full_ TOWPATH_GUARDED_BY(mutex_) = false;
  std::optional<Error> store_trouble_ TOWPATH_GUARDED_BY(mutex_);
  std::list<std::shared_ptr<Signal>> line_ TOWPATH_GUARDED_BY(mutex_);
};

}  // namespace towpath::detail
