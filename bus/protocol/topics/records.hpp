#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <towpath/bus/detail/run.hpp>

#include "protocol/endian.hpp"
#include "protocol/frame.hpp"

// Records, and the data messages that carry them. A record is its payload's size (u32), a control
// tag (u8), flags (u8) and its header block's size (u16), then the payload and the block, each
// padded to 8.

namespace towpath::protocol {

using detail::Batch;
using detail::Slice;

/// What a batch takes beside its bytes, in budgets and in credit.
inline constexpr std::size_t batch_overhead = 256;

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

/// What `slice` adds to the cost of its batch.
[[nodiscard]] inline std::size_t share_of_batch(const Slice& slice) noexcept {
  return slice.bytes() + (slice.begin == 0 ? batch_overhead : 0);
}

[[nodiscard]] Message data_message(std::uint32_t flow, const Slice& slice);
[[nodiscard]] Message stop_message(std::uint32_t flow, std::uint64_t sequence);

struct Data {
  /// Null for Stop.
  std::shared_ptr<const Batch> batch;
  bool redelivered = false;
};

Result<std::uint32_t> flow_of(const Incoming& message);
/// Checks every record, so that nothing later has to.
Result<Data> parse_data(const Incoming& message, std::size_t max_message_bytes);

}  // namespace towpath::protocol
