#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <towpath/core/bytes.hpp>
#include <towpath/core/result.hpp>

#include "protocol/link.hpp"

// A packet is one frame: a fixed header, then a hello, a reset, a session's packed messages, or a
// piece of such a frame.

namespace towpath::protocol {

inline constexpr std::size_t frame_header_bytes = 40;
inline constexpr std::size_t message_header_bytes = 8;
/// Below this, a copy of a body costs less than a second part.
inline constexpr std::size_t smallest_second_part = std::size_t{8} << 10;

enum class FrameType : std::uint8_t { hello = 1, reset = 2, session = 3, piece = 4 };

struct FrameHeader {
  FrameType type = FrameType::session;
  bool wants_ack = false;
  /// The sender is about to time the empty link, so the receiver should let its way run empty too.
  bool wants_quiet = false;
  /// The checksum leaves out the second part, which shared memory does not damage. On any other
  /// link such a frame travels in pieces, which have checksums of their own.
  bool is_body_unchecked = false;
  /// The sender's and the receiver's numbers for the session; 0 for one not known yet.
  std::uint32_t from_epoch = 0;
  std::uint32_t to_epoch = 0;
  /// 0 for a heartbeat, which carries no messages.
  std::uint64_t sequence = 0;
  std::uint64_t ack = 0;
  /// How much of the frame after `ack` has come in pieces.
  std::uint32_t ack_bytes = 0;
};

/// A frame whose checksum holds.
struct Frame {
  FrameHeader header;
  /// The first part, after the header.
  SharedBytes content;
  /// The second part.
  SharedBytes body;
  /// As in its packet.
  bool is_from_memory = false;
  bool is_body_lent = false;

  [[nodiscard]] std::size_t size() const noexcept {
    return frame_header_bytes + content.size() + body.size();
  }
};

/// `protocol_error` if this is not Towpath's protocol at all; `corrupt` if it is damaged.
Result<Frame> parse_frame(const Packet& packet);
[[nodiscard]] Packet make_frame(const FrameHeader& header, ByteView content = {},
                                SharedBytes body = {});
/// The same without its checksum, which takes a pass over all its bytes.
[[nodiscard]] Packet draft_frame(const FrameHeader& header, ByteView content, SharedBytes body);
/// Completes a draft, in the memory that all its copies share. Any other frame stays as it is.
void add_checksum(const Packet& frame);

/// A receiver skips kinds that it does not know.
enum class MessageKind : std::uint8_t {
  fragment = 1,
  control = 2,
  data = 3,
  request = 4,
  reply = 5,
  call_note = 6,
};

/// What a session carries, whole and in order within its lane. Its head is `fixed_size` bytes of
/// `fixed` and then `extra`, under 64 KiB together.
struct Message {
  MessageKind kind = MessageKind::control;
  std::uint8_t fixed_size = 0;
  std::array<std::byte, 48> fixed = {};
  SharedBytes extra = {};
  SharedBytes body = {};

  [[nodiscard]] std::size_t size() const noexcept {
    return message_header_bytes + fixed_size + extra.size() + body.size();
  }
};

/// A message whose parts lie elsewhere.
struct MessageView {
  MessageKind kind;
  ByteView fixed;
  ByteView extra;
  ByteView body;
};

/// A received message. Both parts are aligned to 8; `head` is valid during the call only.
struct Incoming {
  MessageKind kind = MessageKind::control;
  ByteView head;
  SharedBytes body;
  /// How much memory stays allocated while `body` is kept.
  std::size_t pinned_bytes = 0;
  /// The sender could still change `body`, so nothing may be parsed in it: see
  /// `Session::copy_lent`. A service sees this only on `data`.
  bool is_lent = false;

  /// `body`, copied if it would pin much more than itself.
  [[nodiscard]] SharedBytes body_to_keep() const;
};

/// Packs messages into a frame. Small bodies are copied; a large one ends the frame, as its
/// second part.
class FrameWriter {
 public:
  void add(const Message& message);
  /// For a body under `smallest_second_part`.
  void add_copy(const MessageView& message);
  [[nodiscard]] bool is_empty() const noexcept { return size_ == frame_header_bytes; }
  [[nodiscard]] std::size_t size() const noexcept { return size_ + body_.size(); }
  [[nodiscard]] bool has_second_part() const noexcept { return !body_.empty(); }
  /// Whether it should leave now, on a link that takes pieces of this size.
  [[nodiscard]] bool is_full(std::size_t piece_bytes) const noexcept;
  /// These leave the writer empty. A draft lacks its checksum.
  [[nodiscard]] Packet finish(const FrameHeader& header);
  [[nodiscard]] Packet finish_draft(const FrameHeader& header);

 private:
  /// Returns the padded room for `size` more bytes.
  std::byte* extend(std::size_t size);
  void add_head(const MessageView& message, std::uint8_t flags);

  Bytes head_ = Bytes(frame_header_bytes);
  std::size_t size_ = frame_header_bytes;  // of `head_`, in use
  SharedBytes body_;
};

/// Unpacks a session frame.
class FrameReader {
 public:
  explicit FrameReader(const Frame& frame) noexcept : frame_{&frame} {}
  [[nodiscard]] bool is_done() const noexcept { return offset_ == frame_->content.size(); }
  /// Reusing `message` spares counting references to the frame.
  Status next(Incoming& message);

 private:
  const Frame* frame_;
  std::size_t offset_ = 0;
};

/// What a peer gets for breaking the protocol.
[[nodiscard]] Error violation(std::string what);

}  // namespace towpath::protocol
