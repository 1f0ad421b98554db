#pragma once

#include <coroutine>
#include <optional>
#include <towpath/runtime/executor.hpp>
#include <towpath/runtime/future.hpp>
#include <utility>

namespace towpath {
namespace detail {

/// What a running coroutine's awaiters need, whatever its type.
struct TaskContext {
  FutureCore* work = nullptr;
  const AnyExecutor* executor = nullptr;
};

template <typename T>
class TaskState;

/// Tells the error hook, unless an exception is the reason.
void report_unstarted_task() noexcept;

template <typename T>
struct TaskReturn : TaskContext {
  void return_value(Result<Unwrapped<T>> value) { result.emplace(std::move(value)); }
  template <std::same_as<Unwrapped<T>> U = Unwrapped<T>>
    requires(!std::is_void_v<U>)
  void return_value(U&& value) {
    result.emplace(std::in_place, std::forward<U>(value));
  }
  std::optional<Result<Unwrapped<T>>> result;
};
template <>
struct TaskReturn<void> : TaskContext {
  void return_void() { result.emplace(); }
  std::optional<Status> result;
};

}  // namespace detail

/// A coroutine that gives a `T`, or an `Error` by `co_return` or by throwing. (To `co_return` an
/// error with no value, use `Task<Status>`.) It does nothing until it is spawned or awaited,
/// and dropping it before that is reported to the error hook.
///
/// `co_await` on a `Future<U>` or a `Task<U>` gives a `Result<U>` and holds no thread meanwhile.
/// The task always resumes on its own executor. Cancelling its future cancels what it is awaiting,
/// then and from then on; it resumes with that result, and ends as it sees fit. If its pool shuts
/// down first it is cancelled and, once what it awaits is ready, destroyed with an error.
///
/// Take parameters by value: a reference, or a lambda's capture, must outlive the task.
///
/// g++ 12 miscompiles aggregate temporaries and capturing lambdas inside a `co_await` expression.
/// Name the future first: `auto sum = pool.submit([&] { ... }); co_await std::move(sum);`.
template <typename T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::TaskReturn<T> {
    struct Finish : std::suspend_always {
      void await_suspend(std::coroutine_handle<promise_type> frame) const noexcept {
        static_cast<detail::TaskState<T>*>(frame.promise().work)->finish();
      }
    };
    Task get_return_object() noexcept {
      return Task{std::coroutine_handle<promise_type>::from_promise(*this)};
    }
    std::suspend_always initial_suspend() const noexcept { return {}; }
    Finish final_suspend() const noexcept { return {}; }
    void unhandled_exception() {
      this->result.emplace(Error::from_exception(std::current_exception()));
    }
  };

  Task(Task&& other) noexcept : core_{std::exchange(other.core_, nullptr)} {}
  Task& operator=(Task other) noexcept {
    std::swap(core_, other.core_);
    return *this;
  }
  ~Task() {
    if (!core_) return;
    if (core_.promise().work == nullptr) detail::report_unstarted_task();
    core_.destroy();
  }

 private:
  friend struct detail::Access;
  explicit Task(std::coroutine_handle<promise_type> frame) noexcept : core_{frame} {}

  std::coroutine_handle<promise_type> core_;
};

namespace detail {

template <typename T>
class TaskState final : public FutureState<Unwrapped<T>> {
 public:
  TaskState(Task<T> task, AnyExecutor executor)
      : task_{std::move(task)}, executor_{std::move(executor)}, alive_{this} {
    frame().promise().work = this;
    frame().promise().executor = &executor_;
    link_.emplace(Access::core(executor_)->cancelling(), CancelWork{this});
  }

  void execute() noexcept override { frame().resume(); }
  void finish() noexcept {
    const FutureRef alive = std::move(alive_);
    Result<Unwrapped<T>> result = std::move(*frame().promise().result);
    task_.reset();
    link_.reset();
    this->resolve(std::move(result));
  }

 private:
  void discard(Error why) noexcept override {
    frame().promise().result.emplace(std::move(why));
    finish();
  }
  auto frame() noexcept { return Access::core(*task_); }

