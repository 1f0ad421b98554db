// Types, codecs and headers, and what a bus tells about itself.
#include <numeric>

#include "order_towpath.hpp"
#include "support.hpp"

namespace towpath::test {
namespace {

TEST(Types, ThatOnlyLookAlikeAreRefusedWithBothNamesAtBothEnds) {
  const std::array<Events, 2> ends;
  Linked buses{ends[0].attach(patient()), ends[1].attach(patient())};
  const auto orders = buses.producer.publisher<shop::Order>("shop");
  const auto refunds = buses.consumer.subscribe<shop::Refund>("shop");
  for (const Events& events : ends) {
    const Event event = events.next(Kind::type_mismatch);
    EXPECT_EQ(event.topic, "shop");
    EXPECT_TRUE(mentions(event.message, "shop.Order"));
    EXPECT_TRUE(mentions(event.message, "shop.Refund"));
  }
  EXPECT_EQ(orders.wait_for_subscribers(1, 0s).code(), Errc::timed_out);
  EXPECT_EQ(refunds.stats().publishers, 0U);
}

TEST(Types, WithoutADefaultCodecTravelWithTheOneGiven) {
  struct Berth {
    int number = 0;
  };
  const auto codec = codecs::fields(&Berth::number);
  Linked buses;
  const auto berths = buses.consumer.subscribe<Berth>("berths", codec);
  const auto publisher = buses.producer.publisher<Berth>("berths", codec);
  ASSERT_TRUE(succeeded(publisher.send({7})));
  EXPECT_EQ(berths.receive(patience).value()->number, 7);
}

TEST(Types, WithAnAppendedFieldWorkBothWays) {
  Bus bus{patient()};
  Program evolved{{PEER_PROGRAM, "evolved", bus.listen(any_port)}};
  const auto older = bus.publisher<shop::Order>("older");
  const auto newer = bus.subscribe<shop::Order>("newer");
  shop::OrderT order;
  order.item = "rope";
  order.count = 2;
  older.send(order).or_throw();
  const Flat<shop::Order> answer = newer.receive(patience).value().value();
  EXPECT_TRUE(succeeded(older.finish(patience)));
  EXPECT_TRUE(exited_cleanly(evolved.wait())) << "a value that is kept holds nothing up";
  EXPECT_EQ(answer->item()->str(), "rope");
  EXPECT_EQ(answer->count(), 7) << "its own, and the default of the field that it lacks";
}

/// Writes any number but a negative one, and reads only even ones.
struct EvenCodec {
  using value_type = int;
  std::string label = "even";

