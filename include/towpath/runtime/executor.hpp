#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <towpath/core/function.hpp>
#include <towpath/core/result.hpp>
#include <towpath/core/wait.hpp>
#include <towpath/runtime/detail/access.hpp>
#include <type_traits>

namespace towpath {

class AnyExecutor;
class ThreadPool;

/// A piece of work for an executor, run at most once.
using Job = Function<void()>;

/// Anything that runs jobs, such as an event loop. Its `post` may be called from any thread, even
/// one that is waiting on a bus. It must not block, nor run the job before it returns. It refuses a
/// job by throwing or by returning a failed `Status`. Destroying a job without running it fails
/// that job's future.
template <typename E>
concept Executor = requires(E& executor, Job job) { executor.post(std::move(job)); };

/// Receives an exception that nobody will read, on whichever thread finds that out.
using ErrorHook = Function<void(const Error&)>;

/// Sets the hook for work outside a pool that has its own. It may be called from several threads
/// at once. The default, which an empty hook restores, writes a line to standard error.
void set_error_hook(ErrorHook hook);

namespace detail {

class ExecutorCore {
 public:
  virtual ~ExecutorCore() = default;

  /// Waits for room if `room` is given and the queue is bounded. A pool leaves a refused job alone.
  virtual Status post(Job& job, const Wait* room) = 0;
  [[nodiscard]] virtual std::size_t concurrency() const noexcept { return 1; }
  /// Whether other jobs may be waiting for a thread.
  [[nodiscard]] virtual bool has_backlog() const noexcept { return true; }
  [[nodiscard]] virtual bool records_times() const noexcept { return false; }
  /// Stops when a shutdown begins.
  [[nodiscard]] virtual std::stop_token closing() const noexcept { return {}; }
  /// Stops when unfinished work will not be run any further.
  [[nodiscard]] virtual std::stop_token cancelling() const noexcept { return {}; }
};

/// `E` is a reference for an executor that is not ours to keep.
template <typename E>
class ForeignExecutor final : public ExecutorCore {
 public:
  template <typename G>
  ForeignExecutor(std::in_place_t /*tag*/, G&& executor) : executor_(std::forward<G>(executor)) {}

  Status post(Job& job, const Wait* /*room*/) override {
    try {
      if constexpr (std::same_as<decltype(executor_.post(std::move(job))), Status>) {
        return executor_.post(std::move(job));
      } else {
        static_cast<void>(executor_.post(std::move(job)));
        return {};
      }
    } catch (...) {
      return Error::from_exception(std::current_exception());
    }
  }

 private:
  E executor_;
};

template <typename E>
using HeldExecutor = std::conditional_t<std::is_copy_constructible_v<std::remove_cvref_t<E>> &&
                                            Executor<const std::remove_cvref_t<E>>,
                                        std::remove_cvref_t<E>, E>;

/// Gives `error` to the hook of the pool that this thread works for, or else of the process.
void report_error(const Error& error) noexcept;

template <typename F>
concept ReturnsTask = is_lazy_task<std::invoke_result_t<F&>>;
template <typename F>
concept ReturnsResult = is_result<std::invoke_result_t<F&>>;

/// A job that does not drop what `function` returns. The first is defined with `Task`.
template <ReturnsTask F>
Job posted_job(F function, const AnyExecutor& executor);
template <ReturnsResult F>
Job posted_job(F function, const AnyExecutor& /*executor*/) {
  return [function = std::move(function)]() mutable {
    if (const auto result = function(); !result) report_error(result.error());
  };
}

}  // namespace detail

/// Any executor. Copies share it, and any thread may use them.
class AnyExecutor {
 public:
  /// May outlive the pool: `post` then gives `closed`.
  AnyExecutor(const ThreadPool& pool) noexcept;

  /// Keeps a temporary, and copies a handle (a copyable type whose `post` is const). Anything else
  /// is referred to, and must outlive all work that is given to it.
  template <typename E>
    requires(!std::same_as<std::remove_cvref_t<E>, AnyExecutor> &&
             !std::same_as<std::remove_cvref_t<E>, ThreadPool> && Executor<E>)
  AnyExecutor(E&& executor)
      : core_{std::make_shared<detail::ForeignExecutor<detail::HeldExecutor<E>>>(
            std::in_place, std::forward<E>(executor))} {}

  /// Queues `job`, or destroys it and says why. Waits while a pool's bounded queue is full.
  Status post(Job job, Wait wait = {}) const;
  /// A `Task` that `function` returns runs on this executor, and `function` lives until it ends.
  /// Its error, or that of a `Result`, goes to the error hook.
  template <typename F>
    requires detail::ReturnsTask<F> || detail::ReturnsResult<F>
  Status post(F function, Wait wait = {}) const {
    return post(detail::posted_job(std::move(function), *this), std::move(wait));
  }

  /// A pool's number of threads; 1 for anything else.
  [[nodiscard]] std::size_t concurrency() const noexcept { return core_->concurrency(); }

 private:
  friend struct detail::Access;
  explicit AnyExecutor(std::shared_ptr<detail::ExecutorCore> core) noexcept
      : core_{std::move(core)} {}

  std::shared_ptr<detail::ExecutorCore> core_;
};

namespace detail {

/// Like `post`, but passes over the bound of a pool's queue, and so never blocks.
Status post_unbounded(const AnyExecutor& executor, Job job);

/// The process-wide compute pool.
[[nodiscard]] AnyExecutor default_executor();

}  // namespace detail
}  // namespace towpath
