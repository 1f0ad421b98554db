#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>

#include "protocol/wire/frame.hpp"
#include "runtime/slots.hpp"

// A frame is made for the link of its time, and never changes. When it must go on a slower link, or
// again on one that keeps breaking, it travels in *pieces*, and the receiver keeps those that have
// come from one link to the next.

namespace towpath::protocol {

/// What a frame counts for beside its bytes, so that tiny frames fill a window too.
inline constexpr std::size_t frame_overhead = 128;

/// The frames that a session has made and its peer has not acknowledged, and how far the active
/// link has been given them. Positions are those of `Pace`.
///
/// Invariant: the active link has been given all from what is acknowledged up to `given`, in order.
class Outbound {
 public:
  /// The numbers of the last frame made, and of the last that the peer has whole.
  [[nodiscard]] std::uint64_t made() const noexcept { return acked_ + frames_.size(); }
  [[nodiscard]] std::uint64_t acked() const noexcept { return acked_; }
  [[nodiscard]] std::uint64_t acked_position() const noexcept { return start_ + acked_bytes_; }
  [[nodiscard]] std::uint64_t given_position() const noexcept { return given_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return end_ - start_; }
  [[nodiscard]] bool has_ungiven() const noexcept { return given_ < end_; }

  void add(Packet frame);
  /// The peer has every frame up to `ack`, and `bytes` of the next.
  Status acknowledge(std::uint64_t ack, std::size_t bytes);
  /// Another link takes over, from what is acknowledged.
  void rewind() noexcept;

  /// The next frame, none of which has been given.
  [[nodiscard]] const Packet& give_frame() noexcept;
  /// How long the next piece is, if it may have `most` bytes.
  [[nodiscard]] std::size_t next_piece_bytes(std::size_t most) const noexcept;
  /// A draft of the next piece, under `header` with its type and number filled in.
  [[nodiscard]] Packet give_piece(FrameHeader header, std::size_t most);

 private:
  detail::SlotDeque<Packet> frames_;
  std::uint64_t acked_ = 0;
  std::size_t acked_bytes_ = 0;  // of the first frame
  std::uint64_t start_ = 0;
  std::uint64_t end_ = 0;

  std::uint64_t given_ = 0;
  std::size_t given_frames_ = 0;
  std::size_t given_bytes_ = 0;  // of the frame after those
};

/// Puts the pieces of one frame together.
class PartialFrame {
 public:
  /// Never all of it: a frame that is whole but could not be taken yet needs its end sent again.
  [[nodiscard]] std::size_t bytes() const noexcept {
    return buffer_ ? std::min(filled_, head_size_ + body_size_ - 1) : 0;
  }
  /// The frame, once it is whole; it stays until `clear`. `corrupt` for a gap, and `limit_exceeded`
  /// if there is no memory for it.
  Result<std::optional<Packet>> add(const Frame& piece);
  void clear() noexcept {
    if (buffer_) *this = {};
  }

 private:
  std::shared_ptr<std::byte[]> buffer_;  // the head, padded, and the body
  std::size_t head_size_ = 0;
  std::size_t body_size_ = 0;
  std::size_t filled_ = 0;
};

}  // namespace towpath::protocol
