#include "runtime/support.hpp"

namespace towpath::test {
namespace {

Task<int> constant(int value) { co_return value; }
Task<int> relay(Future<int> future) { co_return co_await std::move(future); }

Task<int> sum_of_constants(int count) {
  int sum = 0;
  for (int i = 0; i < count; ++i) sum += (co_await constant(1)).value();
  co_return sum;
}

Task<Box> boxed_later(int value) {
  (co_await sleep_async(1ms)).or_throw();
  co_return std::make_unique<int>(value);
}

Task<int> unboxed(int value) { co_return *(co_await boxed_later(value)).value(); }

Task<Status> forward_all(Receiver<int> in, Sender<int> out) {
  while (const Result<int> value = co_await in.receive_async()) {
    if (Status sent = co_await out.send_async(*value); !sent) co_return sent;
  }
  out.close();
  co_return {};
}

Task<> throws() {
  (co_await sleep_async(0s)).or_throw();
  throw std::out_of_range{"in a task"};
}

Task<Errc> sleeps_for_ever(std::latch& started) {
  started.count_down();
  const Status first = co_await sleep_async({});
  const Status second = co_await sleep_async({});
  const std::stop_token stop = co_await task_stop_token();
  EXPECT_TRUE(stop.stop_requested());
  EXPECT_EQ(first.code(), second.code());
  co_return Result<Errc>{std::in_place, second.code()};
}

Task<Errc> parent_of_sleeper(std::latch& started) { co_return co_await sleeps_for_ever(started); }

Task<> holds(std::shared_ptr<int> /*held*/) { (co_await sleep_async({})).or_throw(); }

Task<int> counted_receive(Channel<int> channel, std::latch& waiting) {
  Future<int> value = channel.receive_async();
  waiting.count_down();
  co_return co_await std::move(value);
}

TEST(Task, AwaitsTasksTimersAndFutures) {
  const ThreadPool pool{2};
  EXPECT_EQ(pool.spawn(unboxed(3)).get(), 3);
  EXPECT_EQ(pool.spawn(relay(ready_future<int>(Errc::corrupt))).result().code(), Errc::corrupt);
  EXPECT_EQ(pool.spawn(relay({})).result().code(), Errc::invalid_argument);
  EXPECT_THROW(pool.spawn(throws()).get(), std::out_of_range);
}

TEST(Task, LoopOfReadyTasksNeedsNoDeepStack) {
  EXPECT_EQ(compute_pool().spawn(sum_of_constants(100'000)).get(), 100'000);
}

TEST(Task, SubmittedLambdaKeepsItsCaptures) {
  const auto future = async([box = std::make_unique<int>(4)]() -> Task<int> {
    (co_await sleep_async(1ms)).or_throw();
    co_return *box;
  });
  EXPECT_EQ(future.get(), 4);
}

TEST(Task, ResumesOnItsOwnExecutor) {
  ManualLoop loop;
  const Promise<int> promise;
  const auto future = spawn(loop, relay(promise.future()));
  EXPECT_EQ(loop.run_queued(), 1);
  promise.set_value(5);
  EXPECT_FALSE(future.ready());
  EXPECT_EQ(loop.run_queued(), 1);
  EXPECT_EQ(future.get(0s), 5);
}

TEST(Task, PipelineOfChannelsRunsOnOneThread) {
  const ThreadPool pool{1};
  const Channel<int> first = filled(500);
  const Channel<int> middle;
  const Channel<int> last{500};
  first.close();
  when_all(pool.spawn(forward_all(first, middle)), pool.spawn(forward_all(middle, last))).get();
  EXPECT_EQ(held(last), range(0, 500));
}

TEST(Task, WorkerMayWaitForOneOnItsOwnThread) {
  const ThreadPool pool{1};
  EXPECT_EQ(pool.submit([&] { return pool.spawn(unboxed(6)).get(); }).get(), 6);
}

TEST(Task, CancelReachesWhatAChildAwaitsThenAndLater) {
  std::latch started{1};
  const auto future = compute_pool().spawn(parent_of_sleeper(started));
  started.wait();
  future.cancel();
  EXPECT_EQ(future.get(), Errc::cancelled);
}

TEST(Task, CancelledBeforeItStartsNeverRuns) {
  ManualLoop loop;
  const auto held = std::make_shared<int>();
  const auto future = spawn(loop, holds(held));
  future.cancel();
  EXPECT_EQ(future.result(0s).code(), Errc::cancelled);
  EXPECT_EQ(held.use_count(), 1);
}

TEST(Task, SuspendedOneEndsWithItsPool) {
  const auto held = std::make_shared<int>();
  const auto future = ThreadPool{1}.spawn(holds(held));
  EXPECT_EQ(future.result(0s).code(), Errc::closed);
  EXPECT_EQ(held.use_count(), 1);
}

TEST(Task, HundredThousandWaitOnTwoThreads) {
  constexpr int count = 100'000;
  std::latch waiting{count};
  const ThreadPool pool{2};
  const Channel<int> channel;
  std::vector<Future<int>> tasks(count);
  for (auto& task : tasks) task = pool.spawn(counted_receive(channel, waiting));
  waiting.wait();
  for (int i = 0; i < count; ++i) ASSERT_TRUE(channel.send(i, 0s));
  std::int64_t sum = 0;
  for (const auto& task : tasks) sum += task.get();
  EXPECT_EQ(sum, std::int64_t{count} * (count - 1) / 2);
}

TEST(Task, APostedCoroutineRunsWithItsCapturesAlive) {
  const ThreadPool pool{1};
  for (const bool is_erased : {false, true}) {
    const Promise<void> go_on;
    const Channel<int> seen{2};
    auto coroutine = [held = std::make_unique<int>(7), gate = go_on.future(), seen]() -> Task<> {
      seen.send(0).or_throw();
      (co_await gate).or_throw();
      seen.send(*held).or_throw();
    };
    (is_erased ? AnyExecutor{pool}.post(std::move(coroutine)) : pool.post(std::move(coroutine)))
        .or_throw();
    EXPECT_EQ(seen.receive().value(), 0);
    pool.submit([] {}).get();  // the posted job has returned
    go_on.set_value();
    EXPECT_EQ(seen.receive().value(), 7);
  }
}

TEST(Task, WhatAPostedFunctionFailsWithGoesToTheHookOnce) {
  const HookLog log;
  ThreadPool pool{{.threads = 1, .on_error = log.hook()}};
  pool.post(throws).or_throw();
  EXPECT_EQ(log.messages.receive().value(), "in a task");
  pool.post([]() -> Task<Status> { co_return Error{Errc::failed, "returned later"}; }).or_throw();
  EXPECT_EQ(log.messages.receive().value(), "returned later");
  pool.post([]() -> Status { return Error{Errc::failed, "returned"}; }).or_throw();
  EXPECT_EQ(log.messages.receive().value(), "returned");
  pool.post([] { return constant(1); }).or_throw();
  pool.shutdown().or_throw();
  EXPECT_EQ(log.messages.size(), 0);
}

TEST(Task, OneThatACallbackDropsIsReported) {
  const HookLog log;
  const ThreadPool pool{{.threads = 1, .on_error = log.hook()}};
  pool.submit(std::function<void()>{[] { return constant(1); }}).get();
  EXPECT_TRUE(log.messages.receive(0s).value().starts_with("a Task was dropped before it started"));
}

}  // namespace
}  // namespace towpath::test
