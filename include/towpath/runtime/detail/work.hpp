#pragma once

#include <optional>
#include <towpath/runtime/future.hpp>
#include <type_traits>

// Futures whose result is what a function returns: `submit` and `then`.

namespace towpath {

template <typename T>
class Task;

namespace detail {

/// The value that a function which returns `R` comes to, and whether it comes later.
template <typename R>
struct Unwrap {
  using type = R;
  static constexpr bool is_later = false;
};
template <typename T>
struct Unwrap<Result<T>> {
  using type = T;
  static constexpr bool is_later = false;
};
template <typename T>
struct Unwrap<Future<T>> {
  using type = T;
  static constexpr bool is_later = true;
};
template <typename T>
struct Unwrap<Task<T>> {
  using type = typename Unwrap<T>::type;
  static constexpr bool is_later = true;
};
template <typename R>
using Unwrapped = typename Unwrap<std::remove_cvref_t<R>>::type;

/// The future of what a function returned while it ran on `executor`. Never empty.
template <typename T>
Future<T> as_future(Future<T> future, const AnyExecutor& /*executor*/) {
  return future.valid() ? std::move(future) : ready_future<T>(empty_future());
}
template <typename T>
Future<Unwrapped<T>> as_future(Task<T> task, const AnyExecutor& executor);

/// Calls `function`, whose result is not a later one, and catches what it throws.
template <typename F>
Result<Unwrapped<std::invoke_result_t<F&>>> capture(F&& function) noexcept {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<F&>>) {
      function();
      return {};
    } else if constexpr (is_result<std::remove_cvref_t<std::invoke_result_t<F&>>>) {
      return function();
    } else {
      return Result<Unwrapped<std::invoke_result_t<F&>>>{std::in_place, function()};
    }
  } catch (...) {
    return Error::from_exception(std::current_exception());
  }
}

/// Runs `F(FutureCore&)` as its one step. The function is destroyed before the future resolves.
template <typename F>
class Work final : public FutureState<Unwrapped<std::invoke_result_t<F&, FutureCore&>>> {
  using Returned = std::invoke_result_t<F&, FutureCore&>;

 public:
  explicit Work(F&& function) : function_{std::move(function)} {}

 private:
  void execute() noexcept override {
    if (this->cancel_requested()) return discard(Errc::cancelled);
    if constexpr (Unwrap<Returned>::is_later) {
      try {
        follow((*function_)(*this));
      } catch (...) {
        discard(Error::from_exception(std::current_exception()));
      }
    } else {
      finish(capture([this]() -> Returned { return (*function_)(*this); }));
    }
  }
  void discard(Error why) noexcept override { finish(std::move(why)); }

  // The function lives on meanwhile, since a coroutine refers to its lambda's captures.
  void follow(Future<Unwrapped<Returned>> inner) {
    const FutureRef input{Access::core(inner)};
    this->depend_on({input});
    input->when_ready([this, alive = FutureRef{this}, inner = std::move(inner)] {
      finish(capture([&] { return Access::core(inner)->read(true); }));
    });
  }
  void finish(Result<Unwrapped<Returned>>&& result) noexcept {
    function_.reset();
    this->resolve(std::move(result));
  }

  std::optional<F> function_;
};

template <typename F>
auto make_work(F function) {
  return adopt(new Work<F>{std::move(function)});
}

/// Cancels a future when a pool's shutdown cancels running work.
struct CancelWork {
  FutureCore* work;
  void operator()() const noexcept { work->cancel(); }
};

template <typename F>
using Submitted =
    std::remove_cvref_t<typename std::conditional_t<std::is_invocable_v<F&>, std::invoke_result<F&>,
                                                    std::invoke_result<F&, std::stop_token>>::type>;

template <typename F>
Future<Unwrapped<Submitted<F>>> submit(const AnyExecutor& executor, F function, const Wait& room) {
  // Only work that needs its executor later pays for a copy of it.
  constexpr bool is_plain = std::is_invocable_v<F&> && !Unwrap<Submitted<F>>::is_later;
  auto future = [&] {
    if constexpr (is_plain) {
      return make_work([function = std::move(function)](FutureCore&) mutable -> Submitted<F> {
        return function();
      });
    } else {
      return make_work([function = std::move(function), executor](FutureCore& work) mutable {
        const auto call = [&]() -> Submitted<F> {
          if constexpr (std::is_invocable_v<F&>) {
            return function();
          } else {
            const std::stop_callback link{Access::core(executor)->cancelling(), CancelWork{&work}};
            return function(work.stop_token());
          }
        };
        if constexpr (Unwrap<Submitted<F>>::is_later) {
          return as_future(call(), executor);
        } else {
          return call();
        }
      });
    }
  }();
  Access::core(future)->schedule(*Access::core(executor), &room);
  return future;
}

/// A generic lambda is taken to want the value: asking it would compile its body for a `Result`.
template <typename F, typename T>
concept TakesResult =
    (std::is_pointer_v<F> || requires { &F::operator(); }) && std::invocable<F&, Result<T>>;

template <typename F, typename T>
auto call_with(F& function, Result<T>& input) {
  if constexpr (TakesResult<F, T>) {
    return function(std::move(input));
  } else if constexpr (std::is_void_v<T>) {
    return function();
  } else {
    return function(std::move(*input));
  }
}

template <typename T, typename F>
auto then(Future<T> before, AnyExecutor executor, F function) {
  using Returned = decltype(call_with(function, std::declval<Result<T>&>()));
  using Value = Unwrapped<Returned>;
  before = as_future(std::move(before), executor);
  FutureRef input{Access::core(before)};
  Future<Value> after =
      make_work([before = std::move(before), function = std::move(function), executor,
                 result = std::optional<Result<T>>{}](FutureCore&) mutable {
        // Kept with the function, for a coroutine that takes its argument by reference.
        result.emplace(Access::core(before)->read(true));
        const bool skip = !TakesResult<F, T> && !result->has_value();
        if constexpr (Unwrap<Returned>::is_later) {
          return skip ? ready_future<Value>(result->error())
                      : as_future(call_with(function, *result), executor);
        } else {
          return skip ? Result<Value>{result->error()}
                      : capture([&] { return call_with(function, *result); });
        }
      });
  Access::core(after)->schedule_after(std::move(input), std::move(executor));
  return after;
}

}  // namespace detail

template <typename T>
template <typename F>
auto Future<T>::then(F function) const& {
  return detail::then(*this, detail::default_executor(), std::move(function));
}
template <typename T>
template <typename F>
auto Future<T>::then(F function) && {
  return detail::then(std::move(*this), detail::default_executor(), std::move(function));
}
template <typename T>
template <typename F>
auto Future<T>::then(AnyExecutor executor, F function) const& {
  return detail::then(*this, std::move(executor), std::move(function));
}
template <typename T>
template <typename F>
auto Future<T>::then(AnyExecutor executor, F function) && {
  return detail::then(std::move(*this), std::move(executor), std::move(function));
}

}  // namespace towpath
