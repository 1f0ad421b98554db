#include <towpath/runtime/future.hpp>

#include "future_extras.hpp"
#include "poll_source.hpp"
#include "pool_core.hpp"
#include "spin.hpp"
#include "thread.hpp"

namespace towpath::detail {
namespace {

class ReadyCallback final : public Waiter {
 public:
  explicit ReadyCallback(Job callback) noexcept : callback_{std::move(callback)} {}
  void wake() noexcept override {
    callback_();
    delete this;
  }

  Entry entry{.waiter = this};

 private:
  Job callback_;
};

/// Waking may resolve another future, and so on down a chain of any length. Past a modest depth the
/// rest is left for the outermost call, so that the stack stays small.
void wake_without_overflow(Entry* chain) noexcept {
  constexpr unsigned deepest = 32;
  thread_local unsigned depth = 0;
  thread_local Entry* deferred = nullptr;
  if (chain == nullptr) return;
  if (depth == deepest) {
    Entry* last = chain;
    while (last->next != nullptr) last = last->next;
    last->next = std::exchange(deferred, chain);
    return;
  }
  ++depth;
  wake_chain(chain);
  while (depth == 1 && deferred != nullptr) wake_chain(std::exchange(deferred, nullptr));
  --depth;
}

}  // namespace

Error empty_future() {
  return {Errc::invalid_argument, "this future or task is empty: it was moved from, or never set"};
}

Error FutureCore::already_taken() {
  return {Errc::invalid_argument,
          "this future's value was moved to an earlier reader; read it once, or share it by "
          "std::shared_ptr"};
}

FutureCore::~FutureCore() {
  if (extras_ == nullptr) return;
  if (extras_->exception && !has(is_read)) report_error(*extras_->exception, extras_->error_hook);
  if (extras_->bound.joinable()) extras_->bound.detach();
  delete extras_;
}

void FutureCore::destroy() noexcept { delete this; }

void FutureCore::release_returnable() noexcept {
  // The reader becomes a keeper, which holds this for the cancel.
  const bool was_last = references_.fetch_sub(reader - keeper) < 2 * reader;
  if (was_last && !is_resolving()) cancel();
  if (references_.fetch_sub(keeper) == keeper) destroy();
}

FutureCore::Extras& FutureCore::extras() {
  set(is_watched);
  if (extras_ == nullptr) extras_ = new Extras;
  return *extras_;
}

void FutureCore::note_failure(const Error& error) noexcept {
  if (!error.exception()) return;
  const Lock lock{mutex_};
  extras().exception = error;
  extras().error_hook = local_error_hook();
}

// Whoever adds something under the mutex sets `is_watched` before looking at `is_ready`.
void FutureCore::publish() noexcept {
  std::uint32_t flags = flags_.load();
  while ((flags & is_watched) == 0) {
    if (flags_.compare_exchange_weak(flags, flags | is_ready)) return;
  }
  const FutureRef alive{this};
  std::vector<FutureRef> inputs;
  Lock lock{mutex_};
  const Job unneeded = take_cancel_callback();
  if (extras_ != nullptr) inputs.swap(extras_->inputs);
  if (has(is_timed)) extras_->times.finished = Clock::now();
  set(is_ready);
  Entry* const chain = waiters_.claim_all();
  lock.unlock();
  wake_without_overflow(chain);
}

bool FutureCore::add(Entry& entry) noexcept {
  const Lock lock{mutex_};
  if ((flags_.fetch_or(is_watched) & is_ready) != 0) return false;
  waiters_.push_back(entry);
  return true;
}

void FutureCore::remove(Entry& entry) noexcept {
  const Lock lock{mutex_};
  waiters_.remove(entry);
}

void FutureCore::when_ready(Job callback) {
  if (ready()) return callback();
  auto* const waiter = new ReadyCallback{std::move(callback)};
  if (!add(waiter->entry)) waiter->wake();
}

Errc FutureCore::wait_slowly(const Wait& wait) {
  const FutureRef alive{this};
  if (!ready()) {
    if (wait.stop_token().stop_requested()) return Errc::cancelled;
    if (wait.is_try()) return Errc::timed_out;
    const Time deadline = wait.deadline();
    if (const PoolCore* const pool = PoolCore::current()) {
      // Work run here cannot be left when the wait ends, so a free worker gets the first chance.
      constexpr auto head_start = std::chrono::milliseconds{50};
      if ((deadline != Time::max() || wait.stop_token().stop_possible()) && pool->has_idle()) {
        const Errc ended = sleep(std::min(deadline, Clock::now() + head_start), wait.stop_token());
        if (ended == Errc::cancelled) return ended;
      }
      if (Clock::now() < deadline) assist(deadline, wait.stop_token());
    }
    if (const Errc ended = sleep(deadline, wait.stop_token()); ended != Errc::ok) return ended;
  }
  if (has(has_thread)) join_bound_thread();
  return Errc::ok;
}

Errc FutureCore::sleep(Time deadline, const std::stop_token& stop) {
  for (Spin spin; !ready();) {
    if (!has(is_remote) && spin.again()) continue;
    Sleeper sleeper{has(is_remote) ? last_expectation() : std::weak_ptr<PollSource>{}};
    Entry entry{.waiter = &sleeper};
    if (!add(entry)) break;
    const Errc ended = sleeper.sleep(deadline, stop);
    if (ended != Errc::ok) remove(entry);
    return ended;
  }
  return Errc::ok;
}

Job* FutureCore::cancel_callback(bool needed) {
  return needed || extras_ != nullptr ? &extras().on_cancel : nullptr;
}

Job FutureCore::take_cancel_callback() {
  Job* const callback = cancel_callback(false);
  return callback != nullptr ? std::move(*callback) : Job{};
}

void FutureCore::on_cancel(Job callback) {
  {
    const Lock lock{mutex_};
    const std::uint32_t flags = flags_.fetch_or(is_watched);
    if ((flags & is_ready) != 0) return;
    if ((flags & is_cancelled) == 0) return std::swap(*cancel_callback(true), callback);
  }
  callback();
}

std::stop_token FutureCore::stop_token() {
  const Lock lock{mutex_};
  std::stop_source& stop = extras().stop;
  if (!stop.stop_possible()) {
    stop = {};
    if (cancel_requested()) stop.request_stop();  // no callback can be registered yet
  }
  return stop.get_token();
}

void FutureCore::interrupt_on(const Wait& wait, Function<void(Errc)> interrupt) {
  if (ready()) return;
  const auto shared = std::make_shared<Function<void(Errc)>>(std::move(interrupt));
  const auto cancelled = [shared] { (*shared)(Errc::cancelled); };
  on_cancel(cancelled);
  if (wait.stop_token().stop_possible()) {
    // The call is made on a copy, because it may destroy the callback that it is made from.
    auto on_stop = [cancelled] { decltype(cancelled){cancelled}(); };
    using Link = std::stop_callback<decltype(on_stop)>;
    when_ready([link = std::make_unique<Link>(wait.stop_token(), on_stop)] {});
  }
  if (wait.is_try()) return (*shared)(Errc::timed_out);
  if (const Time deadline = wait.deadline(); deadline != Time::max()) {
    TimedJob timer = call_at(deadline, [shared] { (*shared)(Errc::timed_out); });
    when_ready([timer]() mutable { timer.cancel(); });
  }
}

bool FutureCore::on_finish(Function<Status()> hook) {
  const Lock lock{mutex_};
  Extras& rest = extras();
  if ((flags_.fetch_or(has_hook) & (has_hook | is_claimed)) != 0) return false;
  rest.finish_hook = std::move(hook);
  return true;
}

Status FutureCore::run_finish_hook() noexcept {
  Lock lock{mutex_};
  Function<Status()> hook = std::move(extras_->finish_hook);
  lock.unlock();
  return hook ? capture(hook) : Status{};
}

void FutureCore::bind(std::thread thread) {
  const Lock lock{mutex_};
  if (has(has_thread)) {
    if (thread.joinable()) thread.detach();
    throw Exception{Errc::already_exists, "a thread is already bound to this future"};
  }
  extras().bound_id = thread.get_id();
  extras().bound = std::move(thread);
  set(has_thread);
}

void FutureCore::join_bound_thread() {
  if (extras_->bound_id == std::this_thread::get_id()) return;
  const Lock lock{extras_->joining};
  if (extras_->bound.joinable()) extras_->bound.join();
}

void FutureCore::record_times() {
  const Lock lock{mutex_};
  extras().times.queued = Clock::now();
  set(is_timed);
}

void FutureCore::mark_started() {
  if (!has(is_timed)) return;
  const Lock lock{mutex_};
  if (!extras_->times.started) extras_->times.started = Clock::now();
}

FutureTimes FutureCore::times() {
  const Lock lock{mutex_};
  return extras_ != nullptr ? extras_->times : FutureTimes{};
}

}  // namespace towpath::detail
