#pragma once

#include <atomic>
#include <cstdint>

// Annotations for clang's -Wthread-safety. Other compilers ignore them.
#ifdef __clang__
#define TOWPATH_LOCKING(...) __attribute__((__VA_ARGS__))
#else
#define TOWPATH_LOCKING(...)
#endif
#define TOWPATH_GUARDED_BY(mutex) TOWPATH_LOCKING(guarded_by(mutex))
#define TOWPATH_REQUIRES(...) TOWPATH_LOCKING(requires_capability(__VA_ARGS__))
#define TOWPATH_ACQUIRED_AFTER(mutex) TOWPATH_LOCKING(acquired_after(mutex))

namespace towpath::detail {

/// A mutex in four bytes, which locks and unlocks inline unless a thread has to wait. Futures are
/// made by the million and a publisher locks once a message, so both of those count.
class TOWPATH_LOCKING(capability("mutex")) Mutex {
 public:
  [[nodiscard]] bool try_lock() noexcept TOWPATH_LOCKING(try_acquire_capability(true)) {
    std::uint32_t expected = open;
    return state_.compare_exchange_strong(expected, held, std::memory_order_acquire);
  }
  void lock() noexcept TOWPATH_LOCKING(acquire_capability(), no_thread_safety_analysis) {
    if (!try_lock()) [[unlikely]] {
      wait();
    }
  }
  void unlock() noexcept TOWPATH_LOCKING(release_capability(), no_thread_safety_analysis) {
    void* const address = &state_;  // the next holder may destroy the mutex
    if (state_.exchange(open, std::memory_order_release) == wanted) [[unlikely]] {
      wake(address);
    }
  }

 private:
  enum : std::uint32_t { open, held, wanted };
  void wait() noexcept;
  static void wake(void* address) noexcept;

  std::atomic<std::uint32_t> state_{open};
};

/// Holds a `Mutex` until it is destroyed or unlocked. The analysis cannot see through the standard
/// library's guards.
class TOWPATH_LOCKING(scoped_lockable) Lock {
 public:
  explicit Lock(Mutex& mutex) noexcept TOWPATH_LOCKING(acquire_capability(mutex)) : mutex_{mutex} {
    mutex_.lock();
  }
  ~Lock() TOWPATH_LOCKING(release_capability()) {
    if (is_held_) mutex_.unlock();
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

  void lock() noexcept TOWPATH_LOCKING(acquire_capability(), no_thread_safety_analysis) {
    mutex_.lock();
    is_held_ = true;
  }
  void unlock() noexcept TOWPATH_LOCKING(release_capability(), no_thread_safety_analysis) {
    is_held_ = false;
    mutex_.unlock();
  }

 private:
  Mutex& mutex_;
  bool is_held_ = true;
};

}  // namespace towpath::detail
