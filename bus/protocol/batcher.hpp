#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

#include "protocol/timers.hpp"

namespace towpath::protocol {

class Batcher;

/// The batches that leave as soon as a thread waits for the bus, since that thread was probably
/// the one that was filling them.
class HeldBatches {
 public:
  /// For any thread.
  [[nodiscard]] bool has_any() const noexcept { return has_any_; }
  void send_all();

 private:
  friend class Batcher;
  std::vector<Batcher*> batchers_;
  std::atomic<bool> has_any_{false};
};

/// Decides when messages, calls, replies and stream items leave. Its owner keeps the items.
///
/// An item leaves at once unless items come faster than they could be sent singly, and the owner
/// expects more. Then it opens a batch, which is *held*: later items join it without a step. The
/// batch leaves when it is full, when its owner has a reason, or when the hold runs out.
///
/// Invariant: no item is held for longer than `hold_in_a_flood`.
class Batcher {
 public:
  /// About what a frame of its own costs an item in wake-ups.
  static constexpr Duration time_to_send_one = std::chrono::microseconds{40};
  static constexpr Duration usual_hold = std::chrono::microseconds{100};
  /// After a large batch the next will fill, and the I/O thread need not wake so often.
  static constexpr Duration hold_in_a_flood = std::chrono::milliseconds{1};

  /// `send` sends what the owner has, and calls `on_sent` if that was anything.
  Batcher(Timers& timers, Function<void()> send, HeldBatches* held = nullptr)
      : timers_{timers}, send_{std::move(send)}, held_{held}, hold_{timers, [this] { flush(); }} {}
  ~Batcher() { cancel(); }
  Batcher(const Batcher&) = delete;
  Batcher& operator=(const Batcher&) = delete;

  /// Whether the last batch's items came faster than they could have been sent singly.
  [[nodiscard]] bool is_hurried() const noexcept { return timers_.now() < calm_from(); }
  /// When that stops being so. For any thread.
  [[nodiscard]] Time calm_from() const noexcept;
  [[nodiscard]] std::size_t last_count() const noexcept {
    return last_count_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] bool is_holding() const noexcept { return hold_.is_set(); }

  /// An item has opened a batch: holds it, or sends it.
  void on_opened(bool expects_more) { expects_more&& is_hurried() ? hold() : flush(); }
  /// Has the open batch sent later. An earlier hold stands.
  void hold();
  /// The flood may be over, so a batch that is held waits no longer than usual from now.
  void shorten_hold() {
    if (is_holding()) hold_.after(usual_hold);
  }
  /// Has it sent now.
  void flush();
  /// A batch of `count` items has left, which ends the hold.
  void on_sent(std::size_t count, bool was_large = false) noexcept;
  /// For any thread, when a sender's step is over. Without it a slow send would be mistaken for an
  /// idle sender.
  void on_sender_resumed(Time now) noexcept { sent_at_.store(now, std::memory_order_relaxed); }
  /// Ends the hold and sends nothing. It may then be destroyed on any thread.
  void cancel() noexcept;

 private:
  Timers& timers_;
  Function<void()> send_;
  HeldBatches* held_;
  Timer hold_;
  std::atomic<Time> sent_at_{Time{}};
  std::atomic<std::size_t> last_count_{0};
  bool is_flooded_ = false;
  bool is_listed_ = false;
};

}  // namespace towpath::protocol
