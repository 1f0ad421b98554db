#include <tbb/task_group.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include <towpath/runtime.hpp>

#include "measure.hpp"

namespace bench {
namespace {

constexpr std::int64_t jobs = 500'000;
constexpr std::int64_t jobs_in_flight = 1000;

/// The usual hand-written pool.
class MutexPool {
 public:
  explicit MutexPool(std::size_t threads) {
    while (workers_.size() < threads) workers_.emplace_back([this] { work(); });
  }
  ~MutexPool() {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
    changed_.notify_all();
  }

  template <typename F>
  std::future<std::int64_t> submit(F function) {
    std::packaged_task<std::int64_t()> task{function};
    std::future<std::int64_t> future = task.get_future();
    std::unique_lock lock{mutex_};
    queue_.push_back(std::move(task));
    lock.unlock();
    changed_.notify_one();
    return future;
  }

 private:
  void work() {
    for (;;) {
      std::unique_lock lock{mutex_};
      changed_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
      if (queue_.empty()) return;
      std::packaged_task<std::int64_t()> task = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<std::int64_t()>> queue_;
  bool stopping_ = false;
  std::vector<std::jthread> workers_;
};

double post_to_towpath() {
  towpath::ThreadPool pool;
  return checked_rate(jobs, sum_below(jobs), [&] {
    alignas(128) std::atomic<std::int64_t> sum{0};
    for (std::int64_t i = 0; i < jobs; ++i) pool.post([&sum, i] { sum += i; }).or_throw();
    pool.shutdown().or_throw();
    return sum.load();
  });
}

double post_to_tbb() {
  return checked_rate(jobs, sum_below(jobs), [] {
    alignas(128) std::atomic<std::int64_t> sum{0};
    tbb::task_group group;
    for (std::int64_t i = 0; i < jobs; ++i) group.run([&sum, i] { sum += i; });
    group.wait();
    return sum.load();
  });
}

/// Submits `window` jobs, reads their results, and so on.
template <typename Pool>
double submit_and_get(std::int64_t window) {
  Pool pool{towpath::available_cpus()};
  return checked_rate(jobs, sum_below(jobs), [&] {
    const auto submit = [&](std::int64_t i) { return pool.submit([i] { return i; }); };
    std::vector<decltype(submit(0))> futures;
    std::int64_t sum = 0;
    for (std::int64_t first = 0; first < jobs; first += window) {
      for (std::int64_t i = first; i < first + window; ++i) futures.push_back(submit(i));
      for (auto& future : futures) sum += future.get();
      futures.clear();
    }
    return sum;
  });
}

}  // namespace

void compare_pools(const Suite& suite) {
  suite.compare("pool post", "M/s", {"Towpath", post_to_towpath},
                {{"oneTBB task_group", post_to_tbb}});
  for (const std::int64_t window : {jobs_in_flight, jobs}) {
    suite.compare("pool submit and get, " + std::to_string(window) + " at a time", "M/s",
                  {"Towpath", [=] { return submit_and_get<towpath::ThreadPool>(window); }},
                  {{"mutex and packaged_task", [=] { return submit_and_get<MutexPool>(window); }}});
  }
}

}  // namespace bench
