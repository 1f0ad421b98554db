#pragma once

#include <iterator>
#include <memory>
#include <optional>
#include <towpath/bus/detail/call_handler.hpp>
#include <utility>

namespace towpath {

/// A method on offer. Copies share it, and any thread may use it, its own handler too.
///
/// Destroying the last copy is `close`, for at most the bus's `linger`. Calls left then are
/// stopped, and handlers that are running are waited for, so they may refer to what outlives the
/// server.
class Server {
 public:
  /// Withdraws the method, so that new calls go to other servers, and waits until those it has
  /// taken are answered. After `timed_out` or `cancelled` they go on. From the method's own
  /// handler it does not wait. It may be called again.
  Status close(const Wait& wait = {}) const { return raw_->close(wait); }
  [[nodiscard]] Future<void> close_async(const Wait& wait = {}) const {
    return raw_->close_async(wait);
  }

  /// Its counts, as they are now.
  [[nodiscard]] MethodStats stats() const { return raw_->stats(); }

 private:
  friend struct detail::Access;
  explicit Server(std::shared_ptr<detail::RawServer> raw) noexcept : raw_{std::move(raw)} {}

  std::shared_ptr<detail::RawServer> raw_;
};

/// An open call, to be answered at any time and from any thread. Copies share it, as do its
/// streams. When the last goes unanswered, the call fails at the caller with `abandoned`.
///
/// The first answer counts, and later ones give `closed`. One that comes too late gives the reason:
/// `cancelled`, `timed_out` or `peer_lost`. Success means sent, not received.
template <typename Request, typename Reply, typename RequestCodec = detail::CallCodec<Request>,
          typename ReplyCodec = detail::CallCodec<Reply>>
class Call : public CallContext {
  using Argument = detail::RequestValue<Request, RequestCodec>;
  using OneRequest = detail::Single<Request>;
  using OneReply = detail::Single<Reply>;

 public:
  /// Good while any copy of the call is.
  [[nodiscard]] const OneRequest& request() const noexcept
    requires(!detail::is_streamed<Request>)
  {
    return detail::unheld<Request>(state_->request);
  }
  /// The caller's stream, for `Streamed` requests.
  [[nodiscard]] StreamReceiver<OneRequest, RequestCodec> requests() const
    requires detail::is_streamed<Request>
  {
    return detail::Access::make<Argument>(stream(), state_->request_codec);
  }

  /// `reply` is whatever a publisher's `send` takes. If it cannot be encoded or is too large, the
  /// call fails with that error, which is also the result.
  template <typename V = Held<OneReply>>
    requires(!detail::is_streamed<Reply>)
  Status respond(V&& reply) const {
    return detail::respond_with(state_->answer, state_->reply_codec, std::forward<V>(reply));
  }
  /// Closing this stream is the answer.
  [[nodiscard]] StreamSender<OneReply, ReplyCodec> replies() const
    requires detail::is_streamed<Reply>
  {
    return detail::Access::make<StreamSender<OneReply, ReplyCodec>>(stream(), state_->reply_codec);
  }
  /// Answers with `error`. Since `overloaded` means that a call never ran, the caller sees that
  /// code as `failed`, with the detail "code".
  Status fail(const Error& error) const { return state_->answer.fail(error); }

 private:
  friend struct detail::Access;
  template <typename, typename, typename, typename>
  friend class Acceptor;
  struct State {
    State(detail::Answer duty, Argument value, RequestCodec requests, ReplyCodec replies)
        : answer{std::move(duty)},
          request{std::move(value)},
          request_codec{std::move(requests)},
          reply_codec{std::move(replies)} {}
    detail::Answer answer;
    Argument request;
    std::shared_ptr<detail::StreamEnd> stream = answer.stream();
    [[no_unique_address]] RequestCodec request_codec;
    [[no_unique_address]] ReplyCodec reply_codec;
  };

  Call(detail::Answer answer, Argument request, const RequestCodec& request_codec,
       const ReplyCodec& reply_codec)
      : CallContext{answer.context()},
        state_{std::make_shared<State>(std::move(answer), std::move(request), request_codec,
                                       reply_codec)} {}

  [[nodiscard]] std::shared_ptr<detail::StreamEnd> stream() const {
    return {state_, state_->stream.get()};
  }

  std::shared_ptr<State> state_;
};

/// A method on offer, as a channel of open calls; `select` can wait on it. Copies share it, and any
/// thread may use it. Destroying the last withdraws the method: calls not yet received go to other
/// servers, and those received can still be answered.
template <typename Request, typename Reply, typename RequestCodec = detail::CallCodec<Request>,
          typename ReplyCodec = detail::CallCodec<Reply>>
class Acceptor {
 public:
  using value_type = Call<Request, Reply, RequestCodec, ReplyCodec>;

  /// The oldest call that has not been stopped; `closed` once the method is withdrawn. A request
  /// that does not decode fails at its caller, and is never seen here.
  Result<value_type> receive(const Wait& wait = {}) const {
    const Acceptor self = *this;
    return detail::await(self.readable(), wait, [&] { return self.attempt(); });
  }
  /// Dropping the future withdraws it. A call that it has taken, and that was neither read nor
  /// waited for, goes back to the front of the queue.
  [[nodiscard]] Future<value_type> receive_async(const Wait& wait = {}) const {
    return detail::take_async<value_type>(
        raw_->changed(), wait, [self = *this] { return self.attempt(); },
        [](value_type&& unseen) { unseen.state_->answer.give_back(); });
  }

  /// For a range-for loop, which receives until the method is withdrawn.
  [[nodiscard]] detail::ReceiveIterator<Acceptor> begin() const {
    return detail::ReceiveIterator<Acceptor>{*this};
  }
  [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }

  /// Withdraws the method, and waits until the calls that were received are answered or stopped.
  /// After `timed_out` or `cancelled` they stay open. It may be called again.
  Status close(const Wait& wait = {}) const { return raw_->close(wait); }
  [[nodiscard]] Future<void> close_async(const Wait& wait = {}) const {
    return raw_->close_async(wait);
  }

  /// Its counts, as they are now.
  [[nodiscard]] MethodStats stats() const { return raw_->stats(); }

 private:
  friend struct detail::Access;
  Acceptor(std::shared_ptr<detail::RawServer> raw, RequestCodec request, ReplyCodec reply)
      : raw_{std::move(raw)}, request_codec_{std::move(request)}, reply_codec_{std::move(reply)} {}

  [[nodiscard]] detail::Signal& readable() const noexcept { return *raw_->changed(); }

  std::optional<Result<value_type>> attempt() const {
    while (std::optional<Result<detail::Answer>> taken = raw_->take()) {
      if (!*taken) return Result<value_type>{taken->error()};
      detail::Answer& answer = **taken;
      auto request = detail::read_request<Request>(answer, request_codec_);
      if (request) {
        return Result<value_type>{detail::Access::make<value_type>(
            std::move(answer), std::move(*request), request_codec_, reply_codec_)};
      }
      answer.refuse(request.error());
    }
    return std::nullopt;
  }

  std::shared_ptr<detail::RawServer> raw_;
  [[no_unique_address]] RequestCodec request_codec_;
  [[no_unique_address]] ReplyCodec reply_codec_;
};

}  // namespace towpath
