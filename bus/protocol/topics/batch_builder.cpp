#include "protocol/topics/batch_builder.hpp"

#include "protocol/topics/key_hash.hpp"
#include "protocol/wire/header_block.hpp"
#include "runtime/slots.hpp"

namespace towpath::protocol {
namespace {

constexpr std::size_t small_memory_bytes = 1024;

void write_headers(std::byte* at, const Headers& headers, std::size_t header_bytes) {
  std::fill_n(at, padded(header_bytes), std::byte{0});
  write_header_block(headers, at);
}

}  // namespace

std::shared_ptr<std::byte[]> BatchBuilder::next_block() {
  std::shared_ptr<std::byte[]> shared =
      fills_blocks_ && shared_blocks_ ? shared_blocks_() : nullptr;
  return shared ? std::move(shared) : take_block(fills_blocks_);
}

bool BatchBuilder::grow(std::size_t record) {
  if (has_room(record)) return true;
  if (size_ + record > block_bytes) return false;
  const bool stays_small = size_ + record <= small_memory_bytes;
  std::shared_ptr<std::byte[]> larger =
      stays_small ? std::make_unique<std::byte[]>(small_memory_bytes) : next_block();
  std::copy_n(memory_.get(), size_, larger.get());
  memory_ = std::move(larger);
  capacity_ = stays_small ? small_memory_bytes : block_bytes;
  return true;
}

void BatchBuilder::append(ByteView payload, const Headers& headers, std::size_t header_bytes) {
  std::byte* at = open_record(record_size(payload.size(), header_bytes));
  write_record_header(at, payload.size(), tag_data, header_bytes);
  write_headers(write_padded(at + detail::record_header_bytes, payload), headers, header_bytes);
  largest_ = std::max(largest_, payload.size());
  has_headers_ = has_headers_ || header_bytes > 0;
}

Sealed BatchBuilder::seal() {
  auto batch = detail::make_in_slot<Batch>();
  batch->first = std::exchange(first_, next_sequence());
  offsets_.push_back(static_cast<std::uint32_t>(size_));
  batch->offsets = offsets_;
  offsets_.clear();
  batch->largest_payload = std::exchange(largest_, 0);

  // A block that is mostly empty would waste the budget, so its records are copied out.
  const ByteView records{memory_.get(), std::exchange(size_, 0)};
  const bool keeps_block = records.size() >= block_bytes / 2;
  fills_blocks_ = keeps_block;
  batch->records = keeps_block ? SharedBytes{memory_, records} : detail::copy_to_slot(records);
  // Hashes overlap in one loop, where each `append` would wait for its own.
  if (std::exchange(has_headers_, false)) index_headers(*batch);
  if (capacity_ == block_bytes) {
    memory_.reset();
    capacity_ = 0;
  }
  const std::size_t cost = (keeps_block ? block_bytes : records.size()) + index_bytes(*batch);
  return {std::move(batch), cost};
}

Sealed BatchBuilder::detach(SharedBytes payload, const Headers& headers, std::size_t header_bytes) {
  Bytes record(record_size(0, header_bytes));
  write_record_header(record.data(), payload.size(), tag_data, header_bytes);
  write_headers(record.data() + detail::record_header_bytes, headers, header_bytes);

  auto batch = std::make_shared<Batch>();
  batch->offsets = {0, static_cast<std::uint32_t>(record.size())};
  batch->is_detached = true;
  batch->detached_bytes = payload.size();
  batch->has_own_lifetimes = headers.expire_after.has_value();
  if (!headers.key.empty()) batch->keys = {hash_of_key(headers.key)};
  batch->largest_payload = payload.size();
  const std::size_t cost = record.size() + payload.size() + batch_overhead;
  batch->records = SharedBytes{std::move(record)};
  batch->detached = std::move(payload);
  return {std::move(batch), cost};
}

void BatchCompressor::apply(Sealed& sealed) {
  const SharedBytes& body = sealed.batch->body();
  if (compression_ == Compression::none || body.size() < smallest_body) return;
  if (const std::uint32_t to_skip = to_skip_; to_skip > 0) {
    to_skip_ = to_skip - 1;
    return;
  }
  Bytes packed;
  detail::compress(compression_, body, packed);
  if (packed.size() > body.size() / 10 * 9) {
    misses_ = std::min(misses_ + 1, 5U);
    to_skip_ = (1U << misses_) - 1;
    return;
  }
  misses_ = 0;
  packed.shrink_to_fit();
  sealed.cost += packed.size();
  sealed.batch->compression = compression_;
  sealed.batch->compressed = SharedBytes{std::move(packed)};
}

}  // namespace towpath::protocol
