#include "protocol/topics/last_values.hpp"

#include "protocol/wire/header_block.hpp"

namespace towpath::protocol {
namespace {

std::string_view key_text(const Batch& batch, std::uint32_t index) {
  if (batch.key(index) == 0) return {};
  return find_header(batch.header_block(index), HeaderKind::key).value_or("");
}

}  // namespace

void LastValues::add(const std::shared_ptr<const Batch>& batch) {
  // Backwards, so that only the last of each key is copied.
  const std::uint32_t oldest = batch->keys.empty() ? batch->count() - 1 : 0;
  for (std::uint32_t index = batch->count(); index-- > oldest;) {
    if (const auto known = by_key_.find(key_text(*batch, index)); known != by_key_.end()) {
      if (known->second >= batch->first) continue;
      erase(known->second);
    }
    std::shared_ptr<const Batch> value = run_of(batch, index, index + 1);
    bytes_ += held_bytes(*value);
    by_key_.emplace(key_text(*value, 0), value->first);
    values_.emplace(batch->first + index, std::move(value));
  }
  for (; bytes_ > limit_ && values_.size() > 1; ++evicted) erase(values_.begin()->first);
}

void LastValues::erase(std::uint64_t sequence) {
  const auto value = values_.extract(sequence);
  bytes_ -= held_bytes(*value.mapped());
  by_key_.erase(key_text(*value.mapped(), 0));
}

Batches LastValues::within(Range range) const {
  Batches found;
  const auto end = values_.lower_bound(range.end);
  for (auto next = values_.lower_bound(range.first); next != end; ++next)
    found.push_back(next->second);
  return found;
}

}  // namespace towpath::protocol
