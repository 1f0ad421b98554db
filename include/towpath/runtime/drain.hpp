#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <towpath/runtime/detail/access.hpp>
#include <towpath/runtime/detail/drain_lanes.hpp>
#include <towpath/runtime/executor.hpp>
#include <towpath/runtime/future.hpp>
#include <type_traits>

namespace towpath {
namespace detail {

template <typename Handle>
concept Drainable = requires(Handle& handle) { Access::drain_source(handle, 1); };

/// Keeps `DrainOptions` whole for what cannot be drained, so that `start_drain` can say so.
struct NoSource {};

template <typename Handle>
struct FindSource : std::type_identity<NoSource> {};
template <Drainable Handle>
struct FindSource<Handle>
    : std::type_identity<decltype(Access::drain_source(std::declval<Handle&>(), 1))> {};
template <typename Handle>
using SourceOf = typename FindSource<std::remove_cvref_t<Handle>>::type;

template <bool batched, typename S, typename Handler>
concept Handles = (batched && std::invocable<Handler&, std::span<typename S::Ticket>>) ||
                  (!batched && S::template accepts<Handler>);

template <typename S, typename F>
concept GivesKey = Handles<false, S, F> && requires(S& source, typename S::Ticket& ticket, F& key) {
  std::hash<std::remove_cvref_t<decltype(source.peek(ticket, key))>>{}(source.peek(ticket, key));
};

/// A bare value, such as `false`, would pass for success.
template <typename R>
concept HandlerOutcome = std::is_void_v<R> || is_result<std::remove_cvref_t<R>> ||
                         Unwrap<std::remove_cvref_t<R>>::is_later;

template <bool batched, typename S, typename Handler>
concept GivesOutcome =
    Handles<batched, S, Handler> &&
    ((batched && HandlerOutcome<std::invoke_result_t<Handler&, std::span<typename S::Ticket>>>) ||
     (!batched && requires(S& source, typename S::Ticket& ticket, Handler& handler) {
       { source.invoke(ticket, handler) } -> HandlerOutcome;
     }));

/// Holds any key function for a source of type `S`.
template <typename S>
class KeyFunction {
 public:
  KeyFunction() noexcept = default;
  template <typename F>
    requires(!std::same_as<F, KeyFunction>)
  KeyFunction(F key) {
    constexpr bool takes_item = Handles<false, S, F>;
    constexpr bool gives_key = GivesKey<S, F>;
    static_assert(takes_item, "a key function takes what a drain's handler takes");
    static_assert(gives_key || !takes_item,
                  "a key function returns something that has a std::hash");
    if constexpr (gives_key) {
      make_ = [key = std::move(key)](S& source,
                                     std::size_t limit) mutable -> std::unique_ptr<Feed<S>> {
        if constexpr (requires { source.order_by(std::move(key)); }) {
          source.order_by(std::move(key));
          return nullptr;
        } else {
          return std::make_unique<KeyedFeed<S, F>>(std::move(key), limit);
        }
      };
    }
  }

  /// Null without a key function, and for a source that takes it over.
  [[nodiscard]] std::unique_ptr<Feed<S>> make_feed(S& source, std::size_t limit) {
    return make_ ? make_(source, limit) : nullptr;
  }

