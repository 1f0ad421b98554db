#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <towpath/bus/headers.hpp>
#include <vector>

#include "protocol/topics/blocks.hpp"
#include "protocol/topics/records.hpp"
#include "protocol/wire/header_block.hpp"

namespace towpath::protocol {

/// A finished batch, and the memory that it holds on to.
struct Sealed {
  std::shared_ptr<Batch> batch;
  std::size_t cost = 0;
};

/// Numbers a publisher's messages and packs them into batches.
class BatchBuilder {
 public:
  /// A payload this large is not packed, but is a batch of its own.
  static constexpr std::size_t smallest_detached = std::size_t{32} << 10;

  /// Gives `block_bytes` of memory that subscribers can read where it lies, or null.
  using SharedBlocks = std::function<std::shared_ptr<std::byte[]>()>;

  explicit BatchBuilder(std::uint64_t first = 1, SharedBlocks shared_blocks = nullptr) noexcept
      : first_{first}, shared_blocks_{std::move(shared_blocks)} {}

  /// The sequence number of the next message.
  [[nodiscard]] std::uint64_t next_sequence() const noexcept { return first_ + offsets_.size(); }
  [[nodiscard]] bool is_empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// Whether a record of this size goes in without `grow` or `seal`.
  [[nodiscard]] bool has_room(std::size_t record) const noexcept {
    return size_ + record <= capacity_;
  }
  /// Makes room for such a record; false if the batch must be sealed first.
  bool grow(std::size_t record);

  /// Needs room for `record_size(payload.size(), 0)`.
  [[gnu::always_inline]] void append(ByteView payload) {
    std::byte* at = open_record(record_size(payload.size(), 0));
    write_record_header(at, payload.size(), tag_data, 0);
    write_padded(at + detail::record_header_bytes, payload);
    largest_ = std::max(largest_, payload.size());
  }
  /// Needs room for the record, whose block has `header_entry_bytes` and the key.
  [[gnu::always_inline]] void append(ByteView payload, std::string_view key) {
    const std::size_t header_bytes = header_entry_bytes + key.size();
    std::byte* at = open_record(record_size(payload.size(), header_bytes));
    write_record_header(at, payload.size(), tag_data, header_bytes);
    at = write_padded(at + detail::record_header_bytes, payload);
    store<std::uint64_t>(at + padded(header_bytes) - 8, 0);
    store<std::uint32_t>(at, key_entry_head(key.size()));
    put_short(as_bytes(key), at + header_entry_bytes);
    largest_ = std::max(largest_, payload.size());
    has_headers_ = true;
  }
  /// `header_bytes` is from `header_block_size`.
  void append(ByteView payload, const Headers& headers, std::size_t header_bytes);

  /// The header block of the last record, which has `size` bytes.
  [[nodiscard]] ByteView last_header_block(std::size_t size) const noexcept {
    return {memory_.get() + size_ - padded(size), size};
  }

  /// Needs at least one record.
  [[nodiscard]] Sealed seal();
  /// Gives a detached batch the next sequence number. Needs an empty builder.
  void number(Sealed& detached) noexcept { detached.batch->first = first_++; }
  /// A batch of one, with `payload` shared rather than copied.
  [[nodiscard]] static Sealed detach(SharedBytes payload, const Headers& headers,
                                     std::size_t header_bytes);

 private:
  [[gnu::always_inline]] std::byte* open_record(std::size_t record) {
    // The sender's unlock waits for each store to land.
    std::byte* ahead = memory_.get() + std::min(size_ + 1024, capacity_ - 128);
    prefetch_to_write(ahead);
    prefetch_to_write(ahead + 64);
    offsets_.push_back(static_cast<std::uint32_t>(size_));
    return memory_.get() + std::exchange(size_, size_ + record);
  }

  [[nodiscard]] std::shared_ptr<std::byte[]> next_block();

  std::uint64_t first_;
  SharedBlocks shared_blocks_;
  /// Small at first, so that thousands of quiet publishers cost little; then a recycled block.
  std::shared_ptr<std::byte[]> memory_;
  std::size_t capacity_ = 0;
  std::size_t size_ = 0;
  std::vector<std::uint32_t> offsets_;
  std::size_t largest_ = 0;
  bool has_headers_ = false;
  /// The last batch took most of a block.
  bool fills_blocks_ = false;
};

/// Compresses a publisher's batches, trying less often while it does not pay.
class BatchCompressor {
 public:
  static constexpr std::size_t smallest_body = 256;

  explicit BatchCompressor(Compression compression) noexcept : compression_{compression} {}
  void apply(Sealed& sealed);

 private:
  Compression compression_;
  // Threads may race on these, which costs at most one try too many or too few.
  std::atomic<std::uint32_t> to_skip_ = 0;
  std::atomic<std::uint32_t> misses_ = 0;
};

}  // namespace towpath::protocol
