#include "protocol/session/pace.hpp"

#include <algorithm>
#include <limits>

namespace towpath::protocol {
namespace {

/// Half a second at 64 kbit/s.
constexpr std::size_t smallest_window = std::size_t{4} << 10;
constexpr std::size_t first_window = std::size_t{16} << 10;
constexpr std::size_t pieces_per_window = 4;
constexpr Duration queue_allowance = std::chrono::milliseconds{80};
/// While frames are sent, the round trip is timed at least this often.
constexpr Duration timing_interval = std::chrono::milliseconds{100};
constexpr Duration longest_round_trip = std::chrono::seconds{1};
/// A probe idles the link for two round trips, so probes are this many apart.
constexpr int trips_per_probe = 40;
constexpr Duration shortest_probe_gap = std::chrono::seconds{2};
constexpr Duration longest_probe_gap = std::chrono::seconds{10};

}  // namespace

Pace::Pace(bool is_fixed) noexcept
    : is_always_fixed_{is_fixed},
      is_fixed_{is_fixed},
      window_{is_fixed ? full_window : first_window} {}

void Pace::restart() noexcept {
  if (is_always_fixed_) return;
  is_fixed_ = false;
  window_ = std::min(window_, first_window);
  sent_ = asked_ = acked_;
  marks_.clear();
  peak_.reset();
  empty_trip_.reset();
  empty_at_ = 0;
  is_probing_ = wants_quiet_ = false;
}

void Pace::fix() noexcept {
  is_fixed_ = true;
  window_ = full_window;
  peak_.reset();
  empty_at_ = 0;
  is_probing_ = wants_quiet_ = false;
}

std::size_t Pace::piece_bytes() const noexcept {
  if (is_probing_) return smallest_window / pieces_per_window;
  if (window_ >= full_window) return std::numeric_limits<std::size_t>::max();
  return window_ / pieces_per_window / 8 * 8;
}

bool Pace::should_ask(std::size_t bytes, Time now) const noexcept {
  if (is_fixed_) return false;
  if (is_probing_ && acked_ >= empty_at_) return true;
  if (now - marked_at_ >= timing_interval) return true;
  // The window grows to four times what is used, so an exchange in which the peer's own frames
  // acknowledge ours never fills half of it, and needs no frames of its own for that.
  return sent_ + bytes - acked_ >= window_ / 2 &&
         sent_ + bytes - asked_ >= window_ / pieces_per_window;
}

bool Pace::is_stuck() const noexcept {
  return !is_fixed_ && !has_room() && (asked_ <= acked_ || asked_ < empty_at_);
}

void Pace::on_asked() noexcept {
  asked_ = sent_;
  wants_quiet_ = false;
}

void Pace::on_peer_probe() noexcept {
  if (is_fixed_ || is_probing_ || acked_ < empty_at_ || sent_ - acked_ <= smallest_window / 2)
    return;
  empty_at_ = sent_;
  is_probing_ = true;
}

void Pace::on_sent(std::uint64_t position, bool has_asked, Time now) {
  if (sent_ == acked_) busy_since_ = now;
  sent_ = position;
  const std::size_t flight = sent_ - acked_;
  if (!is_fixed_ && window_ < largest_window && (!peak_ || flight > peak_->flight))
    peak_ = {position, flight, now};
  if (!has_asked || (is_fixed_ && empty_trip_)) return;
  const bool is_probe = is_probing_ && acked_ >= empty_at_;
  if (is_probe) {
    is_probing_ = false;
    empty_at_ = position;
  }
  marks_.push_back(
      {position, flight, now, busy_since_, is_probe || flight <= smallest_window / 2, is_probe});
  marked_at_ = now;
  asked_ = position;
}

void Pace::on_acknowledged(std::uint64_t position, Time now) {
  acked_ = position;
  sent_ = std::max(sent_, acked_);  // an earlier link may still have been delivering
  while (!marks_.empty() && marks_.front().position <= position) {
    const Mark mark = marks_.front();
    marks_.pop_front();
    const Duration trip = now - mark.sent_at;
    if (mark.is_alone) empty_trip_ = trip;
    if (mark.is_probe) {
      next_probe_ = now + std::clamp(trips_per_probe * trip, shortest_probe_gap, longest_probe_gap);
      probed_window_ = window_;
    }
    if (marks_.empty() || marks_.front().position > position) adapt(mark, now);
  }
  if (peak_ && peak_->position <= position) {
    window_ = std::max(window_, fitting_window(peak_->flight, now - peak_->sent_at));
    peak_.reset();
  }
}

Duration Pace::target_trip() const noexcept {
  const Duration empty = empty_trip_.value_or(Duration{});
  return empty + empty / 4 + queue_allowance;
}

std::size_t Pace::fitting_window(std::size_t flight, Duration trip) const noexcept {
  const double ratio = std::chrono::duration<double>{target_trip()} / std::max(trip, Duration{1});
  const bool met_no_queue = trip - empty_trip_.value_or(Duration{}) < queue_allowance / 4;
  const double growth = std::clamp(ratio, met_no_queue ? 2.0 : 0.0, 4.0);
  return std::clamp(static_cast<std::size_t>(static_cast<double>(flight) * growth), smallest_window,
                    largest_window);
}

void Pace::adapt(const Mark& mark, Time now) {
  const Duration trip = std::max(now - mark.sent_at, Duration{1});
  const Duration sample = std::min(trip, longest_round_trip);
  round_trip_ += round_trip_ == Duration{} ? sample : (sample - round_trip_) / 4;
  const Duration empty = std::min(trip, empty_trip_.value_or(trip));
  empty_trip_ = empty;
  if (is_fixed_) return;

  // A quick trip shows that the link carries at least this much, and a slow one at most.
  if (trip <= target_trip()) {
    window_ = std::max(window_, fitting_window(mark.flight, trip));
  } else {
    // A burst into an empty link delivers nothing for one trip, which is not slowness.
    const Duration delivering = std::min(trip, now - mark.busy_since - empty);
    window_ = std::min(window_, fitting_window(mark.flight, delivering));
  }
  probed_window_ = std::max(probed_window_, window_);

  const bool is_due = now >= next_probe_ || window_ < probed_window_ / 4 * 3;
  if (is_due && trip - empty > queue_allowance / 2 && !is_probing_ && acked_ >= empty_at_) {
    empty_at_ = sent_;
    is_probing_ = wants_quiet_ = true;
  }
}

}  // namespace towpath::protocol
