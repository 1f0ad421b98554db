#include "protocol/calls/items.hpp"

#include <algorithm>
#include <bit>
#include <cassert>

namespace towpath::protocol {

void ItemBatch::append(ByteView item) {
  assert(has_room_for(item));
  const std::size_t end = size_ + record_size(item.size(), 0);
  if (end > capacity_) {
    // This batch is likely to be as large as the last.
    const std::size_t capacity = std::bit_ceil(std::max(end, last_size_));
    std::shared_ptr<std::byte[]> larger = std::make_unique_for_overwrite<std::byte[]>(capacity);
    std::copy_n(memory_.get(), size_, larger.get());
    memory_ = std::move(larger);
    capacity_ = capacity;
  }
  std::byte* const record = memory_.get() + std::exchange(size_, end);
  write_record_header(record, item.size(), tag_data, 0);
  write_padded(record + detail::record_header_bytes, item);
  ++count_;
}

SharedBytes ItemBatch::take() {
  last_size_ = std::exchange(size_, 0);
  count_ = 0;
  const ByteView records{memory_.get(), last_size_};
  std::shared_ptr<std::byte[]> memory = std::move(memory_);
  const bool is_mostly_empty = 2 * records.size() < std::exchange(capacity_, 0);
  return is_mostly_empty ? SharedBytes::copy_of(records) : SharedBytes{std::move(memory), records};
}

SharedBytes ItemQueue::pop() {
  Part& part = parts_.front();
  SharedBytes item;
  if (part.is_batch) {
    ByteView rest = part.bytes.view().subspan(part.taken_bytes);
    item = {part.bytes.owner(), *take_record(rest)};
    part.taken_bytes = part.bytes.size() - rest.size();
    if (!rest.empty()) return item;
  } else {
    item = std::move(part.bytes);
  }
  parts_.pop_front();
  return item;
}

}  // namespace towpath::protocol
