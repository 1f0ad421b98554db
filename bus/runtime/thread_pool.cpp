#include <algorithm>
#include <towpath/runtime/thread_pool.hpp>

#include "per_process.hpp"
#include "pool_core.hpp"

namespace towpath {
namespace {

AnyExecutor start_pool(ThreadPoolOptions& options) {
  auto core = std::make_shared<detail::PoolCore>(options);
  core->start(options.name);
  return detail::Access::make<AnyExecutor>(std::shared_ptr<detail::ExecutorCore>{std::move(core)});
}

std::shared_ptr<detail::PoolCore> pool_of(const AnyExecutor& executor) noexcept {
  return std::static_pointer_cast<detail::PoolCore>(detail::Access::core(executor));
}

}  // namespace

AnyExecutor::AnyExecutor(const ThreadPool& pool) noexcept : AnyExecutor{pool.executor_} {}

Status AnyExecutor::post(Job job, Wait wait) const {
  if (!job) return Error{Errc::invalid_argument, "an empty job cannot be posted"};
  return core_->post(job, &wait);
}

ThreadPool::ThreadPool(std::size_t threads) : ThreadPool{ThreadPoolOptions{.threads = threads}} {}

ThreadPool::ThreadPool(ThreadPoolOptions options) : executor_{start_pool(options)} {}

ThreadPool::~ThreadPool() {
  static_cast<void>(shutdown());
  pool_of(executor_)->detach();
}

Status ThreadPool::post(Job job, Wait room) const {
  return executor_.post(std::move(job), std::move(room));
}

Status ThreadPool::shutdown(Shutdown mode, Wait wait) {
  return pool_of(executor_)->shutdown(mode, wait);
}

const ThreadPool& compute_pool() {
  static detail::PerProcess<ThreadPool> pool;
  return pool.get([] { return ThreadPool{ThreadPoolOptions{.name = "towpath-cpu"}}; });
}

const ThreadPool& io_pool() {
  static detail::PerProcess<ThreadPool> pool;
  return pool.get([] {
    const std::size_t threads = std::clamp<std::size_t>(4 * available_cpus(), 16, 128);
    return ThreadPool{ThreadPoolOptions{.threads = threads, .name = "towpath-blk"}};
  });
}

namespace detail {

Status post_unbounded(const AnyExecutor& executor, Job job) {
  return Access::core(executor)->post(job, nullptr);
}

AnyExecutor default_executor() { return compute_pool(); }

void post_service(Job job) {
  struct Service {
    Service() {
      ThreadPoolOptions options{.threads = 1};
      core = std::make_shared<PoolCore>(options);
      core->start("towpath-wait", /*is_internal=*/true);
    }
    Service(const Service&) = delete;
    Service& operator=(const Service&) = delete;
    ~Service() { static_cast<void>(core->shutdown(Shutdown::finish, {})); }

    std::shared_ptr<PoolCore> core;
  };
  static PerProcess<Service> service;
  service.get([] { return Service{}; }).core->post(job, nullptr).or_throw();
}

}  // namespace detail
}  // namespace towpath
