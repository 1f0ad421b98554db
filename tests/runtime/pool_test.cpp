#include <mutex>

#include "runtime/support.hpp"

namespace towpath::test {
namespace {

void wait_for_stop(const std::stop_token& stop) {
  EXPECT_EQ(Channel<int>{}.receive(stop).code(), Errc::cancelled);
}

int fibonacci(const ThreadPool& pool, int n) {
  if (n < 2) return n;
  const auto a = pool.submit([&pool, n] { return fibonacci(pool, n - 1); });
  const auto b = pool.submit([&pool, n] { return fibonacci(pool, n - 2); });
  return a.get() + b.get();
}

TEST(Pool, SubmitReturnsAnyType) {
  const ThreadPool pool{2};
  EXPECT_EQ(
      *pool.submit([box = std::make_unique<int>(1)]() mutable { return std::move(box); }).get(), 1);
  EXPECT_EQ(pool.submit([] { return Errc::corrupt; }).get(), Errc::corrupt);
  EXPECT_EQ(pool.submit([] { return Status{Errc::corrupt}; }).result().code(), Errc::corrupt);
  EXPECT_EQ(pool.submit([] { return async_io([] { return 3; }); }).get(), 3);
  EXPECT_EQ(pool.post({}).code(), Errc::invalid_argument);
}

TEST(Pool, OneThreadKeepsTheOrderOfALongQueue) {
  Ints seen;
  {
    const ThreadPool pool{1};
    const Occupied worker{pool};
    for (int i = 0; i < 10'000; ++i) {
      ASSERT_TRUE(pool.post([&seen, i] { seen.push_back(i); }));
      if (i == 5000) worker.release();
    }
  }
  EXPECT_EQ(seen, range(0, 10'000));
}

TEST(Pool, UsesAllItsThreads) {
  const ThreadPool pool{8};
  for (int round = 0; round < 50; ++round) {
    std::latch together{8};
    std::vector<Future<void>> tasks(8);
    for (auto& task : tasks) task = pool.submit([&] { together.arrive_and_wait(); });
    ASSERT_TRUE(when_all(tasks).result());
  }
}

TEST(Pool, ExceptionsAreRethrownOrReachTheHookOnce) {
  const HookLog log;
  ThreadPool pool{{.threads = 1, .on_error = log.hook()}};
  EXPECT_THROW(pool.submit([] { throw std::out_of_range{"awaited"}; }).get(), std::out_of_range);
  ASSERT_TRUE(pool.post([] { throw std::logic_error{"posted"}; }));
  pool.submit([] { throw std::logic_error{"dropped"}; });
  EXPECT_EQ(pool.submit([] { return 1; }).get(), 1);
  ASSERT_TRUE(pool.shutdown());
  EXPECT_EQ(log.messages.receive_batch(9).value(), (std::vector<std::string>{"posted", "dropped"}));
}

TEST(Pool, BoundedQueuePushesBackOnlyOnOutsiders) {
  ThreadPool pool{{.threads = 1, .max_queued = 2}};
  const Occupied worker{pool};
  ASSERT_TRUE(pool.post([] {}, 0s));
  const auto inside = pool.submit([&] {
    for (int i = 0; i < 10; ++i) pool.post([] {}).or_throw();
  });
  EXPECT_EQ(pool.post([] {}, 1ms).code(), Errc::timed_out);
  EXPECT_EQ(pool.submit([] {}, 0s).result(0s).code(), Errc::timed_out);
  EXPECT_TRUE(detail::post_unbounded(pool, [] {}));
  const auto blocked = async_io([&] { return pool.post([] {}); });
  worker.release();
  EXPECT_TRUE(inside.result());
  EXPECT_TRUE(blocked.result());
}

TEST(Pool, ShutdownFinishesWhatIsQueuedAndItsSubtasks) {
  ThreadPool pool{1};
  const Occupied worker{pool};
  const auto queued = pool.submit([&] { return fibonacci(pool, 6); });
  EXPECT_EQ(pool.shutdown(Shutdown::finish, 1ms).code(), Errc::timed_out);
  EXPECT_EQ(pool.post([] {}).code(), Errc::closed);
  EXPECT_EQ(pool.submit([] {}).result(0s).code(), Errc::closed);
  worker.release();
  EXPECT_TRUE(pool.shutdown());
  EXPECT_EQ(queued.get(0s), 8);
}

TEST(Pool, ShutdownCancelsWhatIsQueuedAndStopsWhatRuns) {
  ThreadPool pool{1};
  std::latch started{1};
  const auto running = pool.submit([&](const std::stop_token& stop) {
    started.count_down();
    wait_for_stop(stop);
    return 1;
  });
  started.wait();
  std::vector<Future<void>> queued(2000);
  for (auto& task : queued) task = pool.submit([] { ADD_FAILURE(); });
  EXPECT_TRUE(pool.shutdown(Shutdown::cancel));
  EXPECT_EQ(running.get(0s), 1);
  for (const auto& task : queued) ASSERT_EQ(task.result(0s).code(), Errc::cancelled);
}

TEST(Pool, CancelSkipsQueuedWorkButWaitsForRunningWork) {
  const ThreadPool pool{1};
  std::latch started{1};
  std::latch may_return{1};
  const auto running = pool.submit([&](const std::stop_token& stop) {
    started.count_down();
    wait_for_stop(stop);
    may_return.wait();
  });
  const auto captured = std::make_shared<int>();
  const auto queued = pool.submit([captured] { ADD_FAILURE(); });
  started.wait();
  queued.cancel();
  running.cancel();
  EXPECT_EQ(queued.result(0s).code(), Errc::cancelled);
  EXPECT_EQ(captured.use_count(), 1);
  EXPECT_FALSE(running.ready());
  may_return.count_down();
  EXPECT_TRUE(running.result());
}

TEST(Pool, TaskWaitsOnSubtasksWhileHoldingAMutexThatAQueuedTaskWants) {
  for (const std::size_t threads : {1U, 4U}) {
    std::mutex mutex;
    const ThreadPool pool{threads};
    const auto outer = pool.submit([&] {
      const std::lock_guard lock{mutex};
      for (int i = 0; i < 8; ++i) pool.submit([&] { const std::lock_guard wanted{mutex}; });
      return fibonacci(pool, 12);
    });
    EXPECT_EQ(outer.get(), 144);
  }
}

TEST(Pool, TaskWaitsThroughCombinatorsOnOneThread) {
  const ThreadPool pool{1};
  const auto one = [&] { return pool.submit([] { return 1; }); };
  pool.submit([&] {
        EXPECT_EQ(one().get(1h), 1);
        EXPECT_EQ(when_all(std::vector{one(), one()}).get(), (Ints{1, 1}));
        EXPECT_EQ(when_any(Promise<int>{}.future(), one()).get(), 1);
        EXPECT_EQ(sleep_async(1ms).then(pool, one).get(), 1);
        EXPECT_EQ(one().wait(0s).code(), Errc::timed_out);
      })
      .get();
}

TEST(Pool, MayBeDestroyedOnItsOwnWorker) {
  for (int round = 0; round < 50; ++round) {
    auto pool = std::make_unique<ThreadPool>(2);
    const AnyExecutor executor = *pool;
    pool->submit([&] { pool.reset(); }).get();
    EXPECT_EQ(executor.post([] {}).code(), Errc::closed);
  }
}

TEST(Pool, ExecutorOutlivesIt) {
  const AnyExecutor executor = ThreadPool{3};
  const auto captured = std::make_shared<int>();
  EXPECT_EQ(executor.concurrency(), 3);
  EXPECT_EQ(executor.post([captured] {}).code(), Errc::closed);
  EXPECT_EQ(captured.use_count(), 1);
}

TEST(Pool, RecordsTimesOnRequest) {
  const ThreadPool pool{{.threads = 1, .record_times = true}};
  const auto future = pool.submit([] { return Clock::now(); });
  const Time ran = future.get();
  const FutureTimes times = future.times();
  EXPECT_LE(times.queued.value(), times.started.value());
  EXPECT_LE(times.started.value(), ran);
  EXPECT_LE(ran, times.finished.value());
}

TEST(Pool, RefusesAnAbsurdSize) { EXPECT_THROW(ThreadPool{SIZE_MAX}, Exception); }

TEST(Executor, RefusedOrDroppedJobFailsItsFuture) {
  ManualLoop loop;
  const auto dropped = ready_future(Status{}).then(loop, [] { ADD_FAILURE(); });
  loop.drop_one();
  EXPECT_EQ(dropped.result(0s).code(), Errc::cancelled);
  loop.close();
  EXPECT_EQ(AnyExecutor{loop}.post([] {}).code(), Errc::closed);
  const auto refused = ready_future(Status{}).then(loop, [] { ADD_FAILURE(); });
  ASSERT_TRUE(refused.ready());
  EXPECT_FALSE(refused.result());
}

}  // namespace
}  // namespace towpath::test
