#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <towpath/bus/event.hpp>
#include <towpath/runtime/thread_pool.hpp>

namespace towpath::detail {

/// The thread on which a bus runs its user's hooks, and the way of events to it. Used under the
/// engine's lock.
class Callbacks {
 public:
  /// Starts the thread, or throws: later there would be nobody to tell that it cannot start.
  explicit Callbacks(std::function<void(const Event&)> on_event);

  /// Runs `job` after all that was posted before. What it throws becomes a `hook_failed` event.
  void post(Job job);
  void raise(Event event, Time now);
  [[nodiscard]] bool has_event_hook() const noexcept { return static_cast<bool>(sink_->on_event); }
  [[nodiscard]] std::uint64_t events_dropped() const noexcept { return events_dropped_; }

  /// Hands over the thread. Destroying it, outside the lock, runs what is left.
  [[nodiscard]] std::unique_ptr<ThreadPool> finish();

  /// Whether the caller is a hook, of any bus.
  [[nodiscard]] static bool is_inside() noexcept;

 private:
  /// What jobs need, since the last of them may outlive the bus.
  struct Sink {
    std::function<void(const Event&)> on_event;
    std::atomic<std::size_t> queued{0};
  };

  bool may_print(Time now);
  void print_suppressed();

  std::shared_ptr<Sink> sink_ = std::make_shared<Sink>();
  std::unique_ptr<ThreadPool> thread_;  // null once finished
  std::uint64_t events_dropped_ = 0;
  Time period_end_;
  std::size_t printed_ = 0;
  std::uint64_t suppressed_ = 0;
};

}  // namespace towpath::detail
