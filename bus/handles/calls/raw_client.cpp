#include <towpath/bus/detail/raw_client.hpp>

#include "handles/calls/client_core.hpp"

namespace towpath::detail {

RawClient::RawClient(std::shared_ptr<Engine> engine, std::string_view method, MethodType type,
                     const ClientOptions& options, std::shared_ptr<const void> reply_codec,
                     bool decodes_anywhere) {
  check_method(method, "ClientOptions", options.max_calls, options.budget_bytes,
               options.stream_window_bytes);
  if (options.attempts == 0 || options.retry_delay < Duration::zero() ||
      options.retry_delay > std::chrono::hours{1}) {
    throw Exception{Errc::invalid_argument,
                    "ClientOptions needs at least 1 attempt, and a retry_delay from 0 to an hour"};
  }
  engine->require_own_process();
  post_service([] {});  // starts the thread that decodes replies, while a failure can still throw
  const Engine::Step step{*engine};
  engine->require_room("clients", engine->callers().count());
  protocol::Signature signature = intern(*engine, std::move(type));
  core_ = std::make_shared<ClientCore>(engine, std::string{method}, std::move(signature), options,
                                       std::move(reply_codec), decodes_anywhere);
  core_->open();
}

RawClient::~RawClient() { core_->release(); }

void RawClient::call(const Result<Encoded>& request, const Headers* headers, const Wait& wait,
                     ReplySlot reply, std::shared_ptr<MadeCall>& made) const {
  core_->call(request, headers, wait, std::move(reply), made);
}

OpenedStreams RawClient::open(const Result<Encoded>& request, const Headers* headers,
                              const Wait& wait, ReplySlot reply) const {
  return core_->open_streams(request, headers, wait, std::move(reply));
}

Result<MethodType> RawClient::wait_for_server(const Wait& wait) const {
  const std::shared_ptr<ClientCore> core = core_;
  Result<MethodType> type = await(*core->servers_changed(), wait, [&] { return core->server(); });
  if (type.code() == Errc::timed_out) return core->no_server();
  return type;
}

Future<MethodType> RawClient::wait_for_server_async(const Wait& wait) const {
  return await_async(core_->servers_changed(), wait, [core = core_] { return core->server(); });
}

}  // namespace towpath::detail
