#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "protocol/wire/buffers.hpp"
#include "protocol/wire/frame.hpp"
#include "runtime/slots.hpp"

// How messages share a session. Each lane keeps its order; lanes take turns, and a large message
// takes many, as fragments. The control lane goes before all others, so an announcement always
// precedes its use. A message in fragments has a *slot* at the receiver: 0 for control, 1 for
// any other that is too large to travel whole, and the rest for those that are cut only because the
// link is slow.

namespace towpath::protocol {

using LaneId = std::uint64_t;
inline constexpr LaneId control_lane = 0;

/// A larger body travels in fragments.
inline constexpr std::size_t largest_whole_body = (std::size_t{1} << 20) + (std::size_t{64} << 10);
inline constexpr std::size_t fragment_bytes = std::size_t{256} << 10;
inline constexpr std::uint8_t slot_count = 8;

/// The messages that a session has yet to put in frames.
class Lanes {
 public:
  void push(LaneId id, Message message);
  /// Drops the messages that have not begun to leave. The lane is not used again.
  void discard(LaneId id);
  /// Adds the next message or fragment to `frame`; false if there is none.
  bool write_control(FrameWriter& frame);
  /// A body over `piece_bytes` is cut too, which only a peer with all the slots can take.
  bool write_other(FrameWriter& frame,
                   std::size_t piece_bytes = std::numeric_limits<std::size_t>::max());

  [[nodiscard]] std::size_t bytes_in(LaneId id) const;
  /// In all lanes but the control lane.
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] bool is_empty() const noexcept { return turns_.empty() && control_.queue.empty(); }

 private:
  struct Lane {
    detail::SlotDeque<Message> queue;
    std::size_t bytes = 0;
    std::size_t written = 0;  // of the first message's body
    std::uint8_t slot = 0;    // of the first message, while it is in fragments
  };
  /// False if every slot that would do is taken.
  bool claim_slot(Lane& lane);
  static void write_fragment(Lane& lane, std::size_t most, FrameWriter& frame);
  static void pop(Lane& lane);

  Lane control_;
  std::unordered_map<LaneId, Lane> lanes_;
  std::deque<LaneId> turns_;  // the lanes that hold something, or did until discarded
  std::size_t bytes_ = 0;
  std::array<bool, slot_count> is_slot_taken_ = {};
};

/// Puts fragments together again. Those that are lent and lie together already are not copied.
class Reassembly {
 public:
  /// `max_body_bytes` applies to all but control messages.
  explicit Reassembly(std::size_t max_body_bytes, std::uint8_t slots = 2,
                      Buffers* buffers = nullptr) noexcept
      : max_body_bytes_{max_body_bytes}, slots_{slots}, buffers_{buffers} {}
  /// The whole message, if this was its last fragment. After `limit_exceeded` there was no memory
  /// for it, and the fragment may be added again.
  Result<std::optional<Incoming>> add(const Incoming& fragment);

 private:
  struct Partial {
    std::shared_ptr<std::byte[]> bytes;
    std::size_t size = 0;
    std::size_t filled = 0;
    /// While there are no `bytes`: the fragments so far, which are lent and lie end to end.
    std::vector<SharedBytes> lent = {};
  };

  std::size_t max_body_bytes_;
  std::uint8_t slots_;
  Buffers* buffers_;
  std::array<Partial, slot_count> partials_;
};

}  // namespace towpath::protocol
