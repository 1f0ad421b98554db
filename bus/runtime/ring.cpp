#include <algorithm>
#include <bit>
#include <limits>
#include <string>
#include <thread>
#include <towpath/core/error.hpp>
#include <towpath/runtime/detail/ring.hpp>

#include "spin.hpp"

namespace towpath::detail {

Ring::Ring(std::size_t capacity, std::size_t value_size, std::size_t alignment)
    : capacity_{capacity},
      stride_{(value_size + 2 * offset(alignment) - 1) / offset(alignment) * offset(alignment)},
      alignment_{std::max(alignment, cache_span)},
      head_{capacity == 0 ? gate : 0},
      tail_{capacity == 0 ? gate : 0} {
  constexpr auto most_bytes = std::min<std::uint64_t>(std::uint64_t{1} << 40, PTRDIFF_MAX);
  if (capacity > most_bytes / stride_) {
    throw Exception{Errc::limit_exceeded,
                    "a channel cannot hold " + std::to_string(capacity) +
                        " values: its room is allocated at once, so give it a smaller capacity"};
  }
  lap_ = std::bit_ceil(Position{capacity} + 1);
  slots_ = static_cast<std::byte*>(::operator new(capacity * stride_, alignment_));
  for (Position i = 0; i < capacity; ++i) ::new (stamp_at(i)) std::atomic<Position>{i};
}

Ring::~Ring() { ::operator delete(slots_, alignment_); }

// Two threads at one end go faster by taking turns in runs than by trading its line for each value.
void Ring::stand_back(unsigned losses) noexcept { relax(16U << std::min(losses, 4U)); }

void Ring::set_gate(std::atomic<Position>& end, bool gated) noexcept {
  const Position position = end.load(std::memory_order_relaxed);
  if (gated == ((position & gate) != 0)) return;
  if (gated) {
    end.fetch_or(gate);
  } else {
    end.store(position & ~gate, std::memory_order_release);
  }
}

Ring::Slot Ring::force(std::atomic<Position>& end, Position due, Position done) noexcept {
  const Position position = end.load() & ~gate;
  std::atomic<Position>* const stamp = stamp_at(position);
  for (Spin spin; stamp->load(std::memory_order_acquire) != position + due;) {
    // Its last user lost the processor in the middle of a move, and may need ours to finish.
    if (!spin.again()) std::this_thread::sleep_for(std::chrono::microseconds{20});
  }
  end.store(after(position) | gate, std::memory_order_release);
  return {stamp, position + done};
}

bool Ring::is_due(const std::atomic<Position>& end, Position due) const noexcept {
  for (;;) {
    const Position position = end.load() & ~gate;
    const Position seen = stamp_at(position)->load();
    if (seen <= position + due) return seen == position + due;
  }
}

std::size_t Ring::size() const noexcept {
  for (;;) {
    const Position tail = tail_.load() & ~gate;
    const Position head = head_.load() & ~gate;
    if ((tail_.load() & ~gate) != tail) continue;
    const Position laps = (tail >> std::countr_zero(lap_)) - (head >> std::countr_zero(lap_));
    return laps * capacity_ + (tail & (lap_ - 1)) - (head & (lap_ - 1));
  }
}

}  // namespace towpath::detail
