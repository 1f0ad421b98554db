// What settles a message, what tries it again, and who hears when nothing does.
#include <atomic>
#include <stdexcept>

#include "support.hpp"

namespace towpath::test {
namespace {

class Settling : public ::testing::Test {
 protected:
  [[nodiscard]] Subscription<int> subscribe(SubscriptionOptions options = {}) {
    options.retry_delay = 1ms;
    return buses.consumer.subscribe<int>("n", std::move(options));
  }

  Linked buses;
  Reports reports;
  Publisher<int> publisher = buses.producer.publisher<int>("n", reports.attach());
  Log seen;
  ThreadPool pool{2};
};

TEST_F(Settling, WaitsForTheDeliveryAndNotForItsArrival) {
  const auto subscription = subscribe();
  const auto first = publisher.send_tracked(1);
  const auto second = publisher.send_tracked(2);
  Delivery<int> one = subscription.receive(patience).value();
  Delivery<int> two = subscription.receive(patience).value();
  two.settle();
  two.reject("too late to matter");
  EXPECT_TRUE(succeeded(second.result(patience)));
  EXPECT_EQ(*two, 2);
  EXPECT_FALSE(first.ready());
  EXPECT_EQ(publisher.flush(0s).code(), Errc::timed_out);

  one = std::move(two);  // which destroys the first
  EXPECT_TRUE(succeeded(first.result(patience)));
  EXPECT_TRUE(succeeded(publisher.flush(patience)));
}

TEST_F(Settling, ByAnIteratorComesBeforeItsWaitForTheNext) {
  const auto loop = pool.submit([&, subscription = subscribe()] {
    for (const Delivery<int>& delivery : subscription) seen.add(*delivery);
  });
  for (const int n : numbers(0, 20)) publisher.send_tracked(n).get(patience);
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  loop.get(patience);
  EXPECT_EQ(seen.values(), numbers(0, 20));
}

TEST_F(Settling, IsAFailedAttemptDuringUnwinding) {
  const auto subscription = subscribe();
  send_numbers(publisher, 0, 2);
  const auto crash = [&] {
    const Delivery<int> delivery = subscription.receive(patience).value();
    throw std::runtime_error{"no"};
  };
  EXPECT_THROW(crash(), std::runtime_error);
  const Delivery<int> again = subscription.receive(patience).value();
  EXPECT_EQ(*again, 0);
  EXPECT_EQ(again.info().attempt(), 2U);
  EXPECT_FALSE(again.info().redelivered());
}

TEST_F(Settling, ByHandMakesADroppedDeliveryAFailedAttempt) {
  const auto subscription = subscribe({.manual_settle = true, .attempts = 2});
  send_numbers(publisher, 0, 2);
  EXPECT_EQ(take(subscription, 3), (std::vector{0, 0, 1}));
  subscription.receive(patience).value().settle();
  EXPECT_EQ(undelivered_count(publisher.flush(patience)), 1);
  EXPECT_EQ(reports.numbers_so_far(), std::vector{0});
  EXPECT_TRUE(succeeded(publisher.flush(patience))) << "a flush tells of each report once";
  EXPECT_EQ(undelivered_count(publisher.finish(patience)), 1) << "finish tells of them all";
}

TEST_F(Settling, IsNotDoneByAFutureThatNobodyRead) {
  const auto subscription = subscribe();
  send_numbers(publisher, 0, 1);
  subscription.receive_async().wait(patience).or_throw();
  const Delivery<int> delivery = subscription.receive_async().get(patience);
  EXPECT_EQ(*delivery, 0);
  EXPECT_EQ(delivery.info().attempt(), 1U);
}

TEST_F(Settling, WorksThroughSelect) {
  const auto subscription = subscribe();
  const auto sent = publisher.send_tracked(7);
  select(on_receive(subscription, [&](Result<Delivery<int>> got) { seen.add(*got.value()); }),
         after(patience, [] {}));
  EXPECT_EQ(seen.values(), std::vector{7});
  EXPECT_TRUE(succeeded(sent.result(patience)));
}

TEST_F(Settling, ARejectionReachesThePublisherWithAllItKnows) {
  const Headers headers{.key = "k", .user = {{"a", "b"}}};
  const auto sent = publisher.send_tracked(5, headers);
  Delivery<int> delivery = subscribe({.group = "g"}).receive(patience).value();
  delivery.reject("odd");

  EXPECT_EQ(sent.result(patience).code(), Errc::rejected);
  const Undelivered report = reports.next();
  EXPECT_EQ(report.topic, "n");
  EXPECT_EQ(report.id, delivery.info().id());
  EXPECT_EQ(report.id, (MessageId{publisher.stats().id, 1}));
  EXPECT_EQ(report.destination, "g");
  EXPECT_EQ(report.reason.message(), "odd");
  EXPECT_EQ(report.headers, headers);
}

TEST_F(Settling, RetriesInPlaceAndReportsWhatRunsOutOfAttempts) {
  const auto handler = [&](int n, const MessageInfo& info) -> Status {
    seen.add(n);
    if (n == 1 && info.attempt() < 3) return Errc::io_error;
    if (n == 3) throw std::runtime_error{"never works"};
    return n == 5 ? Errc::rejected : Errc::ok;
  };
  const auto drained = drain_numbers(pool, subscribe({.attempts = 3}), handler, {.concurrency = 1});
  send_numbers(publisher, 0, 7);
  EXPECT_EQ(undelivered_count(publisher.finish(patience)), 2);
  EXPECT_TRUE(succeeded(drained.result(patience)));
  EXPECT_EQ(seen.values(), (std::vector{0, 1, 1, 1, 2, 3, 3, 3, 4, 5, 6}));
  EXPECT_TRUE(mentions(reports.next().reason.message(), "never works"));
  EXPECT_EQ(reports.next().reason.code(), Errc::rejected);
}

TEST_F(Settling, IsTriedWithoutLimit) {
  const auto subscription = buses.consumer.subscribe<int>("n", {.retry_delay = 0s});
  drain_numbers(pool, subscription, [](int, const MessageInfo& info) -> Status {
    return info.attempt() < 100 ? Errc::failed : Errc::ok;
  });
  EXPECT_TRUE(succeeded(publisher.send_tracked(1).result(patience)));
}

TEST_F(Settling, FollowsTheFutureThatAHandlerReturns) {
  const Channel<Promise<void>> promises{4};
  const auto drained = pool.drain(subscribe(), [promises](int) {
    Promise<void> promise;
    Future<void> future = promise.future();
    promises.send(std::move(promise)).or_throw();
    return future;
  });
  const auto sent = publisher.send_tracked(1);
  promises.receive(patience).value().set_error(Errc::io_error);
  const Promise<void> second_attempt = promises.receive(patience).value();
  EXPECT_EQ(sent.wait(20ms).code(), Errc::timed_out);
  second_attempt.set_value();
  EXPECT_TRUE(succeeded(sent.result(patience)));
}

TEST_F(Settling, ATrackedMessageWaitsForEveryDestination) {
  const auto quick = subscribe();
  const auto slow = subscribe({.group = "g"});
  publisher.wait_for_subscribers(2, patience).or_throw();
  const auto sent = publisher.send_tracked(1);
  take(quick, 1);
  ASSERT_TRUE(eventually([&] { return publisher.stats().total.handled == 1; }));
  sent.cancel();
  EXPECT_FALSE(sent.ready());
  EXPECT_EQ(take(slow, 1), std::vector{1});
  EXPECT_TRUE(succeeded(sent.result(patience)));
}

TEST_F(Settling, WhatASubscriberLeavesBehindIsReportedUnlessItWasTheLast) {
  const auto subscription = subscribe();
  const auto drained = drain_into(pool, subscribe(), seen);
  publisher.wait_for_subscribers(2, patience).or_throw();
  send_numbers(publisher, 0, 10);
  EXPECT_EQ(publisher.stats().sent, 10U);
  Delivery<int> running = subscription.receive(patience).value();
  const Future<void> left = subscription.leave();
  EXPECT_EQ(subscription.receive(patience).code(), Errc::closed);
  EXPECT_FALSE(left.ready());
  running.settle();
  left.get(patience);
  EXPECT_EQ(undelivered_count(publisher.finish(patience)), 9);
  EXPECT_EQ(reports.numbers_so_far(), numbers(1, 10));
}

TEST_F(Settling, ACancelledDrainLeavesTheRestForTheNext) {
  const auto subscription = subscribe();
  send_numbers(publisher, 0, 20'000);
  const Gate reached;
  const Gate cancelled;
  const auto drained = drain_numbers(pool, subscription, [&](int n, const MessageInfo&) {
    seen.add(n);
    if (n == 5000) reached.open();
    if (n >= 5000) cancelled.pass();
    return Status{};
  });
  reached.pass();
  drained.cancel();
  cancelled.open();
  EXPECT_EQ(drained.result(patience).code(), Errc::cancelled);
  const auto rest = drain_into(pool, subscription, seen);
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  rest.get(patience);
  EXPECT_EQ(sorted(seen.values()), numbers(0, 20'000));
}

Status reject_all(int /*value*/, const MessageInfo& /*info*/) { return Errc::rejected; }

TEST(Reporting, RaisesAnEventWhereThereIsNoHook) {
  const Events events;
  Linked buses{events.attach(patient())};
  const auto publisher = buses.producer.publisher<int>("n");
  publisher.send(1).or_throw();
  buses.consumer.subscribe<int>("n").receive(patience).value().reject("odd");
  const Event event = events.next(Kind::undelivered);
  EXPECT_EQ(event.topic, "n");
  EXPECT_EQ(event.cause, Errc::rejected);
  EXPECT_TRUE(mentions(event.message, "odd"));
}

TEST(Reporting, GoesOnPastAHookThatThrows) {
  const Events events;
  std::atomic<int> calls{0};
  Bus bus{events.attach()};
  const auto hook = [&](const Undelivered&) {
    ++calls;
    throw std::runtime_error{"the disk is full"};
  };
  const auto publisher = bus.publisher<int>("n", {.on_undelivered = hook});
  send_numbers(publisher, 0, 10);
  EXPECT_EQ(undelivered_count(publisher.close(0s)), 10);
  EXPECT_EQ(calls, 10);
  EXPECT_TRUE(mentions(events.next(Kind::hook_failed).message, "the disk is full"));
}

TEST(Reporting, LetsTheHookSendAgainThoughTheBudgetIsFull) {
  Bus bus;
  std::optional<Publisher<int>> publisher;
  const auto resend = [&](const Undelivered&) { publisher->send(2, patience).or_throw(); };
  publisher.emplace(bus.publisher<int>("n", {.budget_bytes = 1, .on_undelivered = resend}));
  const auto subscription = bus.subscribe<int>("n");
  publisher->send(1).or_throw();
  subscription.receive(patience).value().reject("once more");
  EXPECT_EQ(take(subscription, 1), std::vector{2});
  EXPECT_EQ(undelivered_count(publisher->flush(patience)), 1);
}

TEST(Reporting, IsLeftToTheNextFlushByOneThatRanOutOfTime) {
  const Gate entered;
  const Gate released;
  Bus bus;
  const auto slow_hook = [&](const Undelivered&) {
    entered.open();
    released.pass();
  };
  const auto publisher = bus.publisher<int>("n", {.on_undelivered = slow_hook});
  const ThreadPool pool{1};
  drain_numbers(pool, bus.subscribe<int>("n"), reject_all);
  publisher.send(1).or_throw();
  entered.pass();
  EXPECT_EQ(publisher.flush(0s).code(), Errc::timed_out);
  released.open();
  EXPECT_EQ(undelivered_count(publisher.flush_async().result(patience)), 1);
}

}  // namespace
}  // namespace towpath::test
