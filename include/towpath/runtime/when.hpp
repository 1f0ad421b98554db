#pragma once

#include <cstddef>
#include <towpath/runtime/future.hpp>
#include <tuple>
#include <variant>
#include <vector>

namespace towpath {
namespace detail {

template <typename T>
using NonVoid = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

/// Gives an empty future its error as a result.
template <typename T>
FutureRef input_of(Future<T>& future) {
  if (!future.valid()) future = ready_future<T>(empty_future());
  return FutureRef{Access::core(future)};
}

template <typename T>
NonVoid<T> take_value(Future<T>& future) {
  if constexpr (std::is_void_v<T>) {
    return {};
  } else {
    return Access::core(future)->read(true).value();
  }
}

/// Once all `inputs` are ready, fails `all` with the first of their errors, or calls `succeed`.
void join(const FutureRef& all, std::vector<FutureRef> inputs, Job succeed);
Future<std::size_t> first_of(std::vector<FutureRef> inputs);

template <typename Value, typename Collect>
Future<Value> collect_all(std::vector<FutureRef> inputs, Collect collect) {
  auto* state = new FutureState<Value>;
  Future<Value> all = adopt(state);
  join(FutureRef{state}, std::move(inputs),
       [state, collect = std::move(collect)]() mutable { state->resolve(capture(collect)); });
  return all;
}

}  // namespace detail

/// Resolves when every future has, even after one fails: with their values in order, or else the
/// error of the first in the list that failed. Cancelling it cancels them all.
template <typename T>
[[nodiscard]] Future<std::conditional_t<std::is_void_v<T>, void, std::vector<detail::NonVoid<T>>>>
when_all(std::vector<Future<T>> futures) {
  std::vector<detail::FutureRef> inputs;
  inputs.reserve(futures.size());
  for (Future<T>& future : futures) inputs.push_back(detail::input_of(future));
  if constexpr (std::is_void_v<T>) {
    return detail::collect_all<void>(std::move(inputs), [] {});
  } else {
    auto collect = [futures = std::move(futures)]() mutable {
      std::vector<T> values;
      values.reserve(futures.size());
      for (Future<T>& future : futures) values.push_back(detail::take_value(future));
      return values;
    };
    return detail::collect_all<std::vector<T>>(std::move(inputs), std::move(collect));
  }
}

/// The same for futures of different types. A `Future<void>` gives a `std::monostate`.
template <typename... Ts>
[[nodiscard]] Future<std::tuple<detail::NonVoid<Ts>...>> when_all(Future<Ts>... futures) {
  using Values = std::tuple<detail::NonVoid<Ts>...>;
  std::vector<detail::FutureRef> inputs{detail::input_of(futures)...};
  return detail::collect_all<Values>(std::move(inputs),
                                     [... futures = std::move(futures)]() mutable {
                                       return Values{detail::take_value(futures)...};
                                     });
}

/// The index of the first future to be ready, with a value or an error. It reads none of them, and
/// the others go on. Cancelling it cancels them all. An empty list gives `invalid_argument`.
template <typename T>
[[nodiscard]] Future<std::size_t> when_any(std::vector<Future<T>> futures) {
  std::vector<detail::FutureRef> inputs;
  inputs.reserve(futures.size());
  for (Future<T>& future : futures) inputs.push_back(detail::input_of(future));
  return detail::first_of(std::move(inputs));
}

/// The same for futures of different types.
template <typename... Ts>
[[nodiscard]] Future<std::size_t> when_any(Future<Ts>... futures) {
  return detail::first_of({detail::input_of(futures)...});
}

}  // namespace towpath
