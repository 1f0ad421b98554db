#include <towpath/runtime/detail/drain_core.hpp>

#include "thread.hpp"

namespace towpath::detail {

std::atomic<std::uint32_t> slice_tick{0};

namespace {

constexpr auto time_slice = std::chrono::milliseconds{4};
/// A lane reads the clock after this many items before it turns to the tick, so that a trickle of
/// messages never starts the timer.
constexpr unsigned clock_looks = 16;

/// Returns the current tick, and sees to it that another follows.
std::uint32_t request_tick() {
  // Holds the fork generation plus one while a tick is on its way: a child inherits no timers.
  static std::atomic<std::uint32_t> requested{0};
  const std::uint32_t tick = slice_tick.load();
  if (const std::uint32_t mark = fork_generation() + 1; requested.exchange(mark) != mark) {
    call_at(Clock::now() + time_slice, [] {
      requested = 0;
      ++slice_tick;
    });
  }
  return tick;
}

Error executor_gone() {
  return {Errc::closed, "the drain's executor shut down before its source ended"};
}

}  // namespace

/// A lane in an executor's queue. If it is dropped, the lane winds up on the service thread, since
/// the dropping thread may be the source's own.
class DrainCore::Turn {
 public:
  Turn(std::shared_ptr<DrainCore> drain, DrainLane& lane) noexcept
      : drain_{std::move(drain)}, lane_{&lane} {}
  Turn(Turn&&) noexcept = default;
  ~Turn() {
    if (!drain_) return;
    post_service([drain = std::move(drain_), lane = lane_] {
      drain->stop(executor_gone(), true);
      drain->run(*lane);
    });
  }
  void operator()() { std::exchange(drain_, nullptr)->run(*lane_); }

