#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <towpath/bus/detail/run.hpp>

#include "protocol/topics/blocks.hpp"
#include "protocol/wire/endian.hpp"
#include "protocol/wire/frame.hpp"

// Records, and batches of them. A record is its payload's size (u32), a control
// tag (u8), flags (u8) and its header block's size (u16), then the payload and the block, each
// padded to 8.

namespace towpath::protocol {

using detail::Batch;
using detail::batch_overhead;
using detail::Slice;

inline constexpr std::uint8_t tag_data = 0;
inline constexpr std::uint8_t tag_stop = 1;

[[nodiscard]] constexpr std::size_t record_size(std::size_t payload, std::size_t headers) noexcept {
  return detail::record_header_bytes + padded(payload) + padded(headers);
}

inline void write_record_header(std::byte* at, std::size_t payload, std::uint8_t tag,
                                std::size_t headers) noexcept {
  store<std::uint64_t>(at, payload | std::uint64_t{tag} << 32 | std::uint64_t{headers} << 48);
}

/// Copies `bytes` and zeroes the padding; returns the end.
inline std::byte* write_padded(std::byte* at, ByteView bytes) noexcept {
  if (bytes.empty()) return at;
  std::byte* end = at + padded(bytes.size());
  store<std::uint64_t>(end - 8, 0);
  std::memcpy(at, bytes.data(), bytes.size());
  return end;
}

/// Removes the first `count` records of `slice` and returns them, with all else that it carries.
template <std::derived_from<Slice> S>
[[nodiscard]] S split_front(S& slice, std::size_t count) {
  S front = slice;
  slice.begin += static_cast<std::uint32_t>(std::min<std::size_t>(count, slice.count()));
  front.end = slice.begin;
  return front;
}

/// Notes the keys and lifetimes of a batch whose records are indexed, and are not lent.
void index_headers(Batch& batch);

/// What `slice` adds to the cost of its batch.
[[nodiscard]] inline std::size_t share_of_batch(const Slice& slice) noexcept {
  return slice.bytes() + (slice.begin == 0 ? slice.batch->overhead : 0);
}

/// The memory that a batch takes beside its records.
[[nodiscard]] inline std::size_t index_bytes(const Batch& batch) noexcept {
  return batch_overhead + batch.offsets.size() * sizeof(std::uint32_t) +
         (batch.keys.size() + batch.sequences.size()) * sizeof(std::uint64_t);
}

/// A batch of the records at these ascending indexes, in memory of its own. It has their sequence
/// numbers, but not their numbers.
[[nodiscard]] std::shared_ptr<Batch> copy_records(const Batch& from,
                                                  std::span<const std::uint32_t> indexes);

/// The records [begin, end) of a batch without gaps, as such a batch: itself, or a copy.
[[nodiscard]] std::shared_ptr<const Batch> run_of(const std::shared_ptr<const Batch>& batch,
                                                  std::uint32_t begin, std::uint32_t end);
/// The records of `sparse` and of `run`, which has no gaps, in the order of their sequence numbers.
[[nodiscard]] std::shared_ptr<Batch> merge_records(const Batch& sparse, const Batch& run);

/// The memory that a batch holds on to.
[[nodiscard]] inline std::size_t held_bytes(const Batch& batch) noexcept {
  // One that fills half of a block keeps all of it.
  const std::size_t size = batch.records.size();
  return (size >= block_bytes / 2 ? std::max(size, block_bytes) : size) + batch.detached_bytes +
         batch.compressed.size() + index_bytes(batch);
}

/// Fills in what follows from `batch.records`, checking each so that nothing later has to.
Status index_records(Batch& batch);

}  // namespace towpath::protocol
