#include "transport/shm/ring_watch.hpp"

#include <algorithm>
#include <towpath/core/wait.hpp>

#include "runtime/spin.hpp"

namespace towpath::transport::shm {
namespace {

/// About what it costs to sleep and be woken. Any less, and two sleepers could never start to spin.
constexpr Duration longest_spin = std::chrono::microseconds{25};
/// So spins that never pay take 0.1 us for each wait.
constexpr unsigned most_misses = 8;

bool has_input(const RingControl& ring) { return ring.written.load() != ring.read.load(); }

}  // namespace

void RingWatch::add(const std::shared_ptr<RingControl>& ring, std::uint64_t token) {
  if (rings_.front().ring == ring) return;
  const std::lock_guard lock{mutex_};
  auto* const known = std::ranges::find(rings_.data(), &rings_.back(), ring, &Watched::ring);
  std::rotate(rings_.data(), known, known + 1);
  rings_.front() = {ring, token};
  has_rings_ = true;
}

void RingWatch::remove(const RingControl& ring) {
  const std::lock_guard lock{mutex_};
  const auto gone = std::ranges::remove_if(
      rings_, [&](const Watched& watched) { return watched.ring.get() == &ring; });
  std::ranges::fill(gone, Watched{});
  has_rings_ = rings_.front().ring != nullptr;
}

bool RingWatch::stop() noexcept { return state_.exchange(State::stopped) == State::spinning; }

bool RingWatch::spin(std::vector<std::uint64_t>& tokens) {
  if (!has_rings_) return false;
  if (waits_to_skip_ > 0) {
    --waits_to_skip_;
    return false;
  }
  Rings rings;
  {
    const std::lock_guard lock{mutex_};
    const RingControl* const latest = rings_.front().ring.get();
    // A peer on this core cannot write until we sleep.
    if (latest == nullptr || latest->writer_core == current_core()) return false;
    rings = rings_;
  }
  if (state_.exchange(State::spinning) == State::stopped) {
    // Whoever stopped it has also made the sleep that follows end at once.
    if (state_.exchange(State::idle) == State::spinning) return false;
    tokens.clear();
    return true;
  }

  for (const Watched& watched : rings) {
    if (watched.ring) watched.ring->is_reader_awake = 1;
  }
  const bool has_paid = look(rings);
  const bool was_stopped = state_.exchange(State::idle) == State::stopped;
  tokens.clear();
  for (const auto& [ring, token] : rings) {
    if (!ring) break;
    if (!has_input(*ring)) ring->is_reader_awake = 0;
    if (has_input(*ring)) tokens.push_back(token);  // serving it asks to be woken again
  }
  misses_ = has_paid ? 0 : std::min(misses_ + 1, most_misses);
  waits_to_skip_ = misses_ < 2 ? 0 : 1U << misses_;
  return was_stopped || !tokens.empty();
}

bool RingWatch::look(const Rings& rings) const {
  for (const Time end = Clock::now() + longest_spin; Clock::now() < end; detail::relax(1)) {
    if (state_ != State::spinning) return true;
    for (const Watched& watched : rings) {
      if (watched.ring && has_input(*watched.ring)) return true;
    }
  }
  return false;
}

}  // namespace towpath::transport::shm
