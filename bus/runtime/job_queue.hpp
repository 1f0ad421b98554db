#pragma once

#include <deque>
#include <towpath/runtime/detail/mutex.hpp>
#include <towpath/runtime/detail/ring.hpp>
#include <towpath/runtime/executor.hpp>

namespace towpath::detail {

/// An unbounded queue of jobs in order: a lock-free ring, and behind it a list for what does not
/// fit. The ring's back is gated while the list is in use, so nothing overtakes.
class JobQueue {
 public:
  JobQueue() = default;
  ~JobQueue();

  /// Takes `job` only if it returns true. Once closed, it accepts only a `privileged` one.
  bool push(Job& job, bool privileged);
  /// An empty job if there is none to take now.
  [[nodiscard]] Job pop();
  void close();

  /// Whether `pop` would find a job. A push in progress makes this true before it returns.
  [[nodiscard]] bool can_pop() const noexcept {
    return ring_.can_read() || (has_overflow_.load() && ring_.can_write());
  }
  /// Counts pushes in progress too.
  [[nodiscard]] bool empty() const noexcept { return !has_overflow_.load() && ring_.size() == 0; }

 private:
  void refill();

  Ring ring_{1024, sizeof(Job), alignof(Job)};
  std::atomic<bool> has_overflow_{false};
  alignas(cache_span) Mutex mutex_;  // guards the ring's gate too
  std::deque<Job> overflow_ TOWPATH_GUARDED_BY(mutex_);
  bool closed_ TOWPATH_GUARDED_BY(mutex_) = false;
};

}  // namespace towpath::detail
