#pragma once

// Typed ends for ordinary ZeroMQ PUSH/PULL and PUB/SUB sockets, in any language (ZeroMQ 4 or
// later). A value is one ZeroMQ message: a payload frame, after an optional topic frame. A string
// or bytes are the payload as they are, and a table is a standard FlatBuffer with no size prefix.
//
// A plain peer does not speak Towpath's protocol, so these promises of a bus stop at such a link:
//   - Nothing is acknowledged. What is queued or on its way when a connection breaks, a receiver
//     closes or a process ends is lost, and neither side learns of it. Over ipc another program's
//     sender can lose its last messages by closing too; a receiver here reports that.
//   - A `pub` message that no subscriber wants at that moment is dropped.
//   - A message whose handler fails is reported on this side, and not tried again.
//   - There are no groups, pacing, headers, liveness checks or Stop: a receiver ends by `close`.
//   - Types are not compared. Each payload is still verified before a handler sees it.
// Messages on one connection do keep their order, and none is delivered twice.
//
// Copies of a handle share one socket and its thread, and any thread may use them. A mistake in
// set-up throws `Exception`. In a forked child, inherited handles say `closed`.

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <towpath/interop/detail/zeromq_source.hpp>
#include <towpath/interop/zeromq_message.hpp>
#include <towpath/interop/zeromq_options.hpp>
#include <utility>
#include <vector>

namespace towpath::zeromq {

/// Made by `push`. Destroying the last copy is `close`, waiting at most `linger`; what is left is
/// then reported to `on_error`.
template <typename T, typename C = decltype(codec_for<T>())>
class Sender {
 public:
  /// Encodes `value`, as a bus's publisher would, and queues it as one frame. Waits while the
  /// budget is used up, and for `push` while no peer is connected or has room. After any error
  /// nothing was queued: `timed_out`, `cancelled`, `limit_exceeded`, `closed` or the codec's own.
  template <typename V = Held<T>>
  Status send(V&& value, const Wait& wait = {}) const {
    return pass(std::nullopt, std::forward<V>(value), wait);
  }
  /// The same after a topic frame.
  template <typename V = Held<T>>
  Status send_on(std::string_view topic, V&& value, const Wait& wait = {}) const {
    return pass(topic, std::forward<V>(value), wait);
  }

  /// Refuses further sends, and waits for what is queued to be handed to the operating system, and
  /// over ipc to be read. The
  /// socket is closed whatever the result: `undelivered`, with the detail "count", if `wait` ended
  /// with messages left. What the system still holds gets at least a second and at most `linger`,
  /// and then the error is `timed_out`. Closing again does nothing.
  Status close(const Wait& wait = {}) const {
    const auto core = core_;  // those it wakes may drop this handle
    return core->close(wait);
  }

  /// `Endpoints::listen`, with the ports that it got.
  [[nodiscard]] std::vector<std::string> addresses() const { return core_->addresses(); }

 private:
  friend struct detail::Access;
  template <typename, typename>
  friend class Publisher;

  Sender(std::shared_ptr<detail::PlainSending> core, C codec)
      : core_{std::move(core)}, codec_{std::move(codec)} {}

  template <typename V>
  Status pass(std::optional<std::string_view> topic, V&& value, const Wait& wait) const {
    detail::MessageBuffer scratch;
    const Result<detail::Encoded> encoded =
        detail::encode_message(codec_, std::forward<V>(value), scratch);
    return encoded ? core_->send(topic, *encoded, wait) : encoded.status();
  }

  std::shared_ptr<detail::PlainSending> core_;
  C codec_;
};

/// Made by `pub`.
template <typename T, typename C = decltype(codec_for<T>())>
class Publisher : public Sender<T, C> {
 public:
  /// Waits until peers hold `count` subscriptions, each prefix of each peer counting once. They
  /// get what is sent after that, so nobody needs to sleep.
  Status wait_for_subscribers(std::size_t count = 1, const Wait& wait = {}) const {
    return this->core_->wait_for_subscribers(count, wait);
  }

 private:
  friend struct detail::Access;
  Publisher(std::shared_ptr<detail::PlainSending> core, C codec)
      : Sender<T, C>{std::move(core), std::move(codec)} {}
};

/// Made by `pull` or `sub`. `receive` from it, `select` on it, or give it to `ThreadPool::drain`
/// with a handler that takes `(const T&)` or `(const T&, std::string_view topic)`.
///
/// A message that does not decode, or whose handler fails, is counted and given to `on_error`, and
/// the stream goes on. The socket closes once the last copy and the last drain are gone.
template <typename T, typename C = decltype(codec_for<T>())>
class Receiver {
 public:
  using value_type = Message<T>;