 private:
  std::shared_ptr<DrainCore> drain_;
  DrainLane* lane_;
};

void DrainCore::OnShutdown::operator()() const noexcept {
  const std::shared_ptr<DrainCore> alive = drain->weak_from_this().lock();
  if (!alive) return;
  if (may_finish) {
    const std::lock_guard lock{alive->mutex_};
    if (alive->finished_ || alive->is_sealed()) return;
  }
  alive->stop(executor_gone(), true);
}

Future<void> DrainCore::start(Signal& readable) {
  DrainLane& scout = add_scout();
  static_cast<void>(claim());
  entry_.waiter = this;
  readable_ = &readable;
  readable.add_standing(entry_);
  self_ = shared_from_this();
  on_cancel(promise_, [self = self_] { self->stop(Errc::cancelled, true); });
  on_closing_.emplace(Access::core(executor_)->closing(), OnShutdown{this, true});
  on_cancelling_.emplace(Access::core(executor_)->cancelling(), OnShutdown{this, false});
  post(scout);
  return promise_.future();
}

void DrainCore::post(DrainLane& lane) noexcept {
  static_cast<void>(post_unbounded(executor_, Turn{shared_from_this(), lane}));
}

DrainLane& DrainCore::add_scout() {
  if (spare_.empty()) spare_.push_back(lanes_.emplace_back(make_lane()).get());
  scout_ = spare_.back();
  spare_.pop_back();
  scout_->is_scout = true;
  return *scout_;
}

bool DrainCore::listen(Signal::Key key) noexcept {
  rearm();
  return readable_->is_current(key) || !claim();  // if a notifier has won, it posts the scout
}

void DrainCore::wake() noexcept {
  const std::shared_ptr<DrainCore> alive = shared_from_this();
  post(*scout_);
}

void DrainCore::pass_watch(DrainLane& lane) {
  lane.is_scout = false;
  std::optional<Signal::Key> key;
  if (concurrency_ > 1) {
    key = readable_->prepare();
    if (has_more()) key.reset();
  }
  std::unique_lock lock{mutex_};
  scout_ = nullptr;
  if (stopping_ || ended_ || lanes_.size() - spare_.size() == concurrency_) return;
  DrainLane& scout = add_scout();
  if (key && listen(*key)) return;
  lock.unlock();
  post(scout);
}

bool DrainCore::renew_slice(DrainLane& lane) {
  if (stopping_) return false;
  if (const Time now = Clock::now(); now >= lane.slice_end) {
    if (Access::core(executor_)->has_backlog()) return false;
    lane.slice_end = now + time_slice;
  }
  if (lane.looks < clock_looks) {
    ++lane.looks;
  } else {
    lane.tick = request_tick();
  }
  return true;
}

void DrainCore::run(DrainLane& lane) {
  lane.slice_end = Clock::now() + time_slice;
  lane.looks = 0;
  lane.tick = slice_tick.load() - 1;
  bool found_nothing = false;
  for (bool is_first = true;; is_first = false) {
    while (lane.phase != DrainLane::Phase::free) {
      if (lane.awaited && !lane.awaited->ready()) return suspend(lane);
      work_on_tickets(lane);
    }
    if (stopping_) {
      retire(lane, Poll::ended, std::nullopt);
      return;
    }
    if (!is_first && !may_continue(lane) && !renew_slice(lane)) return post(lane);

    // Preparing makes the source's next notice dearer, so it waits until the lane may need it.
    std::optional<Signal::Key> key;
    if (lane.is_scout || found_nothing) key = readable_->prepare();
    const Poll poll = advance(lane);
    found_nothing = poll != Poll::ready;
    if (found_nothing && retire(lane, poll, key)) return;
  }
}

void DrainCore::work_on_tickets(DrainLane& lane) {
  const FutureRef awaited = std::move(lane.awaited);
  if (awaited) {
    const std::lock_guard lock{mutex_};
    lane.suspended_on = {};
  }
  if (lane.phase == DrainLane::Phase::attempted) {
    if (awaited) lane.status = awaited->status();
    const std::optional<Duration> delay = settle(lane);
    lane.phase = delay ? DrainLane::Phase::due : DrainLane::Phase::free;
    if (!delay) return;
    // Never zero, so that even endless retries give up the thread.
    const Future<void> back_off = sleep_async(std::max(*delay, Duration{1}));
    lane.awaited = FutureRef{Access::core(back_off)};
  } else if (stopping_) {
    give_back(lane);
    lane.phase = DrainLane::Phase::free;
  } else {
    attempt(lane);
    lane.phase = DrainLane::Phase::attempted;
  }
}

void DrainCore::suspend(DrainLane& lane) {
  const FutureRef awaited = lane.awaited;
  std::unique_lock lock{mutex_};
  lane.suspended_on = awaited;
  lane.is_backing_off = lane.phase == DrainLane::Phase::due;
  const bool cut_short = interrupting_ || (stopping_ && lane.is_backing_off);
  lock.unlock();
  if (cut_short) awaited->cancel();
  awaited->when_ready([self = shared_from_this(), &lane] { self->post(lane); });
}

// False if the lane must look again first.
bool DrainCore::retire(DrainLane& lane, Poll poll, std::optional<Signal::Key> key) {
  std::unique_lock lock{mutex_};
  if (poll == Poll::ended) ended_ = true;
  if (lane.is_scout || scout_ == nullptr) {
    if (!stopping_ && !ended_) {
      if (!key) return false;
      lane.is_scout = true;
      scout_ = &lane;
      return listen(*key);
    }
    scout_ = nullptr;
  }
  lane.is_scout = false;
  spare_.push_back(&lane);
  finish_if_done(lock);
  return true;
}

void DrainCore::stop(Error why, bool interrupt_handlers) noexcept {
  std::vector<FutureRef> waits;
  std::unique_lock lock{mutex_};
  if (finished_) return;
  if (!stopping_.exchange(true)) failure_ = std::move(why);
  interrupting_ = interrupting_ || interrupt_handlers;
  for (const std::unique_ptr<DrainLane>& lane : lanes_) {
    if (lane->suspended_on && (interrupting_ || lane->is_backing_off)) {
      waits.push_back(lane->suspended_on);
    }
  }
  finish_if_done(lock);
  for (const FutureRef& wait : waits) wait->cancel();
}

// Unlocks.
void DrainCore::finish_if_done(std::unique_lock<std::mutex>& lock) noexcept {
  const bool is_over = stopping_ || ended_;
  // If a notifier has the claim, the scout that it is about to start will come back here.
  if (is_over && claim()) spare_.push_back(std::exchange(scout_, nullptr));
  if (!is_over || spare_.size() != lanes_.size()) return lock.unlock();
  finished_ = true;
  const std::shared_ptr<DrainCore> alive = std::move(self_);
  lock.unlock();
  readable_->remove_standing(entry_);
  const Status outcome = dismantle(!stopping_);
  promise_.set_result(stopping_ ? failure_ : outcome);
}

}  // namespace towpath::detail
