#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>

#include "protocol/frame.hpp"

// How messages share a session. Each lane keeps its order; lanes take turns, and a large message
// takes many, as fragments. The control lane goes before all others, so an announcement always
// precedes its use. At most one control message and one other are in fragments at a time.

namespace towpath::protocol {

using LaneId = std::uint64_t;
inline constexpr LaneId control_lane = 0;

/// A larger body travels in fragments.
inline constexpr std::size_t largest_whole_body = (std::size_t{1} << 20) + (std::size_t{64} << 10);
inline constexpr std::size_t fragment_bytes = std::size_t{256} << 10;

/// The messages that a session has yet to put in frames.
class Lanes {
 public:
  void push(LaneId id, Message message);
  /// Drops the messages that have not begun to leave. The lane is not used again.
  void discard(LaneId id);
  /// Adds the next message or fragment to `frame`; false if there is none.
  bool write_control(FrameWriter& frame);
  bool write_other(FrameWriter& frame);

  [[nodiscard]] std::size_t bytes_in(LaneId id) const;
  [[nodiscard]] bool is_empty() const noexcept { return turns_.empty() && control_.queue.empty(); }

 private:
  struct Lane {
    std::deque<Message> queue;
    std::size_t bytes = 0;
    std::size_t written = 0;  // of the first message's body
  };
  static void write(Lane& lane, bool is_control, FrameWriter& frame);

  Lane control_;
  std::unordered_map<LaneId, Lane> lanes_;
  std::deque<LaneId> turns_;  // the lanes that hold something, or did until discarded
  LaneId fragmenting_ = control_lane;
};

/// Puts fragments together again.
class Reassembly {
 public:
  /// `max_body_bytes` applies to all but control messages.
  explicit Reassembly(std::size_t max_body_bytes) noexcept : max_body_bytes_{max_body_bytes} {}
  /// The whole message, if this was its last fragment.
  Result<std::optional<Incoming>> add(const Incoming& fragment);

 private:
  struct Partial {
    std::shared_ptr<std::byte[]> bytes;
    std::size_t size = 0;
    std::size_t filled = 0;
  };

  std::size_t max_body_bytes_;
  std::array<Partial, 2> partials_;
};

}  // namespace towpath::protocol
