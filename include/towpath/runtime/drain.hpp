#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <towpath/runtime/detail/access.hpp>
#include <towpath/runtime/detail/drain_lanes.hpp>
#include <towpath/runtime/executor.hpp>
#include <towpath/runtime/future.hpp>
#include <type_traits>

namespace towpath {
namespace detail {

template <typename Handle>
using SourceOf = decltype(Access::drain_source(std::declval<std::remove_cvref_t<Handle>&>(), 1));

/// Holds any key function for a source of type `S`.
template <typename S>
class KeyFunction {
 public:
  KeyFunction() noexcept = default;
  template <typename F>
    requires(!std::same_as<F, KeyFunction>)
  KeyFunction(F key)
      : make_{[key = std::move(key)](std::size_t limit) mutable -> std::unique_ptr<Feed<S>> {
          return std::make_unique<KeyedFeed<S, F>>(std::move(key), limit);
        }} {}

  [[nodiscard]] std::unique_ptr<Feed<S>> make_feed(std::size_t limit) {
    return make_ ? make_(limit) : nullptr;
  }

 private:
  Function<std::unique_ptr<Feed<S>>(std::size_t)> make_;
};

}  // namespace detail

/// How to drain a `Handle`, such as a `Channel<int>`. Usually written in place: `{.key = ...}`.
template <typename Handle>
struct DrainOptions {
  /// How many items may be in hand at once; 0 means the executor's number of threads. With 1, items
  /// are handled strictly in order.
  std::size_t concurrency = 0;
  /// A function of the handler's arguments that returns anything hashable. Items with equal keys
  /// are handled one at a time, in order. If it throws, that item has failed.
  detail::KeyFunction<detail::SourceOf<Handle>> key = {};
  /// With a key: how many items may be set aside while their keys are busy. At that many, the
  /// drain takes no more until half are done.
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
  const std::size_t lanes = options.concurrency != 0 ? options.concurrency : executor.concurrency();
  auto feed = lanes > 1 ? options.key.make_feed(std::max(options.look_ahead, most)) : nullptr;
  const std::size_t in_hand = lanes * std::min<std::size_t>(most, 1U << 20);
  return std::make_shared<Drain<S, Handler, batched>>(std::move(executor), lanes,
                                                      Access::drain_source(handle, in_hand),
                                                      std::move(handler), std::move(feed), most)
      ->start();
}

}  // namespace detail

/// Calls `handler` on `executor` for each item of a channel or a subscription, from several threads
/// at once unless `concurrency` is 1. An idle drain holds no thread, and a busy one gives way to
/// other queued work every few milliseconds, between items.
///
/// The handler returns nothing, a `Status`, or a `Future` or `Task`, which counts against
/// `concurrency` until it is ready but holds no thread; the item stays alive until then. A throw
/// or an error is a failed attempt: a subscription retries or reports the item, and a channel's
/// drain ends with that error.
///
/// The future resolves when the source has ended, or after a failure, a cancel (`cancelled`) or the
/// pool's shutdown (`closed`); the last two also cancel handlers' futures. By then every handler
/// has finished and been destroyed, and items that were not started are back in the source. (A pool
/// that shuts down with `finish` first works through a channel that is closed already.)
template <typename Handle, typename Handler>
Future<void> drain(AnyExecutor executor, Handle&& source, Handler handler,
                   DrainOptions<std::remove_cvref_t<Handle>> options = {}) {
  static_assert(detail::SourceOf<Handle>::template accepts<Handler>,
                "the handler cannot be called with an item of this source");
  return detail::start_drain<false>(std::move(executor), source, std::move(handler),
                                    std::move(options), 1);
}

/// The same, but `handler` is given a `std::span` of what is there already, from 1 to `most` items:
/// the values of a channel, or the deliveries of a subscription. They succeed or fail together.
template <typename Handle, typename Handler>
Future<void> drain_batches(AnyExecutor executor, Handle&& source, std::size_t most, Handler handler,
                           DrainOptions<std::remove_cvref_t<Handle>> options = {}) {
  return detail::start_drain<true>(std::move(executor), source, std::move(handler),
                                   std::move(options), most);
}

}  // namespace towpath
