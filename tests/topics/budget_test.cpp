// Slow consumers, and what they do to a producer.
#include "support.hpp"

namespace towpath::test {
namespace {

constexpr std::size_t small_budget = 256 << 10;
/// Either side may go past its budget by one batch.
constexpr std::size_t one_batch = 192 << 10;

TEST(Budget, HoldsAProducerBackWhileOtherTopicsFlow) {
  Linked buses;
  const auto paused = buses.consumer.subscribe<int>("paused", {.budget_bytes = small_budget / 4});
  const auto publisher = buses.producer.publisher<int>("paused", {.budget_bytes = small_budget});
  publisher.wait_for_subscribers(1, patience).or_throw();
  int sent = 0;
  while (sent < 1'000'000 && publisher.send(sent, 50ms)) ++sent;
  EXPECT_EQ(publisher.send(sent, 0s).code(), Errc::timed_out);

  const auto other = buses.producer.publisher<int>("other");
  send_numbers(other, 0, 1000);
  EXPECT_EQ(take(buses.consumer.subscribe<int>("other"), 1000), numbers(0, 1000));
  EXPECT_LE(publisher.stats().unsettled_bytes, small_budget + one_batch);
  EXPECT_LE(paused.stats().pending_bytes, small_budget / 4 + one_batch);

  Log seen;
  const ThreadPool pool{1};
  const auto drained = drain_into(pool, paused, seen);
  send_numbers(publisher, sent, 3 * sent);
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  drained.get(patience);
  EXPECT_EQ(seen.values(), numbers(0, 3 * sent));
}

TEST(Budget, OfADropOldestSubscriberHoldsNobodyBackAndBothEndsCountTheDrops) {
  constexpr int count = 100'000;
  Linked buses;
  const auto paused =
      buses.consumer.subscribe<int>("n", {.drop_oldest = true, .budget_bytes = small_budget / 4});
  const auto publisher = buses.producer.publisher<int>("n", {.budget_bytes = small_budget});
  publisher.wait_for_subscribers(1, patience).or_throw();
  send_numbers(publisher, 0, count);
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  EXPECT_LE(paused.stats().pending_bytes, small_budget / 4 + one_batch);
  ASSERT_TRUE(eventually([&] {
    const SubscriptionStats stats = paused.stats();
    return stats.pending + stats.dropped == count;
  }));

  const std::vector<int> received = take_rest(paused);
  const std::uint64_t dropped = paused.stats().dropped;
  EXPECT_GT(dropped, 0U);
  EXPECT_EQ(received.size() + dropped, count);
  EXPECT_EQ(received, sorted(received));
  EXPECT_EQ(received.back(), count - 1);
  ASSERT_TRUE(eventually([&] { return publisher.stats().total.pending == 0; }));
  EXPECT_EQ(publisher.stats().total.dropped, dropped);
  EXPECT_EQ(publisher.stats().total.handled, received.size());
}

TEST(Budget, WhenEmptyAdmitsOneMessageOfAnySize) {
  Linked buses;
  const std::string blob(1 << 20, 'x');
  const auto publisher = buses.producer.publisher<std::string>("blob", {.budget_bytes = 1});
  EXPECT_TRUE(succeeded(publisher.send(blob, 0s)));
  EXPECT_EQ(publisher.send("", 0s).code(), Errc::timed_out);
  const auto subscription = buses.consumer.subscribe<std::string>("blob", {.budget_bytes = 1});
  EXPECT_TRUE(*subscription.receive(patience).value() == blob);
  EXPECT_TRUE(succeeded(publisher.send("next", patience)));
  EXPECT_EQ(*subscription.receive(patience).value(), "next");
}

TEST(Budget, QueuesAsyncSendsInOrderAndSendsNoneThatGaveUp) {
  Linked buses;
  const auto publisher = buses.producer.publisher<int>("n", {.budget_bytes = 1});
  publisher.send(0).or_throw();
  const std::stop_source stop;
  const auto stopped = publisher.send_async(-1, stop.get_token());
  const auto cancelled = publisher.send_async(-2);
  const auto expired = publisher.send_async(-3, 1ms);
  std::vector<Future<void>> waiting;
  for (const int n : numbers(1, 50)) waiting.push_back(publisher.send_async(n, {.key = "k"}));
  stop.request_stop();
  cancelled.cancel();
  EXPECT_EQ(stopped.result(patience).code(), Errc::cancelled);
  EXPECT_EQ(cancelled.result(patience).code(), Errc::cancelled);
  EXPECT_EQ(expired.result(patience).code(), Errc::timed_out);
  EXPECT_FALSE(waiting.front().ready());

  const auto subscription = buses.consumer.subscribe<int>("n");
  EXPECT_EQ(take(subscription, 49), numbers(0, 49));
  EXPECT_EQ(subscription.receive(patience).value().info().key(), "k");
  for (const Future<void>& sent : waiting) EXPECT_TRUE(succeeded(sent.result(patience)));
}

TEST(Budget, WakesEveryWaitingSenderAtAClose) {
  const Reports reports;
  Bus bus;
  const auto publisher = bus.publisher<int>("n", reports.attach({.budget_bytes = 1}));
  publisher.send(0).or_throw();
  const ThreadPool pool{1};
  const std::vector senders{publisher.send_async(1), publisher.send_async(2),
                            pool.submit([&] { return publisher.send(3); })};
  EXPECT_EQ(undelivered_count(publisher.close(0s)), 1);
  for (const Future<void>& sent : senders) EXPECT_EQ(sent.result(patience).code(), Errc::closed);
  EXPECT_EQ(reports.numbers_so_far(), std::vector{0});
}

TEST(Budget, LetsEveryOneOfManyWaitingThreadsThrough) {
  Linked buses;
  Log seen;
  const ThreadPool pool{5};
  const auto drained = drain_into(pool, buses.consumer.subscribe<int>("n"), seen);
  const auto publisher = buses.producer.publisher<int>("n", {.budget_bytes = 2000});
  std::vector<Future<void>> senders;
  for (const int first : {0, 200, 400, 600}) {
    senders.push_back(pool.submit([&, first] { send_numbers(publisher, first, first + 200); }));
  }
  for (const Future<void>& sender : senders) sender.get(patience);
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  drained.get(patience);
  EXPECT_EQ(sorted(seen.values()), numbers(0, 800));
}

}  // namespace
}  // namespace towpath::test
