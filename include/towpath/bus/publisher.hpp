#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <towpath/bus/detail/raw_publisher.hpp>
#include <towpath/codecs/handle_codec.hpp>
#include <utility>

namespace towpath {

/// Sends messages on one topic and keeps each until every destination has handled it. Made by
/// `Bus::publisher`; `C` is its codec. Each `_async` call does what its twin does, without
/// blocking.
///
/// Copies share one publisher, and any thread may use it; each thread's messages keep their order.
/// Destroying the last copy is `close`, waiting at most the bus's `linger`.
template <typename T, typename C = HandleCodec<T>>
class Publisher {
 public:
  /// The same publisher, from one with another codec, for a class to hold: see `HandleCodec`.
  template <detail::ErasesTo<C> Other>
  Publisher(Publisher<T, Other> other)
      : publishing_{std::move(other.publishing_)}, codec_{std::move(other.codec_)} {}

  /// Encodes `value` and queues it, waiting while the byte budget is used up. For a FlatBuffers
  /// table `value` is a callback that builds it, an object-API value or a finished buffer.
  ///
  /// Success means queued, not yet handled: see `flush`. After any error nothing was queued:
  /// `timed_out`, `cancelled`, `limit_exceeded` (over `max_message_bytes`), the codec's own, or
  /// `closed` (after `finish` or `close`). In a cycle of topics, give one edge's `send` a time
  /// limit. A store that has failed, or whose disk is full, gives `io_error` or `corrupt`.
  template <typename V = Held<T>>
  Status send(V&& value, const Wait& wait = {}) const {
    return pass(&detail::RawPublisher::send, std::forward<V>(value), nullptr, wait);
  }
  /// The same with headers, which `max_header_bytes` limits.
  template <typename V = Held<T>>
  Status send(V&& value, const Headers& headers, const Wait& wait = {}) const {
    return pass(&detail::RawPublisher::send, std::forward<V>(value), &headers, wait);
  }

  /// `send` without blocking. `value` is encoded at once; waiting sends are queued in the order
  /// made, and count as sent, for `flush` and `finish`, only once their futures resolve. They may
  /// take as much memory as the budget, or 16 MiB if that is more; past that it is `overloaded`.
  template <typename V = Held<T>>
  [[nodiscard]] Future<void> send_async(V&& value, const Wait& wait = {}) const {
    return pass(&detail::RawPublisher::send_async, std::forward<V>(value), nullptr, wait);
  }
  template <typename V = Held<T>>
  [[nodiscard]] Future<void> send_async(V&& value, const Headers& headers,
                                        const Wait& wait = {}) const {
    return pass(&detail::RawPublisher::send_async, std::forward<V>(value), &headers, wait);
  }

  /// Waits for room as `send` does. The future then succeeds once every destination has handled
  /// this message, or fails with the reason one did not. Cancelling it recalls nothing. A handler
  /// that returns it settles its input only when its output is safe.
  template <typename V = Held<T>>
  [[nodiscard]] Future<void> send_tracked(V&& value, const Wait& wait = {}) const {
    return pass(&detail::RawPublisher::send_tracked, std::forward<V>(value), nullptr, wait);
  }
  template <typename V = Held<T>>
  [[nodiscard]] Future<void> send_tracked(V&& value, const Headers& headers,
                                          const Wait& wait = {}) const {
    return pass(&detail::RawPublisher::send_tracked, std::forward<V>(value), &headers, wait);
  }

