#include <map>
#include <mutex>
#include <set>

#include "relay/support.hpp"

namespace towpath::test {
namespace {

struct Order {
  std::string customer;
  int cents = 0;
};

using RelayedTopics = Relayed;

TEST_F(RelayedTopics, ArriveWithTheirTypeHeadersIdOrderAndStop) {
  Bus consumer = join("consumer");
  const auto orders = consumer.subscribe<Order>("orders.*");
  Bus producer = join("producer");
  const auto publisher = producer.publisher<Order>("orders.eu", {.compression = Compression::lz4});
  const Headers headers{.key = "ada", .traceparent = "00-1", .user = {{"region", "eu"}}};
  const std::string large(std::size_t{3} << 20, 'x');
  for (const int cents : numbers(0, 1000)) {
    publisher.send({cents == 500 ? large : "ada", cents}, headers).or_throw();
  }
  auto finished = publisher.finish_async(patience);

  for (const int cents : numbers(0, 1000)) {
    const Delivery<Order> order = orders.receive(patience).value();
    ASSERT_EQ(order->cents, cents);
    ASSERT_EQ(order->customer.size(), cents == 500 ? large.size() : 3);
    const MessageInfo info = order.info();
    ASSERT_EQ(info.id(), (MessageId{publisher.stats().id, static_cast<std::uint64_t>(cents) + 1}));
    ASSERT_EQ(info.headers(), headers);
    ASSERT_EQ(info.topic(), "orders.eu");
    ASSERT_EQ(info.peer(), "producer");
    ASSERT_EQ(info.type(), *publisher.stats().wire_type);
  }
  EXPECT_EQ(orders.receive(patience).code(), Errc::closed);
  EXPECT_TRUE(succeeded(orders.outcome()));
  EXPECT_TRUE(succeeded(finished.result()));
}

TEST_F(RelayedTopics, AreSettledOnlyByTheirHandler) {
  Bus consumer = join("consumer");
  const auto jobs = consumer.subscribe<int>("jobs", {.group = "workers"});
  Bus producer = join("producer");
  const auto publisher = producer.publisher<int>("jobs");
  auto first = publisher.send_tracked(1);
  auto second = publisher.send_tracked(2);

  Delivery<int> job = jobs.receive(patience).value();
  catch_up(consumer);
  catch_up(producer);
  EXPECT_FALSE(first.ready());
  EXPECT_EQ(publisher.stats().total.handled, 0U);
  job.settle();
  jobs.receive(patience)->reject("too even");
  EXPECT_TRUE(succeeded(first.result()));
  EXPECT_TRUE(says(second.result().error().message(), "too even"));
}

TEST_F(RelayedTopics, GoToEachGroupWithEveryKeyAtOneMemberAndInOrder) {
  std::mutex mutex;
  std::map<std::string, std::vector<int>> by_key;  // after the group's name
  std::map<std::string, std::set<int>> members_of_key;
  std::vector<Bus> consumers;
  std::vector<Future<void>> drains;
  for (const int member : numbers(0, 4)) {
    const std::string group = member < 2 ? "billing" : "audit";
    const auto handle = [&, group, member](int number, const MessageInfo& info) {
      const std::lock_guard lock{mutex};
      by_key[group + std::string{info.key()}].push_back(number);
      members_of_key[group + std::string{info.key()}].insert(member);
    };
    Bus& bus = consumers.emplace_back(join("member"));
    drains.push_back(pool.drain(bus.subscribe<int>("jobs", {.group = group}), handle));
  }
  Bus producer = join("producer");
  const auto publisher = producer.publisher<int>("jobs");
  publisher.wait_for_subscribers(4, patience).or_throw();
  for (const int number : numbers(0, 5000)) {
    publisher.send(number, Headers{.key = std::to_string(number % 50)}).or_throw();
  }
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  for (Future<void>& drain : drains) drain.get();

  ASSERT_EQ(by_key.size(), 100U);
  std::set<int> busy;
  for (const auto& [key, handled] : by_key) {
    EXPECT_EQ(handled.size(), 100U);
    EXPECT_TRUE(std::ranges::is_sorted(handled));
    EXPECT_EQ(members_of_key[key].size(), 1U);
    busy.merge(members_of_key[key]);
  }
  EXPECT_EQ(busy.size(), 4U);
}

TEST_F(RelayedTopics, GoOnWithNoGapOrRepeatWhenTheRelayIsRestarted) {
  Bus consumer = join("consumer");
  const auto jobs = consumer.subscribe<int>("jobs");
  Bus other = join("other");
  auto drained = pool.drain(other.subscribe<int>("jobs", {.group = "audit"}), [](int) {});
  Bus producer = join("producer");
  const auto publisher = producer.publisher<int>("jobs");
  publisher.wait_for_subscribers(2, patience).or_throw();
  for (const int number : numbers(0, 100)) publisher.send(number).or_throw();
  for (const int number : numbers(0, 30)) ASSERT_EQ(*jobs.receive(patience).value(), number);

  EXPECT_TRUE(succeeded(relay.close(patience)));
  for (const int number : numbers(100, 200)) publisher.send(number).or_throw();
  relay = start();
  auto finished = publisher.finish_async(patience);
  for (const int number : numbers(30, 200)) ASSERT_EQ(*jobs.receive(patience).value(), number);
  EXPECT_EQ(jobs.receive(patience).code(), Errc::closed);
  EXPECT_TRUE(succeeded(jobs.outcome()));
  EXPECT_TRUE(succeeded(finished.result()));
  EXPECT_TRUE(succeeded(drained.result()));
}

TEST_F(RelayedTopics, AreRefusedForTheirTypeOrSizeAsWithoutARelay) {
  const Events events;
  Bus consumer = join(events.attach(patient({.name = "consumer", .max_message_bytes = 1000})));
  const auto numbers = consumer.subscribe<int>("jobs");
  const auto lines = consumer.subscribe<std::string>("jobs");
  Bus producer = join("producer");
  const auto publisher = producer.publisher<std::string>("jobs");
  EXPECT_EQ(events.next(Event::Kind::type_mismatch).topic, "jobs");

  auto large = publisher.send_tracked(std::string(2000, 'x'));
  publisher.send("small").or_throw();
  EXPECT_EQ(*lines.receive(patience).value(), "small");
  EXPECT_TRUE(says(large.result().error().message(), "consumer takes 1000"));
}

TEST_F(RelayedTopics, WaitForAGroupThatTheRelayHasMetUntilItIsForgotten) {
  {
    Bus leaver = join("leaver");
    const auto audit = leaver.subscribe<int>("jobs.>", {.group = "audit"});
    catch_up(leaver);
  }
  Bus consumer = join("consumer");
  const auto jobs = consumer.subscribe<int>("jobs.*", {.group = "workers", .producers = 0});
  Bus producer = join("producer");
  const auto publisher = producer.publisher<int>("jobs.a");
  publisher.send(1).or_throw();
  EXPECT_EQ(*jobs.receive(patience).value(), 1);
  EXPECT_TRUE(says(publisher.flush(0s).error().message(), "group audit has 1 message pending"));

  const std::vector<Forgotten> answers = consumer.forget_group("jobs.>", "audit", patience).value();
  ASSERT_EQ(answers.size(), 2U);
  EXPECT_EQ(answers[0].peer, "producer");
  EXPECT_EQ(answers[0].pending.value(), 1U);
  EXPECT_EQ(answers[1].peer, "relay");
  const auto later = producer.publisher<int>("jobs.b");
  EXPECT_EQ(later.stats().destinations.size(), 1U);
}

TEST_F(RelayedTopics, StartWhereTheSubscriptionAsksInAPublishersStore) {
  Bus producer = join("producer");
  const auto publisher =
      producer.publisher<int>("jobs", {.min_destinations = 0, .store = scratch.path("jobs")});
  publisher.send(1).or_throw();
  publisher.flush(patience).or_throw();
  Bus consumer = join("consumer");
  const auto all = consumer.subscribe<int>("jobs", {.start = Start::earliest});
  const auto recent = consumer.subscribe<int>("jobs", {.group = "g", .start = Start::now});
  publisher.wait_for_subscribers(2, patience).or_throw();
  publisher.send(2).or_throw();
  EXPECT_EQ(*all.receive(patience).value(), 1);
  EXPECT_EQ(*recent.receive(patience).value(), 2);
}

TEST_F(RelayedTopics, ShowInTheStatisticsOfEveryBusBeyond) {
  Relay far{{.bus = quiet("far relay")}};
  far.connect(address);
  Bus producer{quiet("producer")};
  producer.connect(far.listen("tcp://127.0.0.1:0"));
  const auto publisher = producer.publisher<int>("jobs");
  Bus watcher = join("watcher");
  const auto jobs = watcher.subscribe<int>("jobs");
  publisher.send(1).or_throw();
  EXPECT_EQ(*jobs.receive(patience).value(), 1);

  std::map<std::string, Stats> by_name;
  const std::vector<Stats> all = watcher.peer_stats(patience).value();
  for (const Stats& stats : all) by_name.emplace(stats.name, stats);
  EXPECT_EQ(all.size(), 3U);
  EXPECT_EQ(by_name.at("far relay").peers.size(), 2U);
  EXPECT_EQ(by_name.at("producer").publishers.at(0).destinations.at(0).name, "watcher/1");
}

TEST(RelayRights, HoldForAllThatPasses) {
  const KeyPair relay_keys = KeyPair::generate();
  const KeyPair trusted = KeyPair::generate();
  const KeyPair limited = KeyPair::generate();
  BusOptions options = quiet("relay");
  options.security = {.keys = relay_keys,
                      .allowed = {trusted.public_key()},
                      .limited = {{limited.public_key(), {.subscribe = {"*.eu"}}}}};
  Relay relay{{.bus = options}};
  const std::string address = relay.listen("tcp://127.0.0.1:0");
  const auto join = [&](BusOptions own, const KeyPair& keys) {
    own.security.keys = keys;
    Bus bus{std::move(own)};
    bus.connect(address, {.server_key = relay_keys.public_key()});
    return bus;
  };
  const Events events;
  Bus guest = join(events.attach(patient({.name = "guest"})), limited);
  const auto orders = guest.subscribe<int>("orders.>", {.group = "guests", .producers = 0});
  EXPECT_TRUE(says(events.next(Event::Kind::denied).message, "subscribe to all of orders.>"));

  Bus producer = join(quiet("producer"), trusted);
  const auto secret = producer.publisher<int>("orders.us");
  const auto open = producer.publisher<int>("orders.eu");
  open.send(1).or_throw();
  const Delivery<int> order = orders.receive(patience).value();
  EXPECT_EQ(order.info().peer_key(), relay_keys.public_key().text());
  EXPECT_TRUE(secret.stats().destinations.empty());

  const auto forged = producer.subscribe<int>("forged");
  const auto forger = guest.publisher<int>("forged");
  EXPECT_TRUE(says(events.next(Event::Kind::denied).message, "may not publish forged"));
  const ThreadPool pool;
  const Server server = producer.serve<int, int>("double", pool, [](int n) { return 2 * n; });
  EXPECT_EQ((guest.client<int, int>("double").call(1, patience).result().code()), Errc::refused);
  EXPECT_EQ(guest.peer_stats(patience).code(), Errc::refused);
  EXPECT_EQ(guest.forget_group(">", "g", patience)->at(0).pending.code(), Errc::refused);
}

}  // namespace
}  // namespace towpath::test
