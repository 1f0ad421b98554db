#include "protocol/session/pieces.hpp"

#include <algorithm>
#include <array>

#include "protocol/wire/buffers.hpp"
#include "protocol/wire/endian.hpp"

namespace towpath::protocol {
namespace {

constexpr std::size_t piece_head_bytes = 16;

std::size_t frame_size(const Packet& frame) { return frame.head.size() + frame.body.size(); }

}  // namespace

void Outbound::add(Packet frame) {
  end_ += frame_size(frame) + frame_overhead;
  frames_.push_back(std::move(frame));
}

Status Outbound::acknowledge(std::uint64_t ack, std::size_t bytes) {
  if (ack < acked_) return {};
  if (ack > made()) return violation("it acknowledged a frame that was never sent");
  for (; acked_ < ack; ++acked_) {
    start_ += frame_size(frames_.front()) + frame_overhead;
    frames_.pop_front();
    acked_bytes_ = 0;
    if (given_frames_ > 0) --given_frames_;
  }
  if (bytes > acked_bytes_) {
    if (frames_.empty() || bytes >= frame_size(frames_.front())) {
      return violation("it acknowledged a piece that was never sent");
    }
    acked_bytes_ = bytes;
  }
  if (given_ < acked_position()) rewind();  // forwards, past what an earlier link has delivered
  return {};
}

void Outbound::rewind() noexcept {
  given_ = acked_position();
  given_frames_ = 0;
  given_bytes_ = acked_bytes_;
}

const Packet& Outbound::give_frame() noexcept {
  const Packet& frame = frames_[given_frames_++];
  given_ += frame_size(frame) + frame_overhead;
  return frame;
}

// A piece lies within one part, so that it needs no copy.
std::size_t Outbound::next_piece_bytes(std::size_t most) const noexcept {
  const Packet& frame = frames_[given_frames_];
  const std::size_t end = given_bytes_ < frame.head.size() ? frame.head.size() : frame_size(frame);
  return std::min(most, end - given_bytes_);
}

Packet Outbound::give_piece(FrameHeader header, std::size_t most) {
  const Packet& frame = frames_[given_frames_];
  const std::size_t size = next_piece_bytes(most);
  header.type = FrameType::piece;
  header.sequence = acked_ + given_frames_ + 1;
  std::array<std::byte, piece_head_bytes> head = {};
  store<std::uint32_t>(head.data(), static_cast<std::uint32_t>(given_bytes_));
  store<std::uint32_t>(&head[4], static_cast<std::uint32_t>(frame.head.size()));
  store<std::uint32_t>(&head[8], static_cast<std::uint32_t>(frame.body.size()));
  Packet piece = draft_frame(header, head,
                             given_bytes_ < frame.head.size()
                                 ? frame.head.slice(given_bytes_, size)
                                 : frame.body.slice(given_bytes_ - frame.head.size(), size));
  given_ += size;
  given_bytes_ += size;
  if (given_bytes_ == frame_size(frame)) {
    given_ += frame_overhead;
    given_bytes_ = 0;
    ++given_frames_;
  }
  return piece;
}

Result<std::optional<Packet>> PartialFrame::add(const Frame& piece) {
  if (piece.content.size() < piece_head_bytes) return violation("a piece has a bad head");
  const std::size_t offset = load<std::uint32_t>(piece.content.data());
  const std::size_t head_size = load<std::uint32_t>(piece.content.data() + 4);
  const std::size_t body_size = load<std::uint32_t>(piece.content.data() + 8);
  const std::size_t end = offset + piece.body.size();
  const bool is_in_head = offset < head_size;
  if (std::max(head_size, body_size) > max_part_bytes || piece.body.empty() ||
      end > head_size + (is_in_head ? 0 : body_size) ||
      (buffer_ && (head_size != head_size_ || body_size != body_size_))) {
    return violation("a piece does not fit its frame");
  }
  if (offset > filled_) return Error{Errc::corrupt, "a piece went missing"};
  if (!buffer_) {
    buffer_ = try_allocate(padded(head_size) + body_size);
    if (!buffer_) return out_of_memory(head_size + body_size);
    head_size_ = head_size;
    body_size_ = body_size;
  }
  if (end > filled_) {
    const std::size_t place = is_in_head ? filled_ : padded(head_size) + filled_ - head_size;
    put(piece.body.view().subspan(filled_ - offset), buffer_.get() + place);
    filled_ = end;
  }
  if (filled_ < head_size + body_size) return std::nullopt;
  return Packet{{buffer_, {buffer_.get(), head_size}},
                {buffer_, {buffer_.get() + padded(head_size), body_size}}};
}

}  // namespace towpath::protocol
