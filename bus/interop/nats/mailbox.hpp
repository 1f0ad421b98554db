#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <towpath/runtime/executor.hpp>
#include <utility>
#include <vector>

namespace towpath::nats {

/// An executor whose jobs run on the thread that asks for them. Copies share it.
class Mailbox {
 public:
  /// From any thread. After `close` the job is destroyed.
  void post(Job job) const {
    std::unique_lock lock{state_->mutex};
    if (state_->is_closed) return;
    state_->jobs.push_back(std::move(job));
    const bool is_first = state_->jobs.size() == 1;
    lock.unlock();
    if (is_first) state_->filled.notify_one();
  }

  /// Waits for a job until `deadline` or `stop`, and runs all that there are.
  void run(Time deadline, const std::stop_token& stop) const {
    std::unique_lock lock{state_->mutex};
    state_->filled.wait_until(lock, stop, deadline, [&] { return !state_->jobs.empty(); });
    std::vector<Job> jobs = std::exchange(state_->jobs, {});
    lock.unlock();
    for (Job& job : jobs) job();
  }

  void close() const {
    std::vector<Job> unrun;
    const std::lock_guard lock{state_->mutex};
    state_->is_closed = true;
    unrun.swap(state_->jobs);
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable_any filled;
    std::vector<Job> jobs;
    bool is_closed = false;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace towpath::nats
