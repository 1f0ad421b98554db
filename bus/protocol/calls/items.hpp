#pragma once

#include <cstddef>
#include <deque>
#include <optional>

#include "protocol/topics/blocks.hpp"
#include "protocol/topics/records.hpp"

// A stream's items. Small ones travel and wait in batches, as records like a topic's, so that each
// costs one copy and no allocation.

namespace towpath::protocol {

/// No batch of items is larger.
inline constexpr std::size_t max_item_batch_bytes = std::size_t{256} << 10;
static_assert(block_bytes <= max_item_batch_bytes);
/// A larger item gains nothing by sharing a message.
inline constexpr std::size_t largest_batched_item = std::size_t{4} << 10;

/// Removes the first record of `records` and gives its item; nothing if it does not fit.
[[nodiscard]] inline std::optional<ByteView> take_record(ByteView& records) noexcept {
  if (records.size() < detail::record_header_bytes) return std::nullopt;
  const std::size_t size = load<std::uint32_t>(records.data());
  if (size > records.size() || record_size(size, 0) > records.size()) return std::nullopt;
  const ByteView item = records.subspan(detail::record_header_bytes, size);
  records = records.subspan(record_size(size, 0));
  return item;
}

/// The items that a sender has yet to send.
class ItemBatch {
 public:
  [[nodiscard]] bool has_room_for(ByteView item) const noexcept {
    return size_ + record_size(item.size(), 0) <= block_bytes;
  }
  void append(ByteView item);
  [[nodiscard]] std::size_t count() const noexcept { return count_; }
  /// Leaves the batch empty.
  [[nodiscard]] SharedBytes take();

 private:
  void grow(std::size_t size);

  std::shared_ptr<std::byte[]> memory_;
  std::size_t capacity_ = 0;
  std::size_t size_ = 0;
  std::size_t count_ = 0;
  std::size_t last_size_ = 0;
};

/// The items that a reader has yet to take.
class ItemQueue {
 public:
  [[nodiscard]] bool is_empty() const noexcept { return parts_.empty(); }
  void push_back(SharedBytes item) { parts_.push_back({std::move(item)}); }
  void push_front(SharedBytes item) { parts_.push_front({std::move(item)}); }
  /// `records` has at least one, and has been checked.
  void push_batch(SharedBytes records) { parts_.push_back({std::move(records), true}); }
  void pop_into(SharedBytes& item);

 private:
  struct Part {
    SharedBytes bytes;
    bool is_batch = false;
    std::size_t taken_bytes = 0;
  };
  std::deque<Part> parts_;
};

}  // namespace towpath::protocol
