#pragma once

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

/// Consecutive messages of one publisher, as records aligned to 8. Immutable once shared.
struct Batch {
  /// The sequence number of record 0.
  std::uint64_t first = 0;
  SharedBytes records;
  /// Where each record starts, and then where the last one ends.
  std::vector<std::uint32_t> offsets;
  /// A large message is a batch of one, whose payload stays in memory of its own.
  bool is_detached = false;
  SharedBytes detached;
  bool has_keys = false;
  std::size_t largest_payload = 0;
  /// At the publisher, `body()` compressed, where that paid.
  Compression compression = Compression::none;
  SharedBytes compressed;

  [[nodiscard]] std::uint32_t count() const noexcept {
    return static_cast<std::uint32_t>(offsets.size() - 1);
  }
  /// The memory that the payloads lie in.
  [[nodiscard]] const SharedBytes& body() const noexcept {
    return is_detached ? detached : records;
  }
  [[nodiscard]] ByteView payload(std::uint32_t index) const noexcept {
    if (is_detached) return detached.view();
    const std::byte* record = records.data() + offsets[index];
    const auto at = [record](int byte) { return std::to_integer<std::uint32_t>(record[byte]); };
    return {record + record_header_bytes, at(0) | at(1) << 8 | at(2) << 16 | at(3) << 24};
  }
  [[nodiscard]] ByteView header_block(std::uint32_t index) const noexcept;
};

/// The records [begin, end) of a batch.
struct Slice {
  std::shared_ptr<const Batch> batch;
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  /// A member was lost while it held them.
  bool redelivered = false;

  [[nodiscard]] std::uint32_t count() const noexcept { return end - begin; }
  [[nodiscard]] std::uint64_t first() const noexcept { return batch->first + begin; }
  [[nodiscard]] std::size_t bytes() const noexcept {
    return batch->offsets[end] - batch->offsets[begin] + batch->detached.size();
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
  std::uint32_t failures = 0;
};

}  // namespace towpath::detail
