// How a server's calls reach threads, and their answers leave. The rest is in server_core.cpp.
#include "handles/calls/server_core.hpp"

namespace towpath::detail {
namespace {

/// A handler that takes less than this is not worth a frame or a wake-up of its own.
constexpr Duration quick_handler = std::chrono::microseconds{20};
/// How long a slow handler can hold up other calls, when those before it were quick.
constexpr Duration sweep_delay = std::chrono::microseconds{500};
/// After this long a worker goes to the back of its executor's queue, if other jobs are there.
constexpr Duration worker_slice = std::chrono::milliseconds{1};
/// Answers of this size leave at once, so that the protocol learns in time of a slow caller.
constexpr std::size_t most_batched_answer_bytes = std::size_t{1} << 20;

thread_local const ServerCore* working_for = nullptr;

}  // namespace

/// Destroyed without being run, it means that the executor has shut down.
class ServerCore::Worker {
 public:
  explicit Worker(std::shared_ptr<ServerCore> core) noexcept : core_{std::move(core)} {}
  Worker(Worker&&) noexcept = default;
  ~Worker() {
    if (!core_ || core_->engine_->is_inherited()) return;
    const Engine::Step step{*core_->engine_};
    core_->close_intake(true);
  }
  void operator()() { std::exchange(core_, nullptr)->work(); }

