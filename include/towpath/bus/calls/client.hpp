#pragma once

#include <memory>
#include <string>
#include <towpath/bus/detail/raw_client.hpp>
#include <utility>

namespace towpath {

/// A reply with what travels beside it.
template <typename T>
struct Response {
  Held<T> value;
  Headers headers = {};
  /// From the request's arrival at the server to its start, and from there to the answer.
  Duration queue_time = {};
  Duration run_time = {};
  /// The name of the bus that answered.
  std::string server = {};
};

/// A call whose requests are a stream. `reply` is a `Future`, or a `StreamReceiver` for a stream.
template <typename Sender, typename Reply>
struct OpenCall {
  Sender requests;
  Reply reply;
};

/// Calls one method, at whichever of its servers is least loaded. Copies share one client, and any
/// thread may use it. Its calls go on when it is destroyed, and are cancelled when its bus closes.
///
/// No call blocks. Its `Wait` is its deadline and its stop token, both of which reach the server;
/// so does cancelling its future. While no server offers the method, the call waits for one. It has
/// exactly one outcome:
///
///   the reply, or the handler's error with its code, message and details
///   `timed_out`, `cancelled`   it may have run
///   `peer_lost`                the server was lost or closed; it may have run
///   `overloaded`               either end had no room; it never ran
///   `type_mismatch`            only servers of other types offer the method; it never ran
///   `closed`, `limit_exceeded` or a codec's error
///
/// It runs at most once, unless `ClientOptions::attempts` asks for more.
template <typename Request, typename Reply, typename RequestCodec = detail::CallCodec<Request>,
          typename ReplyCodec = detail::CallCodec<Reply>>
class Client {
  static constexpr bool streams_requests = detail::is_streamed<Request>;
  static constexpr bool streams_replies = detail::is_streamed<Reply>;
  using OneRequest = detail::Single<Request>;
  using OneReply = detail::Single<Reply>;

 public:
  /// What a call gives: a future, or for `Streamed` replies their stream.
  using Outcome = std::conditional_t<streams_replies, StreamReceiver<OneReply, ReplyCodec>,
                                     Future<Held<OneReply>>>;
  /// What `open` gives.
  using Opened = OpenCall<StreamSender<OneRequest, RequestCodec>, Outcome>;

  /// `request` is whatever a publisher's `send` takes, and is encoded before this returns.
  template <typename V = Held<OneRequest>>
    requires(!streams_requests)
  [[nodiscard]] Outcome call(V&& request, const Wait& wait = {}) const {
    return start<Outcome>(std::forward<V>(request), nullptr, wait);
  }
  template <typename V = Held<OneRequest>>
    requires(!streams_requests)
  [[nodiscard]] Outcome call(V&& request, const Headers& headers, const Wait& wait = {}) const {
    return start<Outcome>(std::forward<V>(request), &headers, wait);
  }

  /// `call`, for the reply's headers and times too.
  template <typename V = Held<OneRequest>>
    requires(!streams_requests && !streams_replies)
  [[nodiscard]] Future<Response<OneReply>> call_with_info(V&& request,
                                                          const Wait& wait = {}) const {
    return start<Future<Response<OneReply>>>(std::forward<V>(request), nullptr, wait);
  }
  template <typename V = Held<OneRequest>>
    requires(!streams_requests && !streams_replies)
  [[nodiscard]] Future<Response<OneReply>> call_with_info(V&& request, const Headers& headers,
                                                          const Wait& wait = {}) const {
    return start<Future<Response<OneReply>>>(std::forward<V>(request), &headers, wait);
  }

  /// Starts a call with `Streamed` requests. Sends wait until a server has started it.
  [[nodiscard]] Opened open(const Wait& wait = {}) const
    requires streams_requests
  {
    return open(Headers{}, wait);
  }
  [[nodiscard]] Opened open(const Headers& headers, const Wait& wait = {}) const
    requires streams_requests
  {
    using Requests = StreamSender<OneRequest, RequestCodec>;
    if constexpr (streams_replies) {
      detail::OpenedStreams ends = raw_->open(detail::Encoded{}, &headers, wait, {});
      return {detail::Access::make<Requests>(std::move(ends.requests), request_codec_),
              detail::Access::make<Outcome>(std::move(ends.replies), *reply_codec_)};
    } else {
      Outcome reply = detail::adopt(new detail::ReplyState<Held<OneReply>>);
      detail::OpenedStreams ends = raw_->open(detail::Encoded{}, &headers, wait, slot(reply));
      return {detail::Access::make<Requests>(std::move(ends.requests), request_codec_),
              std::move(reply)};
    }
  }

  /// Waits until a server offers the method, and gives its types; `type_mismatch` if only servers
  /// that do not fit do. Calls need no such wait. A client whose codecs are `codecs::raw()` fits
  /// any types, so this is how a tool learns what to send.
  Result<MethodType> wait_for_server(const Wait& wait = {}) const {
    return raw_->wait_for_server(wait);
  }
  [[nodiscard]] Future<MethodType> wait_for_server_async(const Wait& wait = {}) const {
    return raw_->wait_for_server_async(wait);
  }

 private:
  friend struct detail::Access;
  Client(std::shared_ptr<detail::Engine> engine, std::string_view method, RequestCodec request,
         ReplyCodec reply, const ClientOptions& options)
      : request_codec_{std::move(request)},
        reply_codec_{std::make_shared<const ReplyCodec>(std::move(reply))},
        raw_{std::make_shared<detail::RawClient>(
            std::move(engine), method,
            detail::method_type<Request, Reply>(request_codec_, *reply_codec_), options,
            reply_codec_, detail::is_library_codec<ReplyCodec>)} {}

  template <typename R, typename V>
  R start(V&& request, const Headers* headers, const Wait& wait) const {
    detail::MessageBuffer scratch;
    const Result<detail::Encoded> encoded =
        detail::encode_message(request_codec_, std::forward<V>(request), scratch);
    if constexpr (streams_replies) {
      return detail::Access::make<R>(raw_->open(encoded, headers, wait, {}).replies, *reply_codec_);
    } else {
      auto* const state = new detail::ReplyState<typename R::value_type>;
      R future = detail::adopt(state);
      raw_->call(encoded, headers, wait, slot(future), state->call);
      return future;
    }
  }

  template <typename T>
  static detail::ReplySlot slot(const Future<T>& future) {
    return {detail::FutureRef{detail::Access::core(future)}, &resolve<T>};
  }

  template <typename T>
  static void resolve(detail::FutureCore& future, const void* codec,
                      const detail::ArrivedReply& reply) {
    auto& state = static_cast<detail::FutureState<T>&>(future);
    Result<Held<OneReply>> value =
        detail::decode_whole(*static_cast<const ReplyCodec*>(codec), reply.message);
    if constexpr (std::same_as<T, Held<OneReply>>) {
      state.resolve(std::move(value));
    } else if (value) {
      state.resolve(T{std::move(*value), detail::read_headers(reply.headers), reply.queue_time,
                      reply.run_time, reply.server});
    } else {
      state.fail(value.error());
    }
  }

  [[no_unique_address]] RequestCodec request_codec_;
  std::shared_ptr<const ReplyCodec> reply_codec_;
  std::shared_ptr<detail::RawClient> raw_;
};

}  // namespace towpath
