#include "protocol/calls/items.hpp"

#include <algorithm>
#include <bit>
#include <cassert>

namespace towpath::protocol {

void ItemBatch::append(ByteView item) {
  assert(has_room_for(item));
  const std::size_t end = size_ + record_size(item.size(), 0);
  if (end > capacity_) grow(end);
  std::byte* const record = memory_.get() + std::exchange(size_, end);
  write_record_header(record, item.size(), tag_data, 0);
  write_padded(record + detail::record_header_bytes, item);
  ++count_;
}

void ItemBatch::grow(std::size_t size) {
  const std::size_t likely = std::bit_ceil(std::max(size, last_size_));
  const bool takes_block = likely > block_bytes / 8;
  std::shared_ptr<std::byte[]> larger = takes_block
                                            ? take_block(last_size_ >= block_bytes / 2)
                                            : std::make_unique_for_overwrite<std::byte[]>(likely);
  std::copy_n(memory_.get(), size_, larger.get());
  memory_ = std::move(larger);
  capacity_ = takes_block ? block_bytes : likely;
}

SharedBytes ItemBatch::take() {
  last_size_ = std::exchange(size_, 0);
  count_ = 0;
  const ByteView records{memory_.get(), last_size_};
  std::shared_ptr<std::byte[]> memory = std::move(memory_);
  const bool is_mostly_empty = 2 * records.size() < std::exchange(capacity_, 0);
  return is_mostly_empty ? SharedBytes::copy_of(records) : SharedBytes{std::move(memory), records};
}

void ItemQueue::pop_into(SharedBytes& item) {
  Part& part = parts_.front();
  if (part.is_batch) {
    ByteView rest = part.bytes.view().subspan(part.taken_bytes);
    item.assign(part.bytes.owner(), *take_record(rest));
    part.taken_bytes = part.bytes.size() - rest.size();
    if (!rest.empty()) return;
  } else {
    item = std::move(part.bytes);
  }
  parts_.pop_front();
}

}  // namespace towpath::protocol
