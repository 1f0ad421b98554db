#include <towpath/runtime/detail/signal.hpp>

#include "poll_source.hpp"
#include "thread.hpp"

namespace towpath::detail {
namespace {

/// A wait for a signal that holds no thread. All but `wake` runs on the service thread.
class AsyncRetry final : public Waiter, public std::enable_shared_from_this<AsyncRetry> {
 public:
  AsyncRetry(std::shared_ptr<Signal> signal, FutureRef future, Function<bool()> attempt)
      : signal_{std::move(signal)}, future_{std::move(future)}, attempt_{std::move(attempt)} {}

  void step() {
    while (attempt_) {
      const Signal::Key key = signal_->prepare();
      if (future_->cancel_requested()) return end(Errc::cancelled);
      const Result<bool> done = capture(attempt_);
      if (!done) return end(done.error());
      if (*done) {
        attempt_ = nullptr;
        return;
      }
      rearm();
      entry_ = {.waiter = this};
      while_listed_ = shared_from_this();
      if (signal_->add(entry_, key)) return;
      while_listed_.reset();
    }
  }

  void end(Error why) {
    if (!attempt_) return;
    if (claim()) {
      signal_->remove(entry_);
      while_listed_.reset();
    }
    attempt_ = nullptr;
    future_->fail(std::move(why));
  }

 private:
  void wake() noexcept override {
    post_service([self = std::move(while_listed_)] { self->step(); });
  }

  std::shared_ptr<Signal> signal_;
  FutureRef future_;
  Function<bool()> attempt_;  // empty once over
  Entry entry_;
  std::shared_ptr<AsyncRetry> while_listed_;
};

}  // namespace

bool Signal::add(Entry& entry, Key key) noexcept {
  const Lock lock{mutex_};
  if (!is_current(key)) return false;
  waiters_.push_back(entry);
  return true;
}

void Signal::remove(Entry& entry) noexcept {
  const Lock lock{mutex_};
  waiters_.remove(entry);
}

void Signal::add_standing(Entry& entry) {
  const Lock lock{mutex_};
  standing_.push_back(&entry);
}

void Signal::remove_standing(Entry& entry) noexcept {
  const Lock lock{mutex_};
  std::erase(standing_, &entry);
}

void Signal::wake_all() noexcept {
  Lock lock{mutex_};
  if ((state_.load() & armed) == 0) return;
  state_.fetch_add(1);
  Entry* chain = waiters_.claim_all();
  for (Entry* const entry : standing_) {
    if (entry->waiter->claim()) entry->next = std::exchange(chain, entry);
  }
  lock.unlock();
  wake_chain(chain);
}

Errc retry(Signal& signal, const Wait& wait, Function<bool()> attempt) {
  if (wait.stop_token().stop_requested()) return Errc::cancelled;
  if (wait.is_try()) return Errc::timed_out;
  const Time deadline = wait.deadline();
  for (;;) {
    const Signal::Key key = signal.prepare();
    take_expectation();  // only the attempt's own counts
    if (attempt()) return Errc::ok;
    // Checked here too, or a stream of notices could keep the wait from ending.
    if (wait.stop_token().stop_requested()) return Errc::cancelled;
    if (deadline != Time::max() && Clock::now() >= deadline) return Errc::timed_out;

    Sleeper sleeper{take_expectation()};
    Entry entry{.waiter = &sleeper};
    if (!signal.add(entry, key)) continue;
    if (const Errc ended = sleeper.sleep(deadline, wait.stop_token()); ended != Errc::ok) {
      signal.remove(entry);
      return ended;
    }
    if (attempt()) return Errc::ok;
  }
}

void retry_async(std::shared_ptr<Signal> signal, const Wait& wait, FutureRef future,
                 Function<bool()> attempt) {
  if (wait.stop_token().stop_requested() || wait.is_try()) {
    future->fail(wait.stop_token().stop_requested() ? Errc::cancelled : Errc::timed_out);
    return;
  }
  const auto retry = std::make_shared<AsyncRetry>(std::move(signal), future, std::move(attempt));
  post_service([retry] { retry->step(); });
  future->interrupt_on(wait,
                       [retry](Errc why) { post_service([retry, why] { retry->end(why); }); });
}

}  // namespace towpath::detail
