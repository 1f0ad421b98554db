// How futures run their work, cancel it, and lend a waiting worker to it.

#include <towpath/runtime/task.hpp>

#include "future_extras.hpp"
#include "pool_core.hpp"

namespace towpath::detail {
namespace {

bool is_on_offer(FutureCore::Step step) noexcept { return step % 2 == 1; }

/// A step in an executor's queue. Destroyed without being run, it fails the future.
class StepJob {
 public:
  StepJob(FutureCore* work, FutureCore::Step step) noexcept : work_{work}, step_{step} {}
  StepJob(StepJob&&) noexcept = default;
  ~StepJob() {
    if (work_) work_->discard_step(step_, Errc::cancelled);
  }
  void operator()() {
    FutureRef { std::move(work_) } -> run_step(step_);
  }

 private:
  FutureRef work_;
  FutureCore::Step step_;
};

}  // namespace

void FutureCore::run_step(Step step) noexcept {
  if (!take_step(step)) return;
  mark_started();
  execute();
}

void FutureCore::discard_step(Step step, Error why) noexcept {
  if (take_step(step)) discard(std::move(why));
}

void FutureCore::post_step(ExecutorCore& executor, Step step, const Wait* room) noexcept {
  if (step_.load() != step) return;
  Job job = StepJob{this, step};
  if (Status posted = executor.post(job, room); !posted) {
    discard_step(step, std::move(posted).error());
  }
}

void FutureCore::schedule(ExecutorCore& executor, const Wait* room) {
  if (executor.records_times()) record_times();
  executor_ = &executor;
  step_.store(1, std::memory_order_release);
  post_step(executor, 1, room);
}

void FutureCore::schedule_after(FutureRef input, AnyExecutor executor) {
  // Once the step is on offer, another thread may finish the work and drop it.
  FutureRef alive{this};
  std::vector<FutureRef> inputs{input};
  std::unique_lock lock{mutex_};
  extras().inputs.swap(inputs);
  executor_ = Access::core(executor).get();
  const Step step = ++step_;
  lock.unlock();
  if (cancel_requested()) input->cancel();
  input->when_ready([alive = std::move(alive), executor = std::move(executor), step] {
    alive->post_step(*Access::core(executor), step, nullptr);
  });
}

void FutureCore::depend_on(std::vector<FutureRef> inputs, bool any) {
  std::vector<FutureRef> replaced = inputs;
  {
    const std::lock_guard lock{mutex_};
    extras().inputs.swap(replaced);
    extras().any_input_will_do = any;
    step_ += 2;
  }
  if (!cancel_requested()) return;
  for (const FutureRef& input : inputs) input->cancel();
}

// A list and not recursion, since a chain of continuations may be any length.
void FutureCore::cancel() noexcept {
  std::vector<FutureRef> pending{FutureRef{this}};
  while (!pending.empty()) {
    const FutureRef next = std::move(pending.back());
    pending.pop_back();
    std::unique_lock lock{next->mutex_};
    if (next->is_resolving() || !next->set(is_cancelled)) continue;
    Job callback = std::move(next->on_cancel_);
    std::stop_source stop{std::nostopstate};
    bool has_inputs = false;
    if (const Extras* const rest = next->extras_) {
      stop = rest->stop;
      has_inputs = !rest->inputs.empty();
      pending.insert(pending.end(), rest->inputs.begin(), rest->inputs.end());
    }
    const Step step = next->step_.load();
    lock.unlock();

    stop.request_stop();
    if (callback) callback();
    if (is_on_offer(step) && !has_inputs) next->discard_step(step, Errc::cancelled);
  }
}

// Runs only what this future needs: any other job might want a lock that the waiter holds.
void FutureCore::assist(const Wait& wait, bool may_block) {
  std::optional<Step> seen;
  while (!ready()) {
    std::unique_lock lock{mutex_};
    const Step step = step_.load();
    if (std::exchange(seen, step) == step) return;
    const bool is_ours = executor_ == PoolCore::current();
    const bool any = extras_ != nullptr && extras_->any_input_will_do;
    const auto inputs = extras_ != nullptr ? extras_->inputs : std::vector<FutureRef>{};
    lock.unlock();

    for (const FutureRef& input : inputs) {
      if (ready()) return;
      input->assist(wait, may_block && !any);
      if (any || input->ready()) continue;
      if (!may_block || input->sleep(wait.deadline(), wait.stop_token()) != Errc::ok) return;
    }
    if (is_ours && is_on_offer(step)) run_step(step);
  }
}

void resume_after(const FutureRef& input, Job resume) {
  input->when_ready([resume = std::move(resume)]() mutable {
    const Status posted = post_unbounded(default_executor(), std::move(resume));
    if (!posted) report_error(posted.error());
  });
}

}  // namespace towpath::detail
