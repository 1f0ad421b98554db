#include "protocol/wire/frame.hpp"

#include <algorithm>
#include <towpath/codecs/detail/checksum.hpp>

#include "protocol/wire/endian.hpp"
#include "runtime/slots.hpp"

namespace towpath::protocol {
namespace {

constexpr std::string_view frame_magic = "TWP";
constexpr std::size_t checksum_at = 8;
constexpr std::size_t checked_from = 16;
constexpr std::uint8_t flag_wants_ack = 1;
constexpr std::uint8_t flag_wants_quiet = 2;
constexpr std::uint8_t flag_body_unchecked = 4;
constexpr std::uint8_t flag_body_follows = 1;

constexpr std::size_t full_head_bytes = std::size_t{48} << 10;

std::uint64_t frame_checksum(ByteView head, ByteView body) {
  const auto lead = load<std::uint64_t>(head.data());
  const bool has_body = !body.empty() && (load<std::uint8_t>(&head[4]) & flag_body_unchecked) == 0;
  return detail::xxh3(head.subspan(checked_from), has_body ? lead ^ detail::xxh3(body) : lead);
}

Packet draft_of(const FrameHeader& header, std::span<std::byte> head, SharedBytes body) {
  std::byte* at = head.data();
  store<std::uint64_t>(at, 0);
  std::memcpy(at, frame_magic.data(), frame_magic.size());
  store<std::uint8_t>(at + 3, static_cast<std::uint8_t>(header.type));
  store<std::uint32_t>(at + 4, header.ack_bytes << 8 | (header.wants_ack ? flag_wants_ack : 0U) |
                                   (header.wants_quiet ? flag_wants_quiet : 0U) |
                                   (header.is_body_unchecked ? flag_body_unchecked : 0U));
  store<std::uint32_t>(at + 16, header.from_epoch);
  store<std::uint32_t>(at + 20, header.to_epoch);
  store<std::uint64_t>(at + 24, header.sequence);
  store<std::uint64_t>(at + 32, header.ack);
  store<std::uint64_t>(at + checksum_at, 0);
  return {detail::copy_to_slot(head), std::move(body)};
}

}  // namespace

Error violation(std::string what) { return {Errc::protocol_error, std::move(what)}; }

Result<Frame> parse_frame(const Packet& packet) {
  if (packet.head.size() < frame_header_bytes || !as_text(packet.head).starts_with(frame_magic)) {
    return violation("it does not speak Towpath's protocol");
  }
  const std::byte* at = packet.head.data();
  if (load<std::uint64_t>(at + checksum_at) != frame_checksum(packet.head, packet.body)) {
    return Error{Errc::corrupt, "a frame was damaged on the way"};
  }
  return Frame{{.type = static_cast<FrameType>(at[3]),
                .wants_ack = (load<std::uint8_t>(at + 4) & flag_wants_ack) != 0,
                .wants_quiet = (load<std::uint8_t>(at + 4) & flag_wants_quiet) != 0,
                .from_epoch = load<std::uint32_t>(at + 16),
                .to_epoch = load<std::uint32_t>(at + 20),
                .sequence = load<std::uint64_t>(at + 24),
                .ack = load<std::uint64_t>(at + 32),
                .ack_bytes = load<std::uint32_t>(at + 4) >> 8},
               packet.head.slice(frame_header_bytes),
               packet.body,
               packet.is_from_memory,
               packet.is_body_lent};
}

Packet make_frame(const FrameHeader& header, ByteView content, SharedBytes body) {
  Packet frame = draft_frame(header, content, std::move(body));
  add_checksum(frame);
  return frame;
}

Packet draft_frame(const FrameHeader& header, ByteView content, SharedBytes body) {
  Bytes head(frame_header_bytes);
  append(head, content);
  return draft_of(header, head, std::move(body));
}

void add_checksum(const Packet& frame) {
  std::byte* const at = const_cast<std::byte*>(frame.head.data()) + checksum_at;
  if (load<std::uint64_t>(at) != 0) return;
  store<std::uint64_t>(at, frame_checksum(frame.head, frame.body));
}

SharedBytes Incoming::body_to_keep() const {
  return pinned_bytes > body.size() + body.size() / 4 + 256 ? detail::copy_to_slot(body) : body;
}

std::byte* FrameWriter::extend(std::size_t size) {
  const std::size_t end = size_ + padded(size);
  if (end > head_.size()) head_.resize(end);
  store<std::uint64_t>(&head_[end - 8], 0);
  return &head_[std::exchange(size_, end)];
}

void FrameWriter::add_head(const MessageView& message, std::uint8_t flags) {
  const std::size_t head_size = message.fixed.size() + message.extra.size();
  std::byte* const at = extend(message_header_bytes + head_size);
  store<std::uint8_t>(at, static_cast<std::uint8_t>(message.kind));
  store<std::uint8_t>(at + 1, flags);
  store<std::uint16_t>(at + 2, static_cast<std::uint16_t>(head_size));
  store<std::uint32_t>(at + 4, static_cast<std::uint32_t>(message.body.size()));
  std::byte* const extra = put(message.fixed, at + message_header_bytes);
  if (!message.extra.empty()) put(message.extra, extra);
}

void FrameWriter::add_copy(const MessageView& message) {
  add_head(message, 0);
  if (!message.body.empty()) put(message.body, extend(message.body.size()));
}

void FrameWriter::add(const Message& message) {
  const MessageView view{
      message.kind, {message.fixed.data(), message.fixed_size}, message.extra, message.body};
  if (message.body.size() < smallest_second_part) return add_copy(view);
  add_head(view, flag_body_follows);
  body_ = message.body;
}

bool FrameWriter::is_full(std::size_t piece_bytes) const noexcept {
  return !body_.empty() || size_ >= std::min(full_head_bytes, piece_bytes);
}

Packet FrameWriter::finish(const FrameHeader& header) {
  Packet frame = finish_draft(header);
  add_checksum(frame);
  return frame;
}

Packet FrameWriter::finish_draft(const FrameHeader& header) {
  const std::size_t size = std::exchange(size_, frame_header_bytes);
  return draft_of(header, {head_.data(), size}, std::move(body_));
}

Status FrameReader::next(Incoming& message) {
  const SharedBytes& content = frame_->content;
  const std::size_t left = content.size() - offset_;
  if (left < message_header_bytes) return violation("a frame ends inside a message's header");

  const std::byte* at = content.data() + offset_;
  const bool body_follows = (load<std::uint8_t>(at + 1) & flag_body_follows) != 0;
  const std::size_t head_size = load<std::uint16_t>(at + 2);
  const std::size_t body_size = load<std::uint32_t>(at + 4);
  const std::size_t body_at = message_header_bytes + padded(head_size);
  const std::size_t size = body_at + (body_follows ? 0 : padded(body_size));
  if (size > left || (body_follows && (size != left || body_size != frame_->body.size()))) {
    return violation("a message's size disagrees with its frame's");
  }

  message.kind = static_cast<MessageKind>(at[0]);
  message.head = {at + message_header_bytes, head_size};
  if (body_follows) {
    message.body = frame_->body;
  } else {
    message.body.assign(content.owner(), {at + body_at, body_size});
  }
  message.pinned_bytes = body_follows ? body_size : content.size();
  message.is_lent = body_follows && frame_->is_body_lent;
  offset_ += size;
  return {};
}

}  // namespace towpath::protocol