  /// The next message. After `timed_out`, `cancelled` or `closed` nothing was taken.
  Result<Message<T>> receive(const Wait& wait = {}) const {
    const Receiver self = *this;  // `on_error` may drop this handle
    return detail::await(readable(), wait,
                         [&] { return Source::try_one(*self.core_, self.codec_); });
  }

  /// Hangs up. What had been read can still be received; then `receive` says `closed` and drains
  /// end. Closing again does nothing.
  void close() const { core_->close(); }

  /// `Endpoints::listen`, with the ports that it got.
  [[nodiscard]] std::vector<std::string> addresses() const { return core_->addresses(); }
  /// How many messages went to `on_error` so far.
  [[nodiscard]] ReceiverStats stats() const { return core_->stats(); }

 private:
  friend struct detail::Access;
  using Source = detail::PlainSource<T, C>;

  Receiver(std::shared_ptr<detail::PlainReceiving> core, C codec)
      : core_{std::move(core)}, codec_{std::move(codec)} {}

  [[nodiscard]] detail::Signal& readable() const { return *core_->readable(); }
  [[nodiscard]] Source drain_source(std::size_t /*lanes*/) const { return {core_, codec_}; }

  std::shared_ptr<detail::PlainReceiving> core_;
  C codec_;
};

/// A PUSH socket: each message goes to one PULL peer, in turn among those with room.
template <typename T, typename C>
[[nodiscard]] Sender<T, detail::Checked<C, Held<T>>> push(Endpoints endpoints, C codec,
                                                          SenderOptions options = {}) {
  return detail::Access::make<Sender<T, detail::Checked<C, Held<T>>>>(
      std::make_shared<detail::PlainSending>(detail::PlainPattern::pipeline, std::move(endpoints),
                                             std::move(options)),
      std::move(codec));
}
template <typename T>
[[nodiscard]] Sender<T> push(Endpoints endpoints, SenderOptions options = {}) {
  return push<T>(std::move(endpoints), codec_for<T>(), std::move(options));
}

/// A PULL socket, for PUSH peers.
template <typename T, typename C>
[[nodiscard]] Receiver<T, detail::Checked<C, Held<T>>> pull(Endpoints endpoints, C codec,
                                                            ReceiverOptions options = {}) {
  return detail::Access::make<Receiver<T, detail::Checked<C, Held<T>>>>(
      std::make_shared<detail::PlainReceiving>(detail::PlainPattern::pipeline, std::move(endpoints),
                                               std::move(options)),
      std::move(codec));
}
template <typename T>
[[nodiscard]] Receiver<T> pull(Endpoints endpoints, ReceiverOptions options = {}) {
  return pull<T>(std::move(endpoints), codec_for<T>(), std::move(options));
}

/// A PUB socket: each message goes to every SUB peer that wants it. Unlike ZeroMQ's own, by default
/// it waits for a slow subscriber.
template <typename T, typename C>
[[nodiscard]] Publisher<T, detail::Checked<C, Held<T>>> pub(Endpoints endpoints, C codec,
                                                            SenderOptions options = {}) {
  return detail::Access::make<Publisher<T, detail::Checked<C, Held<T>>>>(
      std::make_shared<detail::PlainSending>(detail::PlainPattern::broadcast, std::move(endpoints),
                                             std::move(options)),
      std::move(codec));
}
template <typename T>
[[nodiscard]] Publisher<T> pub(Endpoints endpoints, SenderOptions options = {}) {
  return pub<T>(std::move(endpoints), codec_for<T>(), std::move(options));
}

/// A SUB socket, for PUB peers.
template <typename T, typename C>
[[nodiscard]] Receiver<T, detail::Checked<C, Held<T>>> sub(Endpoints endpoints, C codec,
                                                           ReceiverOptions options = {}) {
  return detail::Access::make<Receiver<T, detail::Checked<C, Held<T>>>>(
      std::make_shared<detail::PlainReceiving>(detail::PlainPattern::broadcast,
                                               std::move(endpoints), std::move(options)),
      std::move(codec));
}
template <typename T>
[[nodiscard]] Receiver<T> sub(Endpoints endpoints, ReceiverOptions options = {}) {
  return sub<T>(std::move(endpoints), codec_for<T>(), std::move(options));
}

}  // namespace towpath::zeromq
