#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <towpath/bus/detail/raw_server.hpp>
#include <vector>

#include "handles/calls/served_call.hpp"
#include "runtime/light_mutex.hpp"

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
  /// Within a step, as is `open`.
  ServerCore(std::shared_ptr<Engine> engine, std::string method, protocol::Signature signature,
             const ServerOptions& options, std::optional<AnyExecutor>& executor,
             CallHandler& handler);
  void open();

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

  void stop_intake() override;
  [[nodiscard]] bool is_running(std::thread::id closer) const override;
  [[nodiscard]] bool holds_work(std::thread::id closer) const override;
  void unblock() override;
  void withdraw() override;
  void catch_up() override { collect(); }
  void add_stats(Stats& stats) const override;

 private:
  using Calls = std::vector<std::shared_ptr<protocol::Incall>>;
  class Worker;
  struct WorkerRun {
    std::shared_ptr<ServedCall> call;
    bool needs_step = false;
    bool recruits = false;
  };

  // Workers, in server_workers.cpp.
  void work();
  WorkerRun next_turn(std::optional<bool> was_quick, bool must_leave);
  /// Returns when the call ended.
  Time run(std::shared_ptr<ServedCall> call, Time now);
  void post_worker();
  /// False if the call is past starting, and has been dealt with.
  bool start(const std::shared_ptr<ServedCall>& call, Time now, bool is_batched);
  void hand_in(std::shared_ptr<protocol::Incall> call, Time now, bool is_batched);
  [[nodiscard]] bool is_own_thread() const noexcept;

  // Within a step.
  std::shared_ptr<protocol::Incall> make_call() override;
  void on_call(std::shared_ptr<protocol::Incall> call) override;
  void on_dropped(const std::shared_ptr<protocol::Incall>& call) override;
  protocol::Callee::Calls take_back(const protocol::Peer& caller) override;
  void recycle(const std::shared_ptr<protocol::Incall>& call);
  void stop(const std::shared_ptr<protocol::Incall>& call);
  void dispatch();
  void collect();
  void set_sweep();
  void sweep();
  void close_intake(bool declines_queue);
  void check_progress();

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

  LightMutex mutex_;  // inside the engine's lock; guards this group
  std::deque<std::shared_ptr<protocol::Incall>> queue_;
  Calls answers_;
  std::size_t answer_bytes_ = 0;
  std::size_t workers_ = 0;
  std::size_t unanswered_ = 0;
  Time last_answer_;
  bool is_quick_ = false;
  bool is_sweep_set_ = false;
  bool is_step_coming_ = false;

  // Under the engine's lock.
  protocol::Callee callee_;
  protocol::Timer dispatch_;
  protocol::Timer sweep_;
  Calls arrived_;
  Calls collected_;
  Calls spare_;
  bool has_left_ = false;
};

}  // namespace towpath::detail
