#include "protocol/topics/records.hpp"

#include <fmt/core.h>

#include <numeric>

#include "protocol/topics/key_hash.hpp"
#include "protocol/wire/header_block.hpp"

namespace towpath::detail {

ByteView Batch::header_block(std::uint32_t index) const noexcept {
  if (was_lent) return {};
  const std::size_t size = protocol::load<std::uint16_t>(records.data() + offsets[index] + 6);
  return {records.data() + offsets[index + 1] - protocol::padded(size), size};
}

Time Batch::deadline(std::uint32_t index) const noexcept {
  const Duration span = has_own_lifetimes
                            ? protocol::find_lifetime(header_block(index)).value_or(lifetime)
                            : lifetime;
  return span == Duration::max() ? Time::max() : later(born, span);
}

Status Batch::inflate() const {
  Bytes plain;
  if (Status inflated = decompress(compression, compressed, detached_bytes, plain); !inflated) {
    return inflated;
  }
  if (plain.size() != detached_bytes) {
    return Error{Errc::corrupt, "a compressed payload is shorter than its record says"};
  }
  detached = SharedBytes{std::move(plain)};
  compressed = {};
  return {};
}

}  // namespace towpath::detail

namespace towpath::protocol {

[[gnu::flatten]] void index_headers(Batch& batch) {
  const std::uint32_t count = batch.count();
  const std::byte* const records = batch.records.data();
  const std::uint32_t* const offsets = batch.offsets.data();
  std::uint64_t* keys = nullptr;
  for (std::uint32_t index = 0; index < count; ++index) {
    const std::size_t size = load<std::uint16_t>(records + offsets[index] + 6);
    if (size < header_entry_bytes) continue;
    const ByteView block{records + offsets[index + 1] - padded(size), size};
    std::optional<std::string_view> key = as_text(block.subspan(header_entry_bytes));
    const bool is_key_alone = load<std::uint32_t>(block.data()) == key_entry_head(key->size());
    if (!is_key_alone) {
      key = find_header(block, HeaderKind::key);
      batch.has_own_lifetimes = batch.has_own_lifetimes || find_lifetime(block);
    }
    if (!key) continue;
    if (keys == nullptr) {
      batch.keys.resize(count);
      keys = batch.keys.data();
    }
    keys[index] = hash_of_key(*key);
  }
}

std::shared_ptr<Batch> copy_records(const Batch& from, std::span<const std::uint32_t> indexes) {
  auto batch = std::make_shared<Batch>();
  batch->offsets.resize(indexes.size() + 1);
  batch->sequences.resize(indexes.size());
  batch->keys.resize(from.keys.empty() ? 0 : indexes.size());
  std::uint32_t size = 0;
  for (std::size_t i = 0; i < indexes.size(); ++i) {
    const std::uint32_t index = indexes[i];
    batch->offsets[i + 1] = size += from.offsets[index + 1] - from.offsets[index];
    batch->sequences[i] = from.sequence(index);
    if (!from.keys.empty()) batch->keys[i] = from.keys[index];
  }
  const std::shared_ptr<std::byte[]> memory = std::make_unique_for_overwrite<std::byte[]>(size);
  for (std::size_t i = 0; i < indexes.size(); ++i) {
    std::memcpy(memory.get() + batch->offsets[i], from.records.data() + from.offsets[indexes[i]],
                batch->offsets[i + 1] - batch->offsets[i]);
  }
  batch->records = SharedBytes{memory, {memory.get(), size}};
  batch->first = batch->sequences.front();
  batch->is_labelled = from.is_labelled;
  batch->was_lent = from.was_lent;
  batch->largest_payload = from.largest_payload;
  batch->born = from.born;
  batch->sent_at = from.sent_at;
  batch->lifetime = from.lifetime;
  batch->has_own_lifetimes = from.has_own_lifetimes;
  return batch;
}

std::shared_ptr<const Batch> run_of(const std::shared_ptr<const Batch>& batch, std::uint32_t begin,
                                    std::uint32_t end) {
  if (end - begin == batch->count()) return batch;
  std::vector<std::uint32_t> indexes(end - begin);
  std::iota(indexes.begin(), indexes.end(), begin);
  std::shared_ptr<Batch> run = copy_records(*batch, indexes);
  run->sequences = {};
  return run;
}

std::shared_ptr<Batch> merge_records(const Batch& sparse, const Batch& run) {
  Batch both = sparse;
  Bytes records{sparse.records.begin(), sparse.records.end()};
  records.insert(records.end(), run.records.begin(), run.records.end());
  both.records = SharedBytes{std::move(records)};
  both.keys.resize(sparse.keys.empty() && run.keys.empty() ? 0 : sparse.count());
  both.sequences.clear();
  std::vector<std::uint32_t> indexes;
  for (std::uint32_t index = 0; index < sparse.count(); ++index) {
    const std::uint64_t sequence = both.sequences.emplace_back(sparse.sequence(index));
    if (sequence < run.first || sequence >= run.first + run.count()) indexes.push_back(index);
  }
  for (std::uint32_t index = 0; index < run.count(); ++index) {
    indexes.push_back(both.count());
    both.offsets.push_back(sparse.offsets.back() + run.offsets[index + 1]);
    both.sequences.push_back(run.first + index);
    if (!both.keys.empty()) both.keys.push_back(run.key(index));
  }
  std::ranges::sort(indexes, {}, [&](std::uint32_t index) { return both.sequences[index]; });
  both.largest_payload = std::max(sparse.largest_payload, run.largest_payload);
  both.has_own_lifetimes = sparse.has_own_lifetimes || run.has_own_lifetimes;
  return copy_records(both, indexes);
}

Status index_records(Batch& batch) {
  const std::byte* start = batch.records.data();
  const std::size_t size = batch.records.size();
  std::size_t at = 0;
  std::size_t largest = 0;
  std::uint64_t all_headers = 0;
  while (size - at >= detail::record_header_bytes) {
    const auto header = detail::read_once(load<std::uint64_t>(start + at));
    const std::size_t payload = header & 0xFFFF'FFFF;
    const std::size_t length = record_size(batch.is_detached ? 0 : payload, header >> 48);
    if (length > size - at || static_cast<std::uint8_t>(header >> 32) != tag_data) break;
    // Records tend to be alike, so the first gives a good guess at their number.
    if (at == 0) batch.offsets.reserve(std::min<std::size_t>(size / length, 4096) + 1);
    largest = std::max(largest, payload);
    all_headers |= header;
    // While they are, no load has to wait for the one before it.
    do {
      batch.offsets.push_back(static_cast<std::uint32_t>(at));
      at += length;
    } while (length <= size - at && detail::read_once(load<std::uint64_t>(start + at)) == header);
  }
  batch.offsets.push_back(static_cast<std::uint32_t>(at));
  batch.largest_payload = largest;
  if (at != size || size == 0) {
    return violation(fmt::format("bad record at byte {} of a batch", at));
  }
  if (all_headers >> 48 == 0) return {};
  if (batch.was_lent) return violation("headers cannot be read where they are lent");
  index_headers(batch);
  return {};
}

}  // namespace towpath::protocol
