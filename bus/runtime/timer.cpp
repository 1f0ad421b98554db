#include <condition_variable>
#include <map>
#include <mutex>
#include <towpath/runtime/detail/thread.hpp>
#include <towpath/runtime/future.hpp>

#include "per_process.hpp"

namespace towpath {
namespace detail {
namespace {

class TimerService {
 public:
  Timer add(Time due, Job job) {
    // Numbered across forks, so that an inherited handle names nothing in the child.
    static std::atomic<std::uint64_t> last_id{0};
    const std::uint64_t id = ++last_id;
    std::unique_lock lock{mutex_};
    if (!is_started_) {
      start_thread("towpath-timer", [this] { run(); }).detach();
      is_started_ = true;
    }
    jobs_.emplace(std::pair{due, id}, std::move(job));
    if (due < wakes_at_) {
      wakes_at_ = due;
      lock.unlock();
      changed_.notify_one();
    }
    return {due, id};
  }

  bool cancel(Time due, std::uint64_t id) noexcept {
    std::unique_lock lock{mutex_};
    const auto node = jobs_.extract({due, id});
    lock.unlock();
    return !node.empty();
  }

 private:
  void run() {
    std::unique_lock lock{mutex_};
    for (;;) {
      const Time now = Clock::now();
      const Time next = jobs_.empty() ? Time::max() : jobs_.begin()->first.first;
      if (next <= now) {
        auto node = jobs_.extract(jobs_.begin());
        lock.unlock();
        if (const Status ran = capture(node.mapped()); !ran) report_error(ran.error());
        node = {};
        lock.lock();
        continue;
      }
      // Keeping to a time whose job was cancelled spares a wake-up for each later job that is.
      wakes_at_ = wakes_at_ > now ? std::min(wakes_at_, next) : next;
      if (const Time until = wakes_at_; until == Time::max()) {
        changed_.wait(lock);
      } else {
        changed_.wait_until(lock, until);
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<Time, std::uint64_t>, Job> jobs_;
  Time wakes_at_ = Time::max();
  bool is_started_ = false;
};

TimerService& timer_service() {
  static PerProcess<TimerService> service;
  return service.get([] { return TimerService{}; });
}

}  // namespace

Timer call_at(Time due, Job job) { return timer_service().add(due, std::move(job)); }

bool Timer::cancel() noexcept { return id_ != 0 && timer_service().cancel(due_, id_); }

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
