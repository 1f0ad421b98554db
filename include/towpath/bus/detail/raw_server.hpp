#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <towpath/bus/calls/context.hpp>
#include <towpath/bus/detail/raw_client.hpp>
#include <towpath/bus/stats.hpp>

// A server without its types.

namespace towpath::detail {

class ServerCore;

/// A call that has started, and the duty to answer it. The first answer counts; destroyed without
/// one, it fails the call. Any thread may answer.
class Answer {
 public:
  /// With `is_batched`, the answer is left for the worker that holds this object to send.
  Answer(ServerCore& core, std::shared_ptr<ServedCall> call, bool is_batched);
  Answer(Answer&& other) noexcept;
  Answer& operator=(Answer&&) = delete;
  ~Answer();

  [[nodiscard]] const CallContext& context() const noexcept { return context_; }
  [[nodiscard]] Received request() const noexcept;
  [[nodiscard]] std::shared_ptr<StreamEnd> stream() const;

  /// An error, or a reply that is too large, fails the call and is the result.
  Status respond(const Result<Encoded>& reply) const;
  Status fail(const Error& why) const;
  /// Fails the call with an error of the request's codec.
  void refuse(const Error& why) const;
  /// Undoes `RawServer::take`, for a call that nobody has seen.
  void give_back();

  /// For a worker, after the handler: fails the call if that threw, and returns when it ended.
  [[nodiscard]] Time settle(const Status& ran) const;
  /// Calls `then` on the server's executor once `work` is ready, and cancels `work` if the call is
  /// stopped. A closing server waits for a coroutine, which may refer to its owner's variables.
  void follow(FutureRef work, bool is_coroutine, Job then) const;
  [[nodiscard]] const AnyExecutor& executor() const noexcept;

 private:
  ServerCore* core_;                  // null once moved from
  std::shared_ptr<ServerCore> kept_;  // unless a worker keeps it
  CallContext context_;
  bool is_batched_ = false;
};

/// Called from several threads at once. What it throws fails the call.
using CallHandler = Function<void(Answer&)>;

/// The copies of a `Server` or an `Acceptor` share one; destroying it closes.
class RawServer {
 public:
  /// Without an executor and a handler, calls wait for `take`.
  RawServer(std::shared_ptr<Engine> engine, std::string_view method, MethodType type,
            const ServerOptions& options, std::optional<AnyExecutor> executor, CallHandler handler);
  ~RawServer();
  RawServer(const RawServer&) = delete;
  RawServer& operator=(const RawServer&) = delete;

  /// Does not wait; `changed` is notified when there may be an answer.
  [[nodiscard]] std::optional<Result<Answer>> take() const;
  [[nodiscard]] const std::shared_ptr<Signal>& changed() const noexcept;
  Status close(const Wait& wait) const;
  Future<void> close_async(const Wait& wait) const;
  [[nodiscard]] MethodStats stats() const;

 private:
  std::shared_ptr<ServerCore> core_;
};

/// A call's request as its handler sees it: decoded, or the stream.
template <typename Request, typename C>
using RequestValue =
    std::conditional_t<is_streamed<Request>, StreamReceiver<Single<Request>, C>, Held<Request>>;

template <typename Request, typename C>
Result<RequestValue<Request, C>> read_request(const Answer& answer, const C& codec) {
  if constexpr (is_streamed<Request>) {
    return Access::make<RequestValue<Request, C>>(answer.stream(), codec);
  } else {
    return decode_whole(codec, answer.request());
  }
}

template <typename C, typename V>
Status respond_with(const Answer& answer, const C& codec, V&& reply) {
  MessageBuffer scratch;
  return answer.respond(
      capture([&] { return encode_message(codec, std::forward<V>(reply), scratch); }));
}

}  // namespace towpath::detail
