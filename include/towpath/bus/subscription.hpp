#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <towpath/bus/delivery.hpp>
#include <towpath/bus/detail/receive_iterator.hpp>
#include <towpath/bus/detail/topic_source.hpp>
#include <towpath/codecs/handle_codec.hpp>
#include <utility>
#include <vector>

namespace towpath {

/// The receiving end of a channel that publishers fill, from `Bus::subscribe` or `Bus::tap`. Loop
/// over it, `receive` from it, `select` on it, or give it to `ThreadPool::drain`.
///
/// A drain's handler takes `(const T&)` or `(const T&, const MessageInfo&)`, valid until its work
/// ends. It settles its message by returning, or by the success of the `Status` or future that it
/// returns. A throw or an error is a failed attempt, and the message is tried again, unless the
/// code is `rejected`. Messages with equal keys are handled one at a time, in order. A payload that
/// does not decode reaches no handler: it goes to another member, or is reported to its publisher.
///
/// Copies share one subscription, and any thread may use it. Once the last copy and the last drain
/// are gone it leaves, without waiting.
template <typename T, typename C = HandleCodec<T>>
class Subscription {
 public:
  using value_type = Delivery<T>;

  /// The same subscription, from one with another codec, for a class to hold: see `HandleCodec`.
  template <detail::ErasesTo<C> Other>
  Subscription(Subscription<T, Other> other) : decoder_{std::move(other.decoder_)} {}

  /// The next message; `closed` once the stream has ended or the subscription has left.
  /// After `timed_out` or `cancelled` nothing was taken.
  Result<Delivery<T>> receive(const Wait& wait = {}) const {
    return detail::await(readable(), wait,
                         [this] { return decoder_.try_one(detail::Borrower::receiver); });
  }
  /// `receive` without blocking. A delivery that is destroyed without having been looked at, as in
  /// a dropped future, comes again.
  [[nodiscard]] Future<Delivery<T>> receive_async(const Wait& wait = {}) const {
    return detail::await_async(decoder_.subscribing().readable(), wait, [decoder = decoder_] {
      return decoder.try_one(detail::Borrower::future);
    });
  }

  /// Waits for `most` messages, and returns fewer when no more can come until these are settled
  /// (a publisher is flushing, or out of budget or credit), when the time limit passes or, without
  /// one, when the oldest has waited for 100 ms. Batches that keep failing get smaller, until the
  /// bad message stands alone. Never empty: with nothing to give it fails as `receive` does. A
  /// `most` of 0 is `invalid_argument`.
  Result<std::vector<Delivery<T>>> receive_batch(std::size_t most, const Wait& wait = {}) const {
    const Duration patience =
        wait.deadline() == Time::max() ? std::chrono::milliseconds{100} : Duration::max();
    Result<Deliveries> full =
        detail::await(readable(), wait, [&] { return try_batch(most, patience); });
    if (full.code() != Errc::timed_out) return full;
    return try_batch(most, Duration::zero()).value_or(Errc::timed_out);
  }

  /// Stops intake and hands unstarted messages back: a group's go to its other members, unmarked,
  /// and any others are held for the next destination or reported. Resolves when the running ones
  /// have settled.
  Future<void> leave() const { return decoder_.subscribing().leave(); }

  /// `peer_lost` if messages may be missing: a publisher was lost before its Stop and has not come
  /// back, or has come back too late. A drain ends with this.
  Status outcome() const { return decoder_.subscribing().outcome(); }
  /// Its counts, as they are now.
  [[nodiscard]] SubscriptionStats stats() const { return decoder_.subscribing().stats(); }

  /// A loop over the deliveries, until `closed`. Each is destroyed before the wait for the next.
  [[nodiscard]] auto begin() const { return detail::ReceiveIterator<Loop>{Loop{decoder_}}; }
  [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }

 private:
  friend struct detail::Access;
  template <typename, typename>
  friend class Subscription;
  using Deliveries = std::vector<Delivery<T>>;

  struct Loop {
    using value_type = Delivery<T>;
    Result<Delivery<T>> receive() const {
      return detail::await(*decoder.subscribing().readable(), {},
                           [this] { return decoder.try_one(detail::Borrower::loop); });
    }
    detail::TopicDecoder<T, C> decoder;
  };

  Subscription(std::shared_ptr<detail::RawSubscription> subscribing, C codec)
      : decoder_{std::move(subscribing), std::move(codec)} {}

  [[nodiscard]] detail::Signal& readable() const { return *decoder_.subscribing().readable(); }
  [[nodiscard]] detail::TopicSource<T, C> drain_source(std::size_t /*in_hand*/) const {
    return detail::TopicSource<T, C>{decoder_};
  }

  std::optional<Result<Deliveries>> try_batch(std::size_t most, Duration patience) const {
    if (most == 0) return Error{Errc::invalid_argument, "receive_batch needs a size of at least 1"};
    Deliveries deliveries;
    const detail::Poll poll = decoder_.try_many(deliveries, [&](std::vector<detail::Lease>& into) {
      return decoder_.subscribing().take_batch(into, most, patience);
    });
    if (poll == detail::Poll::empty) return std::nullopt;
    if (poll == detail::Poll::ended) return Errc::closed;
    return deliveries;
  }

  detail::TopicDecoder<T, C> decoder_;
};

}  // namespace towpath
