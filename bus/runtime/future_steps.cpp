// How futures run their work, cancel it, and lend a waiting worker to it.

#include <algorithm>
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
  Lock lock{mutex_};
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
    const Lock lock{mutex_};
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
    Lock lock{next->mutex_};
    if (next->is_resolving() || !next->set(is_cancelled)) continue;
    Job callback = next->take_cancel_callback();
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
    next->on_cancelled();
    if (is_on_offer(step) && !has_inputs) next->discard_step(step, Errc::cancelled);
  }
}

// Walks what this future needs, depth first, and runs each step that belongs to this pool. It runs
// nothing else: any other job might want a lock that the waiter holds.
void FutureCore::assist(Time deadline, const std::stop_token& stop) {
  struct Visit {
    FutureRef future;
    bool is_needed;  // false under a race, which another input may win
    std::optional<Step> step = {};
    bool is_ours = false;
    bool any_input_will_do = false;
    std::vector<FutureRef> inputs = {};
    std::size_t visited = 0;
  };
  std::vector<Visit> path;
  path.push_back({FutureRef{this}, true});
  while (!path.empty() && !ready()) {
    Visit& visit = path.back();
    const FutureRef& future = visit.future;
    if (future->ready()) {
      path.pop_back();
      continue;
    }
    if (visit.visited < visit.inputs.size()) {
      path.push_back({visit.inputs[visit.visited++], visit.is_needed && !visit.any_input_will_do});
      continue;
    }
    if (visit.is_ours && is_on_offer(*visit.step) &&
        std::ranges::all_of(visit.inputs, [](const FutureRef& input) { return input->ready(); })) {
      future->run_step(*visit.step);
      if (future->ready()) continue;
    }

    Lock lock{future->mutex_};
    if (const Step step = future->step_.load(); std::exchange(visit.step, step) != step) {
      const Extras* const rest = future->extras_;
      visit.is_ours = future->executor_ == PoolCore::current();
      visit.any_input_will_do = rest != nullptr && rest->any_input_will_do;
      const auto stale =
          std::exchange(visit.inputs, rest != nullptr ? rest->inputs : std::vector<FutureRef>{});
      visit.visited = 0;
      lock.unlock();
      continue;
    }
    lock.unlock();
    if (visit.is_needed && future->sleep(deadline, stop) != Errc::ok) return;
    path.pop_back();
  }
}

void report_unstarted_task() noexcept {
  if (std::uncaught_exceptions() != 0) return;
  report_error({Errc::abandoned,
                "a Task was dropped before it started, so its body never ran; await it, or give it "
                "to spawn"});
}

void follow_posted(const FutureRef& work, std::shared_ptr<void> held) {
  work->when_ready([work, held = std::move(held)] {
    if (const Status ended = work->status(); !ended) report_error(ended.error());
  });
}

void resume_after(const FutureRef& input, Job resume) {
  input->when_ready([resume = std::move(resume)]() mutable {
    const Status posted = post_unbounded(default_executor(), std::move(resume));
    if (!posted) report_error(posted.error());
  });
}

}  // namespace towpath::detail
