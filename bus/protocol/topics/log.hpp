#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <towpath/core/function.hpp>
#include <vector>

#include "protocol/topics/batch_builder.hpp"
#include "protocol/topics/parcel.hpp"
#include "runtime/slots.hpp"

namespace towpath::protocol {

/// A publisher's messages, in batches. Each destination is a cursor on it.
///
/// A batch is *held* until it is released to the destinations, and then *owed* while a reliable one
/// has yet to settle any of it, or while the roll call pins it. Those count against the budget.
/// After that it is *spare*: kept only while there is room, for a group that starts late or a
/// destination that may drop it.
///
/// There are two lesser uses. With a store the publisher's log is a *cache*, all of it spare. And a
/// cursor has a *private* log for what it alone was given: batches from the store, and last values.
class Log {
 public:
  struct Entry {
    std::shared_ptr<const Batch> batch;
    /// The sequence numbers that it began with. After `compact`, `batch` lacks the settled ones.
    std::uint64_t first = 0;
    std::uint64_t end = 0;
    std::size_t cost = 0;
    /// Outcomes still due: one for each message and reliable destination.
    std::uint64_t due = 0;
    /// Some of its messages have no key, and may go to any member of a group.
    bool has_unkeyed = false;
    /// When to look for messages that have expired.
    Time check_at = Time::max();
    Log* log = nullptr;

    [[nodiscard]] std::uint32_t index_of(std::uint64_t sequence) const noexcept {
      const std::vector<std::uint64_t>& kept = batch->sequences;
      if (kept.empty()) return static_cast<std::uint32_t>(sequence - first);
      return static_cast<std::uint32_t>(std::ranges::lower_bound(kept, sequence) - kept.begin());
    }
    [[nodiscard]] std::vector<std::uint32_t> indexes(const Parcel& parcel) const;
    /// A copy, if the parcel has gaps.
    [[nodiscard]] Slice slice(const Parcel& parcel) const;
  };

  Log() = default;
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;

  /// Batches come in the order of their sequence numbers.
  void append(Sealed sealed);
  /// The oldest held batch, if any.
  [[nodiscard]] Entry* first_held() noexcept;
  /// Releases that batch to this many reliable destinations.
  void release(Entry& entry, std::size_t destinations);
  /// Forgets a held batch, which then counts as never sent.
  void discard(Entry& entry);
  /// A destination that came later is owed this many of its messages too.
  void owe(Entry& entry, std::uint64_t count);
  /// This may destroy the entry.
  void settle(Entry& entry, std::uint64_t count);

  /// Makes it a cache, of a log whose messages [released, end) are held.
  void start_as_cache(std::uint64_t released, std::uint64_t end) noexcept;
  void cache(Sealed sealed);
  void release_cached() noexcept { released_ = end_; }

  /// Makes it private, and adds a batch without gaps that overlaps no other. All of it is owed.
  Entry& insert(std::shared_ptr<const Batch> run);
  /// Puts back into an entry those messages of `run` that `compact` has taken out.
  void restore(Entry& entry, const Batch& run);

  /// Keeps all that is released from now on, settled or not.
  void pin() noexcept;
  void unpin();
  /// Drops the oldest spare batches. One with messages from `wanted_from` on stays while the spare
  /// ones fit `budget`. With `keeps_history`, so does any other while the whole log does.
  void trim(std::size_t budget, bool keeps_history, std::uint64_t wanted_from);
  /// Copies what is owed out of batches that are mostly settled, if that frees `worthwhile` bytes.
  /// `list_owed(entry, out)` appends the sequence numbers that destinations still need.
  void compact(std::size_t worthwhile,
               Function<void(const Entry&, std::vector<std::uint64_t>&)> list_owed);
  void clear() noexcept;

  /// Has `take_expiring` give this entry no later than `time`, if its messages can expire.
  void check_expiry(Entry& entry, Time time);
  [[nodiscard]] Time next_expiry() const noexcept;
  /// An entry that may have messages which have expired by `now`.
  [[nodiscard]] Entry* take_expiring(Time now);

  /// The first released batch that has messages from `sequence` on.
  [[nodiscard]] Entry* find(std::uint64_t sequence) noexcept;
  /// The oldest batch that is held or owed.
  [[nodiscard]] const Entry* oldest() const noexcept;

  /// The sequence number of the next message.
  [[nodiscard]] std::uint64_t end() const noexcept { return end_; }
  /// Messages from here on are held.
  [[nodiscard]] std::uint64_t released() const noexcept { return released_; }
  /// No message from here on has been dropped for want of room.
  [[nodiscard]] std::uint64_t whole_from() const noexcept { return whole_from_; }
  /// Where the pin is; `released()` if there is none.
  [[nodiscard]] std::uint64_t pinned_from() const noexcept { return pin_.value_or(released_); }
  [[nodiscard]] bool is_pinned() const noexcept { return pin_.has_value(); }
  [[nodiscard]] std::uint64_t held() const noexcept { return is_cache_ ? end_ - released_ : held_; }
  /// Batches that are held, or that some outcome is due for.
  [[nodiscard]] std::size_t unsettled_batches() const noexcept { return unsettled_; }
  [[nodiscard]] std::size_t owed_bytes() const noexcept { return owed_bytes_; }
  [[nodiscard]] std::size_t spare_bytes() const noexcept { return spare_bytes_; }

 private:
  using Entries = detail::SlotMap<std::uint64_t, Entry>;  // by `end`

  Entry& emplace(Entries& entries, std::shared_ptr<const Batch> batch, std::size_t cost);
  void make_spare(Entry& entry);
  void forget_expiry(Entry& entry);

  Entries owed_;  // and held
  Entries spare_;
  std::set<std::pair<Time, std::uint64_t>> expiries_;  // `check_at` and `end`, of owed entries
  std::uint64_t end_ = 1;
  std::uint64_t released_ = 1;
  std::uint64_t whole_from_ = 1;
  std::optional<std::uint64_t> pin_;
  std::uint64_t held_ = 0;
  std::size_t unsettled_ = 0;
  std::size_t owed_bytes_ = 0;
  std::size_t spare_bytes_ = 0;
  bool is_cache_ = false;
  bool is_private_ = false;
};

}  // namespace towpath::protocol
