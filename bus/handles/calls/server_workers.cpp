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
/// So that a caller with many calls in flight can use the first answers while the rest are made.
constexpr std::size_t most_batched_answers = 1024;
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
  Lock lock{mutex_};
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
  const Lock lock{mutex_};
  is_sweep_set_ = true;
}

void ServerCore::sweep() {
  Lock lock{mutex_};
  is_sweep_set_ = false;
  const bool recruits = !queue_.empty() && workers_ < concurrency_ && !options_.run_inline;
  workers_ += recruits ? 1 : 0;
  lock.unlock();
  send_answers();
  if (!recruits) return;
  set_sweep();
  engine_->defer([self = shared_from_this()] { self->post_worker(); });
}

ServerCore::Orders ServerCore::next_orders(std::shared_ptr<ServedCall> last, bool was_quick,
                                           bool must_leave) {
  Orders orders;
  const Lock lock{mutex_};
  if (last) is_quick_ = was_quick;
  if (last && last->is_left_for_worker) add_answer(std::move(last));
  if (queue_.empty() || must_leave) {
    orders.starts_worker = !queue_.empty();
    workers_ -= orders.starts_worker ? 0 : 1;
    orders.sends_answers = !answers_.empty();
    return orders;
  }
  orders.call = std::static_pointer_cast<ServedCall>(std::move(queue_.front()));
  queue_.pop_front();
  const bool has_spare_work = !queue_.empty() && workers_ < concurrency_;
  if (is_quick_) {
    orders.sends_answers = (!is_sweep_set_ && (has_spare_work || !answers_.empty())) ||
                           answers_.size() >= most_batched_answers ||
                           answer_bytes_ >= most_batched_answer_bytes;
  } else {
    orders.sends_answers = !answers_.empty();
    orders.starts_worker = has_spare_work;
    workers_ += orders.starts_worker ? 1 : 0;
  }
  return orders;
}

void ServerCore::work() {
  const ServerCore* const outer = std::exchange(working_for, this);
  ++running_;
  Time now = Clock::now();
  const Time slice_end = options_.run_inline ? Time::max() : now + worker_slice;
  Orders orders;
  for (bool was_quick = false;;) {
    const bool must_leave = now >= slice_end && Access::core(*executor_)->has_backlog();
    orders = next_orders(std::move(orders.call), was_quick, must_leave);
    if (orders.starts_worker) post_worker();
    if (orders.sends_answers) {
      const Engine::Step step{*engine_};
      send_answers();
      if (orders.call && !orders.starts_worker) set_sweep();
    }
    if (!orders.call) break;
    const Time began = orders.sends_answers || orders.starts_worker ? Clock::now() : now;
    now = run(orders.call, began);
    was_quick = now - began < quick_handler;
  }
  working_for = outer;
  --running_;
  engine_->expect();
  if (is_closing_) engine_->in_step([&]() TOWPATH_BUS_LOCKED { check_progress(); });
}

Time ServerCore::run(const std::shared_ptr<ServedCall>& call, Time now) {
  if (!start(call, now, true)) return now;
  Answer answer{*this, call, true};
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
  if (window_bytes_ != 0) engine_->in_step([&]() TOWPATH_BUS_LOCKED { call->pipe->grant(); });
  return true;
}

std::optional<Result<Answer>> ServerCore::take() {
  if (engine_->is_inherited()) return Engine::inherited_error();
  for (;;) {
    Lock lock{mutex_};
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
    const Lock lock{mutex_};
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
  const Time started = call->started;
  call->queue_time = started - call->arrived;
  call->answered = Clock::now();
  call->run_time = call->answered - started;
  const Errc dropped = call->dropped;
  if (is_batched) {
    call->is_left_for_worker = true;
  } else {
    submit_answer(call);
  }
  return dropped;
}

void ServerCore::add_answer(Call call) {
  answer_bytes_ += call->reply.view().size();
  answers_.push_back(std::move(call));
  --unanswered_;
}

void ServerCore::submit_answer(Call call) {
  Lock lock{mutex_};
  add_answer(std::move(call));
  const bool may_wait = unanswered_ > 0 && answer_bytes_ < most_batched_answer_bytes;
  if (std::exchange(is_batch_open_, true) && may_wait) return;
  lock.unlock();

  const std::shared_ptr<ServerCore> alive = shared_from_this();  // the step may discharge it
  {
    const Engine::Step step{*engine_};
    batcher_.on_opened(may_wait && !has_left_);
  }
  batcher_.on_sender_resumed(Clock::now());
}

void ServerCore::send_answers() {
  {
    const Lock lock{mutex_};
    sending_.swap(answers_);
    answer_bytes_ = 0;
    is_batch_open_ = false;
    if (workers_ == 0) {
      is_sweep_set_ = false;
      sweep_.cancel();
    }
  }
  if (!sending_.empty()) {
    batcher_.on_sent(sending_.size());
    engine_->note_pipelined(sending_.size());
  }
  for (const Call& call : sending_) callee_.finish(call);
  sending_.clear();
  check_progress();
}

}  // namespace towpath::detail