 private:
  std::shared_ptr<ServerCore> core_;
};

bool ServerCore::is_own_thread() const noexcept { return working_for == this; }

void ServerCore::post_worker() {
  static_cast<void>(post_unbounded(*executor_, Worker{shared_from_this()}));
}

void ServerCore::dispatch() {
  dispatch_.cancel();
  if (arrived_.empty()) return;
  std::unique_lock lock{mutex_};
  unanswered_ += arrived_.size();
  std::ranges::move(arrived_, std::back_inserter(queue_));
  arrived_.clear();
  if (!executor_) {
    lock.unlock();
    return engine_->notify(changed_);
  }
  const bool recruits = workers_ == 0 || (!is_quick_ && workers_ < concurrency_);
  const bool sweeps = is_quick_ && (!recruits || queue_.size() > 1);
  workers_ += recruits ? 1 : 0;
  lock.unlock();

  if (sweeps) set_sweep();
  if (!recruits) return;
  engine_->defer([self = shared_from_this()] {
    self->options_.run_inline ? self->work() : self->post_worker();
  });
}

void ServerCore::set_sweep() {
  if (has_left_) return;
  sweep_.after(sweep_delay);
  const std::lock_guard lock{mutex_};
  is_sweep_set_ = true;
}

void ServerCore::sweep() {
  std::unique_lock lock{mutex_};
  is_sweep_set_ = false;
  const bool recruits = !queue_.empty() && workers_ < concurrency_ && !options_.run_inline;
  workers_ += recruits ? 1 : 0;
  lock.unlock();
  collect();
  if (!recruits) return;
  set_sweep();
  engine_->defer([self = shared_from_this()] { self->post_worker(); });
}

ServerCore::WorkerRun ServerCore::next_turn(std::optional<bool> was_quick, bool must_leave) {
  WorkerRun turn;
  const std::lock_guard lock{mutex_};
  is_quick_ = was_quick.value_or(is_quick_);
  if (queue_.empty() || must_leave) {
    turn.recruits = !queue_.empty();
    workers_ -= turn.recruits ? 0 : 1;
    turn.needs_step = !answers_.empty();
    return turn;
  }
  turn.call = std::static_pointer_cast<ServedCall>(std::move(queue_.front()));
  queue_.pop_front();
  const bool has_spare_work = !queue_.empty() && workers_ < concurrency_;
  if (is_quick_) {
    turn.needs_step = (!is_sweep_set_ && (has_spare_work || !answers_.empty())) ||
                      answer_bytes_ >= most_batched_answer_bytes;
  } else {
    turn.needs_step = !answers_.empty();
    turn.recruits = has_spare_work;
    workers_ += turn.recruits ? 1 : 0;
  }
  return turn;
}

void ServerCore::work() {
  const ServerCore* const outer = std::exchange(working_for, this);
  ++running_;
  Time now = Clock::now();
  const Time slice_end = options_.run_inline ? Time::max() : now + worker_slice;
  for (std::optional<bool> was_quick;;) {
    const bool must_leave = now >= slice_end && Access::core(*executor_)->has_backlog();
    WorkerRun turn = next_turn(was_quick, must_leave);
    if (turn.recruits) post_worker();
    if (turn.needs_step) {
      engine_->in_step([&] {
        collect();
        if (turn.call && !turn.recruits) set_sweep();
      });
    }
    if (!turn.call) break;
    const Time began = turn.needs_step || turn.recruits ? Clock::now() : now;
    now = run(std::move(turn.call), began);
    was_quick = now - began < quick_handler;
  }
  working_for = outer;
  --running_;
  engine_->expect();
  if (is_closing_) engine_->in_step([&] { check_progress(); });
}

Time ServerCore::run(std::shared_ptr<ServedCall> call, Time now) {
  if (!start(call, now, true)) return now;
  Answer answer{*this, std::move(call), true};
  const Status ran = capture([&] { handler_(answer); });
  return answer.settle(ran);
}

bool ServerCore::start(const std::shared_ptr<ServedCall>& call, Time now, bool is_batched) {
  call->started = now;
  if (call->is_stopped() || call->deadline <= now) {
    const Errc why = call->deadline <= now ? Errc::timed_out : Errc::cancelled;
    static_cast<void>(answer(call, why, is_batched));
    return false;
  }
  if (window_bytes_ != 0) engine_->in_step([&] { call->pipe->grant(); });
  return true;
}

std::optional<Result<Answer>> ServerCore::take() {
  if (engine_->is_inherited()) return Engine::inherited_error();
  for (;;) {
    std::unique_lock lock{mutex_};
    if (queue_.empty()) {
      if (is_closing_) return Errc::closed;
      engine_->expect();
      return std::nullopt;
    }
    auto call = std::static_pointer_cast<ServedCall>(std::move(queue_.front()));
    queue_.pop_front();
    lock.unlock();
    if (start(call, Clock::now(), false)) return Answer{*this, std::move(call), false};
  }
}

bool ServerCore::put_back(std::shared_ptr<ServedCall> call) {
  if (engine_->is_inherited()) return false;
  {
    const std::lock_guard lock{mutex_};
    if (is_closing_) return false;
    queue_.push_front(std::move(call));
  }
  changed_->notify_all();
  return true;
}

Status ServerCore::answer(const std::shared_ptr<ServedCall>& call, const Result<Encoded>& reply,
                          bool is_batched) {
  if (engine_->is_inherited()) return Engine::inherited_error();
  if (!call->claim_answer()) return Errc::closed;
  if (reply) {
    call->reply.assign(reply->bytes, reply->shared);
  } else {
    const SharedBytes body = protocol::error_body(reply.error());
    call->ending = protocol::Ending::failed;
    call->reply.assign(body, &body);
  }
  const Time now = call->answered = Clock::now();
  call->queue_time = call->started - call->arrived;
  call->run_time = now - call->started;
  const Errc dropped = call->dropped;
  hand_in(call, now, is_batched);
  return dropped;
}

void ServerCore::hand_in(std::shared_ptr<protocol::Incall> call, Time now, bool is_batched) {
  std::unique_lock lock{mutex_};
  answer_bytes_ += call->reply.view().size();
  answers_.push_back(std::move(call));
  --unanswered_;
  if (is_batched) return;
  const bool may_wait = unanswered_ > 0 && now - last_answer_ < burst_gap &&
                        answer_bytes_ < most_batched_answer_bytes;
  last_answer_ = now;
  if (may_wait && std::exchange(is_step_coming_, true)) return;
  lock.unlock();

  const Engine::Step step{*engine_};
  if (may_wait && !has_left_) {
    engine_->gather(*this);
  } else {
    collect();
  }
}

void ServerCore::collect() {
  {
    const std::lock_guard lock{mutex_};
    collected_.swap(answers_);
    answer_bytes_ = 0;
    is_step_coming_ = false;
    if (workers_ == 0) {
      is_sweep_set_ = false;
      sweep_.cancel();
    }
  }
  for (const std::shared_ptr<protocol::Incall>& call : collected_) {
    callee_.finish(call);
    recycle(call);
  }
  collected_.clear();
  check_progress();
}

}  // namespace towpath::detail
