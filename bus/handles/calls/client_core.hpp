#pragma once

#include <memory>
#include <mutex>
#include <stop_token>
#include <towpath/bus/detail/raw_client.hpp>
#include <vector>

#include "handles/calls/stream_end.hpp"
#include "runtime/light_mutex.hpp"

namespace towpath::detail {

/// A call, with what leads to its future.
class MadeCall final : public protocol::Outcall {
 public:
  std::weak_ptr<ClientCore> client;
  // Both are given up outside the lock, before the call is.
  ReplySlot reply;
  std::unique_ptr<std::stop_callback<Job>> on_stop;
};

/// Brings calls from their threads to the protocol, and outcomes to their futures, many at a time.
class ClientCore final : public Participant,
                         public std::enable_shared_from_this<ClientCore>,
                         private protocol::Caller::Owner {
 public:
  /// Within a step, as is `open`.
  ClientCore(std::shared_ptr<Engine> engine, std::string method, protocol::Signature signature,
             const ClientOptions& options, std::shared_ptr<const void> reply_codec,
             bool decodes_anywhere);
  void open();

  // For any thread, without the lock.

  [[nodiscard]] Engine& engine() const noexcept { return *engine_; }
  void call(const Result<Encoded>& request, const Headers* headers, const Wait& wait,
            ReplySlot reply, std::shared_ptr<MadeCall>& made);
  OpenedStreams open_streams(const Result<Encoded>& request, const Headers* headers,
                             const Wait& wait, ReplySlot reply);
  void cancel(MadeCall& call);
  [[nodiscard]] std::optional<Result<MethodType>> server() const;
  /// What a wait for a server fails with when its time is up.
  [[nodiscard]] Error no_server() const;
  [[nodiscard]] const std::shared_ptr<Signal>& servers_changed() const noexcept {
    return servers_changed_;
  }
  /// The last handle has gone: the core leaves the bus after its last call.
  void release();

  void unblock() override;
  void stop_output() override { withdraw(); }
  void withdraw() override;
  void catch_up() override { collect(); }

 private:
  using Calls = std::vector<std::shared_ptr<protocol::Outcall>>;

  Status fill(MadeCall& call, const Result<Encoded>& request, const Headers* headers,
              const Wait& wait) const;
  void submit(std::shared_ptr<MadeCall> call, const Wait& wait);
  [[nodiscard]] Job canceller(std::shared_ptr<MadeCall> call);
  void deliver(const Calls& calls) const;
  void resolve(MadeCall& call) const;

  // Within a step.
  void collect();
  void hand_over();
  void on_finished(std::shared_ptr<protocol::Outcall> call) override;
  void on_servers_changed() override { engine_->notify(servers_changed_); }

  const std::shared_ptr<Engine> engine_;
  const std::shared_ptr<const void> reply_codec_;
  const bool decodes_anywhere_;
  const bool streams_requests_;
  const bool streams_replies_;
  const std::size_t window_bytes_;
  const DecodeLimits limits_;
  const std::shared_ptr<Signal> servers_changed_ = std::make_shared<Signal>();

  LightMutex staging_;  // inside the engine's lock; guards these four
  Calls staged_;
  std::size_t unfinished_ = 0;
  Time last_start_;  // of a burst
  bool was_burst_ = false;

  // Under the engine's lock.
  protocol::Caller caller_;
  protocol::Timer hand_over_;
  Calls collected_;
  Calls finished_;
  bool is_released_ = false;
  bool has_left_ = false;
};

}  // namespace towpath::detail
