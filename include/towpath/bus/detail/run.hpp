#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <towpath/codecs/compression.hpp>
#include <towpath/codecs/wire_type.hpp>
#include <towpath/core/bytes.hpp>
#include <towpath/core/wait.hpp>
#include <vector>

// Messages move through the bus in batches and slices of batches, never singly. These types are
// here because a drain's inner loop reads them.

namespace towpath::detail {

inline constexpr std::size_t record_header_bytes = 8;

/// What a batch takes beside its bytes, in budgets and in credit.
inline constexpr std::size_t batch_overhead = 256;

/// For a value from memory that another process may write: the compiler must not load it again.
template <typename T>
[[nodiscard, gnu::always_inline]] inline T read_once(T value) noexcept {
  asm("" : "+r"(value));
  return value;
}

/// Messages of one publisher in its order, as records aligned to 8. Immutable once shared.
///
/// A record has a sequence number, which names it for good, and a number under which its subscriber
/// settles it. They are the same unless it was sent with gaps between its neighbours.
struct Batch {
  /// The number of record 0.
  std::uint64_t first = 0;
  /// Each record's number; empty if they count up from `first`.
  std::vector<std::uint64_t> numbers;
  /// Each record's sequence number; empty if that is its number.
  std::vector<std::uint64_t> sequences;
  SharedBytes records;
  /// Where each record starts, and then where the last one ends.
  std::vector<std::uint32_t> offsets;
  /// The hash of each record's key, or 0 for none; empty if no record has one.
  std::vector<std::uint64_t> keys;
  /// `keys` come from a drain's key function.
  bool is_labelled = false;
  /// The records were indexed in their sender's memory, and had no headers then. Whatever they say
  /// now, only `offsets` is trusted.
  bool was_lent = false;
  std::size_t largest_payload = 0;
  /// What the slice that begins with record 0 is charged beside its bytes.
  std::size_t overhead = batch_overhead;

  /// A large message is a batch of one, whose payload stays in memory of its own.
  bool is_detached = false;
  std::size_t detached_bytes = 0;
  /// At a subscriber, empty until `inflate` if it came compressed.
  mutable SharedBytes detached;
  /// `body()` compressed, where that paid.
  Compression compression = Compression::none;
  mutable SharedBytes compressed;

  /// When its first message was sent, by this process's steady clock and by the sender's calendar.
  Time born = {};
  std::chrono::system_clock::time_point sent_at = {};
  /// The publisher's `expire_after`, and whether any record has its own.
  Duration lifetime = Duration::max();
  bool has_own_lifetimes = false;

  [[nodiscard]] std::uint32_t count() const noexcept {
    return static_cast<std::uint32_t>(offsets.size() - 1);
  }
  [[nodiscard]] std::uint64_t number(std::uint32_t index) const noexcept {
    return numbers.empty() ? first + index : numbers[index];
  }
  [[nodiscard]] std::uint64_t sequence(std::uint32_t index) const noexcept {
    return sequences.empty() ? number(index) : sequences[index];
  }
  [[nodiscard]] std::uint64_t key(std::uint32_t index) const noexcept {
    return keys.empty() ? 0 : keys[index];
  }
  /// The memory that the payloads lie in.
  [[nodiscard]] const SharedBytes& body() const noexcept {
    return is_detached ? detached : records;
  }
  [[nodiscard]] ByteView payload(std::uint32_t index) const noexcept {
    if (is_detached) return detached.view();
    const std::byte* record = records.data() + offsets[index];
    const auto at = [record](int byte) { return std::to_integer<std::uint32_t>(record[byte]); };
    const std::size_t size = read_once(at(0) | at(1) << 8 | at(2) << 16 | at(3) << 24);
    const std::size_t room = offsets[index + 1] - offsets[index] - record_header_bytes;
    return {record + record_header_bytes, std::min(size, room)};
  }
  [[nodiscard]] ByteView header_block(std::uint32_t index) const noexcept;

  [[nodiscard]] bool expires() const noexcept {
    return has_own_lifetimes || lifetime != Duration::max();
  }
  /// When the record expires; `Time::max()` for never.
  [[nodiscard]] Time deadline(std::uint32_t index) const noexcept;

  /// A large payload is inflated by the thread that has taken it, and not under the bus's lock.
  [[nodiscard]] bool is_deflated() const noexcept { return detached.size() != detached_bytes; }
  Status inflate() const;
};

/// The records [begin, end) of a batch.
struct Slice {
  std::shared_ptr<const Batch> batch;
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  /// They may have been handled before.
  bool redelivered = false;

  [[nodiscard]] std::uint32_t count() const noexcept { return end - begin; }
  [[nodiscard]] std::uint64_t first() const noexcept { return batch->sequence(begin); }
  [[nodiscard]] std::size_t bytes() const noexcept {
    return batch->offsets[end] - batch->offsets[begin] + batch->detached_bytes;
  }
};

/// A matched publisher, as its subscriber knows it.
struct Origin {
  std::uint64_t publisher = 0;
  std::string topic;
  std::shared_ptr<const WireType> type;
  std::string sender;
  std::string sender_key;
};

/// A slice in a subscription.
struct Run : Slice {
  std::shared_ptr<Origin> origin;
  /// The batch's place in the subscription's queue, which a run regains when it is put back.
  std::uint64_t arrival = 0;
  Time received_at = {};
  /// Attempts that failed, also those of a whole batch.
  std::uint32_t failures = 0;
  /// Those that were its own fault, at any member. These count against `attempts`.
  std::uint32_t strikes = 0;
  /// Its strikes in this subscription, and whether it is time for another member to try.
  std::uint32_t strikes_here = 0;
  bool is_stuck = false;
  /// While it is taken: how many messages its handler was given at once, or 0 if it takes no
  /// batches.
  std::uint32_t batch_size = 0;
  /// It has failed with no other message beside it, and is given to handlers alone.
  bool is_isolated = false;
  /// It was first in a batch, and came back without having been looked at.
  bool was_unread = false;
  /// No other member could be offered it.
  bool is_last_resort = false;
  /// While it is taken: its keys are locked.
  bool holds_keys = false;
  /// It has waited in a line for long enough to be given memory of its own.
  bool is_packed = false;
};

}  // namespace towpath::detail
