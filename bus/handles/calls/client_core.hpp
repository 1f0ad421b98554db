#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <towpath/bus/detail/raw_client.hpp>
#include <vector>

#include "handles/calls/stream_end.hpp"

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
  /// Within a step.
  ClientCore(std::shared_ptr<Engine> engine, std::string method, protocol::Signature signature,
             const ClientOptions& options, std::shared_ptr<const void> reply_codec,
             bool decodes_anywhere);
  void open() TOWPATH_BUS_LOCKED;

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

  void unblock() override TOWPATH_BUS_LOCKED;
  void stop_output() override TOWPATH_BUS_LOCKED { withdraw(); }
  void withdraw() override TOWPATH_BUS_LOCKED;
  void catch_up() override TOWPATH_BUS_LOCKED { send_staged(); }

 private:
  using Call = std::shared_ptr<protocol::Outcall>;
  using Calls = std::vector<Call>;

  Status fill(MadeCall& call, const Result<Encoded>& request, const Headers* headers,
              const Wait& wait) const;
  void submit(std::shared_ptr<MadeCall> call, const Wait& wait);
  [[nodiscard]] Job canceller(std::shared_ptr<MadeCall> call);
  void deliver(std::span<const Call> calls) const;
  void resolve(MadeCall& call) const;

  void send_staged() TOWPATH_BUS_LOCKED;
  void hand_over() TOWPATH_BUS_LOCKED;
  void on_finished(Call call) override TOWPATH_BUS_LOCKED;
  void on_servers_changed() override TOWPATH_BUS_LOCKED { engine_->notify(servers_changed_); }

  const std::shared_ptr<Engine> engine_;
  const std::shared_ptr<const void> reply_codec_;
  const bool decodes_anywhere_;
  const bool streams_requests_;
  const bool streams_replies_;
  const std::size_t window_bytes_;
  const DecodeLimits limits_;
  const std::shared_ptr<Signal> servers_changed_ = std::make_shared<Signal>();

  Mutex mutex_ TOWPATH_ACQUIRED_AFTER(bus_lock);
  /// Whoever adds the first takes a step, after which they have left or `batcher_` holds them.
  Calls staged_ TOWPATH_GUARDED_BY(mutex_);
  std::size_t staged_bytes_ TOWPATH_GUARDED_BY(mutex_) = 0;
  /// A caller that has staged this many takes the step itself, which bounds them.
  std::size_t calls_per_batch_ TOWPATH_GUARDED_BY(mutex_);

  protocol::Batcher batcher_;
  protocol::Caller caller_ TOWPATH_BUS_GUARDED;
  protocol::Followup hand_over_ TOWPATH_BUS_GUARDED;
  Calls sending_ TOWPATH_BUS_GUARDED;  // kept for its capacity
  Calls finished_ TOWPATH_BUS_GUARDED;
  bool is_released_ TOWPATH_BUS_GUARDED = false;
  bool has_left_ TOWPATH_BUS_GUARDED = false;
};

}  // namespace towpath::detail
