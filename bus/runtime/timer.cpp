#include <condition_variable>
#include <mutex>
#include <towpath/runtime/future.hpp>
#include <unordered_map>

#include "per_process.hpp"
#include "thread.hpp"
#include "timer_queue.hpp"

namespace towpath {
namespace detail {
namespace {

class TimerService {
 public:
  TimedJob add(Time due, Job job) {
    // Numbered across forks, so that an inherited handle names nothing in the child.
    static std::atomic<std::uint64_t> last_id{0};
    const std::uint64_t id = ++last_id;
    std::unique_lock lock{mutex_};
    if (!is_started_) {
      start_thread("towpath-timer", [this] { run(); }).detach();
      is_started_ = true;
    }
    queue_.add(jobs_.emplace(id, Waiting{{}, id, std::move(job)}).first->second, due);
    if (due < wakes_at_) {
      wakes_at_ = due;
      lock.unlock();
      changed_.notify_one();
    }
    return TimedJob{id};
  }

  bool cancel(std::uint64_t id) noexcept {
    std::unique_lock lock{mutex_};
    const auto node = jobs_.extract(id);
    if (node) queue_.remove(node.mapped());
    lock.unlock();
    return !node.empty();
  }

 private:
  struct Waiting : TimerQueue::Entry {
    std::uint64_t id;
    Job job;
  };

  void run() {
    std::unique_lock lock{mutex_};
    for (;;) {
      const Time now = Clock::now();
      if (const TimerQueue::Entry* const due = queue_.take_due(now)) {
        auto node = jobs_.extract(static_cast<const Waiting*>(due)->id);
        lock.unlock();
        if (const Status ran = capture(node.mapped().job); !ran) report_error(ran.error());
        node = {};
        lock.lock();
        continue;
      }
      const Time next = queue_.next();
      // Keeping to a time whose job was cancelled spares a wake-up for each later job that is.
      wakes_at_ = wakes_at_ > now ? std::min(wakes_at_, next) : next;
      if (const Time until = wakes_at_; until == Time::max()) {
        changed_.wait(lock);
      } else {
        changed_.wait_until(lock, until);
      }
    }
  }

  std::mutex mutex_;  // the standard one, for the condition variable
  std::condition_variable changed_;
  std::unordered_map<std::uint64_t, Waiting> jobs_;
  TimerQueue queue_;
  Time wakes_at_ = Time::max();
  bool is_started_ = false;
};

TimerService& timer_service() {
  static PerProcess<TimerService> service;
  return service.get([] { return TimerService{}; });
}

}  // namespace

TimedJob call_at(Time due, Job job) { return timer_service().add(due, std::move(job)); }

bool TimedJob::cancel() noexcept { return id_ != 0 && timer_service().cancel(id_); }

}  // namespace detail

Future<void> sleep_async(Wait wait) {
  auto* state = new detail::FutureState<void>;
  Future<void> future = detail::adopt(state);
  state->interrupt_on(wait, [state, alive = detail::FutureRef{state}](Errc why) {
    state->resolve(why == Errc::timed_out ? Errc::ok : why);
  });
  return future;
}

}  // namespace towpath
