#pragma once

#include <concepts>
#include <thread>
#include <towpath/core/function.hpp>
#include <towpath/core/result.hpp>
#include <towpath/core/wait.hpp>
#include <towpath/runtime/detail/access.hpp>
#include <towpath/runtime/detail/future_state.hpp>
#include <towpath/runtime/executor.hpp>
#include <type_traits>
#include <utility>

namespace towpath {

/// A result that comes later, once. Copies share it, and any number of threads may wait on one.
///
/// Dropping a future neither blocks nor cancels work. If the last one goes with an exception that
/// nobody read, the error hook gets it. Each reader gets a copy of the value; a move-only value
/// goes to the first, and later ones get `invalid_argument`.
///
/// A pool's worker that waits for work still queued in that pool (directly, or through `then`,
/// `when_all`, `when_any` or a `Task`) runs that work itself, and nothing else. So a task may wait
/// on its subtasks even on one thread; such a wait can overrun its time limit.
template <typename T>
class Future {
 public:
  using value_type = T;

  /// An empty future, as is one that was moved from. Waiting on it gives `invalid_argument`.
  Future() noexcept = default;
  Future(const Future& other) noexcept : core_{other.core_} {
    if (core_ != nullptr) core_->retain(detail::FutureCore::reader);
  }
  Future(Future&& other) noexcept : core_{std::exchange(other.core_, nullptr)} {}
  Future& operator=(Future other) noexcept {
    std::swap(core_, other.core_);
    return *this;
  }
  ~Future() {
    if (core_ != nullptr) core_->release(detail::FutureCore::reader);
  }

  /// False for an empty future.
  [[nodiscard]] bool valid() const noexcept { return core_ != nullptr; }
  /// Whether there is a result, good or bad.
  [[nodiscard]] bool ready() const noexcept { return valid() && core_->ready(); }

  /// Succeeds once there is a result, good or bad. `timed_out` and `cancelled` from here are about
  /// this wait alone, never the work's own: the work goes on, and may be waited for again.
  Status wait(Wait wait = {}) const;

  /// The result, or else how the wait ended; `ready` tells the two apart.
  Result<T> result(Wait wait = {}) const& { return read(wait, false); }
  Result<T> result(Wait wait = {}) && { return read(wait, true); }

  /// The value. Rethrows the work's exception, and throws `Exception` for any other error.
  T get(Wait wait = {}) const& { return read(wait, false).value(); }
  T get(Wait wait = {}) && { return read(wait, true).value(); }

  /// Asks the producer to stop, and whatever it is waiting for. Work that has not started never
  /// does, and gives `cancelled`. Running work sees its stop token, and the future resolves only
  /// when it has returned, with what it returned.
  void cancel() const noexcept {
    if (valid()) core_->cancel();
  }

  /// Calls `function` on `executor` (by default the compute pool) when this is ready, and returns
  /// the future of what it returns; a `Result`, `Future` or `Task` is unwrapped. A function that
  /// takes `Result<T>` is always called. One that takes the value is skipped on an error, which
  /// passes on. Cancelling the new future cancels this one.
  template <typename F>
  auto then(F function) const&;
  template <typename F>
  auto then(F function) &&;
  template <typename F>
  auto then(AnyExecutor executor, F function) const&;
  template <typename F>
  auto then(AnyExecutor executor, F function) &&;

  /// Hands over the thread that produces the result: a wait that finds the result also joins it,
  /// unless made on that thread. If nobody waits it is detached. Throws if one is already bound.
  void bind(std::thread thread) const;

  /// See `Promise::record_times` and `ThreadPoolOptions::record_times`.
  [[nodiscard]] FutureTimes times() const { return valid() ? core_->times() : FutureTimes{}; }

 private:
  friend struct detail::Access;
  explicit Future(detail::FutureState<T>* core) noexcept : core_{core} {}
  Result<T> read(const Wait& wait, bool last) const;

  detail::FutureState<T>* core_ = nullptr;
};

namespace detail {

[[nodiscard]] Error empty_future();

/// Takes over one reader's reference, such as the one that a new state starts with.
template <typename T>
Future<T> adopt(FutureState<T>* state) noexcept {
  return Access::make<Future<T>>(state);
}

}  // namespace detail

/// The producing end of a future. Any threads may race to resolve it: the first wins and gets true.
/// Dropped unresolved, it gives `abandoned`, or `cancelled` if a cancel was asked for. One that was
/// moved from may only be assigned, destroyed, or resolved, which does nothing.
template <typename T>
class Promise {
 public:
  Promise() : future_{detail::adopt(new detail::PromiseState<T>)} {}
  Promise(Promise&&) noexcept = default;
  Promise& operator=(Promise&& other) noexcept {
    Promise old{std::move(other)};
    std::swap(future_, old.future_);
    return *this;
  }
  ~Promise() {
    if (state() == nullptr || state()->is_resolving()) return;
    state()->fail(state()->cancel_requested() ? Errc::cancelled : Errc::abandoned);
  }