 private:
  Function<std::unique_ptr<Feed<S>>(S&, std::size_t)> make_;
};

}  // namespace detail

/// How to drain a `Handle`, such as a `Channel<int>`. Usually written in place: `{.key = ...}`.
template <typename Handle>
struct DrainOptions {
  /// How many items may be in hand at once; 0 means the executor's number of threads. With 1, items
  /// are handled strictly in order.
  std::size_t concurrency = 0;
  /// A function of the handler's arguments that returns anything hashable. Items with equal keys
  /// are handled one at a time, in order. If it throws, that item has failed. A subscription's
  /// messages need none: without one they are ordered by `Headers::key`.
  detail::KeyFunction<detail::SourceOf<Handle>> key = {};
  /// With a key: how many items may be set aside while their keys are busy. At that many, the
  /// drain takes no more until half are done. For a subscription the limit is its budget instead.
  std::size_t look_ahead = 1024;
};

namespace detail {

template <bool batched, typename Handle, typename Handler, typename Options>
Future<void> start_drain(AnyExecutor executor, Handle& handle, Handler handler, Options options,
                         std::size_t most) {
  if (most == 0 || options.look_ahead == 0) {
    throw Exception{Errc::invalid_argument,
                    "a drain's batch size and look_ahead must each be at least 1"};
  }
  using S = SourceOf<Handle>;
  constexpr bool is_source = !std::is_same_v<S, NoSource>;
  constexpr bool takes_items = Handles<batched, S, Handler>;
  constexpr bool gives_outcome = GivesOutcome<batched, S, Handler>;
  static_assert(is_source,
                "a drain's source is a channel or a subscription, or a zeromq::Receiver");
  static_assert(takes_items || !is_source || batched,
                "a drain's handler takes a channel's T or a subscription's const T&, which a "
                "const MessageInfo& (for a zeromq::Receiver, the topic) may follow");
  static_assert(takes_items || !is_source || !batched,
                "a batch handler takes a std::span of a channel's T, a subscription's Delivery<T> "
                "or a zeromq::Receiver's Message<T>");
  static_assert(
      gives_outcome || !takes_items,
      "a drain's handler returns nothing, a Status, a Future or a Task; to fail, return an "
      "Error in a Status, or throw");
  if constexpr (gives_outcome) {
    const std::size_t lanes =
        options.concurrency != 0 ? options.concurrency : executor.concurrency();
    S source = Access::drain_source(handle, lanes * std::min<std::size_t>(most, 1U << 20));
    auto feed =
        lanes > 1 ? options.key.make_feed(source, std::max(options.look_ahead, most)) : nullptr;
    return std::make_shared<Drain<S, Handler, batched>>(std::move(executor), lanes,
                                                        std::move(source), std::move(handler),
                                                        std::move(feed), most)
        ->start();
  } else {
    return {};
  }
}

}  // namespace detail

/// Calls `handler` on `executor` for each item of a channel or a subscription, from several threads
/// at once unless `concurrency` is 1. An idle drain holds no thread, and a busy one gives way to
/// other queued work every few milliseconds, between items.
///
/// The handler takes a channel's `T`, or what `Subscription` describes. It returns nothing, a
/// `Status` or `Result`, or a `Future` or `Task`, which counts against `concurrency` until it is
/// ready but holds no thread; the item stays alive until then. A throw or an error is a failed
/// attempt: a subscription tries the item again, and a channel's drain ends with that error.
///
/// The future resolves when the source has ended, or after a failure, a cancel (`cancelled`) or the
/// pool's shutdown (`closed`); the last two also cancel handlers' futures. By then every handler
/// has finished and been destroyed, and items that were not started are back in the source. (A pool
/// that shuts down with `finish` first works through a channel that is closed already.)
template <typename Handle, typename Handler>
Future<void> drain(AnyExecutor executor, Handle&& source, Handler handler,
                   DrainOptions<std::remove_cvref_t<Handle>> options = {}) {
  return detail::start_drain<false>(std::move(executor), source, std::move(handler),
                                    std::move(options), 1);
}

/// The same, but `handler` is given a `std::span` of what is there already, from 1 to `most` items:
/// the values of a channel, or the deliveries of a subscription. They succeed or fail together,
/// but a delivery that was never looked at comes again, and a subscription's batches that keep
/// failing get smaller until the bad message stands alone.
template <typename Handle, typename Handler>
Future<void> drain_batches(AnyExecutor executor, Handle&& source, std::size_t most, Handler handler,
                           DrainOptions<std::remove_cvref_t<Handle>> options = {}) {
  return detail::start_drain<true>(std::move(executor), source, std::move(handler),
                                   std::move(options), most);
}

}  // namespace towpath
