#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>

namespace towpath::detail {

/// Two lines, because processors fetch them in pairs.
inline constexpr std::size_t cache_span = 128;

/// A bounded lock-free queue of raw slots, after Dmitry Vyukov's. A position is a lap and an index.
/// A slot's stamp is the position that may write it next, or one more than the position that may
/// read it. Using a slot is: claim it, construct or destroy the value, then `Slot::commit`.
///
/// Either end can be *gated*: claims there fail, and only the holder of its owner's mutex moves it.
class Ring {
 public:
  using Position = std::uint64_t;

  struct Slot {
    std::atomic<Position>* stamp = nullptr;
    Position next_stamp = 0;

    explicit operator bool() const noexcept { return stamp != nullptr; }
    [[nodiscard]] void* value(std::size_t alignment) const noexcept {
      return reinterpret_cast<std::byte*>(stamp) + offset(alignment);
    }
    void commit(std::memory_order order = std::memory_order_release) const noexcept {
      stamp->store(next_stamp, order);
    }
  };

  /// Both ends of a ring with no capacity must stay gated, as they start.
  Ring(std::size_t capacity, std::size_t value_size, std::size_t alignment);
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  /// Values are the owner's to destroy.
  ~Ring();

  /// These two give nothing if the end is gated, the ring is full or empty, or the slot's last
  /// user has yet to commit.
  [[nodiscard]] Slot claim_back() noexcept { return claim(tail_, 0, 1); }
  [[nodiscard]] Slot claim_front() noexcept { return claim(head_, 1, lap_); }

  void gate_back(bool gated) noexcept { set_gate(tail_, gated); }
  void gate_front(bool gated) noexcept { set_gate(head_, gated); }
  [[nodiscard]] bool back_gated() const noexcept { return (tail_.load() & gate) != 0; }
  [[nodiscard]] bool front_gated() const noexcept { return (head_.load() & gate) != 0; }
  /// For a gated end, when `size` allows. They wait for the slot's last user to commit.
  [[nodiscard]] Slot force_back() noexcept { return force(tail_, 0, 1); }
  [[nodiscard]] Slot force_front() noexcept { return force(head_, 1, lap_); }

  /// Whether the slot at that end is committed and ready for its next user.
  [[nodiscard]] bool can_write() const noexcept { return is_due(tail_, 0); }
  [[nodiscard]] bool can_read() const noexcept { return is_due(head_, 1); }
  /// Counts claims, committed or not.
  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }

 private:
  static constexpr Position gate = Position{1} << 63;

  static constexpr std::size_t offset(std::size_t alignment) noexcept {
    return alignment > sizeof(Position) ? alignment : sizeof(Position);
  }
  [[nodiscard]] std::atomic<Position>* stamp_at(Position position) const noexcept {
    return reinterpret_cast<std::atomic<Position>*>(slots_ + (position & (lap_ - 1)) * stride_);
  }
  [[nodiscard]] Position after(Position position) const noexcept {
    return (position & (lap_ - 1)) + 1 < capacity_ ? position + 1 : (position | (lap_ - 1)) + 1;
  }
  Slot claim(std::atomic<Position>& end, Position due, Position done) noexcept {
    Position position = end.load(std::memory_order_relaxed);
    for (unsigned losses = 0; (position & gate) == 0; ++losses) {
      std::atomic<Position>* const stamp = stamp_at(position);
      const Position seen = stamp->load(std::memory_order_acquire);
      if (seen < position + due) break;
      if (seen == position + due && end.compare_exchange_strong(position, after(position))) {
        return {stamp, position + done};
      }
      stand_back(losses);
      position = end.load(std::memory_order_relaxed);
    }
    return {};
  }
  static void stand_back(unsigned losses) noexcept;
  static void set_gate(std::atomic<Position>& end, bool gated) noexcept;
  Slot force(std::atomic<Position>& end, Position due, Position done) noexcept;
  [[nodiscard]] bool is_due(const std::atomic<Position>& end, Position due) const noexcept;

  std::size_t capacity_;
  std::size_t stride_;
  std::align_val_t alignment_;
  Position lap_;  // a power of two above the capacity
  std::byte* slots_;
  alignas(cache_span) std::atomic<Position> head_;
  alignas(cache_span) std::atomic<Position> tail_;
};

}  // namespace towpath::detail
