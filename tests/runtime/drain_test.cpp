#include <algorithm>
#include <span>

#include "runtime/retrying_source.hpp"
#include "runtime/support.hpp"

namespace towpath::test {
namespace {

// One handler type for most tests keeps this file quick to compile.
using Handler = Function<Status(int)>;

Channel<int> closed_with(int count) {
  const Channel<int> channel = filled(count);
  channel.close();
  return channel;
}

Handler copy_to(const Channel<int>& out) {
  return [out](int value) { return out.send(value); };
}

int last_digit(int value) { return value % 10; }

Task<> copy_later(const int& value, Future<void> go, Channel<int> out) {
  (co_await std::move(go)).or_throw();
  out.send(value).or_throw();
}

TEST(Drain, ConcurrencyOneKeepsTheOrderAtAnyCapacity) {
  const ThreadPool pool{4};
  for (const std::size_t capacity : {0U, 1U, 64U}) {
    const Channel<int> in{capacity};
    const Channel<int> out{2000};
    const auto drained = pool.drain(in.receiver(), copy_to(out), {.concurrency = 1});
    for (int i = 0; i < 2000; ++i) ASSERT_TRUE(in.send(i));
    in.close();
    ASSERT_TRUE(drained.result());
    EXPECT_EQ(held(out), range(0, 2000));
  }
}

TEST(Drain, FreeWorkerTakesAllThatABlockedOneCannot) {
  const ThreadPool pool{2};
  const Channel<int> in{200};
  std::latch others{100};
  const auto drained = pool.drain(in, Handler{[&](int value) {
                                    value == 0 ? others.wait() : others.count_down();
                                    return Status{};
                                  }});
  for (int i = 0; i <= 100; ++i) ASSERT_TRUE(in.send(i));
  in.close();
  EXPECT_TRUE(drained.result());
}

TEST(Drain, OneMessageCostsOneJobAndAnIdleDrainNone) {
  ManualLoop loop;
  const Channel<Box> in{4};
  int sum = 0;
  const auto add = [&](Box box) {
    EXPECT_EQ(loop.queued(), 0) << "no second lane was woken";
    sum += *box;
  };
  const auto drained = drain(loop, in, add, {.concurrency = 8});
  loop.run_queued();
  for (int i = 1; i <= 3; ++i) {
    ASSERT_TRUE(in.send(std::make_unique<int>(1)));
    loop.run_queued();
    EXPECT_EQ(sum, i);
  }
  in.close();
  EXPECT_EQ(loop.run_queued(), 1);
  EXPECT_TRUE(drained.result(0s));
}

TEST(Drain, ThousandDrainsShareTwoWorkersWithEndlessOnes) {
  const ThreadPool pool{2};
  const Channel<int> endless = filled(8);
  const auto busy = pool.drain(endless, copy_to(endless));
  const Channel<int> out{1000};
  std::vector<Channel<int>> inputs;
  std::vector<Future<void>> drains;
  drains.reserve(1000);
  for (int i = 0; i < 1000; ++i) drains.push_back(pool.drain(inputs.emplace_back(1), copy_to(out)));
  for (const Channel<int>& in : inputs) {
    ASSERT_TRUE(in.send(1));
    in.close();
  }
  EXPECT_TRUE(when_all(drains).result());
  EXPECT_EQ(out.size(), 1000);
  busy.cancel();
  EXPECT_EQ(busy.result().code(), Errc::cancelled);
}

TEST(Drain, GivesWayWhenQuickItemsTurnSlow) {
  const ThreadPool pool{1};
  const Channel<int> in = filled(20'000);
  std::atomic<bool> gave_way{false};
  const auto drained = pool.drain(in, Handler{[&](int value) -> Status {
                                    if (gave_way) return Errc::rejected;
                                    if (value == 19'000) return pool.post([&] { gave_way = true; });
                                    return value > 19'000 ? sleep_async(20ms).result() : Status{};
                                  }});
  EXPECT_EQ(drained.result().code(), Errc::rejected);
  EXPECT_GT(in.size(), 900);
}

TEST(Drain, FailureEndsItAndLosesNothingUnstarted) {
  const ThreadPool pool{2};
  const Channel<int> in = closed_with(10);
  const auto fail_at_three = [](int value) -> Status {
    if (value == 3) throw std::out_of_range{"three"};
    return {};
  };
  EXPECT_THROW(pool.drain(in, Handler{fail_at_three}, {.concurrency = 1}).get(), std::out_of_range);
  EXPECT_EQ(held(in), range(4, 10));

  const Channel<int> keyed = closed_with(100);
  const auto one_key = [](int) { return std::string{"key"}; };
  EXPECT_FALSE(pool.drain(keyed, Handler{fail_at_three}, {.key = one_key}).result());
  EXPECT_EQ(held(keyed), range(4, 100));
}

TEST(Drain, CancelWaitsForTheRunningHandler) {
  const ThreadPool pool{1};
  const Channel<int> in = filled(5);
  const Channel<int> out;
  std::latch started{1};
  const auto drained = pool.drain(in, Handler{[&](int value) {
                                    started.count_down();
                                    return out.send(value);
                                  }});
  started.wait();
  drained.cancel();
  EXPECT_FALSE(drained.ready());
  EXPECT_EQ(out.receive().value(), 0);
  EXPECT_EQ(drained.result().code(), Errc::cancelled);
  EXPECT_EQ(held(in), range(1, 5));
}

TEST(Drain, ShutdownEndsAnOpenChannelsAndFinishesAClosedOnes) {
  const Channel<int> out{5000};
  Future<void> open;
  Future<void> closed;
  {
    const ThreadPool pool{2};
    open = pool.drain(Channel<int>{1}, copy_to(out));
    closed = pool.drain(closed_with(5000), copy_to(out));
  }
  EXPECT_EQ(open.result().code(), Errc::closed);
  EXPECT_TRUE(closed.result(0s));
  EXPECT_EQ(out.size(), 5000);
}

TEST(Drain, EndsIfItsExecutorDropsIt) {
  ManualLoop loop;
  const Channel<int> in = filled(3);
  const auto drained = drain(loop, in, copy_to(in));
  loop.drop_one();
  EXPECT_EQ(drained.result().code(), Errc::closed);
  EXPECT_EQ(in.size(), 3);
}

TEST(Drain, EachKeyKeepsItsOrderThroughRetries) {
  const ThreadPool pool{4};
  const Retrying source{closed_with(3000), 2, 0s};
  std::array<Ints, 10> seen;  // unguarded, so that the sanitizer checks the exclusion
  const auto fail_some_once = [&](int value) -> Status {
    Ints& line = seen.at(static_cast<std::size_t>(last_digit(value)));
    const bool is_retry = !line.empty() && line.back() == value;
    line.push_back(value);
    return value % 7 == 0 && !is_retry ? Errc::failed : Errc::ok;
  };
  ASSERT_TRUE(pool.drain(source, Handler{fail_some_once}, {.key = last_digit}).result());
  EXPECT_EQ(source.log.succeeded.size(), 3000);
  for (const Ints& line : seen) EXPECT_TRUE(std::ranges::is_sorted(line));
}

TEST(Drain, OtherKeysPassABusyOneWithinTheLookAhead) {
  ManualLoop loop;
  const Channel<int> in{100};
  Ints values{0, 10, 1};
  values.resize(100, 20);
  ASSERT_TRUE(in.send_batch(values));
  const Channel<int> out;
  const auto drained = drain(loop, in, [&](int value) { return out.send_async(value); },
                             {.concurrency = 4, .key = last_digit, .look_ahead = 8});
  loop.run_queued();
  EXPECT_EQ(in.size(), 100 - 2 - 8);
  EXPECT_EQ(held(out), (Ints{0, 1}));
  in.close();
  while (!drained.ready()) {
    loop.run_queued();
    values.push_back(out.receive(0s).value_or(-1));
  }
  EXPECT_EQ(values.front(), 10);
  EXPECT_EQ(std::ranges::count(values, 20), 97);
}

TEST(Drain, KeyThatThrowsFailsOnlyItsItem) {
  const Retrying source{closed_with(5), 2, 0s};
  const auto key = [](int value) { return value == 2 ? throw std::logic_error{"key"} : value; };
  const auto drained = compute_pool().drain(source, Handler{[](int) { return Status{}; }},
                                            {.concurrency = 2, .key = key});
  EXPECT_EQ(drained.result().code(), Errc::undelivered);
  EXPECT_EQ(held(source.log.skipped), Ints{2});
  EXPECT_EQ(source.log.succeeded.size(), 4);
}

TEST(Drain, BackOffHoldsItsPlaceButNoThreadAndEndsOnCancel) {
  ManualLoop loop;
  const Channel<int> in = filled(3);
  const Retrying source{in, 2, 1h};
  const auto drained = drain(loop, source, Handler{[](int) { return Errc::failed; }});
  loop.run_queued();
  EXPECT_EQ(in.size(), 2);
  EXPECT_EQ(source.token.use_count(), 2);
  detail::on_ready(drained, [&](const Status&) { EXPECT_EQ(source.token.use_count(), 1); });
  drained.cancel();
  loop.run_queued();
  EXPECT_EQ(drained.result(0s).code(), Errc::cancelled);
  EXPECT_EQ(held(source.log.given_back), Ints{0});
}

TEST(Drain, TasksPipelineUpToTheConcurrencyAndKeepTheirItems) {
  ManualLoop loop;
  const Channel<int> in = closed_with(1500);
  const Channel<int> out{1500};
  const Promise<void> go;
  const auto drained =
      drain(loop, in, [&](const int& value) { return copy_later(value, go.future(), out); },
            {.concurrency = 500});
  loop.run_queued();
  EXPECT_EQ(in.size(), 1000);
  go.set_value();
  loop.run_queued();
  EXPECT_TRUE(drained.result(0s));
  Ints seen = held(out);
  std::ranges::sort(seen);
  EXPECT_EQ(seen, range(0, 1500));
}

TEST(Drain, CancelReachesHandlersFutures) {
  std::latch started{1};
  const auto drained = compute_pool().drain(filled(1), [&](int) {
    started.count_down();
    return sleep_async({});
  });
  started.wait();
  drained.cancel();
  EXPECT_EQ(drained.result().code(), Errc::cancelled);
}

TEST(Drain, BatchesAreBoundedAndRetriedTogether) {
  const ThreadPool pool{1};
  std::vector<std::size_t> sizes;
  const auto note = [&](std::span<int> batch) { sizes.push_back(batch.size()); };
  ASSERT_TRUE(pool.drain_batches(closed_with(10), 4, note).result());
  EXPECT_EQ(sizes, (std::vector<std::size_t>{4, 4, 2}));
  EXPECT_THROW(pool.drain_batches(closed_with(1), 0, note), Exception);

  const Retrying source{closed_with(5), 3, 1ms};
  Ints firsts;
  const auto fail_first = [&](std::span<Retrying::Item> batch) -> Status {
    firsts.push_back(batch.front().value);
    return firsts.size() == 1 ? Errc::failed : Errc::ok;
  };
  ASSERT_TRUE(pool.drain_batches(source, 3, fail_first).result());
  EXPECT_EQ(firsts, (Ints{0, 0, 3}));
  EXPECT_EQ(held(source.log.succeeded), range(0, 5));
}

}  // namespace
}  // namespace towpath::test
