#include <fmt/core.h>

#include <towpath/bus/detail/raw_server.hpp>

#include "handles/calls/server_core.hpp"

namespace towpath::detail {

Answer::Answer(ServerCore& core, std::shared_ptr<ServedCall> call, bool is_batched)
    : core_{&core},
      kept_{is_batched ? nullptr : core.shared_from_this()},
      context_{std::move(call)},
      is_batched_{is_batched} {}

Answer::Answer(Answer&& other) noexcept
    : core_{std::exchange(other.core_, nullptr)},
      kept_{other.is_batched_ && core_ != nullptr ? core_->weak_from_this().lock()
                                                  : std::move(other.kept_)},
      context_{std::move(other.context_)} {}

Answer::~Answer() {
  if (core_ == nullptr || context_.call_->is_answered()) return;
  static_cast<void>(fail({Errc::abandoned, "the server dropped the call without answering it"}));
}

Received Answer::request() const noexcept {
  const protocol::Payload& payload = context_.call_->request;
  return {payload.view(), payload.owner(), core_->options().limits};
}

const AnyExecutor& Answer::executor() const noexcept { return core_->executor(); }

std::shared_ptr<StreamEnd> Answer::stream() const {
  const std::shared_ptr<ServedCall>& call = context_.call_;
  if (!call->shared_pipe) return nullptr;
  auto end =
      std::make_shared<StreamEnd>(core_->engine(), call->shared_pipe, core_->options().limits);
  end->on_close = [core = core_->shared_from_this(), call] {
    static_cast<void>(core->answer(call, Encoded{}, false));
  };
  return end;
}

Status Answer::respond(const Result<Encoded>& reply) const {
  const std::size_t limit =
      std::min(core_->engine()->max_message_bytes(), context_.call_->peer->max_message_bytes);
  const Status sound =
      reply ? protocol::check_size("reply", reply->bytes.size(), limit) : reply.status();
  if (sound) return core_->answer(context_.call_, reply, is_batched_);
  return fail(sound.error()).and_then([&] { return Status{sound}; });
}

Status Answer::fail(const Error& why) const {
  return core_->answer(context_.call_, why, is_batched_);
}

void Answer::refuse(const Error& why) const {
  static_cast<void>(
      fail({why.code(), fmt::format("the server could not decode the request: {}", why.message()),
            why.details()}));
}

void Answer::give_back() {
  if (core_->put_back(context_.call_)) core_ = nullptr;
}

Time Answer::settle(const Status& ran) const {
  if (core_ == nullptr) return Clock::now();
  if (!ran) static_cast<void>(fail(ran.error()));
  // Another thread may have closed a stream, and so be writing the time.
  return context_.call_->pipe ? Clock::now() : context_.call_->answered;
}

void Answer::follow(FutureRef work, bool is_coroutine, Job then) const {
  if (work->ready()) return then();
  auto link = std::make_unique<std::stop_callback<Job>>(context_.stop_token(), [work] {
    FutureRef { work } -> cancel();
  });
  work->when_ready([core = core_->shared_from_this(), link = std::move(link),
                    then = std::move(then),
                    counted = is_coroutine ? core_->count_coroutine() : nullptr]() mutable {
    if (core->options().run_inline) return then();
    static_cast<void>(post_unbounded(
        core->executor(),
        [counted = std::move(counted), then = std::move(then)]() mutable { then(); }));
  });
}

RawServer::RawServer(std::shared_ptr<Engine> engine, std::string_view method, MethodType type,
                     const ServerOptions& options, std::optional<AnyExecutor> executor,
                     CallHandler handler) {
  check_method(method, "ServerOptions", options.max_calls, options.budget_bytes,
               options.stream_window_bytes);
  if (options.run_inline && (!executor || type.streams_requests || type.streams_replies)) {
    throw Exception{Errc::invalid_argument,
                    "ServerOptions::run_inline is only for `serve` without streams; leave it off"};
  }
  engine->require_own_process();
  const Engine::Step step{*engine};
  engine->require_room("methods", engine->callees().count());
  protocol::Signature signature = intern(*engine, std::move(type));
  core_ = std::make_shared<ServerCore>(engine, std::string{method}, std::move(signature), options,
                                       executor, handler);
  core_->open();
}

RawServer::~RawServer() { core_->close_lingering(); }

std::optional<Result<Answer>> RawServer::take() const { return core_->take(); }

const std::shared_ptr<Signal>& RawServer::changed() const noexcept { return core_->changed(); }

Status RawServer::close(const Wait& wait) const {
  const std::shared_ptr<ServerCore> core = core_;
  core->begin_close();
  return await(*core->changed(), wait, [&] { return core->closed(); });
}

Future<void> RawServer::close_async(const Wait& wait) const {
  core_->begin_close();
  return await_async(core_->changed(), wait, [core = core_] { return core->closed(); });
}

MethodStats RawServer::stats() const { return core_->stats(); }

}  // namespace towpath::detail