  /// With a store. Waits for room as `send` does. The future then succeeds once this message is
  /// synced, and so would survive a power cut; or fails if the store does.
  template <typename V = Held<T>>
  [[nodiscard]] Future<void> send_stored(V&& value, const Wait& wait = {}) const {
    return pass(&detail::RawPublisher::send_stored, std::forward<V>(value), nullptr, wait);
  }
  template <typename V = Held<T>>
  [[nodiscard]] Future<void> send_stored(V&& value, const Headers& headers,
                                         const Wait& wait = {}) const {
    return pass(&detail::RawPublisher::send_stored, std::forward<V>(value), &headers, wait);
  }
  /// With a store. Waits until every earlier send is synced.
  Status sync(const Wait& wait = {}) const { return publishing_->sync(wait); }
  [[nodiscard]] Future<void> sync_async(const Wait& wait = {}) const {
    return publishing_->sync_async(wait);
  }
  /// How many messages its store has ever taken, in all its lives: where a producer resumes.
  [[nodiscard]] std::uint64_t stored() const { return publishing_->stored(); }
  /// With a store. Offers `group` its dead letters again, or every known group its own. Returns
  /// how many there were.
  Result<std::uint64_t> redrive(std::string_view group = {}) const {
    return publishing_->redrive(group);
  }
  /// The same, but deletes them.
  Result<std::uint64_t> purge(std::string_view group = {}) const {
    return publishing_->purge(group);
  }

  /// Waits until `count` subscriptions are matched, counting a group's members singly.
  Status wait_for_subscribers(std::size_t count = 1, const Wait& wait = {}) const {
    return publishing_->wait_for_subscribers(count, wait);
  }
  [[nodiscard]] Future<void> wait_for_subscribers_async(std::size_t count = 1,
                                                        const Wait& wait = {}) const {
    return publishing_->wait_for_subscribers_async(count, wait);
  }

  /// Waits until every earlier send was handled or reported. If any was reported since the last
  /// flush returned, the error is `undelivered`, with the detail "count". After `timed_out` or
  /// `cancelled` the messages are still on their way; `timed_out` says what they wait for.
  Status flush(const Wait& wait = {}) const { return publishing_->flush(wait); }
  [[nodiscard]] Future<void> flush_async(const Wait& wait = {}) const {
    return publishing_->flush_async(wait);
  }

  /// Ends the stream: refuses further sends, sends Stop to each destination once it has settled
  /// everything, and waits until all have it. Later matches get Stop too, while the publisher
  /// exists. The error counts every message that was ever reported. It may be called again.
  Status finish(const Wait& wait = {}) const { return publishing_->finish(wait); }
  [[nodiscard]] Future<void> finish_async(const Wait& wait = {}) const {
    return publishing_->finish_async(wait);
  }

  /// Flushes and withdraws the publisher without ending the stream. Whatever is unsettled when
  /// `wait` ends is reported, and counted in an `undelivered` error. With a store it stays there
  /// instead: `close` syncs, and waits only for consumers that keep settling, `linger` at most.
  Status close(const Wait& wait = {}) const { return publishing_->close(wait); }

  /// Stops waiting for a group that is gone for good, even a required one, and reports its backlog.
  /// `not_found` if it is not waited for, and `refused` while it has a live member. If it does come
  /// back, it is told how many messages it has missed.
  Status forget_group(std::string_view group) const { return publishing_->forget_group(group); }

  /// Its counts and destinations, as they are now.
  [[nodiscard]] PublisherStats stats() const { return publishing_->stats(); }

 private:
  friend struct detail::Access;
  template <typename, typename>
  friend class Publisher;
  Publisher(std::shared_ptr<detail::RawPublisher> publishing, C codec)
      : publishing_{std::move(publishing)}, codec_{std::move(codec)} {}

  template <typename R, typename V>
  R pass(R (detail::RawPublisher::*send_as)(const detail::Encoded&, const Headers*, const Wait&),
         V&& value, const Headers* headers, const Wait& wait) const {
    detail::MessageBuffer scratch;
    const Result<detail::Encoded> encoded =
        detail::encode_message(codec_, std::forward<V>(value), scratch);
    if (encoded) [[likely]] {
      return (*publishing_.*send_as)(*encoded, headers, wait);
    }
    if constexpr (std::same_as<R, Status>) {
      return encoded.error();
    } else {
      return ready_future(encoded.status());
    }
  }

  std::shared_ptr<detail::RawPublisher> publishing_;
  [[no_unique_address]] C codec_;
};

}  // namespace towpath
