
#include "runtime/support.hpp"
#include "runtime/thread.hpp"

namespace towpath::test {
namespace {

TEST(Future, FirstResultWinsForEveryWaiter) {
  const Promise<std::string> promise;
  const auto future = promise.future();
  std::vector<std::jthread> waiters(4);
  for (auto& waiter : waiters) waiter = std::jthread{[future] { EXPECT_EQ(future.get(), "one"); }};
  EXPECT_TRUE(promise.set_value("one"));
  EXPECT_FALSE(promise.set_value("two"));
  EXPECT_FALSE(promise.set_error(Errc::failed));
  EXPECT_EQ(promise.future().get(), "one");
  EXPECT_EQ(future.get(), "one");
}

TEST(Future, MoveOnlyValueGoesToTheFirstReader) {
  const Promise<std::vector<Box>> promise;
  const auto future = promise.future();
  promise.set_value(std::vector<Box>(2));
  EXPECT_EQ(future.get().size(), 2);
  EXPECT_EQ(future.result().code(), Errc::invalid_argument);
}

TEST(Future, LastReaderGetsTheValueWithoutACopy) {
  Ints values(100);
  const int* const data = values.data();
  EXPECT_EQ(ready_future<Ints>(std::move(values)).get().data(), data);
}

TEST(Future, TimeoutOfTheWaitDiffersFromTheWorksOwn) {
  const Promise<int> promise;
  const auto future = promise.future();
  EXPECT_EQ(future.wait(1ms).code(), Errc::timed_out);
  EXPECT_THROW(future.get(0s), Exception);
  promise.set_error(Errc::timed_out);
  EXPECT_TRUE(future.wait(1ms));
  EXPECT_EQ(future.result().code(), Errc::timed_out);
}

TEST(Future, AbandonedOrEmptyGivesAnError) {
  EXPECT_EQ(Promise<int>{}.future().result(0s).code(), Errc::timed_out);
  Promise<int> promise;
  const auto future = promise.future();
  promise = {};
  EXPECT_EQ(future.result().code(), Errc::abandoned);
  EXPECT_EQ(Future<int>{}.result().code(), Errc::invalid_argument);
  EXPECT_EQ(Future<int>{}.then([](int) {}).result().code(), Errc::invalid_argument);
}

TEST(Future, ProducerSeesACancelAndDecides) {
  Promise<int> promise;
  const auto future = promise.future();
  const std::stop_token early = promise.stop_token();
  int told = 0;
  detail::on_cancel(promise, [&] { ++told; });
  future.cancel();
  future.cancel();
  EXPECT_TRUE(early.stop_requested());
  EXPECT_EQ(told, 1);
  detail::on_cancel(promise, [&] { ++told; });
  EXPECT_EQ(told, 2);
  EXPECT_FALSE(future.ready());
  promise = {};
  EXPECT_EQ(future.result().code(), Errc::cancelled);
}

TEST(Future, ResolvingDropsTheCancelCallbackAndRunsTheReadyOnes) {
  const Promise<int> promise;
  const auto captured = std::make_shared<int>();
  Ints seen;
  const auto note = [&](const Result<int>& result) { seen.push_back(*result); };
  detail::on_cancel(promise, [captured] { ADD_FAILURE(); });
  detail::on_ready(promise.future(), note);
  promise.set_value(5);
  promise.future().cancel();
  detail::on_ready(promise.future(), note);
  EXPECT_EQ(captured.use_count(), 1);
  EXPECT_EQ(seen, (Ints{5, 5}));
}

TEST(Future, FinishHookRunsFirstAndMayRefuseTheResult) {
  const Promise<std::string> promise;
  const auto future = promise.future();
  EXPECT_TRUE(promise.on_finish([&](const Result<std::string>& text) -> Status {
    EXPECT_FALSE(future.ready());
    EXPECT_FALSE(promise.set_value("from the hook")) << "no lock is held";
    return Error{Errc::limit_exceeded, "the output is too small"}.with(
        "needed", std::to_string(text->size()));
  }));
  EXPECT_FALSE(promise.on_finish([](const Result<std::string>&) { return Status{}; }));
  EXPECT_TRUE(promise.set_value("four"));
  EXPECT_EQ(future.result().error().detail("needed"), "4");

  const Promise<void> done;
  done.on_finish([](const Status&) -> Status { throw std::logic_error{"no"}; });
  done.set_value();
  EXPECT_THROW(done.future().get(), std::logic_error);
}

TEST(Future, RecordsTimesOnRequest) {
  const Promise<void> promise;
  EXPECT_FALSE(promise.future().times().queued);
  promise.record_times();
  promise.mark_started();
  EXPECT_FALSE(promise.future().times().finished);
  promise.set_value();
  const FutureTimes times = promise.future().times();
  EXPECT_LE(times.queued.value(), times.started.value());
  EXPECT_LE(times.started.value(), times.finished.value());
}

TEST(Future, WaitingJoinsABoundThreadWhichNeverJoinsItself) {
  const Promise<int> promise;
  const auto future = promise.future();
  std::latch bound{1};
  int after_result = 0;
  future.bind(std::thread{[&] {
    bound.wait();
    promise.set_value(1);
    after_result = future.get() + 1;
  }});
  bound.count_down();
  EXPECT_EQ(future.get(), 1);
  EXPECT_EQ(after_result, 2);
  EXPECT_THROW(future.bind({}), Exception);
}

TEST(Future, ThenRunsOnItsExecutorNeverInline) {
  ManualLoop loop;
  const Promise<int> promise;
  const auto doubled = promise.future().then(loop, [](int x) { return 2 * x; });
  promise.set_value(4);
  EXPECT_FALSE(doubled.ready());
  loop.run_one();
  EXPECT_EQ(doubled.get(0s), 8);
}

TEST(Future, ThenSkipsOrSeesAnErrorAndUnwrapsWhatItReturns) {
  const auto recovered = ready_future<int>(Errc::not_found)
                             .then([](auto value) { return value + 1; })
                             .then([](Result<int> result) -> Result<Box> {
                               EXPECT_EQ(result.code(), Errc::not_found);
                               return std::make_unique<int>(3);
                             })
                             .then([](Box box) { return async([x = *box] { return x + 1; }); });
  EXPECT_EQ(recovered.get(), 4);
  EXPECT_THROW(ready_future(Status{}).then([] { throw std::logic_error{"x"}; }).get(),
               std::logic_error);
}

TEST(Future, CancelledContinuationStillWaitsForTheWorkBeforeIt) {
  const Promise<void> promise;
  const auto after = promise.future().then([] { ADD_FAILURE(); });
  after.cancel();
  EXPECT_TRUE(promise.stop_token().stop_requested());
  EXPECT_FALSE(after.ready());
  promise.set_value();
  EXPECT_EQ(after.result().code(), Errc::cancelled);
}

TEST(Future, LongChainsNeedNoDeepStack) {
  const auto chain = [](Future<int> future, const AnyExecutor& executor) {
    for (int i = 0; i < 30'000; ++i) future = future.then(executor, [](int x) { return x + 1; });
    return future;
  };
  ThreadPool pool{1};
  EXPECT_EQ(pool.submit([&] { return chain(ready_future<int>(0), pool).get(); }).get(), 30'000);

  const Promise<int> first;
  const auto last = chain(first.future(), pool);
  ASSERT_TRUE(pool.shutdown());
  last.cancel();
  first.set_value(0);
  EXPECT_EQ(last.result(0s).code(), Errc::closed);
}

TEST(Future, WhenAllWaitsForAllEvenAfterAFailure) {
  const std::vector<Promise<int>> promises(3);
  const auto all = when_all(std::vector{promises[0].future(), promises[1].future(),  //
                                        promises[2].future()});
  promises[2].set_error(Errc::corrupt);
  promises[1].set_error(Errc::not_found);
  EXPECT_FALSE(all.ready());
  all.cancel();
  EXPECT_TRUE(promises[0].stop_token().stop_requested());
  promises[0].set_value(1);
  EXPECT_EQ(all.result().code(), Errc::not_found);

  EXPECT_TRUE(when_all(std::vector<Future<void>>{}).result(0s));
  const auto [box, nothing] =
      when_all(ready_future<Box>(std::make_unique<int>(2)), ready_future(Status{})).get();
  EXPECT_EQ(*box, 2);
}

TEST(Future, WhenAnyNamesTheFirstAndLeavesTheRest) {
  const Promise<int> slow;
  const Promise<Box> quick;
  const auto first = when_any(slow.future(), quick.future());
  EXPECT_FALSE(first.ready());
  quick.set_value(std::make_unique<int>(1));
  EXPECT_EQ(first.get(0s), 1);
  EXPECT_EQ(when_any(slow.future(), quick.future()).get(0s), 1);
  EXPECT_EQ(*quick.future().get(), 1);
  EXPECT_FALSE(slow.stop_token().stop_requested());
  EXPECT_EQ(when_any(std::vector<Future<int>>{}).result().code(), Errc::invalid_argument);
}

TEST(Future, OnlyAnUnreadExceptionReachesTheProcessHook) {
  const HookLog log;
  set_error_hook(log.hook());
  const auto thrown = [](const char* text) {
    return ready_future<int>(
        Error::from_exception(std::make_exception_ptr(std::logic_error{text})));
  };
  static_cast<void>(ready_future<int>(Error{Errc::failed, "ordinary"}));
  EXPECT_FALSE(thrown("read").result());
  thrown("unread");
  set_error_hook({});
  ASSERT_EQ(log.messages.size(), 1);
  EXPECT_EQ(log.messages.receive().value(), "unread");
}

TEST(Timers, FireInOrderNeverEarlyAndCanBeCancelled) {
  const Channel<int> fired{3};
  const Promise<void> all_set;
  const Time start = Clock::now();
  const auto set = [&](Duration delay, int id) {
    return detail::call_at(start + delay, [=] {
      EXPECT_GE(Clock::now(), start + delay);
      fired.send(id).or_throw();
    });
  };
  detail::call_at(start, [ready = all_set.future()] { ready.get(); });
  set(3ms, 3);
  detail::TimedJob cancelled = set(2ms, 2);
  detail::TimedJob first = set(1ms, 1);
  EXPECT_TRUE(cancelled.cancel());
  all_set.set_value();
  EXPECT_EQ(fired.receive().value(), 1);
  EXPECT_EQ(fired.receive().value(), 3);
  EXPECT_FALSE(first.cancel());

  const auto never = sleep_async(std::chrono::hours::max());
  EXPECT_TRUE(sleep_async(1ms).result());
  EXPECT_FALSE(never.ready());
  never.cancel();
  EXPECT_EQ(never.result(0s).code(), Errc::cancelled);
}

TEST(Signal, AwaitEndsByAnswerTimeOrStop) {
  const auto signal = std::make_shared<detail::Signal>();
  const auto answer = std::make_shared<std::atomic<int>>(0);
  const auto attempt = [answer]() -> std::optional<Result<int>> {
    if (const int value = answer->exchange(0)) return value;
    return std::nullopt;
  };
  std::stop_source stop;
  const auto stopped = detail::await_async(signal, stop.get_token(), attempt);
  const auto cancelled = detail::await_async(signal, {}, attempt);
  stop.request_stop();
  cancelled.cancel();
  EXPECT_EQ(stopped.result().code(), Errc::cancelled);
  EXPECT_EQ(cancelled.result().code(), Errc::cancelled);
  EXPECT_EQ(detail::await(*signal, stop.get_token(), attempt).code(), Errc::cancelled);
  EXPECT_EQ(detail::await(*signal, 1ms, attempt).code(), Errc::timed_out);
  EXPECT_EQ(detail::await_async(signal, 1ms, attempt).result().code(), Errc::timed_out);

  std::vector<Occupied> busy;
  while (busy.size() < compute_pool().size()) busy.emplace_back(compute_pool());
  for (int round = 1; round < 500; ++round) {
    const auto pending = round % 2 == 0
                             ? detail::await_async(signal, {}, attempt)
                             : async_io([=] { return detail::await(*signal, {}, attempt); });
    *answer = round;
    signal->notify_all();
    ASSERT_EQ(pending.get(), round);
  }
}

}  // namespace
}  // namespace towpath::test
