#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <towpath/bus/detail/receive_iterator.hpp>
#include <towpath/bus/detail/stream_end.hpp>
#include <utility>

namespace towpath {

/// In place of a method's request or reply type: any number of `T`, in order. Both ends must say
/// so.
template <typename T>
struct Streamed;

namespace detail {

template <typename T>
struct Unstreamed {
  using type = T;
};
template <typename T>
struct Unstreamed<Streamed<T>> {
  using type = T;
};
/// The type of one message of a request or a reply.
template <typename T>
using Single = typename Unstreamed<T>::type;
template <typename T>
inline constexpr bool is_streamed = !std::same_as<T, Single<T>>;
template <typename T>
using CallCodec = decltype(codec_for<Single<T>>());
/// `C`, which must be a codec of the messages of `T`. A class, so that errors do not spell it out.
template <typename C, typename T>
struct CheckFor : std::type_identity<Checked<C, Held<Single<T>>>> {};
template <typename C, typename T>
using CheckedFor = typename CheckFor<C, T>::type;

}  // namespace detail

/// The sending end of a call's stream. Copies share it, and any thread may use them; each thread's
/// items keep their order. If a caller drops the last copy without `close`, the call is cancelled,
/// so a server never takes half a stream for the whole.
template <typename T, typename C = decltype(codec_for<T>())>
class StreamSender {
 public:
  /// Sends `value`, which is whatever a publisher's `send` takes, waiting while the reader is a
  /// whole window behind. After an error nothing was sent: it is the wait's, the codec's,
  /// `limit_exceeded`, `closed` (after `close`, or the server's reply), or what ended the call.
  template <typename V = Held<T>>
  Status send(V&& value, const Wait& wait = {}) const {
    detail::MessageBuffer scratch;
    const Result<detail::Encoded> item =
        detail::encode_message(codec_, std::forward<V>(value), scratch);
    return item ? detail::send_item(end_, *item, wait) : item.status();
  }
  /// `send` without blocking. To keep the order, await each before the next. While 16 MiB of
  /// items wait like this, a further one is `overloaded`.
  template <typename V = Held<T>>
  [[nodiscard]] Future<void> send_async(V&& value, const Wait& wait = {}) const {
    detail::MessageBuffer scratch;
    const Result<detail::Encoded> item =
        detail::encode_message(codec_, std::forward<V>(value), scratch);
    return item ? detail::send_item_async(end_, *item, wait) : ready_future(item.status());
  }

  /// Ends the stream after what was sent. At a server that completes the call, as returning from
  /// the handler does. Closing twice is harmless.
  void close() const { detail::close_stream(*end_); }

 private:
  friend struct detail::Access;
  StreamSender(std::shared_ptr<detail::StreamEnd> end, C codec)
      : end_{std::move(end)}, codec_{std::move(codec)} {}

  std::shared_ptr<detail::StreamEnd> end_;
  [[no_unique_address]] C codec_;
};

/// The receiving end of a call's stream; `select` can wait on it. Copies share it, and any thread
/// may use them. If a caller drops the last copy before the end, the call is cancelled.
template <typename T, typename C = decltype(codec_for<T>())>
class StreamReceiver {
 public:
  using value_type = Held<T>;

  /// The next item. What has arrived stays readable whatever became of the call; after the last,
  /// the error is `closed` if the stream was whole, and otherwise what ended the call. An item that
  /// does not decode gives the codec's error, and is used up.
  Result<Held<T>> receive(const Wait& wait = {}) const {
    const std::shared_ptr<detail::StreamEnd> end = end_;
    return detail::await(*detail::signal_of(*end), wait, [&] { return attempt(*end, codec_); });
  }
  /// Dropping the future withdraws it. An item that it has taken, and that was neither read nor
  /// waited for, goes back to the front of the stream.
  [[nodiscard]] Future<Held<T>> receive_async(const Wait& wait = {}) const {
    const auto taken = std::make_shared<SharedBytes>();
    return detail::take_async<Held<T>>(
        detail::signal_of(*end_), wait,
        [end = end_, codec = codec_, taken] { return attempt(*end, codec, taken.get()); },
        [weak = std::weak_ptr{end_}, taken](Held<T>&& /*unseen*/) {
          if (const auto end = weak.lock()) detail::put_item_back(*end, *taken);
        });
  }

  /// Whether no more items will be received. It tells the call's `timed_out` or `cancelled` from
  /// that of one wait.
  [[nodiscard]] bool ended() const { return detail::has_ended(*end_); }
  /// What the server gave to `set_reply_headers`, once its stream has ended whole.
  [[nodiscard]] Headers reply_headers() const { return detail::reply_headers_of(*end_); }

  /// For a range-for loop, which ends with a whole stream and throws for any other error.
  [[nodiscard]] auto begin() const { return detail::ReceiveIterator<Loop>{Loop{*this}}; }
  [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }

 private:
  friend struct detail::Access;
  StreamReceiver(std::shared_ptr<detail::StreamEnd> end, C codec)
      : end_{std::move(end)}, codec_{std::move(codec)} {}

  /// What a range-for loop reads from.
  struct Loop {
    using value_type = Held<T>;

    Result<Held<T>> receive() {
      item = {};
      return stream.receive();
    }
    bool try_receive_into(std::optional<Held<T>>& value) {
      if (!detail::take_item_into(*stream.end_, item)) return false;
      detail::decode_message(stream.codec_, item.view(), item.owner(), limits, value).or_throw();
      return true;
    }

    StreamReceiver stream;
    DecodeLimits limits = detail::limits_of(*stream.end_);
    SharedBytes item = {};
  };

  [[nodiscard]] detail::Signal& readable() const noexcept { return *detail::signal_of(*end_); }

  static std::optional<Result<Held<T>>> attempt(detail::StreamEnd& end, const C& codec,
                                                SharedBytes* taken = nullptr) {
    const std::optional<Result<SharedBytes>> item = detail::take_item(end);
    if (!item) return std::nullopt;
    if (!*item) return Result<Held<T>>{item->error()};
    const SharedBytes& bytes = **item;
    if (taken != nullptr) *taken = bytes;
    return detail::decode_whole(codec, {bytes.view(), bytes.owner(), detail::limits_of(end)});
  }

  std::shared_ptr<detail::StreamEnd> end_;
  [[no_unique_address]] C codec_;
};

}  // namespace towpath