  std::optional<Task<T>> task_;
  AnyExecutor executor_;
  FutureRef alive_;  // until the coroutine ends
  std::optional<std::stop_callback<CancelWork>> link_;
};

/// Runs `task` here, on a thread of `executor`, until it first waits.
template <typename T>
Future<Unwrapped<T>> as_future(Task<T> task, const AnyExecutor& executor) {
  if (!Access::core(task)) return ready_future<Unwrapped<T>>(empty_future());
  auto* state = new TaskState<T>{std::move(task), executor};
  Future<Unwrapped<T>> future = adopt(state);
  state->execute();
  return future;
}

/// Resumes a coroutine that is not a `Task` on the compute pool, once `input` is ready.
void resume_after(const FutureRef& input, Job resume);

template <typename T>
class FutureAwaiter {
 public:
  explicit FutureAwaiter(Future<T> future) noexcept : future_{std::move(future)} {}

  [[nodiscard]] bool await_ready() const noexcept { return !future_.valid() || future_.ready(); }
  template <typename P>
  void await_suspend(std::coroutine_handle<P> frame) {
    FutureRef input{Access::core(future_)};
    if constexpr (std::derived_from<P, TaskContext>) {
      frame.promise().work->schedule_after(std::move(input), *frame.promise().executor);
    } else {
      resume_after(input, [frame] { frame.resume(); });
    }
  }
  Result<T> await_resume() {
    if (!future_.valid()) return empty_future();
    return Access::core(future_)->read(true);
  }

 protected:
  Future<T> future_;
};

template <typename T>
class TaskAwaiter : public FutureAwaiter<Unwrapped<T>> {
 public:
  explicit TaskAwaiter(Task<T> task) noexcept
      : FutureAwaiter<Unwrapped<T>>{{}}, task_{std::move(task)} {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }
  // Returning false for a task that never waited keeps the stack flat over a loop of them.
  template <std::derived_from<TaskContext> P>
  bool await_suspend(std::coroutine_handle<P> frame) {
    if (!Access::core(task_)) return false;
    auto* state = new TaskState<T>{std::move(task_), *frame.promise().executor};
    this->future_ = adopt(state);
    frame.promise().work->depend_on({FutureRef{state}});
    state->execute();
    if (state->ready()) return false;
    FutureAwaiter<Unwrapped<T>>::await_suspend(frame);
    return true;
  }

 private:
  Task<T> task_;
};

class StopTokenAwaiter : public std::suspend_always {
 public:
  template <std::derived_from<TaskContext> P>
  bool await_suspend(std::coroutine_handle<P> frame) noexcept {
    work_ = frame.promise().work;
    return false;
  }
  [[nodiscard]] std::stop_token await_resume() const { return work_->stop_token(); }

 private:
  FutureCore* work_ = nullptr;
};

}  // namespace detail

/// A coroutine of another library may await a future too, and resumes on the compute pool.
template <typename T>
detail::FutureAwaiter<T> operator co_await(Future<T> future) noexcept {
  return detail::FutureAwaiter<T>{std::move(future)};
}

/// Runs `task` as part of the awaiting one: on its executor, and cancelled with it.
template <typename T>
detail::TaskAwaiter<T> operator co_await(Task<T>&& task) noexcept {
  return detail::TaskAwaiter<T>{std::move(task)};
}

/// `co_await task_stop_token()` gives a token that stops when the task is cancelled.
[[nodiscard]] inline detail::StopTokenAwaiter task_stop_token() noexcept { return {}; }

/// Starts `task` on `executor`, waiting up to `room` while a pool's bounded queue is full.
template <typename T>
Future<detail::Unwrapped<T>> spawn(const AnyExecutor& executor, Task<T> task, Wait room = {}) {
  if (!detail::Access::core(task)) {
    return ready_future<detail::Unwrapped<T>>(detail::empty_future());
  }
  auto* state = new detail::TaskState<T>{std::move(task), executor};
  Future<detail::Unwrapped<T>> future = detail::adopt(state);
  state->schedule(*detail::Access::core(executor), &room);
  return future;
}

namespace detail {

/// Keeps `held` until `work` ends, and gives its error, if any, to the error hook.
void follow_posted(const FutureRef& work, std::shared_ptr<void> held);

// The task refers to the function's captures, so the function must not move once it is called.
template <ReturnsTask F>
Job posted_job(F function, const AnyExecutor& executor) {
  return [held = std::make_shared<F>(std::move(function)), executor]() mutable {
    const auto work = as_future((*held)(), executor);
    follow_posted(FutureRef{Access::core(work)}, std::move(held));
  };
}

}  // namespace detail

}  // namespace towpath
