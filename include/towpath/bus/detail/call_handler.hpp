#pragma once

#include <memory>
#include <towpath/bus/detail/raw_server.hpp>
#include <towpath/runtime/task.hpp>
#include <type_traits>
#include <utility>

namespace towpath::detail {

template <typename T>
inline constexpr bool is_task = false;
template <typename T>
inline constexpr bool is_task<Task<T>> = true;

/// What a handler that cannot be called is taken to return.
struct Uncallable {};

/// A user's handler as a `CallHandler`.
template <typename Request, typename Reply, typename RequestCodec, typename ReplyCodec, typename F>
class TypedHandler {
  using Argument = RequestValue<Request, RequestCodec>;
  using Replies = StreamSender<Single<Reply>, ReplyCodec>;
  struct NoReplies {};
  using MaybeReplies = std::conditional_t<is_streamed<Reply>, Replies, NoReplies>;

 public:
  TypedHandler(RequestCodec request, ReplyCodec reply, F function)
      : request_codec_{std::move(request)},
        reply_codec_{std::move(reply)},
        function_{std::move(function)} {}

  void operator()(Answer& answer) {
    Result<Argument> request = read_request<Request>(answer, request_codec_);
    if (!request) return answer.refuse(request.error());
    MaybeReplies replies = replies_of(answer);

    using Returned = decltype(invoke(*request, replies, answer.context()));
    if constexpr (Unwrap<Returned>::is_later) {
      follow<Returned>(
          std::make_shared<Suspended>(std::move(answer), std::move(*request), std::move(replies)));
    } else {
      conclude(answer, capture([&] { return invoke(*request, replies, answer.context()); }));
    }
  }

  /// Gives the type that the handler returns, in a `std::type_identity`.
  static auto returned() {
    return std::type_identity<decltype(std::declval<TypedHandler&>().invoke(
        std::declval<Argument&>(), std::declval<MaybeReplies&>(),
        std::declval<const CallContext&>()))>{};
  }

 private:
  /// What a coroutine's reference parameters refer to.
  struct Suspended {
    Suspended(Answer duty, Argument value, MaybeReplies sender)
        : answer{std::move(duty)}, request{std::move(value)}, replies{std::move(sender)} {}
    Answer answer;
    Argument request;
    MaybeReplies replies;
  };

  MaybeReplies replies_of(const Answer& answer) const {
    if constexpr (is_streamed<Reply>) {
      return Access::make<Replies>(answer.stream(), reply_codec_);
    } else {
      return {};
    }
  }

  template <typename... Args>
  static constexpr bool takes =
      std::disjunction_v<std::is_invocable<F&, Args...>,
                         std::is_invocable<F&, Args..., const CallContext&>>;

  template <typename... Args>
  auto invoke_with(const CallContext& context, Args&&... args) {
    if constexpr (!takes<Args...>) {
      return Uncallable{};
    } else if constexpr (std::is_invocable_v<F&, Args...>) {
      return function_(std::forward<Args>(args)...);
    } else {
      return function_(std::forward<Args>(args)..., context);
    }
  }

  template <typename... Rest>
  auto invoke_on(Argument& request, const CallContext& context, Rest&... rest) {
    if constexpr (Table<Request>) {
      if constexpr (takes<const Request&, Rest&...>) {
        return invoke_with(context, *request, rest...);
      } else {
        return invoke_with(context, request, rest...);
      }
    } else if constexpr (takes<Argument, Rest&...>) {
      return invoke_with(context, std::move(request), rest...);
    } else {
      return invoke_with(context, request, rest...);
    }
  }

  auto invoke(Argument& request, MaybeReplies& replies, const CallContext& context) {
    if constexpr (is_streamed<Reply>) {
      return invoke_on(request, context, replies);
    } else {
      return invoke_on(request, context);
    }
  }

  template <typename Returned>
  void follow(const std::shared_ptr<Suspended>& call) {
    const Answer& answer = call->answer;
    Future<Unwrapped<Returned>> work;
    const Status started = capture([&] {
      work = as_future(invoke(call->request, call->replies, answer.context()), answer.executor());
    });
    if (!started) return static_cast<void>(answer.respond(started.error()));
    FutureRef input{Access::core(work)};
    answer.follow(std::move(input), is_task<Returned>,
                  [this, call, work = std::move(work)]() mutable {
                    conclude(call->answer, capture([&] { return std::move(work).result(); }));
                  });
  }

  // Nobody is left to tell if the caller has gone, so what `respond` says is dropped.
  template <typename V>
  void conclude(const Answer& answer, Result<V> outcome) const {
    if (!outcome) {
      static_cast<void>(answer.respond(outcome.error()));
    } else if constexpr (is_streamed<Reply>) {
      static_cast<void>(answer.respond(Encoded{}));
    } else if constexpr (std::is_void_v<V>) {
      static_cast<void>(respond_with(answer, reply_codec_, std::monostate{}));
    } else {
      static_cast<void>(respond_with(answer, reply_codec_, std::move(*outcome)));
    }
  }

  [[no_unique_address]] RequestCodec request_codec_;
  [[no_unique_address]] ReplyCodec reply_codec_;
  F function_;
};

template <typename Request, typename Reply, typename RequestCodec, typename ReplyCodec, typename F>
CallHandler call_handler(RequestCodec request, ReplyCodec reply, F function) {
  using Typed = TypedHandler<Request, Reply, RequestCodec, ReplyCodec, F>;
  using Value = Unwrapped<typename decltype(Typed::returned())::type>;
  using Given = std::conditional_t<std::is_void_v<Value>, std::monostate, Value>;
  constexpr bool is_callable = !std::is_same_v<Value, Uncallable>;
  constexpr bool answers =
      is_streamed<Reply> ? std::is_void_v<Value> : Encodable<ReplyCodec, Given>;
  static_assert(is_callable,
                "a handler takes the request (a StreamReceiver if it is Streamed), then a "
                "StreamSender if the reply is Streamed, then, if it likes, a const CallContext&");
  static_assert(!is_callable || answers || !is_streamed<Reply>,
                "a handler that streams replies returns nothing, a Status or a Task<>");
  static_assert(!is_callable || answers || is_streamed<Reply>,
                "a handler returns its reply, or a Result, Future or Task of it; only a reply of "
                "std::monostate may be left out");
  if constexpr (is_callable && answers) {
    return Typed{std::move(request), std::move(reply), std::move(function)};
  } else {
    return nullptr;
  }
}

}  // namespace towpath::detail
