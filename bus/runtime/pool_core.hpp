#pragma once

#include <atomic>
#include <memory>
#include <thread>
#include <towpath/runtime/detail/signal.hpp>
#include <towpath/runtime/thread_pool.hpp>
#include <vector>

#include "error_hook.hpp"
#include "job_queue.hpp"
#include "thread.hpp"

namespace towpath::detail {

/// A pool's queue and workers, who keep it alive.
///
/// A worker is running a job, *searching* for one, or asleep. Whoever leaves a job in the queue
/// with nobody searching wakes one sleeper, so a burst wakes workers one after another and a steady
/// stream makes no system calls.
class PoolCore final : public ExecutorCore, public std::enable_shared_from_this<PoolCore> {
 public:
  explicit PoolCore(ThreadPoolOptions& options);

  /// The pool that this thread works for, or null.
  [[nodiscard]] static const PoolCore* current() noexcept;

  /// The workers of a pool that `is_internal` keep signals blocked.
  void start(const std::string& name, bool is_internal = false);
  Status shutdown(Shutdown mode, const Wait& wait);
  /// Lets go of threads that `shutdown` could not join.
  void detach() noexcept;

  Status post(Job& job, const Wait* room) override;
  std::size_t concurrency() const noexcept override { return size_; }
  bool has_backlog() const noexcept override { return queue_.can_pop(); }
  bool records_times() const noexcept override { return records_times_; }
  std::stop_token closing() const noexcept override { return closing_.get_token(); }
  std::stop_token cancelling() const noexcept override { return cancelling_.get_token(); }

  [[nodiscard]] bool has_idle() const noexcept { return searching_ != 0 || sleeping_ != 0; }
  [[nodiscard]] const SharedHook& error_hook() const noexcept { return error_hook_; }

 private:
  [[nodiscard]] bool is_inherited() const noexcept { return generation_ != fork_generation(); }
  Status take_room(const Wait* room);
  void return_room() noexcept;
  Job pop();
  void work();
  Job search();
  bool sleep(const std::weak_ptr<PollSource>& source);
  void wake_one() noexcept;

  const std::size_t size_;
  const std::size_t max_queued_;
  const bool records_times_;
  const std::uint32_t generation_ = fork_generation();
  const SharedHook error_hook_;
  std::stop_source closing_;
  std::stop_source cancelling_;
  std::atomic<bool> is_discarding_{false};

  JobQueue queue_;
  std::atomic<std::size_t> queued_{0};  // counted only if bounded
  Signal has_room_;

  alignas(cache_span) std::atomic<std::size_t> searching_{0};
  std::atomic<std::size_t> sleeping_{0};
  Mutex mutex_;  // guards changes to `sleeping_` too
  WaitList sleepers_ TOWPATH_GUARDED_BY(mutex_);
  std::size_t workers_ TOWPATH_GUARDED_BY(mutex_) = 0;
  bool is_closed_ TOWPATH_GUARDED_BY(mutex_) = false;

  std::atomic<bool> has_ended_{false};
  Signal ended_;
  Mutex joining_;  // guards `threads_` once all have started
  std::vector<std::thread> threads_;
};

}  // namespace towpath::detail
