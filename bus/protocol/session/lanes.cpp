#include "protocol/session/lanes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/wire/endian.hpp"
#include "protocol/wire/limits.hpp"

namespace towpath::protocol {
namespace {

constexpr std::uint8_t fragment_head_bytes = 8;
/// A shorter end goes with the full fragment before it, so that shared memory lends all of them.
constexpr std::size_t shortest_last_fragment = std::size_t{32} << 10;
/// Emptied lanes are kept for reuse only while there are this few.
constexpr std::size_t lanes_kept = 64;

}  // namespace

void Lanes::push(LaneId id, Message message) {
  Lane& lane = id == control_lane ? control_ : lanes_[id];
  if (id != control_lane && lane.queue.empty()) turns_.push_back(id);
  lane.bytes += message.size();
  if (id != control_lane) bytes_ += message.size();
  lane.queue.push_back(std::move(message));
}

void Lanes::discard(LaneId id) {
  const auto found = lanes_.find(id);
  if (found == lanes_.end()) return;
  Lane& lane = found->second;
  bytes_ -= lane.bytes;
  if (lane.written > 0) {
    lane.queue.resize(1);
    lane.bytes = lane.queue.front().size();
    bytes_ += lane.bytes;
  } else {
    lanes_.erase(found);
  }
}

bool Lanes::write_control(FrameWriter& frame) {
  if (control_.queue.empty()) return false;
  if (control_.queue.front().body.size() > largest_whole_body) {
    write_fragment(control_, fragment_bytes, frame);
  } else {
    frame.add(control_.queue.front());
    pop(control_);
  }
  return true;
}

bool Lanes::write_other(FrameWriter& frame, std::size_t piece_bytes) {
  // Ends: a lane that has a slot is among the turns, and can always write.
  while (!turns_.empty()) {
    const LaneId id = turns_.front();
    turns_.pop_front();
    const auto found = lanes_.find(id);
    if (found == lanes_.end()) continue;
    Lane& lane = found->second;
    const bool is_cut = lane.written > 0 ||
                        lane.queue.front().body.size() > std::min(piece_bytes, largest_whole_body);
    if (is_cut && lane.written == 0 && !claim_slot(lane)) {
      turns_.push_back(id);
      continue;
    }
    bytes_ -= lane.bytes;
    if (is_cut) {
      write_fragment(lane, std::min(piece_bytes, fragment_bytes), frame);
      is_slot_taken_[lane.slot] = lane.written > 0;
    } else {
      frame.add(lane.queue.front());
      pop(lane);
    }
    bytes_ += lane.bytes;
    if (!lane.queue.empty()) {
      turns_.push_back(id);
    } else if (lanes_.size() > lanes_kept) {
      lanes_.erase(id);
    }
    return true;
  }
  return false;
}

bool Lanes::claim_slot(Lane& lane) {
  const bool is_large = lane.queue.front().body.size() > largest_whole_body;
  const std::uint8_t end = is_large ? 2 : slot_count;
  for (std::uint8_t slot = is_large ? 1 : 2; slot < end; ++slot) {
    if (is_slot_taken_[slot]) continue;
    lane.slot = slot;
    return true;
  }
  return false;
}

void Lanes::write_fragment(Lane& lane, std::size_t most, FrameWriter& frame) {
  const Message& message = lane.queue.front();
  const std::size_t left = message.body.size() - lane.written;
  if (most == fragment_bytes && left < most + shortest_last_fragment) most = left;
  Message fragment{.kind = MessageKind::fragment,
                   .fixed_size = fragment_head_bytes,
                   .body = message.body.slice(lane.written, most)};
  store<std::uint8_t>(fragment.fixed.data(), static_cast<std::uint8_t>(message.kind));
  store<std::uint8_t>(&fragment.fixed[1], lane.slot);
  store<std::uint32_t>(&fragment.fixed[4], static_cast<std::uint32_t>(message.body.size()));
  lane.written += fragment.body.size();
  const bool is_last = lane.written == message.body.size();
  if (is_last) {
    Bytes head{message.fixed.begin(), message.fixed.begin() + message.fixed_size};
    append(head, message.extra);
    fragment.extra = SharedBytes{std::move(head)};
  }
  frame.add(fragment);
  if (is_last) pop(lane);
}

void Lanes::pop(Lane& lane) {
  lane.written = 0;
  lane.bytes -= lane.queue.front().size();
  lane.queue.pop_front();
}

std::size_t Lanes::bytes_in(LaneId id) const {
  if (turns_.empty()) return 0;
  const auto lane = lanes_.find(id);
  return lane == lanes_.end() ? 0 : lane->second.bytes;
}

Result<std::optional<Incoming>> Reassembly::add(const Incoming& fragment) {
  if (fragment.head.size() < fragment_head_bytes || fragment.head[1] >= std::byte{slots_}) {
    return violation("a fragment has a bad head");
  }
  const auto slot = load<std::uint8_t>(&fragment.head[1]);
  const std::size_t size = load<std::uint32_t>(&fragment.head[4]);
  Partial& partial = partials_[slot];
  const std::size_t limit = slot == 0   ? max_control_bytes
                            : slot == 1 ? max_body_bytes_
                                        : largest_whole_body;
  if (size > limit) {
    return violation(fmt::format("a message claims {} bytes, over the limit of {}", size, limit));
  }
  if (!partial.bytes && partial.lent.empty()) partial.size = size;
  if (size != partial.size || fragment.body.size() > size - partial.filled) {
    return violation("a fragment does not fit its message");
  }
  if (!partial.bytes && fragment.is_lent && fragment.body.size() >= shortest_last_fragment &&
      (partial.lent.empty() || partial.lent.back().end() == fragment.body.begin())) {
    partial.lent.push_back(fragment.body);
  } else {
    if (!partial.bytes) {
      partial.bytes = buffers_ != nullptr ? buffers_->take(size) : try_allocate(size);
      if (!partial.bytes) return out_of_memory(size);
      if (!partial.lent.empty()) put({partial.lent[0].data(), partial.filled}, partial.bytes.get());
      partial.lent.clear();
    }
    put(fragment.body, partial.bytes.get() + partial.filled);
  }
  partial.filled += fragment.body.size();
  if (partial.filled < size) return std::nullopt;

  Partial done = std::exchange(partial, {});
  Incoming whole{.kind = static_cast<MessageKind>(fragment.head[0]),
                 .head = fragment.head.subspan(fragment_head_bytes),
                 .body = {},
                 .pinned_bytes = size,
                 .is_lent = !done.bytes};
  const ByteView bytes{whole.is_lent ? done.lent[0].data() : done.bytes.get(), size};
  if (whole.is_lent) {
    whole.body = {std::make_shared<std::vector<SharedBytes>>(std::move(done.lent)), bytes};
  } else {
    whole.body = {std::move(done.bytes), bytes};
  }
  return whole;
}

}  // namespace towpath::protocol
