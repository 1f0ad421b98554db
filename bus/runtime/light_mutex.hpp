#pragma once

#include <atomic>
#include <cstdint>

namespace towpath::detail {

/// A mutex for what is taken once a message: it costs one atomic operation, where others cost two.
/// Unlocking has no fence, so in theory it can miss a thread that is just starting to wait; a
/// waiter therefore looks again every millisecond. It must outlive every call of `unlock`.
class LightMutex {
 public:
  void lock() noexcept {
    if (is_held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      wait();
    }
  }
  void unlock() noexcept {
    is_held_.store(false, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (is_wanted_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      wake();
    }
  }

 private:
  void wait() noexcept;
  void wake() noexcept;

  std::atomic<bool> is_held_{false};
  std::atomic<std::uint32_t> is_wanted_{0};
};

}  // namespace towpath::detail
