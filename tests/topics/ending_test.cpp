// How streams end, and how buses and their handles close.
#include <atomic>

#include "support.hpp"

namespace towpath::test {
namespace {

TEST(Ending, ComesOnceEnoughProducersHaveFinishedAndNoneIsOpen) {
  Bus bus;
  const auto subscription = bus.subscribe<int>("n", {.producers = 2});
  const auto is_open = [&] { return subscription.receive(0s).code() == Errc::timed_out; };
  const auto first = bus.publisher<int>("n");
  first.finish(patience).or_throw();
  first.finish(patience).or_throw();
  EXPECT_TRUE(is_open()) << "one publisher counts once";
  bus.publisher<int>("n").close(patience).or_throw();
  EXPECT_TRUE(is_open()) << "a close is no finish";

  const auto still_open = bus.publisher<int>("n");
  bus.publisher<int>("n").finish(patience).or_throw();
  EXPECT_TRUE(is_open());
  still_open.close(patience).or_throw();
  EXPECT_EQ(subscription.receive(patience).code(), Errc::closed);
  EXPECT_TRUE(succeeded(subscription.outcome()));
}

TEST(Ending, NeverComesWithZeroProducers) {
  Linked buses;
  const auto subscription = buses.consumer.subscribe<int>("n", {.producers = 0});
  for (const int n : numbers(0, 3)) {
    const auto publisher = buses.producer.publisher<int>("n");
    publisher.send(n).or_throw();
    EXPECT_EQ(take(subscription, 1), std::vector{n});
    EXPECT_TRUE(succeeded(publisher.finish(patience)));
    EXPECT_EQ(subscription.receive(0s).code(), Errc::timed_out);
  }
}

TEST(Ending, WaitsForASubscriberAndReachesLaterOnesToo) {
  Linked buses;
  const auto publisher = buses.producer.publisher<int>("n");
  EXPECT_EQ(publisher.finish(10ms).code(), Errc::timed_out);
  EXPECT_EQ(publisher.send(1).code(), Errc::closed);
  for (const char* group : {"", "g", "g"}) {
    EXPECT_TRUE(take_rest(buses.consumer.subscribe<int>("n", {.group = group})).empty());
    EXPECT_TRUE(succeeded(publisher.finish(patience)));
  }
}

TEST(Closing, WithAnAbsentPeerIsBoundedAndCountsWhatWasLeft) {
  const Events events;
  {
    Bus bus{events.attach({.linger = 50ms})};
    const auto publisher = bus.publisher<int>("n");
    send_numbers(publisher, 0, 7);
  }
  EXPECT_TRUE(mentions(events.next(Kind::undelivered).message, "7 messages"));

  Bus bus{events.attach()};
  const auto publisher = bus.publisher<int>("n");
  send_numbers(publisher, 0, 8);
  EXPECT_EQ(undelivered_count(bus.close(10ms)), 8);
}

TEST(Closing, ManyPublishersWithNobodyThereSharesOneLinger) {
  const Reports reports;
  Bus bus{{.linger = 300ms}};
  std::vector<Publisher<int>> publishers;
  for (const int n : numbers(0, 500)) {
    publishers.emplace_back(bus.publisher<int>("n", reports.attach())).send(n).or_throw();
  }
  take(bus.subscribe<int>("n", {.group = "gone"}), 1);
  const Time start = Clock::now();
  publishers.clear();
  EXPECT_LT(Clock::now() - start, patience) << "one each would be 150 s";
  EXPECT_EQ(reports.numbers_so_far().size(), 499U);
}

TEST(Closing, WithALivePeerDeliversAMessageOfTheLargestSize) {
  const std::string largest(bulk(64 << 20), 'x');
  Bus consumer{patient({.max_message_bytes = largest.size()})};
  const ThreadPool pool{1};
  const auto arrived = pool.submit([&, blobs = consumer.subscribe<std::string>("blob")] {
    return *blobs.receive(patience).value() == largest;
  });
  const Events events;
  {
    Bus producer{events.attach(patient({.linger = patience, .max_message_bytes = largest.size()}))};
    producer.connect(consumer.listen(any_port));
    producer.publisher<std::string>("blob").send(largest).or_throw();
  }
  EXPECT_TRUE(arrived.get(patience));
  for (const Event& event : events.so_far()) EXPECT_EQ(event.cause, Errc::ok) << event.message;
}

TEST(Closing, LetsRunningHandlersOfEveryKindReturnHoweverShortTheLinger) {
  for (const bool is_keyed : {false, true}) {
    Bus producer{patient()};
    auto consumer = std::make_unique<Bus>(patient({.linger = 0s}));
    consumer->connect(producer.listen(any_port));
    const Gate started;
    const Gate release;
    const ThreadPool pool{3};
    DrainOptions<Subscription<int>> options;
    if (is_keyed) options.key = [](int n) { return n; };
    const auto handler = [&](int, const MessageInfo&) {
      started.open();
      release.pass();
      return Status{};
    };
    const auto subscription = consumer->subscribe<int>("n");
    drain_numbers(pool, subscription, handler, std::move(options));
    const auto publisher = producer.publisher<int>("n");
    publisher.send(1).or_throw();
    started.pass();

    const auto destroyed = pool.submit([&] { consumer.reset(); });
    EXPECT_EQ(destroyed.wait(300ms).code(), Errc::timed_out);
    release.open();
    destroyed.get(patience);
    EXPECT_EQ(subscription.stats().handled, 1U);
    static_cast<void>(publisher.close(0s));
  }
}

TEST(Closing, FreesAHandlerThatWaitsForAnAbsentPeer) {
  const std::vector<std::function<Status(const Publisher<int>&)>> waits{
      [](const auto& out) { return out.send(1).and_then([&] { return out.send(2); }); },
      [](const auto& out) { return out.send(1).and_then([&] { return out.flush(); }); },
      [](const auto& out) { return out.send_tracked(1).result(); },
      [](const auto& out) { return out.wait_for_subscribers(); }};
  for (const auto& wait : waits) {
    auto bus = std::make_unique<Bus>(Events{}.attach({.linger = 0s}));
    const auto in = bus->publisher<int>("in");
    const auto out = bus->publisher<int>("out", {.budget_bytes = 1});
    const Gate started;
    const ThreadPool pool{1};
    const auto drained = drain_numbers(pool, bus->subscribe<int>("in"), [&](int, const auto&) {
      started.open();
      EXPECT_FALSE(wait(out));
      return Status{};
    });
    in.send(0).or_throw();
    started.pass();
    bus.reset();
    drained.get(patience);
  }
}

TEST(Closing, EndsThoughTheCallerHoldsADelivery) {
  Linked buses{patient(), patient({.linger = 10ms})};
  const auto publisher = buses.producer.publisher<int>("n");
  publisher.send(1).or_throw();
  const auto member = buses.consumer.subscribe<int>("n", {.group = "g"});
  const Delivery<int> held = member.receive(patience).value();
  EXPECT_EQ(buses.consumer.close().code(), Errc::timed_out);
  const auto successor = buses.producer.subscribe<int>("n", {.group = "g"});
  EXPECT_TRUE(successor.receive(patience).value().info().redelivered());
}

TEST(Closing, WhileSixteenThreadsPublishAndCallKeepsEachOnesOrderAndAllThatWasAccepted) {
  constexpr int threads = 16;
  Linked buses;
  Log seen;
  const ThreadPool reader{1};
  drain_into(reader, buses.consumer.subscribe<int>("n"), seen);
  const auto publisher = buses.producer.publisher<int>("n", {.budget_bytes = 64 << 10});
  const ThreadPool answerer{1};
  const Server server =
      buses.consumer.serve<int, int>("twice", answerer, [](int n) { return 2 * n; });
  const auto twice = buses.producer.client<int, int>("twice");
  const ThreadPool senders{threads};
  std::vector<Future<int>> accepted;
  for (const int thread : numbers(0, threads)) {
    accepted.push_back(senders.submit([&, thread] {
      int count = 0;
      Status sent;
      while ((sent = publisher.send(count * threads + thread))) {
        if (++count % 100 != 0) continue;
        const Result<int> reply = twice.call(count, patience).result();
        if (reply.code() == Errc::cancelled) {  // only the close may do that, to a call in flight
          EXPECT_EQ(twice.call(count, patience).result().code(), Errc::closed);
        } else {
          EXPECT_TRUE(reply ? *reply == 2 * count : reply.code() == Errc::closed)
              << to_string(reply.code());
        }
      }
      EXPECT_EQ(sent.code(), Errc::closed);
      EXPECT_EQ(publisher.send_tracked(0).result().code(), Errc::closed);
      return count;
    }));
  }
  EXPECT_TRUE(seen.reaches(10'000));
  EXPECT_TRUE(succeeded(buses.producer.close(patience)));

  EXPECT_EQ(twice.call(1).result().code(), Errc::closed);

  std::array<int, threads> next{};
  for (const int n : seen.values())
    ASSERT_EQ(n / threads, next.at(static_cast<std::size_t>(n % threads))++);
  for (std::size_t i = 0; i < threads; ++i) EXPECT_EQ(accepted[i].get(patience), next.at(i));
}

TEST(Destroying, ASubscriptionInItsOwnHandlerIsSafe) {
  Linked buses;
  const auto publisher = buses.producer.publisher<int>("n", Reports{}.attach());
  std::optional subscription{buses.consumer.subscribe<int>("n")};
  const ThreadPool pool{1};
  const auto drained = drain_numbers(pool, *subscription, [&](int, const MessageInfo& info) {
    subscription->leave();
    subscription.reset();
    EXPECT_EQ(info.topic(), "n");
    return Status{};
  });
  send_numbers(publisher, 0, 1);
  EXPECT_TRUE(succeeded(drained.result(patience)));
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
}

TEST(Destroying, ABusOrAPoolInItsOwnHandlerIsSafe) {
  for (const bool is_bus : {true, false}) {
    Bus producer{Events{}.attach(patient())};
    auto consumer = std::make_unique<Bus>(patient());
    auto pool = std::make_unique<ThreadPool>(2);
    consumer->connect(producer.listen(any_port));
    const auto drained = drain_numbers(*pool, consumer->subscribe<int>("n"), [&](int, const auto&) {
      is_bus ? consumer.reset() : pool.reset();
      return Status{};
    });
    const auto publisher = producer.publisher<int>("n");
    publisher.send(1).or_throw();
    EXPECT_EQ(drained.result(patience).code(), is_bus ? Errc::ok : Errc::closed);
    if (is_bus) {
      const Delivery<int> again = producer.subscribe<int>("n").receive(patience).value();
      EXPECT_TRUE(again.info().redelivered());
    }
    EXPECT_TRUE(succeeded(publisher.flush(patience)));
  }
}

TEST(Destroying, ABusOrAPublisherInItsOwnHookIsSafe) {
  const Gate armed;
  const Gate destroyed;
  std::unique_ptr<Bus> bus;
  std::optional<Publisher<int>> publisher;
  const auto destroy = [&](const Undelivered&) {
    armed.pass();
    publisher.reset();
    bus.reset();
    destroyed.open();
  };
  bus = std::make_unique<Bus>();
  publisher.emplace(bus->publisher<int>("n", {.on_undelivered = destroy}));
  const auto subscription = bus->subscribe<int>("n");
  publisher->send(1).or_throw();
  subscription.receive(patience).value().reject("no");
  armed.open();
  destroyed.pass();
  EXPECT_EQ(subscription.receive(patience).code(), Errc::closed);
}

TEST(Destroying, ABusBeforeItsHandlesLeavesThemSayingClosed) {
  auto bus = std::make_unique<Bus>(Events{}.attach({.linger = 0s}));
  const auto publisher = bus->publisher<int>("n");
  const auto subscription = bus->subscribe<int>("n");
  publisher.send(1).or_throw();
  Delivery<int> delivery = subscription.receive(patience).value();
  const auto receiving = subscription.receive_async();
  const auto waiting = publisher.wait_for_subscribers_async(2);
  bus.reset();

  EXPECT_EQ(receiving.result(patience).code(), Errc::closed);
  EXPECT_EQ(waiting.result(patience).code(), Errc::closed);
  EXPECT_EQ(publisher.send(2).code(), Errc::closed);
  EXPECT_EQ(undelivered_count(publisher.finish()), 1);
  EXPECT_EQ(subscription.receive_batch(2).code(), Errc::closed);
  EXPECT_EQ(delivery.info().topic(), "n");
  delivery.retry();
  EXPECT_TRUE(succeeded(subscription.leave().result(patience)));
  EXPECT_EQ(publisher.stats().total.reported, 1U);
}

TEST(Destroying, ABusByAssignmentClosesTheOldOne) {
  Bus bus;
  const auto subscription = bus.subscribe<int>("n");
  bus = Bus{};
  EXPECT_EQ(subscription.receive(patience).code(), Errc::closed);
  EXPECT_TRUE(succeeded(bus.close()));
  EXPECT_TRUE(succeeded(bus.close()));
  EXPECT_EQ(bus.wait_for_peers().code(), Errc::closed);
  EXPECT_TRUE(throws(Errc::closed, "closed", [&] { bus.listen(any_port); }));
  EXPECT_TRUE(throws(Errc::closed, "closed", [&] { static_cast<void>(bus.publisher<int>("n")); }));
}

}  // namespace
}  // namespace towpath::test
