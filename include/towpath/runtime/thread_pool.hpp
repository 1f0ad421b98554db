#pragma once

#include <cstddef>
#include <string>
#include <towpath/runtime/drain.hpp>
#include <towpath/runtime/executor.hpp>
#include <towpath/runtime/future.hpp>
#include <towpath/runtime/task.hpp>

namespace towpath {

namespace detail {

template <typename F>
concept Submittable = std::invocable<F&> || std::invocable<F&, std::stop_token>;

template <typename F>
struct FindValue : std::type_identity<void> {};
template <Submittable F>
struct FindValue<F> : std::type_identity<Unwrapped<Submitted<F>>> {};
/// What the future of a submitted `F` holds.
template <typename F>
using SubmittedValue = typename FindValue<F>::type;

}  // namespace detail

/// How many CPUs this process may use, given its affinity mask and its control groups' quotas.
[[nodiscard]] std::size_t available_cpus();

/// For the constructor of `ThreadPool`.
struct ThreadPoolOptions {
  /// 0 means `available_cpus()`.
  std::size_t threads = 0;
  /// With this many jobs queued, callers outside the pool wait for room. 0 means no bound. The
  /// pool's own workers never wait, nor do continuations, resumed tasks and drains.
  std::size_t max_queued = 0;
  /// Threads are called `name-0`, `name-1` and so on, with the name cut to fit 15 bytes.
  std::string name = "towpath";
  /// Gets exceptions from posted jobs, and from this pool's futures that are dropped unread. It may
  /// be called from several threads at once. If empty, see `set_error_hook`.
  ErrorHook on_error = {};
  /// Fills in `Future::times` for what is submitted or spawned.
  bool record_times = false;
};

/// What a shutdown does with work that has not started.
enum class Shutdown {
  finish,  ///< Runs it, and whatever it submits in turn.
  cancel,  ///< Destroys it, with `cancelled` for its futures, and asks running work to stop.
};

/// A fixed number of threads that start jobs in the order given. Any thread may use it. Like
/// any thread, they take the signal mask of the one that makes them. In a forked child it refuses
/// all work, and can be destroyed.
class ThreadPool {
 public:
  /// 0 threads means `available_cpus()`. Throws if they cannot be started.
  explicit ThreadPool(std::size_t threads = 0);
  explicit ThreadPool(ThreadPoolOptions options);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  /// `shutdown(Shutdown::finish)`.
  ~ThreadPool();

  /// Runs `function`, which takes nothing or a `std::stop_token`, and returns the future of what it
  /// returns or throws; a `Result`, `Future` or `Task` is unwrapped. Waits up to `room` while a
  /// bounded queue is full. If it is refused, the future has `closed`, `timed_out` or `cancelled`.
  template <typename F>
  Future<detail::SubmittedValue<F>> submit(F function, Wait room = {}) const {
    constexpr bool is_callable = detail::Submittable<F>;
    static_assert(is_callable, "a submitted function takes nothing or a std::stop_token");
    if constexpr (is_callable) {
      return detail::submit(executor_, std::move(function), room);
    } else {
      return {};
    }
  }

  /// The same with no future: an exception goes to the error hook. A refused job is destroyed.
  Status post(Job job, Wait room = {}) const;
  /// A `Task` that `function` returns runs on this pool, and `function` lives until it ends. Its
  /// error, or that of a `Result`, goes to the error hook.
  template <typename F>
    requires detail::ReturnsTask<F> || detail::ReturnsResult<F>
  Status post(F function, Wait room = {}) const {
    return executor_.post(std::move(function), std::move(room));
  }

  /// Starts a coroutine, which resumes on this pool after each `co_await`.
  template <typename T>
  Future<detail::Unwrapped<T>> spawn(Task<T> task, Wait room = {}) const {
    return towpath::spawn(executor_, std::move(task), std::move(room));
  }

  /// See `towpath::drain`.
  template <typename Handle, typename Handler>
  Future<void> drain(Handle&& source, Handler handler,
                     DrainOptions<std::remove_cvref_t<Handle>> options = {}) const {
    return detail::start_drain<false>(executor_, source, std::move(handler), std::move(options), 1);
  }
  /// See `towpath::drain_batches`.
  template <typename Handle, typename Handler>
  Future<void> drain_batches(Handle&& source, std::size_t most, Handler handler,
                             DrainOptions<std::remove_cvref_t<Handle>> options = {}) const {
    return detail::start_drain<true>(executor_, source, std::move(handler), std::move(options),
                                     most);
  }

  /// Refuses new work with `closed`, ends the pool's drains and waits for its threads; tasks still
  /// suspended by then are cancelled. If `wait` ends first, the shutdown goes on. It may be called
  /// again, also to turn `finish` into `cancel`. On one of the pool's own threads it does not wait.
  Status shutdown(Shutdown mode = Shutdown::finish, Wait wait = {});

  /// The number of threads.
  [[nodiscard]] std::size_t size() const noexcept { return executor_.concurrency(); }

 private:
  friend class AnyExecutor;

  AnyExecutor executor_;
};

/// Process-wide pools, made when first asked for, and again in a forked child. They are never
/// destroyed, and nothing waits for their work at exit. The first has a thread for each available
/// CPU; the second, for work that blocks, four for each, but at least 16 and at most 128.
[[nodiscard]] const ThreadPool& compute_pool();
[[nodiscard]] const ThreadPool& io_pool();

/// `submit` on the compute pool.
template <typename F>
Future<detail::SubmittedValue<F>> async(F function) {
  return compute_pool().submit(std::move(function));
}
/// `submit` on the I/O pool, for a function that blocks.
template <typename F>
Future<detail::SubmittedValue<F>> async_io(F function) {
  return io_pool().submit(std::move(function));
}

}  // namespace towpath
