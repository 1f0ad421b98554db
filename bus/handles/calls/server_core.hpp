#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <towpath/bus/detail/raw_server.hpp>
#include <vector>

#include "handles/calls/served_call.hpp"

namespace towpath::detail {

/// Brings calls from the protocol to handlers, and their answers back, many at a time.
///
/// A *worker* is a job on the executor that runs queued calls until there are none. While handlers
/// are quick, one worker runs them all and sends their answers together; a *sweep* on the I/O
/// thread steps in if one turns out slow. While they are not, each answer leaves at once and each
/// queued call gets a worker.
///
/// Invariant: while a worker runs a handler, any answer that has not left and any queued call that
/// another worker could start has a step or a sweep coming.
class ServerCore final : public Participant,
                         public std::enable_shared_from_this<ServerCore>,
                         private protocol::Callee::Owner {
 public:
  /// Within a step.
  ServerCore(std::shared_ptr<Engine> engine, std::string method, protocol::Signature signature,
             const ServerOptions& options, std::optional<AnyExecutor>& executor,
             CallHandler& handler);
  void open() TOWPATH_BUS_LOCKED;

  // For any thread, without the lock.

  [[nodiscard]] const std::shared_ptr<Engine>& engine() const noexcept { return engine_; }
  [[nodiscard]] const ServerOptions& options() const noexcept { return options_; }
  [[nodiscard]] const AnyExecutor& executor() const noexcept { return *executor_; }
  [[nodiscard]] const std::shared_ptr<Signal>& changed() const noexcept { return changed_; }
  [[nodiscard]] MethodStats stats() const;

  /// For a method without a handler.
  [[nodiscard]] std::optional<Result<Answer>> take();
  /// Undoes that. False if the method has been withdrawn.
  bool put_back(std::shared_ptr<ServedCall> call);
  /// Answers `call`, unless that was done. With `is_batched`, the calling worker sends it.
  Status answer(const std::shared_ptr<ServedCall>& call, const Result<Encoded>& reply,
                bool is_batched);
  /// Counts a suspended coroutine while the result lives.
  [[nodiscard]] std::shared_ptr<void> count_coroutine();

  void begin_close();
  /// An answer once `begin_close` has had its effect.
  [[nodiscard]] std::optional<Status> closed() const;
  void close_lingering();

  void stop_intake() override TOWPATH_BUS_LOCKED;
  [[nodiscard]] bool is_running(std::thread::id closer) const override;
  [[nodiscard]] bool holds_work(std::thread::id closer) const override TOWPATH_BUS_LOCKED;
  void unblock() override TOWPATH_BUS_LOCKED;
  void withdraw() override TOWPATH_BUS_LOCKED;
  void catch_up() override TOWPATH_BUS_LOCKED { send_answers(); }
  void add_stats(Stats& stats) const override TOWPATH_BUS_LOCKED;

 private:
  using Call = std::shared_ptr<protocol::Incall>;
  using Calls = std::vector<Call>;
  class Worker;
  /// What a worker is to do next.
  struct Orders {
    /// Null if it is to end.
    std::shared_ptr<ServedCall> call;
    bool sends_answers = false;
    bool starts_worker = false;
  };

  // Workers, in server_workers.cpp.
  void work();
  /// `last` is the call that the worker has just run, if any.
  Orders next_orders(std::shared_ptr<ServedCall> last, bool was_quick, bool must_leave);
  /// Returns when the call ended.
  Time run(const std::shared_ptr<ServedCall>& call, Time now);
  void post_worker();
  /// False if the call is past starting, and has been dealt with.
  bool start(const std::shared_ptr<ServedCall>& call, Time now, bool is_batched);
  void add_answer(Call call) TOWPATH_REQUIRES(mutex_);
  void submit_answer(Call call);
  [[nodiscard]] bool is_own_thread() const noexcept;

  Call make_call() override;
  void on_call(Call call) override TOWPATH_BUS_LOCKED;
  void on_dropped(const Call& call) override TOWPATH_BUS_LOCKED;
  protocol::Callee::Calls take_back(const protocol::Peer& caller) override TOWPATH_BUS_LOCKED;
  void stop(const Call& call) TOWPATH_BUS_LOCKED;
  void dispatch() TOWPATH_BUS_LOCKED;
  void send_answers() TOWPATH_BUS_LOCKED;
  void set_sweep() TOWPATH_BUS_LOCKED;
  void sweep() TOWPATH_BUS_LOCKED;
  void close_intake(bool declines_queue) TOWPATH_BUS_LOCKED;
  void check_progress() TOWPATH_BUS_LOCKED;

  const std::shared_ptr<Engine> engine_;
  const ServerOptions options_;
  const std::optional<AnyExecutor> executor_;
  CallHandler handler_;
  const bool has_stream_;
  const std::size_t window_bytes_;
  const std::size_t concurrency_;
  const std::shared_ptr<Signal> changed_ = std::make_shared<Signal>();
  std::atomic<std::size_t> running_{0};  // workers that have a thread
  std::atomic<std::size_t> coroutines_{0};
  std::atomic<bool> is_closing_{false};

  Mutex mutex_ TOWPATH_ACQUIRED_AFTER(bus_lock);
  std::deque<Call> queue_ TOWPATH_GUARDED_BY(mutex_);
  Calls answers_ TOWPATH_GUARDED_BY(mutex_);
  std::size_t answer_bytes_ TOWPATH_GUARDED_BY(mutex_) = 0;
  std::size_t workers_ TOWPATH_GUARDED_BY(mutex_) = 0;
  std::size_t unanswered_ TOWPATH_GUARDED_BY(mutex_) = 0;
  bool is_quick_ TOWPATH_GUARDED_BY(mutex_) = false;
  bool is_sweep_set_ TOWPATH_GUARDED_BY(mutex_) = false;
  /// `batcher_` holds the answers, or someone is about to take a step for them.
  bool is_batch_open_ TOWPATH_GUARDED_BY(mutex_) = false;

  protocol::Batcher batcher_;  // for answers that no worker sends
  protocol::Callee callee_ TOWPATH_BUS_GUARDED;
  protocol::Followup dispatch_ TOWPATH_BUS_GUARDED;
  protocol::Timer sweep_ TOWPATH_BUS_GUARDED;
  Calls arrived_ TOWPATH_BUS_GUARDED;
  Calls sending_ TOWPATH_BUS_GUARDED;  // kept for its capacity
  bool has_left_ TOWPATH_BUS_GUARDED = false;
};

}  // namespace towpath::detail
