#include "pool_core.hpp"

#include <system_error>

#include "poll_source.hpp"
#include "spin.hpp"

namespace towpath::detail {
namespace {

thread_local const PoolCore* this_pool = nullptr;
/// Set while a worker counts as asleep. It may be reading a poll source, and so post work.
thread_local Entry* own_sleep = nullptr;

Error pool_closed() {
  return {Errc::closed, "the thread pool has shut down, and takes no more work"};
}

std::string worker_name(const std::string& name, std::size_t index) {
  const std::string suffix = "-" + std::to_string(index);
  return name.substr(0, 15 - suffix.size()) + suffix;
}

}  // namespace

PoolCore::PoolCore(ThreadPoolOptions& options)
    : size_{options.threads != 0 ? options.threads : available_cpus()},
      max_queued_{options.max_queued},
      records_times_{options.record_times},
      error_hook_{options.on_error ? std::make_shared<ErrorHook>(std::move(options.on_error))
                                   : nullptr} {}

const PoolCore* PoolCore::current() noexcept { return this_pool; }

void PoolCore::start(const std::string& name, bool is_internal) {
  constexpr std::size_t most_threads = 32768;
  if (size_ > most_threads) {
    throw Exception{Errc::invalid_argument,
                    "a pool cannot have " + std::to_string(size_) + " threads; the most is 32768"};
  }
  threads_.reserve(size_);
  try {
    while (threads_.size() < size_) {
      const Lock lock{mutex_};
      threads_.push_back(start_thread(worker_name(name, threads_.size()),
                                      [self = shared_from_this(), is_internal] {
                                        if (!is_internal) take_host_signal_mask();
                                        self->work();
                                      }));
      ++workers_;
      ++searching_;
    }
  } catch (const std::system_error& error) {
    const std::string started = std::to_string(threads_.size());
    static_cast<void>(shutdown(Shutdown::cancel, {}));
    throw Exception{Errc::limit_exceeded, "only " + started + " of " + std::to_string(size_) +
                                              " threads could start (" + error.what() +
                                              "); ask for fewer, or raise the process's limits"};
  }
}

Status PoolCore::post(Job& job, const Wait* room) {
  if (is_inherited()) {
    return Error{Errc::closed, "this thread pool belongs to the parent process; make a new one"};
  }
  // The job may destroy the pool before this call is over.
  const bool is_inside = this_pool == this && own_sleep == nullptr;
  const std::shared_ptr<PoolCore> alive = is_inside ? nullptr : shared_from_this();
  if (max_queued_ != 0) {
    if (Status taken = take_room(is_inside ? nullptr : room); !taken) return taken;
  }
  if (!queue_.push(job, is_inside && !is_discarding_.load())) {
    return_room();
    return pool_closed();
  }
  if (searching_ == 0 && sleeping_ != 0) wake_one();
  return {};
}

Status PoolCore::take_room(const Wait* room) {
  if (room == nullptr) {
    ++queued_;
    return {};
  }
  return await(has_room_, *room, [this]() -> std::optional<Status> {
    if (closing_.stop_requested()) return pool_closed();
    for (std::size_t queued = queued_.load(); queued < max_queued_;) {
      if (queued_.compare_exchange_weak(queued, queued + 1)) return Status{};
    }
    return std::nullopt;
  });
}

void PoolCore::return_room() noexcept {
  if (max_queued_ != 0 && --queued_ < max_queued_) has_room_.notify_all();
}

Job PoolCore::pop() {
  Job job = queue_.pop();
  if (job) return_room();
  return job;
}

void PoolCore::work() {
  this_pool = this;
  mutex_.lock();  // until `start` has counted this thread as searching
  mutex_.unlock();
  for (Job job = search(); job;) {
    if (searching_ == 0 && sleeping_ != 0 && queue_.can_pop()) wake_one();
    if (!is_discarding_.load()) {
      if (const Status ran = capture(job); !ran) report_error(ran.error());
    }
    job = nullptr;
    job = pop();
    if (!job) {
      ++searching_;
      job = search();
    }
  }

  Lock lock{mutex_};
  const bool is_last = --workers_ == 0;
  lock.unlock();
  this_pool = nullptr;
  if (!is_last) return;
  cancelling_.request_stop();
  has_ended_ = true;
  ended_.notify_all();
}

// Entered as a searcher. An empty job means that the pool is finished.
Job PoolCore::search() {
  const std::weak_ptr<PollSource> source = take_expectation();
  do {
    Spin spin;
    do {
      if (Job job = pop()) {
        --searching_;
        return job;
      }
    } while (searching_ == 1 && source.expired() && spin.again());
  } while (sleep(source));
  return {};
}

bool PoolCore::sleep(const std::weak_ptr<PollSource>& source) {
  Sleeper sleeper{source};
  Entry entry{.waiter = &sleeper};
  Lock lock{mutex_};
  ++sleeping_;
  --searching_;
  if (queue_.can_pop()) {
    ++searching_;
    --sleeping_;
    return true;
  }
  if (is_closed_ && sleeping_ == workers_ && queue_.empty()) {
    Entry* const others = sleepers_.claim_all(Errc::closed);
    lock.unlock();
    wake_chain(others);
    return false;
  }
  sleepers_.push_front(entry);  // the last to sleep has the warmest cache
  lock.unlock();
  own_sleep = &entry;
  static_cast<void>(sleeper.sleep());
  own_sleep = nullptr;
  return entry.outcome == Errc::ok;
}

void PoolCore::wake_one() noexcept {
  Lock lock{mutex_};
  if (this_pool == this && own_sleep != nullptr && own_sleep->linked) {
    sleepers_.remove(*own_sleep);  // this thread is the cheapest to wake
    sleepers_.push_front(*own_sleep);
  }
  Entry* const entry = searching_ == 0 ? sleepers_.claim_first() : nullptr;
  if (entry == nullptr) return;
  ++searching_;
  --sleeping_;
  lock.unlock();
  wake_chain(entry);
}

Status PoolCore::shutdown(Shutdown mode, const Wait& wait) {
  if (is_inherited()) return {};
  if (mode == Shutdown::cancel) is_discarding_ = true;
  closing_.request_stop();
  queue_.close();
  has_room_.notify_all();
  if (mode == Shutdown::cancel) {
    // Here and now, since every worker may be waiting for one of these futures.
    while (pop()) {
    }
    cancelling_.request_stop();
  }
  {
    const Lock lock{mutex_};
    is_closed_ = true;
    if (threads_.empty() && workers_ == 0) return {};
  }
  wake_one();  // the last worker to find nothing ends them all
  if (this_pool == this) return {};

  Status ended =
      await(ended_, wait, [this] { return has_ended_ ? std::optional{Status{}} : std::nullopt; });
  if (!ended) return ended;
  const Lock lock{joining_};
  for (std::thread& thread : threads_) {
    if (thread.joinable()) thread.join();
  }
  return {};
}

void PoolCore::detach() noexcept {
  if (is_inherited()) {
    // These name threads of another process: forget them, since neither join nor detach is valid.
    for (std::thread& thread : threads_) std::construct_at(&thread);
    return;
  }
  const Lock lock{joining_};
  for (std::thread& thread : threads_) {
    if (thread.joinable()) thread.detach();
  }
}

}  // namespace towpath::detail
