// Who gets a message, and what a publisher does until there is someone.
#include "support.hpp"

namespace towpath::test {
namespace {

class FromTheStart : public ::testing::TestWithParam<std::string> {};

TEST_P(FromTheStart, EveryMessageArrivesWhicheverSideListens) {
  const Scratch folder;
  const std::map<std::string, std::string> addresses{
      {"tcp", any_port}, {"ipc", "ipc://" + folder.path("bus")}, {"inproc", "inproc://start"}};
  for (int round = 0; round < bulk(200); ++round) {
    for (const bool producer_listens : {true, false}) {
      // Waiting out hundreds of roll calls would take minutes, and one consumer needs none.
      Bus producer{patient({.roll_call = round == 0})};
      Bus consumer{patient()};
      Bus& listener = producer_listens ? producer : consumer;
      (producer_listens ? consumer : producer).connect(listener.listen(addresses.at(GetParam())));
      const auto publisher = producer.publisher<int>("n");
      send_numbers(publisher, 1, 101);
      ASSERT_EQ(take(consumer.subscribe<int>("n"), 100), numbers(1, 101)) << "round " << round;
      ASSERT_TRUE(succeeded(publisher.flush(patience))) << "round " << round;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Transports, FromTheStart, ::testing::Values("tcp", "ipc", "inproc"),
                         [](const auto& test) { return test.param; });

TEST(Holding, LastsUntilAListenerStarts) {
  const Scratch folder;
  const std::string address = "ipc://" + folder.path("bus");
  const Events events;
  Bus producer{events.attach(patient())};
  producer.connect(address);
  const auto publisher = producer.publisher<int>("n");
  send_numbers(publisher, 0, 10);
  const auto finished = publisher.finish_async();
  EXPECT_EQ(events.next(Kind::unreachable).cause, Errc::unreachable);
  EXPECT_EQ(producer.wait_for_peers(1, 0s).code(), Errc::unreachable);

  Bus consumer{patient()};
  const auto subscription = consumer.subscribe<int>("n");
  consumer.listen(address);
  EXPECT_EQ(take_rest(subscription), numbers(0, 10));
  EXPECT_TRUE(succeeded(finished.result(patience)));
}

TEST(Holding, LastsUntilMinDestinationsAreMatched) {
  Linked buses;
  const auto publisher = buses.producer.publisher<int>("n", {.min_destinations = 2});
  const auto member = buses.consumer.subscribe<int>("n", {.group = "g"});
  const auto other_member = buses.consumer.subscribe<int>("n", {.group = "g"});
  publisher.wait_for_subscribers(2, patience).or_throw();
  send_numbers(publisher, 0, 10);
  EXPECT_EQ(publisher.stats().held, 10U) << "a group is one destination";

  other_member.leave().get(patience);
  EXPECT_EQ(take(buses.consumer.subscribe<int>("n"), 10), numbers(0, 10));
  EXPECT_EQ(sorted(take(member, 10)), numbers(0, 10));
}

TEST(Holding, IsSkippedWithNoMinimumAndTheMessagesAreCounted) {
  Linked buses;
  const auto publisher = buses.producer.publisher<int>("n", {.min_destinations = 0});
  send_numbers(publisher, 0, 10);
  EXPECT_TRUE(succeeded(publisher.flush(patience)));
  EXPECT_EQ(publisher.send_tracked(10).result(patience).code(), Errc::undelivered);
  EXPECT_EQ(publisher.stats().unrouted, 11U);

  const auto late = buses.consumer.subscribe<int>("n");
  publisher.wait_for_subscribers_async(1).get(patience);
  send_numbers(publisher, 11, 20);
  EXPECT_EQ(take(late, 9), numbers(11, 20));
}

TEST(Holding, KeepsAllForARequiredGroupThoughADashboardComesFirstAndDies) {
  const Events events;
  Bus producer{events.attach({.peer_timeout = 300ms})};
  Relay relay{producer.listen(any_port)};
  const auto publisher = producer.publisher<int>("n", {.required_groups = {"g"}});
  Bus dashboard{{.linger = 0s, .on_event = [](const Event&) {}}};
  const auto view = dashboard.subscribe<int>("n", {.drop_oldest = true});
  dashboard.connect(relay.address());
  publisher.wait_for_subscribers(1, patience).or_throw();
  send_numbers(publisher, 0, 1000);
  EXPECT_EQ(publisher.stats().held, 1000U);

  relay.stall();
  const auto member = producer.subscribe<int>("n", {.group = "g"});
  EXPECT_EQ(take(member, 1000), numbers(0, 1000));
  static_cast<void>(events.next(Kind::peer_lost));
  send_numbers(publisher, 1000, 2000);
  const auto finished = publisher.finish_async();
  EXPECT_EQ(take_rest(member), numbers(1000, 2000));
  EXPECT_TRUE(succeeded(finished.result(patience)));
}

TEST(Holding, KeepsAnEmptyGroupsBacklogForItsNextMember) {
  Linked buses;
  const auto publisher =
      buses.producer.publisher<int>("n", {.required_groups = {"g"}, .group_timeout = 0s});
  send_numbers(publisher, 0, 10);
  const auto first = buses.consumer.subscribe<int>("n", {.group = "g"});
  EXPECT_EQ(take(first, 3), numbers(0, 3));
  first.leave().get(patience);
  ASSERT_TRUE(eventually([&] { return publisher.stats().destinations.at(0).members == 0; }));

  send_numbers(publisher, 10, 20);
  EXPECT_EQ(take(buses.consumer.subscribe<int>("n", {.group = "g"}), 17), numbers(3, 20));
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
}

TEST(Holding, EndsInAReportWhenAGroupStaysEmpty) {
  Linked buses;
  const Reports reports;
  const auto publisher =
      buses.producer.publisher<int>("n", reports.attach({.group_timeout = 20ms}));
  send_numbers(publisher, 0, 10);
  EXPECT_EQ(take(buses.consumer.subscribe<int>("n", {.group = "g"}), 3), numbers(0, 3));

  EXPECT_EQ(undelivered_count(publisher.flush(patience)), 7);
  const Undelivered report = reports.next();
  EXPECT_EQ(report.destination, "g");
  EXPECT_EQ(report.reason.code(), Errc::timed_out);
  EXPECT_EQ(reports.numbers_so_far(), numbers(4, 10));
  EXPECT_TRUE(publisher.stats().destinations.empty());
}

/// Which of `topics` reach a subscription to `pattern`.
std::vector<int> matched(const std::string& pattern, const std::vector<std::string>& topics) {
  Linked buses;
  const auto subscription = buses.consumer.subscribe<int>(pattern, {.producers = 0});
  buses.producer.peer_stats(patience).or_throw();  // the answer comes behind the subscription
  std::vector<int> found;
  for (std::size_t i = 0; i < topics.size(); ++i) {
    const auto publisher = buses.producer.publisher<int>(topics[i], {.min_destinations = 0});
    publisher.flush(patience).or_throw();  // the roll call
    const auto sent = publisher.send_tracked(static_cast<int>(i));
    if (publisher.stats().unrouted == 1) continue;
    const Delivery<int> delivery = subscription.receive(patience).value();
    EXPECT_EQ(delivery.info().topic(), topics[i]);
    found.push_back(*delivery);
  }
  return found;
}

TEST(Matching, IsByWholeSegmentsAndNeverByPrefix) {
  const std::vector<std::string> topics{"t", "tx", "tx_raw", "tx.a", "tx.a.b", "rx.a"};
  EXPECT_EQ(matched("tx", topics), (std::vector{1}));
  EXPECT_EQ(matched("tx.*", topics), (std::vector{3}));
  EXPECT_EQ(matched("tx.>", topics), (std::vector{3, 4}));
  EXPECT_EQ(matched("*.a", topics), (std::vector{3, 5}));
  EXPECT_EQ(matched(">", topics), numbers(0, 6));
}

TEST(Matching, GoesOneHopOnly) {
  Linked buses;
  Bus beyond{patient()};
  const auto far = beyond.subscribe<int>("n");
  beyond.connect(buses.consumer.listen(any_port));
  buses.consumer.wait_for_peers(2, patience).or_throw();
  const auto publisher = buses.producer.publisher<int>("n");
  send_numbers(publisher, 0, 5);
  EXPECT_EQ(take(buses.consumer.subscribe<int>("n"), 5), numbers(0, 5));
  beyond.peer_stats(patience).or_throw();
  EXPECT_EQ(far.stats().received, 0U);
}

TEST(Matching, OfFiveThousandTopicsOutlivesThePublishersRestart) {
  const Scratch folder;
  const std::string address = "ipc://" + folder.path("bus");
  const auto topic = [](int index) { return "sensor." + std::to_string(index); };
  Bus consumer{patient()};
  std::vector<Subscription<int>> subscriptions;
  for (const int i : numbers(0, bulk(5000)))
    subscriptions.push_back(consumer.subscribe<int>(topic(i)));
  consumer.connect(address);

  for (const int run : {1, 2}) {
    Bus producer{patient()};
    producer.listen(address);
    std::vector<Publisher<int>> publishers;
    for (const int i : numbers(0, bulk(5000))) {
      publishers.emplace_back(producer.publisher<int>(topic(i))).send(run * i).or_throw();
    }
    for (int i = 0; const Subscription<int>& subscription : subscriptions) {
      ASSERT_EQ(*subscription.receive(patience).value(), run * i++);
    }
    EXPECT_TRUE(succeeded(producer.close(patience)));
  }
}

TEST(Tap, SeesMessagesWithoutBeingADestination) {
  Linked buses;
  const auto tap = buses.consumer.tap<int>(">");
  const auto publisher = buses.producer.publisher<int>("n");
  ASSERT_TRUE(eventually([&] { return tap.stats().publishers == 1; }));
  send_numbers(publisher, 0, 10);
  EXPECT_EQ(publisher.wait_for_subscribers(1, 0s).code(), Errc::timed_out);
  EXPECT_EQ(publisher.stats().held, 10U);

  EXPECT_EQ(take(buses.consumer.subscribe<int>("n"), 10), numbers(0, 10));
  EXPECT_TRUE(succeeded(publisher.finish(patience))) << "though the tap has read nothing";
  EXPECT_EQ(publisher.stats().total.accepted, 10U);
  EXPECT_EQ(take_rest(tap), numbers(0, 10));
}

}  // namespace
}  // namespace towpath::test
