#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>
#include <towpath/core/wait.hpp>
#include <towpath/runtime/executor.hpp>

namespace towpath::detail {

/// Starts a thread that blocks asynchronous signals. The name is cut to 15 bytes.
[[nodiscard]] std::thread start_thread(std::string name, Job body);

/// Gives a thread from `start_thread` the signal mask of the program's own thread that it descends
/// from. For threads that run the program's code, since a child process inherits the mask.
void take_host_signal_mask() noexcept;

/// A termination signal this soon after the first is the same request.
inline constexpr std::chrono::milliseconds repeated_signal_window{500};

extern std::atomic<std::uint32_t> forks;

/// Differs in a forked child, where the threads of inherited objects do not exist.
[[nodiscard]] inline std::uint32_t fork_generation() noexcept {
  return forks.load(std::memory_order_relaxed);
}

/// Names a job given to `call_at`. Dropping it cancels nothing.
class TimedJob {
 public:
  TimedJob() noexcept = default;
  explicit TimedJob(std::uint64_t id) noexcept : id_{id} {}

  /// Destroys the job, unless it has started. Says whether it did; never waits for the job.
  bool cancel() noexcept;

 private:
  std::uint64_t id_ = 0;
};

/// Runs `job`, which must be brief, on the timer thread, no earlier than `due`.
TimedJob call_at(Time due, Job job);

/// Runs `job`, which must be brief, on the service thread, which no pool's work can hold up.
void post_service(Job job);

}  // namespace towpath::detail
