#pragma once

#include <array>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <towpath/runtime/channel.hpp>
#include <towpath/runtime/detail/select_cases.hpp>
#include <towpath/runtime/future.hpp>
#include <type_traits>

namespace towpath {

/// Waits until one of `cases` can take effect, lets exactly that one do so, calls its function on
/// this thread, and returns its position. Each case that is ready is equally likely. The others
/// take and send nothing. A case refers to its arguments: write it in the call, or keep it in a
/// `SelectCase`.
template <std::derived_from<detail::Alternative>... Cases>
  requires(sizeof...(Cases) > 0)
std::size_t select(Cases&&... cases) {
  std::size_t index = 0;
  std::array choices{detail::Choice{&cases, index++}...};
  return detail::choose(choices);
}

/// Any case, for a list built at run time. It may be used in one select after another, by one
/// thread at a time. A send case takes over its value, and once that is sent is never ready again.
class SelectCase {
 public:
  template <std::derived_from<detail::Alternative> C>
  SelectCase(C option) : core_{std::make_unique<C>(std::move(option))} {
    core_->own_arguments();
  }

 private:
  friend struct detail::Access;
  std::unique_ptr<detail::Alternative> core_;
};

/// The same for a list built at run time. Throws if it is empty.
std::size_t select(std::span<SelectCase> cases);

/// Receives a value and calls `function(Result<T>)`. A channel that is closed and empty is always
/// ready, with `closed`.
template <typename T, typename F>
[[nodiscard]] detail::ReceiveCase<T, detail::Taking<F, T>> on_receive(const Receiver<T>& channel,
                                                                      F function) {
  return {channel, std::move(function)};
}

/// The same for a subscription or the like, with what its `receive` returns. A named source must
/// outlive the case.
template <typename S, typename F>
  requires requires(S& source) {
    detail::Access::readable(source);
    source.receive(Wait{});
  }
[[nodiscard]] detail::SourceCase<S, detail::Taking<F, detail::ReceivedFrom<S>>> on_receive(
    S&& source, F function) {
  return {std::forward<S>(source), std::move(function)};
}

/// Sends `value` and calls `function(Status)`. A closed channel is always ready, with `closed`.
/// As with `send`, only success moves from `value`.
template <typename T, typename F>
[[nodiscard]] detail::SendCase<T, detail::Taking<F, void>> on_send(const Sender<T>& channel,
                                                                   std::type_identity_t<T>&& value,
                                                                   F function) {
  return {channel, std::addressof(value), std::nullopt, std::move(function)};
}
template <std::copy_constructible T, typename F>
[[nodiscard]] detail::SendCase<T, detail::Taking<F, void>> on_send(
    const Sender<T>& channel, const std::type_identity_t<T>& value, F function) {
  return {channel, nullptr, std::optional<T>{std::in_place, value}, std::move(function)};
}

/// Calls `function(Result<T>)` if the future is ready.
template <typename T, typename F>
[[nodiscard]] detail::FutureCase<T, detail::Taking<F, T>> on_result(Future<T> future, F function) {
  return {std::move(future), std::move(function)};
}

/// Calls `function()` if a stop was requested.
template <std::invocable F>
[[nodiscard]] detail::StopCase<F> on_stop(std::stop_token stop, F function) {
  return {std::move(stop), std::move(function)};
}

/// Calls `function()` if no other case is ready within `limit` of the start of the select.
template <typename Rep, typename Period, std::invocable F>
[[nodiscard]] detail::TimeCase<F> after(std::chrono::duration<Rep, Period> limit, F function) {
  return {limit, false, std::move(function)};
}
/// A case that is ready from `time` on.
template <typename Span, std::invocable F>
[[nodiscard]] detail::TimeCase<F> after(std::chrono::time_point<Clock, Span> time, F function) {
  return {time, true, std::move(function)};
}

/// Calls `function()` if no other case is ready now.
template <std::invocable F>
[[nodiscard]] detail::TimeCase<F> otherwise(F function) {
  return after(Duration::zero(), std::move(function));
}

}  // namespace towpath
