// A server's life. How its calls are run is in server_workers.cpp.
#include "handles/calls/server_core.hpp"

#include <functional>

namespace towpath::detail {
namespace {

std::size_t concurrency_of(const ServerOptions& options,
                           const std::optional<AnyExecutor>& executor) {
  if (options.run_inline) return 1;
  if (options.concurrency != 0) return options.concurrency;
  return executor ? executor->concurrency() : 1;
}

}  // namespace

ServerCore::ServerCore(std::shared_ptr<Engine> engine, std::string method,
                       protocol::Signature signature, const ServerOptions& options,
                       std::optional<AnyExecutor>& executor, CallHandler& handler)
    : engine_{std::move(engine)},
      options_{options},
      executor_{std::move(executor)},
      handler_{std::move(handler)},
      has_stream_{signature.has_stream()},
      window_bytes_{signature.streams_requests ? options.stream_window_bytes : 0},
      concurrency_{concurrency_of(options, executor_)},
      batcher_{engine_->node().timers(), std::bind_front(&ServerCore::send_answers, this),
               &engine_->held_batches()},
      callee_{engine_->callees(),   *this,   std::move(method),
              std::move(signature), options, concurrency_},
      dispatch_{engine_->node().timers(), std::bind_front(&ServerCore::dispatch, this)},
      sweep_{engine_->node().timers(), std::bind_front(&ServerCore::sweep, this)} {}

void ServerCore::open() {
  engine_->enlist(shared_from_this());
  if (options_.run_inline) engine_->reader_role().reserve(1);
  callee_.open();
}

MethodStats ServerCore::stats() const {
  engine_->require_own_process();
  return engine_->look([&]() TOWPATH_BUS_LOCKED { return callee_.stats(); });
}

void ServerCore::add_stats(Stats& stats) const { stats.methods.push_back(callee_.stats()); }

ServerCore::Call ServerCore::make_call() {
  auto call = make_in_slot<ServedCall>();
  if (has_stream_) {
    call->shared_pipe = std::make_shared<SharedPipe>(*engine_, window_bytes_);
    call->pipe = {call->shared_pipe, &call->shared_pipe->pipe};
  }
  return call;
}

void ServerCore::on_call(Call call) {
  dispatch_.request();
  arrived_.push_back(std::move(call));
}

void ServerCore::on_dropped(const Call& call) {
  stop(call);
  if (is_closing_) engine_->notify(changed_);
}

protocol::Callee::Calls ServerCore::take_back(const protocol::Peer& caller) {
  protocol::Callee::Calls taken;
  const auto take_from = [&](auto& calls) {
    for (Call& call : calls) {
      if (call->peer.get() == &caller && call->dropped == Errc::ok)
        taken.push_back(std::move(call));
    }
    return std::erase(calls, nullptr);
  };
  const Lock lock{mutex_};
  unanswered_ -= take_from(queue_);
  take_from(arrived_);
  return taken;
}

void ServerCore::stop(const Call& call) {
  if (!static_cast<ServedCall&>(*call).mark_stopped()) return;
  engine_->callbacks().post([call] { static_cast<ServedCall&>(*call).tell_of_stop(); });
}

std::shared_ptr<void> ServerCore::count_coroutine() {
  ++coroutines_;
  return {this, [self = shared_from_this()](void* /*core*/) {
            --self->coroutines_;
            self->changed_->notify_all();
          }};
}

// Closing

void ServerCore::close_intake(bool declines_queue) {
  callee_.withdraw();
  is_closing_ = true;
  if (declines_queue) {
    callee_.unpark_all();
    const Lock lock{mutex_};
    unanswered_ -= queue_.size();
    std::ranges::move(arrived_, std::back_inserter(queue_));
    arrived_.clear();
    for (Call& call : queue_) {
      call->ending = protocol::Ending::declined;
      answers_.push_back(std::move(call));
    }
    queue_.clear();
  }
  dispatch();
  send_answers();
}

void ServerCore::check_progress() {
  if (!is_closing_) return;
  engine_->notify(changed_);
  if (callee_.pending() == 0 && running_ == 0) withdraw();
}

// Queued calls have nobody to run them if there is no handler, or if the closer is their worker.
void ServerCore::stop_intake() { close_intake(!executor_ || is_own_thread()); }

bool ServerCore::is_running(std::thread::id /*closer*/) const {
  return running_ > (is_own_thread() ? 1U : 0U);
}

bool ServerCore::holds_work(std::thread::id /*closer*/) const {
  return callee_.awaited() > (is_own_thread() ? 1U : 0U);
}

// A reply still counts if it comes.
void ServerCore::unblock() {
  close_intake(true);
  for (const Call& call : callee_.awaited_calls()) {
    if (call->pipe) call->pipe->end(Error{Errc::cancelled, "the server is closing"});
    stop(call);
  }
}

void ServerCore::withdraw() {
  if (std::exchange(has_left_, true)) return;
  close_intake(true);
  callee_.close();
  sweep_.cancel();
  batcher_.cancel();
  if (options_.run_inline) engine_->reader_role().reserve(-1);
  engine_->discharge(*this);
}

void ServerCore::begin_close() {
  if (engine_->is_inherited()) return;
  const Engine::Step step{*engine_};
  close_intake(!executor_);
}

std::optional<Status> ServerCore::closed() const {
  if (engine_->is_inherited()) return Status{Engine::inherited_error()};
  if (is_own_thread()) return Status{};
  const bool is_done = engine_->look([&]() TOWPATH_BUS_LOCKED { return callee_.awaited() == 0; });
  return is_done && running_ == 0 ? std::optional{Status{}} : std::nullopt;
}

void ServerCore::close_lingering() {
  begin_close();
  if (!executor_ || engine_->is_inherited() || is_own_thread()) return;
  const auto await_that = [&](const Wait& wait, auto holds) {
    return await(*changed_, wait, [&] { return holds() ? std::optional{Status{}} : std::nullopt; })
        .has_value();
  };
  if (await_that(engine_->linger(), [&] { return closed() && coroutines_ == 0; })) return;
  engine_->in_step([&]() TOWPATH_BUS_LOCKED { unblock(); });
  await_that({}, [&] { return running_ == 0; });
  // Bounded, since this may be one of those coroutines, or hold the thread that they need.
  await_that(engine_->linger(), [&] { return coroutines_ == 0; });
  engine_->in_step([&]() TOWPATH_BUS_LOCKED { withdraw(); });
}

}  // namespace towpath::detail
