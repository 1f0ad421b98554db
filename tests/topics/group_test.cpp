// Groups within one process: sharing, keys and batches.
#include <atomic>
#include <deque>
#include <span>
#include <stdexcept>

#include "support.hpp"

namespace towpath::test {
namespace {

/// Holds job 0 until it is released, and notes the others.
struct HeldJob {
  [[nodiscard]] Future<void> drain(const ThreadPool& pool, const Subscription<int>& subscription) {
    return drain_numbers(pool, subscription, [this](int job, const MessageInfo& info) {
      EXPECT_FALSE(info.redelivered());
      if (job == 0) release.pass();
      done.add(job);
      return Status{};
    });
  }
  /// Quick jobs come first, so that the held one is claimed together with many others.
  void check(const Publisher<int>& publisher) {
    send_numbers(publisher, -2000, 101);
    EXPECT_TRUE(done.reaches(2100));
    release.open();
    EXPECT_TRUE(succeeded(publisher.finish(patience)));
    EXPECT_EQ(done.values().back(), 0);
    EXPECT_EQ(sorted(done.values()), numbers(-2000, 101));
  }

  Gate release;
  Log done;
};

TEST(Work, GoesToTheFreeMemberWhileAnotherHoldsAJob) {
  Linked buses;
  HeldJob jobs;
  const ThreadPool first{1};
  const ThreadPool second{1};
  const std::vector drains{jobs.drain(first, buses.consumer.subscribe<int>("n", {.group = "g"})),
                           jobs.drain(second, buses.consumer.subscribe<int>("n", {.group = "g"}))};
  const auto publisher = buses.producer.publisher<int>("n");
  publisher.wait_for_subscribers(2, patience).or_throw();
  jobs.check(publisher);
}

TEST(Work, GoesToTheFreeThreadWhileAnotherHoldsAJob) {
  Linked buses;
  HeldJob jobs;
  const ThreadPool pool{2};
  const auto drained = jobs.drain(pool, buses.consumer.subscribe<int>("n"));
  jobs.check(buses.producer.publisher<int>("n"));
}

TEST(Work, IsTakenBackForAMemberThatJoinsLate) {
  Linked buses;
  const auto publisher = buses.producer.publisher<int>("n");
  const auto hoarder = buses.consumer.subscribe<int>("n", {.group = "g", .prefetch = 30});
  send_numbers(publisher, 0, 50);
  const Delivery<int> held = hoarder.receive(patience).value();
  ASSERT_TRUE(eventually([&] { return hoarder.stats().pending == 30; }));
  EXPECT_EQ(sorted(take(buses.consumer.subscribe<int>("n", {.group = "g"}), 49)), numbers(1, 50));
  EXPECT_EQ(hoarder.stats().received, 30U);
}

TEST(Work, IsHandedBackUnmarkedByAMemberThatLeaves) {
  Linked buses;
  const auto publisher = buses.producer.publisher<int>("n");
  const auto leaver = buses.consumer.subscribe<int>("n", {.group = "g", .prefetch = 10});
  send_numbers(publisher, 0, 10);
  ASSERT_TRUE(eventually([&] { return leaver.stats().pending == 10; }));
  take(leaver, 2);
  leaver.leave().get(patience);
  EXPECT_EQ(leaver.stats().returned, 8U);

  const auto successor = buses.consumer.subscribe<int>("n", {.group = "g"});
  for (const int n : numbers(2, 10)) {
    const Delivery<int> delivery = successor.receive(patience).value();
    EXPECT_EQ(*delivery, n);
    EXPECT_FALSE(delivery.info().redelivered());
  }
}

TEST(Keys, KeepTheirOrderThroughKeyedDrainsWhileMembersComeAndGo) {
  constexpr int keys = 7;
  constexpr int each = 300;
  Linked buses;
  std::array<std::atomic<int>, keys> next{};
  std::array<std::atomic<bool>, keys> is_busy{};
  Log done;
  const ThreadPool pool{4};
  const auto handler = [&](int n, const MessageInfo& info) -> Status {
    const auto key = static_cast<std::size_t>(n % keys);
    EXPECT_FALSE(is_busy[key].exchange(true));
    EXPECT_EQ(next[key], n / keys);
    const bool fails = n % 97 == 0 && info.attempt() == 1;
    if (!fails) ++next[key];
    if (!fails) done.add(n);
    is_busy[key] = false;
    return fails ? Errc::failed : Errc::ok;
  };
  std::deque<Subscription<int>> members;
  std::vector<Future<void>> drains;
  const auto join = [&] {
    members.push_back(buses.consumer.subscribe<int>("n", {.group = "g", .retry_delay = 1ms}));
    drains.push_back(
        drain_numbers(pool, members.back(), handler,
                      {.key = [](int, const MessageInfo& info) { return info.key(); }}));
  };
  join();
  join();

  const auto publisher = buses.producer.publisher<int>("n");
  for (const int n : numbers(0, keys * each)) {
    publisher.send(n, {.key = std::to_string(n % keys)}).or_throw();
    if (n % 300 != 299) continue;
    ASSERT_TRUE(done.reaches(static_cast<std::size_t>(n - 200)));
    members.front().leave();
    members.pop_front();
    join();
  }
  publisher.flush(patience).or_throw();
  for (const Subscription<int>& member : members) member.leave();
  for (const Future<void>& drained : drains) drained.get(patience);
  EXPECT_EQ(sorted(done.values()), numbers(0, keys * each));
}

TEST(Keys, StayWithABusyMemberWithoutHoldingUpOthers) {
  Linked buses;
  const auto publisher = buses.producer.publisher<int>("n");
  const auto busy = buses.consumer.subscribe<int>("n", {.group = "g"});
  publisher.send(0, {.key = "a"}).or_throw();
  Delivery<int> held = busy.receive(patience).value();
  const auto free = buses.consumer.subscribe<int>("n", {.group = "g"});
  publisher.wait_for_subscribers(2, patience).or_throw();
  publisher.send(1, {.key = "a"}).or_throw();
  publisher.send(2).or_throw();

  EXPECT_EQ(take(free, 1), std::vector{2});
  busy.leave();
  publisher.send(3, {.key = "b"}).or_throw();
  EXPECT_EQ(take(free, 1), std::vector{3});
  EXPECT_EQ(free.receive(50ms).code(), Errc::timed_out);
  held.settle();
  EXPECT_EQ(take(free, 1), std::vector{1});
}

TEST(Batches, AreSettledOnlyAfterTheirCommitThoughOneThrowsAndTheLastIsShort) {
  constexpr int rows = 17'000;
  Linked buses;
  const auto publisher = buses.producer.publisher<int>("rows");
  const auto writer = buses.consumer.subscribe<int>(
      "rows", {.group = "db", .prefetch = 5000, .manual_settle = true, .retry_delay = 1ms});
  send_numbers(publisher, 0, rows);
  const auto finished = publisher.finish_async();

  std::vector<int> committed;
  std::vector<std::size_t> sizes;
  while (auto batch = writer.receive_batch(5000, patience)) {
    sizes.push_back(batch->size());
    EXPECT_LE(publisher.stats().total.handled, committed.size());
    try {
      std::vector<Delivery<int>> transaction = std::move(*batch);
      if (sizes.size() == 2) throw std::runtime_error{"the commit failed"};
      for (const Delivery<int>& row : transaction) committed.push_back(*row);
      for (Delivery<int>& row : transaction) row.settle();
    } catch (const std::runtime_error&) {
      EXPECT_FALSE(finished.ready());
    }
  }
  EXPECT_TRUE(succeeded(finished.result(patience)));
  EXPECT_EQ(committed, numbers(0, rows));
  EXPECT_EQ(sizes, (std::vector<std::size_t>{5000, 5000, 5000, 5000, 2000}));
}

TEST(Batches, AreCutShortByTheTimeLimitAndByAFullBudget) {
  Linked buses;
  const auto publisher = buses.producer.publisher<int>("n", {.budget_bytes = 4096});
  const auto subscription = buses.consumer.subscribe<int>("n");
  EXPECT_EQ(subscription.receive_batch(10, 1ms).code(), Errc::timed_out);
  EXPECT_EQ(subscription.receive_batch(0).code(), Errc::invalid_argument);
  send_numbers(publisher, 0, 3);
  ASSERT_TRUE(eventually([&] { return subscription.stats().pending == 3; }));
  EXPECT_EQ(read_all(subscription.receive_batch(10, 1ms).value()), numbers(0, 3));

  const ThreadPool pool{1};
  const auto finished = pool.submit([&] {
    send_numbers(publisher, 0, 3000);
    return publisher.finish(patience);
  });
  std::size_t count = 0;
  while (const auto batch = subscription.receive_batch(100'000)) count += read_all(*batch).size();
  EXPECT_EQ(count, 3000U);
  EXPECT_TRUE(succeeded(finished.result(patience)));
}

TEST(Batches, OfADrainFailTogetherAndFillUpInASlowGroup) {
  Linked buses;
  const auto publisher = buses.producer.publisher<int>("n");
  send_numbers(publisher, 0, 1000);
  Log done;
  int calls = 0;
  const ThreadPool pool{1};
  const auto subscription = buses.consumer.subscribe<int>("n", {.group = "g", .retry_delay = 1ms});
  const auto drained = pool.drain_batches(subscription, 100, [&](std::span<Delivery<int>> batch) {
    EXPECT_LE(batch.size(), 100U);
    // Slower than any pace at which a member would be sent more than it has workers for.
    if (++calls < 100) std::this_thread::sleep_for(15ms);
    if (calls == 3) throw std::runtime_error{"the commit failed"};
    for (const Delivery<int>& row : batch) done.add(*row);
  });
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  drained.get(patience);
  EXPECT_EQ(done.values(), numbers(0, 1000));
  EXPECT_LT(calls, 100);
}

}  // namespace
}  // namespace towpath::test
