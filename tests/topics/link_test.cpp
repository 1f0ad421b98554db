// Connections that break, stall and crawl.
#include <random>

#include "support.hpp"

namespace towpath::test {
namespace {

/// Two buses with a relay between them.
struct Relayed {
  explicit Relayed(Duration timeout = 10 * patience)
      : producer{producer_events.attach({.peer_timeout = timeout})},
        relay{producer.listen(any_port)},
        consumer{consumer_events.attach({.peer_timeout = timeout})} {
    consumer.connect(relay.address());
  }
  [[nodiscard]] bool lost_nobody() const {
    return losses(producer_events) + losses(consumer_events) == 0;
  }

  Events producer_events;
  Events consumer_events;
  Bus producer;
  Relay relay;
  Bus consumer;
};

TEST(Link, ResetAtAnyByteLosesAndRepeatsNothing) {
  const unsigned seed = std::random_device{}();
  SCOPED_TRACE("seed " + std::to_string(seed));
  std::mt19937 random{seed};
  Relayed buses;
  // The messages take 1.6 MB, so all fall within them. Every fourth falls in a handshake.
  for (int reset = 0; reset < 20; ++reset) {
    buses.relay.reset_after(random() % (reset % 4 == 0 ? 400 : 100'000));
  }
  Log seen;
  const ThreadPool pool{1};
  const auto drained = drain_into(pool, buses.consumer.subscribe<int>("n"), seen);
  const auto publisher = buses.producer.publisher<int>("n");
  send_numbers(publisher, 0, 100'000);

  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  EXPECT_TRUE(succeeded(drained.result(patience)));
  EXPECT_EQ(seen.values(), numbers(0, 100'000));
  EXPECT_EQ(buses.relay.resets(), 20U);
  EXPECT_GT(buses.consumer.stats().peers.at(0).reconnects, 0U);
  EXPECT_TRUE(buses.lost_nobody());
}

TEST(Link, StalledBrieflyLosesNothing) {
  Relayed buses;
  const auto subscription = buses.consumer.subscribe<int>("n");
  const auto publisher = buses.producer.publisher<int>("n");
  publisher.wait_for_subscribers(1, patience).or_throw();
  buses.relay.stall();
  send_numbers(publisher, 0, 1000);
  EXPECT_EQ(subscription.receive(100ms).code(), Errc::timed_out);
  buses.relay.heal();
  EXPECT_EQ(take(subscription, 1000), numbers(0, 1000));
  EXPECT_TRUE(succeeded(publisher.flush(patience)));
}

TEST(Link, StalledPastTheTimeoutIsAnEventAndResumesWithNothingLostOrRepeated) {
  with_short_timeout([](Duration timeout) {
    Relayed buses{timeout};
    const Reports reports;
    const auto subscription = buses.consumer.subscribe<int>("n");
    const auto publisher = buses.producer.publisher<int>("n", reports.attach());
    publisher.flush(patience).or_throw();
    send_numbers(publisher, 0, 10);
    if (!eventually([&] { return subscription.stats().received == 10; })) return false;
    buses.relay.stall();
    EXPECT_EQ(take(subscription, 5), numbers(0, 5));
    send_numbers(publisher, 10, 20);

    EXPECT_EQ(buses.producer_events.next(Kind::peer_lost).cause, Errc::peer_lost);
    if (!eventually([&] { return buses.consumer.stats().peers.empty(); })) return false;
    EXPECT_EQ(subscription.outcome().code(), Errc::peer_lost);
    EXPECT_EQ(take(subscription, 2), numbers(5, 7));

    buses.relay.heal();
    const auto finished = publisher.finish_async();
    EXPECT_EQ(take_rest(subscription), numbers(7, 20));
    EXPECT_TRUE(succeeded(finished.result(patience)));
    EXPECT_TRUE(succeeded(subscription.outcome()));
    EXPECT_TRUE(reports.numbers_so_far().empty());
    return true;
  });
}

TEST(Link, OutlivesAHandlerThatBlocksForTenTimeouts) {
  with_short_timeout([](Duration timeout) {
    Relayed buses{timeout};
    const ThreadPool pool{1};
    drain_numbers(pool, buses.consumer.subscribe<int>("n"), [&](int, const MessageInfo&) {
      std::this_thread::sleep_for(10 * timeout);
      return Status{};
    });
    const auto publisher = buses.producer.publisher<int>("n");
    return publisher.send_tracked(1).result(2 * patience) && buses.lost_nobody();
  });
}

TEST(Link, OutlivesOneMessageThatTricklesForLongerThanTheTimeout) {
  with_short_timeout([](Duration timeout) {
    Relayed buses{timeout};
    const std::string blob(std::size_t{8} << 20, 'x');
    buses.relay.trickle(blob.size() / static_cast<std::size_t>(3 * timeout / 1ms));
    const auto subscription = buses.consumer.subscribe<std::string>("blob");
    const auto publisher = buses.producer.publisher<std::string>("blob");
    const Time start = Clock::now();
    const auto sent = publisher.send_tracked(blob);
    while (sent.wait(10ms).code() == Errc::timed_out) {
      if (const auto delivery = subscription.receive(0s)) {
        EXPECT_TRUE(**delivery == blob);
      }
    }
    if (!sent.result() || !buses.lost_nobody()) return false;
    EXPECT_GT(Clock::now() - start, 2 * timeout);
    return true;
  });
}

TEST(Link, MadeTwiceIsOneSession) {
  Linked buses;
  buses.producer.connect(buses.consumer.listen(any_port));
  const auto publisher = buses.producer.publisher<int>("n");
  const auto subscription = buses.consumer.subscribe<int>("n");
  send_numbers(publisher, 0, 1000);
  const auto finished = publisher.finish_async();
  EXPECT_EQ(take_rest(subscription), numbers(0, 1000));
  EXPECT_TRUE(succeeded(finished.result(patience)));
  EXPECT_EQ(buses.producer.stats().peers.size(), 1U);
}

TEST(Link, CarriesFewerBytesWithCompression) {
  const auto bytes_with = [](Compression compression, int count, std::size_t size) {
    Relayed buses;
    const auto publisher =
        buses.producer.publisher<std::string>("log", {.compression = compression});
    const auto line = [&](int i) { return std::to_string(i) + std::string(size, '-'); };
    for (const int i : numbers(0, count)) publisher.send(line(i)).or_throw();
    const auto subscription = buses.consumer.subscribe<std::string>("log");
    for (int i = 0; i < count;) {
      for (const auto& one :
           subscription.receive_batch(static_cast<std::size_t>(count - i)).value()) {
        EXPECT_TRUE(*one == line(i++));
      }
    }
    return buses.relay.bytes_passed();
  };
  EXPECT_GT(bytes_with(Compression::none, 2000, 500), 1'000'000U);
  for (const Compression compression : {Compression::lz4, Compression::zstd}) {
    EXPECT_LT(bytes_with(compression, 1, 1'000'000), 50'000U);
    EXPECT_LT(bytes_with(compression, 2000, 500), 250'000U);
  }
}

TEST(Link, CarriesABurstInBatchesEvenToASubscriberThatMayDrop) {
  constexpr int count = 20'000;
  Relayed buses;
  const auto subscription = buses.consumer.subscribe<int>("n", {.drop_oldest = true});
  const auto publisher = buses.producer.publisher<int>("n");
  publisher.wait_for_subscribers(1, patience).or_throw();
  send_numbers(publisher, 0, count);
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  ASSERT_TRUE(eventually([&] { return subscription.stats().received == count; }));
  EXPECT_LT(buses.relay.bytes_passed(), 64U * count) << "a frame for each would take over 80 bytes";
}

TEST(Disconnect, SaysGoodbyeAndMayBeFollowedByAnotherConnect) {
  const Events events;
  Linked buses{events.attach(patient()), patient({.name = "reader"})};
  const Reports reports;
  const auto publisher = buses.producer.publisher<int>("n", reports.attach());
  const auto subscription = buses.consumer.subscribe<int>("n");
  send_numbers(publisher, 0, 10);
  EXPECT_EQ(take(subscription, 4), numbers(0, 4));
  // Or the rest might still be in an open batch, which would go to the next subscriber.
  ASSERT_TRUE(eventually([&] { return subscription.stats().received == 10; }));

  EXPECT_TRUE(succeeded(buses.consumer.disconnect(buses.address, patience)));
  EXPECT_EQ(events.next(Kind::peer_left).peer, "reader");
  EXPECT_TRUE(mentions(publisher.flush(0s).error().message(), "held for the next"));
  EXPECT_TRUE(throws(Errc::not_found, buses.address,
                     [&] { static_cast<void>(buses.consumer.disconnect(buses.address)); }));

  send_numbers(publisher, 10, 20);
  buses.consumer.connect(buses.address);
  EXPECT_EQ(take(subscription, 16), numbers(4, 20));
  EXPECT_TRUE(succeeded(publisher.flush(patience)));
  EXPECT_TRUE(reports.numbers_so_far().empty());
}

TEST(Disconnect, OfAListenerFreesItsAddressForAnotherBus) {
  const Scratch folder;
  const std::string address = "ipc://" + folder.path("bus");
  Bus first{patient()};
  Bus second{patient({.name = "second"})};
  Bus consumer{patient()};
  consumer.connect(first.listen(address));
  first.wait_for_peers(1, patience).or_throw();
  EXPECT_TRUE(succeeded(first.disconnect(address, patience)));
  EXPECT_TRUE(first.stats().peers.empty());

  second.listen(address);
  const auto publisher = second.publisher<int>("n");
  publisher.send(1).or_throw();
  EXPECT_EQ(consumer.subscribe<int>("n").receive(patience).value().info().peer(), "second");
}

}  // namespace
}  // namespace towpath::test
