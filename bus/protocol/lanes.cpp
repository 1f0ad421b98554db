#include "protocol/lanes.hpp"

#include <fmt/core.h>

#include "protocol/endian.hpp"
#include "protocol/limits.hpp"

namespace towpath::protocol {
namespace {

constexpr std::uint8_t fragment_head_bytes = 8;
/// Emptied lanes are kept for reuse only while there are this few.
constexpr std::size_t lanes_kept = 64;

}  // namespace

void Lanes::push(LaneId id, Message message) {
  Lane& lane = id == control_lane ? control_ : lanes_[id];
  if (id != control_lane && lane.queue.empty()) turns_.push_back(id);
  lane.bytes += message.size();
  lane.queue.push_back(std::move(message));
}

void Lanes::discard(LaneId id) {
  const auto found = lanes_.find(id);
  if (found == lanes_.end()) return;
  if (Lane& lane = found->second; lane.written > 0) {
    lane.queue.resize(1);
    lane.bytes = lane.queue.front().size();
  } else {
    lanes_.erase(found);
  }
}

bool Lanes::write_control(FrameWriter& frame) {
  if (control_.queue.empty()) return false;
  write(control_, true, frame);
  return true;
}

bool Lanes::write_other(FrameWriter& frame) {
  // Ends: the lane in fragments is among the turns, and can always write.
  while (!turns_.empty()) {
    const LaneId id = turns_.front();
    turns_.pop_front();
    const auto found = lanes_.find(id);
    if (found == lanes_.end()) continue;
    Lane& lane = found->second;
    const bool is_large = lane.queue.front().body.size() > largest_whole_body;
    if (is_large && fragmenting_ != control_lane && fragmenting_ != id) {
      turns_.push_back(id);
      continue;
    }
    write(lane, false, frame);
    if (is_large) fragmenting_ = lane.written == 0 ? control_lane : id;
    if (!lane.queue.empty()) {
      turns_.push_back(id);
    } else if (lanes_.size() > lanes_kept) {
      lanes_.erase(id);
    }
    return true;
  }
  return false;
}

void Lanes::write(Lane& lane, bool is_control, FrameWriter& frame) {
  const Message& message = lane.queue.front();
  if (message.body.size() <= largest_whole_body) {
    frame.add(message);
  } else {
    Message fragment{.kind = MessageKind::fragment,
                     .fixed_size = fragment_head_bytes,
                     .body = message.body.slice(lane.written, fragment_bytes)};
    store<std::uint8_t>(fragment.fixed.data(), static_cast<std::uint8_t>(message.kind));
    store<std::uint8_t>(&fragment.fixed[1], is_control ? 0 : 1);
    store<std::uint32_t>(&fragment.fixed[4], static_cast<std::uint32_t>(message.body.size()));
    lane.written += fragment.body.size();
    const bool is_last = lane.written == message.body.size();
    if (is_last) {
      Bytes head{message.fixed.begin(), message.fixed.begin() + message.fixed_size};
      append(head, message.extra);
      fragment.extra = SharedBytes{std::move(head)};
    }
    frame.add(fragment);
    if (!is_last) return;
  }
  lane.written = 0;
  lane.bytes -= message.size();
  lane.queue.pop_front();
}

std::size_t Lanes::bytes_in(LaneId id) const {
  if (turns_.empty()) return 0;
  const auto lane = lanes_.find(id);
  return lane == lanes_.end() ? 0 : lane->second.bytes;
}

Result<std::optional<Incoming>> Reassembly::add(const Incoming& fragment) {
  if (fragment.head.size() < fragment_head_bytes || fragment.head[1] > std::byte{1}) {
    return violation("a fragment has a bad head");
  }
  const auto slot = load<std::uint8_t>(&fragment.head[1]);
  const std::size_t size = load<std::uint32_t>(&fragment.head[4]);
  Partial& partial = partials_[slot];
  if (!partial.bytes) {
    if (const std::size_t limit = slot == 0 ? max_control_bytes : max_body_bytes_; size > limit) {
      return violation(fmt::format("a message claims {} bytes, over the limit of {}", size, limit));
    }
    // Left untouched, so a mere claim takes address space but no memory.
    partial = {std::shared_ptr<std::byte[]>{new std::byte[size]}, size, 0};
  }
  if (size != partial.size || fragment.body.size() > size - partial.filled) {
    return violation("a fragment does not fit its message");
  }
  put(fragment.body, partial.bytes.get() + partial.filled);
  partial.filled += fragment.body.size();
  if (partial.filled < size) return std::nullopt;

  const ByteView whole{partial.bytes.get(), size};
  return Incoming{static_cast<MessageKind>(fragment.head[0]),
                  fragment.head.subspan(fragment_head_bytes),
                  {std::exchange(partial.bytes, nullptr), whole},
                  size};
}

}  // namespace towpath::protocol
