#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <towpath/core/wait.hpp>

namespace towpath::protocol {

/// The window of a link that is not paced, and the least at which any frame leaves whole.
inline constexpr std::size_t full_window = std::size_t{4} << 20;
/// The most that a session has in flight. It bounds what sits in socket queues. Four large frames
/// are too few to keep both ends' threads busy while an acknowledgement comes back.
inline constexpr std::size_t largest_window = 2 * full_window;

/// How much a session may have in flight, and in pieces of what size, going by how long its
/// acknowledgements take.
///
/// The window is what the link carries in its empty round trip, a quarter more, and 80 ms. So the
/// link stays busy, and a small message never waits long behind another lane's flood. It starts
/// small, and grows at most fourfold in a round trip, and only as far as it is used.
///
/// A longer round trip means either a queue of our own or a longer path. To tell which, it now and
/// then *probes*: it lets the link run empty, and times one small piece. The peer probes at the
/// same time, or each would take the other's queue for the path, and both would grow without end.
///
/// A *position* counts the bytes of a session's frames from its start.
class Pace {
 public:
  /// With `is_fixed` the window is always `full_window`, and only the first round trip is timed.
  explicit Pace(bool is_fixed) noexcept;

  /// A new link, of which nothing is known. Sending goes on from what was acknowledged.
  void restart() noexcept;
  /// This link is shared memory, which needs no pacing: the window is fixed until the next one.
  void fix() noexcept;

  [[nodiscard]] bool has_room() const noexcept {
    return sent_ - acked_ < window_ && acked_ >= empty_at_;
  }
  /// The longest body that should leave whole; the maximum if the link is fast enough for any.
  [[nodiscard]] std::size_t piece_bytes() const noexcept;
  /// Whether the next packet, of about this size, should ask to be acknowledged at once.
  [[nodiscard]] bool should_ask(std::size_t bytes, Time now) const noexcept;
  /// There is no room, and nothing on its way will make the peer say when there is.
  [[nodiscard]] bool is_stuck() const noexcept;
  /// Smoothed, and at most a second.
  [[nodiscard]] Duration round_trip() const noexcept { return round_trip_; }

  /// A probe has begun, and the peer has yet to be told.
  [[nodiscard]] bool wants_quiet() const noexcept { return wants_quiet_; }

  void on_peer_probe() noexcept;
  void on_sent(std::uint64_t position, bool has_asked, Time now);
  /// A heartbeat has asked for all that was sent to be acknowledged, and for quiet if that is
  /// wanted.
  void on_asked() noexcept;
  void on_acknowledged(std::uint64_t position, Time now);

 private:
  /// A packet whose acknowledgement is timed.
  struct Mark {
    std::uint64_t position;
    /// What was in flight, itself included.
    std::size_t flight;
    Time sent_at;
    /// When the link had last been empty.
    Time busy_since = {};
    /// It had next to nothing ahead of it.
    bool is_alone = false;
    bool is_probe = false;
  };
  /// The window that would make a trip like this one take as long as it should.
  [[nodiscard]] std::size_t fitting_window(std::size_t flight, Duration trip) const noexcept;
  [[nodiscard]] Duration target_trip() const noexcept;
  void adapt(const Mark& mark, Time now);

  const bool is_always_fixed_;
  bool is_fixed_;
  std::size_t window_;
  std::uint64_t sent_ = 0;
  std::uint64_t acked_ = 0;
  std::uint64_t asked_ = 0;
  std::deque<Mark> marks_;
  Time marked_at_;
  Time busy_since_;
  /// The packet in flight that had the most ahead of it. It may not have asked, so its
  /// acknowledgement may come late, and can only show that the window should grow.
  std::optional<Mark> peak_;

  Duration round_trip_ = {};
  std::optional<Duration> empty_trip_;
  /// Nothing more is sent until this is acknowledged: first all before a probe, then the probe.
  std::uint64_t empty_at_ = 0;
  bool is_probing_ = false;  // the piece to be timed has yet to leave
  bool wants_quiet_ = false;
  Time next_probe_;
  /// The largest since the last probe. A window that falls well below it brings the next forward.
  std::size_t probed_window_ = 0;
};

}  // namespace towpath::protocol