  /// May be called any number of times; all share the result.
  [[nodiscard]] Future<T> future() const noexcept { return future_; }

  /// These resolve the future. A `set_value` that loses leaves its argument alone.
  template <std::convertible_to<T> U = T>
    requires(!std::is_void_v<T>)
  bool set_value(U&& value) const {
    return resolve(std::in_place, std::forward<U>(value));
  }
  bool set_value() const
    requires std::is_void_v<T>
  {
    return resolve();
  }
  bool set_error(Error error) const { return resolve(std::move(error)); }
  bool set_result(Result<T> result) const { return resolve(std::move(result)); }

  /// Stops when a future is cancelled. Resolving remains the producer's job.
  [[nodiscard]] std::stop_token stop_token() const { return state()->stop_token(); }

  /// Sets a hook that sees the winning result on the resolving thread, outside all locks, before
  /// any waiter does. An error that it returns or throws replaces the result. False, with nothing
  /// set, if there is a hook or a result already.
  bool on_finish(Function<Status(const Result<T>&)> hook) const {
    return state()->on_finish(
        [state = state(), hook = std::move(hook)]() mutable { return hook(state->proposed()); });
  }

  /// Records now as the queued time, and turns on the other two.
  void record_times() const { state()->record_times(); }
  /// Records now as the started time, after `record_times`.
  void mark_started() const { state()->mark_started(); }

 private:
  friend struct detail::Access;
  explicit Promise(detail::FutureState<T>* fresh) noexcept : future_{detail::adopt(fresh)} {}

  detail::FutureState<T>* state() const noexcept { return detail::Access::core(future_); }
  template <typename... Args>
  bool resolve(Args&&... args) const {
    return state() != nullptr && state()->resolve(std::forward<Args>(args)...);
  }

  Future<T> future_;
};

/// A future that has its result already.
template <typename T>
[[nodiscard]] Future<T> ready_future(Result<T> result) {
  auto* state = new detail::FutureState<T>;
  state->resolve(std::move(result));
  return detail::adopt(state);
}

/// Succeeds when the time limit of `wait` has passed, holding no thread until then. A stop or a
/// cancel ends it early with `cancelled`.
[[nodiscard]] Future<void> sleep_async(Wait wait);

namespace detail {

template <typename F, typename T>
concept Continues = (std::is_void_v<T> && std::invocable<F&>) ||
                    (!std::is_void_v<T> && std::invocable<F&, T>) || std::invocable<F&, Result<T>>;

/// Chosen over the real `then` for a function that does not fit.
template <typename T, typename F>
  requires(!Continues<F, T>)
Future<void> then(Future<T> /*before*/, AnyExecutor /*executor*/, F /*function*/) {
  constexpr bool continues = Continues<F, T>;
  static_assert(continues,
                "a continuation takes the future's value (nothing for a Future<void>), or a Result "
                "of it");
  return {};
}

/// Calls `callback` on the resolving thread, or at once. It must not throw, nor look into a
/// move-only value that another reader may be taking.
template <typename T>
void on_ready(const Future<T>& future,
              std::type_identity_t<Function<void(const Result<T>&)>> callback) {
  if (!future.valid()) return callback(empty_future());
  Access::core(future)->when_ready([future, callback = std::move(callback)]() mutable {
    callback(Access::core(future)->peek());
  });
}

/// Calls `callback` on the cancelling thread, or at once if that has happened, in place of any set
/// before. It is dropped when the promise is resolved, but may be running then.
template <typename T>
void on_cancel(const Promise<T>& promise, Job callback) {
  const Future<T> future = promise.future();
  Access::core(future)->on_cancel(std::move(callback));
}

}  // namespace detail

template <typename T>
Status Future<T>::wait(Wait wait) const {
  if (!valid()) return detail::empty_future();
  const Errc ended = core_->wait(wait);
  if (ended == Errc::ok) core_->mark_seen();
  return ended;
}

template <typename T>
Result<T> Future<T>::read(const Wait& wait, bool last) const {
  if (!valid()) return detail::empty_future();
  if (const Errc ended = core_->wait(wait); ended != Errc::ok) return ended;
  return core_->read(last);
}

template <typename T>
void Future<T>::bind(std::thread thread) const {
  if (valid()) return core_->bind(std::move(thread));
  if (thread.joinable()) thread.detach();
  detail::empty_future().raise();
}

}  // namespace towpath

#include <towpath/runtime/detail/work.hpp>  // defines `then`
