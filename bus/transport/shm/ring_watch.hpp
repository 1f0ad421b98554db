#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "transport/shm/ring.hpp"

namespace towpath::transport::shm {

/// Lets a thread that is about to sleep look at the busiest rings for a moment first. While it
/// looks, their writers make no system call, and it needs no waking.
///
/// It spins only while that pays: each spin in vain doubles the number of waits that go without.
class RingWatch {
 public:
  /// This ring has just been used; `token` is what `spin` reports it by. These two are called under
  /// the loop's mutex.
  void add(const std::shared_ptr<RingControl>& ring, std::uint64_t token);
  void remove(const RingControl& ring);

  /// True if it found input, whose tokens then replace `tokens` and must be served, or was stopped.
  /// One thread at a time.
  [[nodiscard]] bool spin(std::vector<std::uint64_t>& tokens);
  /// Ends a spin, from any thread. False if there is none, and then the next is left out.
  [[nodiscard]] bool stop() noexcept;
  /// The thread has slept and woken, so an earlier `stop` has had its effect.
  void on_woken() noexcept { state_.store(State::idle, std::memory_order_relaxed); }

 private:
  struct Watched {
    std::shared_ptr<RingControl> ring;
    std::uint64_t token = 0;
  };
  /// The latest first.
  using Rings = std::array<Watched, 4>;
  enum class State { idle, spinning, stopped };

  [[nodiscard]] bool look(const Rings& rings) const;

  std::mutex mutex_;  // for changing `rings_`, and for reading it without the loop's
  Rings rings_;
  std::atomic<bool> has_rings_{false};
  std::atomic<State> state_{State::idle};
  // The spinning thread's own.
  unsigned misses_ = 0;
  unsigned waits_to_skip_ = 0;
};

}  // namespace towpath::transport::shm