  [[nodiscard]] std::string_view name() const { return label; }
  static Status encode(int value, Writer& out) {
    return value < 0 ? Status{Errc::invalid_argument} : codec_for<int>().encode(value, out);
  }
  static Result<int> decode(Reader& in) {
    Result<int> value = codec_for<int>().decode(in);
    if (value && *value == 5) throw std::runtime_error{"five is worst"};
    if (value && *value % 2 != 0) return Error{Errc::corrupt, "it is odd"};
    return value;
  }
};

TEST(Codecs, ThatCannotDecodeAPayloadReportItAndTheStreamGoesOn) {
  Linked buses;
  const Reports reports;
  const auto publisher = buses.producer.publisher<int>("n", EvenCodec{}, reports.attach());
  const auto subscribe = [&] { return buses.consumer.subscribe<int>("n", EvenCodec{}); };
  std::array<std::vector<int>, 3> seen;
  const ThreadPool pool{3};
  const std::vector readers{
      pool.drain(subscribe(), [&](int n) { seen[0].push_back(n); }, {.concurrency = 1}),
      pool.submit([&, looped = subscribe()] {
        for (const Delivery<int>& one : looped) seen[1].push_back(*one);
      }),
      pool.submit([&, batched = subscribe()] {
        while (const auto batch = batched.receive_batch(2)) {
          for (const Delivery<int>& one : *batch) seen[2].push_back(*one);
        }
      })};
  publisher.wait_for_subscribers(3, patience).or_throw();
  EXPECT_EQ(publisher.send(-1).code(), Errc::invalid_argument);
  EXPECT_EQ(publisher.send_tracked(-1).result().code(), Errc::invalid_argument);
  for (const int n : {0, 1, 3, 2, 5, 4, 7}) publisher.send(n).or_throw();

  EXPECT_EQ(undelivered_count(publisher.finish(patience)), 12);
  for (const Future<void>& reader : readers) reader.get(patience);
  for (const std::vector<int>& one : seen) EXPECT_EQ(one, (std::vector{0, 2, 4}));
  EXPECT_TRUE(mentions(reports.next().reason.message(), "it is odd"));
}

TEST(Codecs, ThatDifferAreNotMatched) {
  const Events events;
  Bus bus{events.attach()};
  const auto publisher = bus.publisher<int>("n", EvenCodec{});
  const auto renamed = bus.subscribe<int>("n", EvenCodec{"pairs"});
  EXPECT_TRUE(mentions(events.next(Kind::type_mismatch).message, "pairs"));
  const auto text = bus.subscribe<std::string>("n");
  EXPECT_TRUE(mentions(events.next(Kind::type_mismatch).message, "string"));
  EXPECT_EQ(publisher.wait_for_subscribers(1, 0s).code(), Errc::timed_out);
}

TEST(MessageHeaders, ArriveAsSentAndOnlyWithTheirOwnMessage) {
  using namespace std::string_literals;
  Linked buses{patient({.name = "sender"})};
  const Headers headers{.key = "k\0ey"s,
                        .traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
                        .user = {{"a", "1"}, {"empty", ""}, {"a", "2"}}};
  const auto publisher = buses.producer.publisher<int>("n");
  publisher.send(1, headers).or_throw();
  const Headers too_large{.key = std::string(max_header_bytes, 'k')};
  EXPECT_EQ(publisher.send(2, too_large).code(), Errc::limit_exceeded);
  publisher.send(3).or_throw();

  const auto subscription = buses.consumer.subscribe<int>("n");
  const Delivery<int> with = subscription.receive(patience).value();
  EXPECT_EQ(with.info().headers(), headers);
  EXPECT_EQ(with.info().key(), headers.key);
  EXPECT_EQ(with.info().traceparent(), headers.traceparent);
  EXPECT_EQ(with.info().header("a"), "1");
  EXPECT_EQ(with.info().header("empty"), "");
  EXPECT_EQ(with.info().header("b"), std::nullopt);
  EXPECT_EQ(with.info().peer(), "sender");
  EXPECT_EQ(with.info().type(), wire_type(codec_for<int>()));
  const Delivery<int> without = subscription.receive(patience).value();
  EXPECT_EQ(without.info().headers(), Headers{});
  EXPECT_EQ(without.info().id().sequence, 2U);
}

TEST(Statistics, BalanceAtBothEndsAndCanBeAskedOfAPeer) {
  Linked buses{patient({.name = "producer"}), patient({.name = "consumer"})};
  const auto publisher = buses.producer.publisher<int>("n", Reports{}.attach());
  const auto member = buses.consumer.subscribe<int>("n", {.group = "g", .prefetch = 100});
  send_numbers(publisher, 0, 10);
  EXPECT_EQ(buses.producer.stats().publishers.at(0).sent, 10U);
  take(member, 6);
  member.receive(patience).value().reject("no");
  ASSERT_TRUE(eventually([&] { return publisher.stats().total.pending == 3; }));
  ASSERT_TRUE(eventually([&] { return member.stats().received == 10; }));

  const Stats sender = buses.consumer.peer_stats(patience).value().at(0);
  EXPECT_EQ(sender.name, "producer");
  EXPECT_EQ(sender.peers.at(0).name, "consumer");
  EXPECT_TRUE(sender.peers.at(0).connected);
  EXPECT_GT(sender.peers.at(0).bytes_sent, 160U);
  const DestinationStats group = sender.publishers.at(0).destinations.at(0);
  EXPECT_EQ(std::tuple(group.name, group.is_group, group.members), std::tuple("g", true, 1U));
  const Ledger& ledger = group.ledger;
  EXPECT_EQ(std::tuple(ledger.accepted, ledger.handled, ledger.reported, ledger.pending),
            std::tuple(10U, 6U, 1U, 3U));

  const SubscriptionStats taken = buses.consumer.stats().subscriptions.at(0);
  EXPECT_EQ(std::tuple(taken.handled, taken.failed, taken.pending), std::tuple(6U, 1U, 3U));
  const auto& timed = taken.handler_time.counts;
  EXPECT_EQ(std::accumulate(timed.begin(), timed.end(), std::uint64_t{0}), 7U);
  take(member, 3);
}

TEST(BusEvents, TellOfAPeersComingAndGoingInOrder) {
  const Events events;
  Linked buses{events.attach(patient()), patient({.name = "visitor"})};
  buses.producer.wait_for_peers(1, patience).or_throw();
  buses.consumer.close(patience).or_throw();
  buses.producer.close(patience).or_throw();
  const std::vector<Event> told = events.so_far();
  ASSERT_EQ(told.size(), 2U);
  EXPECT_EQ(to_string(told[0].kind), "peer_up");
  EXPECT_EQ(to_string(told[1].kind), "peer_left");
  EXPECT_EQ(told[1].peer, "visitor");
}

TEST(BusEvents, GoToStderrByDefaultEscapedAndAtALimitedRate) {
  ::testing::internal::CaptureStderr();
  {
    Bus bus;
    const auto publisher = bus.publisher<int>("n");
    const auto subscription = bus.subscribe<int>("n");
    for (const int n : numbers(0, 100)) {
      const auto sent = publisher.send_tracked(n);
      subscription.receive(patience).value().reject("\x1b[2J");
      static_cast<void>(sent.result(patience));
    }
  }
  const std::string printed = ::testing::internal::GetCapturedStderr();
  EXPECT_TRUE(mentions(printed, "towpath: undelivered: 1 message on n"));
  EXPECT_TRUE(mentions(printed, "more were not shown"));
  EXPECT_EQ(printed.find('\x1b'), std::string::npos);
  EXPECT_LT(std::ranges::count(printed, '\n'), 50);
}

}  // namespace
}  // namespace towpath::test
