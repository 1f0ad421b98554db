// What a store keeps from one life of its publisher to the next.
#include <towpath/interop/relay.hpp>

#include "store/support.hpp"

namespace towpath::test {
namespace {

using Restart = WithStore;

TEST_F(Restart, GoesOnWithTheSameIdsAndRepeatsNothingAfterACleanClose) {
  MessageId last;
  {
    Bus bus;
    const auto out = bus.publisher<int>("jobs", {.store = folder});
    const auto in = bus.subscribe<int>("jobs", {.group = "a"});
    send_numbers(out, 0, 10);
    EXPECT_EQ(take_numbers(in, 3), numbers(0, 3));
    last = in.receive(patience).value().info().id();
    EXPECT_TRUE(succeeded(bus.close()));
  }
  Bus bus;
  const auto out = bus.publisher<int>("jobs", {.store = folder});
  EXPECT_EQ(out.stored(), 10U);
  ASSERT_EQ(out.stats().destinations.size(), 1U);
  EXPECT_EQ(out.stats().destinations[0].ledger.pending, 6U);
  send_numbers(out, 10, 12);

  const auto in = bus.subscribe<int>("jobs", {.group = "a"});
  {
    const auto next = in.receive(patience).value();
    EXPECT_EQ(*next, 4);
    EXPECT_EQ(next.info().id(), (MessageId{last.publisher, last.sequence + 1}));
    EXPECT_FALSE(next.info().redelivered());
  }
  const Future<void> finished = out.finish_async();
  EXPECT_EQ(take_rest(in), numbers(5, 12));
  EXPECT_TRUE(succeeded(finished.result(patience)));
}

TEST_F(Restart, WhatWasInHandComesAgainMarked) {
  Bus bus;
  const auto in = bus.subscribe<int>("jobs", {.group = "a"});
  {
    const auto out = bus.publisher<int>("jobs", {.store = folder});
    send_numbers(out, 0, 1);
    const auto held = in.receive(patience).value();
    EXPECT_TRUE(succeeded(out.close()));
  }
  const auto out = bus.publisher<int>("jobs", {.store = folder});
  EXPECT_TRUE(in.receive(patience).value().info().redelivered());
}

TEST_F(Restart, WhatASubscriptionWithoutAGroupLeftIsHeldForTheNext) {
  for (int life = 0; life < 3; ++life) {
    Bus bus;
    const auto out = bus.publisher<int>("jobs", {.store = folder});
    if (life == 0) send_numbers(out, 0, 9);
    EXPECT_EQ(take_numbers(bus.subscribe<int>("jobs"), 3), numbers(3 * life, 3 * life + 3));
  }
}

TEST_F(Restart, AFinishedStreamIsContinued) {
  for (int life = 0; life < 2; ++life) {
    Linked buses;
    const auto out = buses.producer.publisher<int>("jobs", {.store = folder});
    const auto in = buses.consumer.subscribe<int>("jobs", {.group = "a"});
    send_numbers(out, 5 * life, 5 * life + 5);
    const Future<void> finished = out.finish_async();
    EXPECT_EQ(take_rest(in), numbers(5 * life, 5 * life + 5));
    EXPECT_TRUE(succeeded(finished.result(patience)));
  }
}

TEST_F(Restart, StopWaitsForAGroupWhoseMemberWasLostOrWentMeanwhile) {
  for (const bool is_lost : {true, false}) {
    {
      Relay relay{{.bus = patient()}};
      const std::string address = relay.listen("tcp://127.0.0.1:0");
      Bus producer{patient()};
      Bus consumer{patient()};
      producer.connect(address);
      consumer.connect(address);
      const auto out = producer.publisher<int>("jobs", {.store = folder});
      const auto in = consumer.subscribe<int>("jobs", {.group = "a"});
      send_numbers(out, 0, 1);
      EXPECT_EQ(take_numbers(in, 1), numbers(0, 1));
      out.flush(patience).or_throw();
      if (is_lost) relay.close(patience).or_throw();
      out.close(patience).or_throw();
    }
    Bus bus;
    // A life in which nothing happens changes nothing.
    bus.publisher<int>("jobs", {.store = folder}).close(patience).or_throw();
    const auto out = bus.publisher<int>("jobs", {.store = folder});
    const Future<void> finished = out.finish_async();
    ASSERT_TRUE(
        out.stats().destinations.at(0).waiting_for.starts_with("group a has yet to confirm Stop"));
    EXPECT_FALSE(finished.ready());
    EXPECT_TRUE(take_rest(bus.subscribe<int>("jobs", {.group = "a"})).empty());
    EXPECT_TRUE(succeeded(finished.result(patience)));
  }
}

TEST_F(Restart, StopDoesNotWaitForAGroupThatHasHadItOrHasLeft) {
  const std::string as_after_a_crash = folder + "-copy";
  {
    Bus bus;
    const auto out = bus.publisher<int>("jobs", {.store = folder});
    const auto stays = bus.subscribe<int>("jobs", {.group = "stays", .producers = 0});
    send_numbers(out, 0, 1);
    EXPECT_EQ(take_numbers(bus.subscribe<int>("jobs", {.group = "leaves"}), 1), numbers(0, 1));
    EXPECT_EQ(take_numbers(stays, 1), numbers(0, 1));
    out.finish(patience).or_throw();
    std::filesystem::copy(folder, as_after_a_crash);
  }
  for (const std::string& store : {folder, as_after_a_crash}) {
    Bus bus;
    EXPECT_TRUE(succeeded(bus.publisher<int>("jobs", {.store = store}).finish(patience))) << store;
  }
}

TEST_F(Restart, HeadersCompressionAndLargeMessagesComeBackAsTheyWere) {
  const PublisherOptions options{
      .compression = Compression::zstd, .store = folder, .store_bytes = 8 << 20};
  const Headers headers{.key = "k", .user = {{"from", "here"}}, .id = MessageId{7, 9}};
  const std::vector<std::string> texts{"", std::string(5000, 'a'), std::string(40'000, 'b'),
                                       std::string(3 << 20, 'c'), "end"};
  {
    Bus bus;
    const auto out = bus.publisher<std::string>("texts", options);
    for (const std::string& text : texts) out.send_async(text, headers).get(patience);
  }
  Bus bus;
  const auto out = bus.publisher<std::string>("texts", options);
  const auto in = bus.subscribe<std::string>("texts");
  for (const std::string& text : texts) {
    const auto message = in.receive(patience).value();
    EXPECT_TRUE(*message == text);
    EXPECT_EQ(message.info().headers(), headers);
  }
}

TEST_F(Restart, WhatExpiredWhileNobodyRanIsDropped) {
  {
    Bus bus;
    const auto out = bus.publisher<int>("jobs", {.store = folder});
    out.send(1, {.expire_after = 1us}).or_throw();
    out.send(2).or_throw();
  }
  Bus bus;
  const auto out = bus.publisher<int>("jobs", {.store = folder});
  EXPECT_EQ(take_numbers(bus.subscribe<int>("jobs", {.group = "a"}), 1), std::vector{2});
  EXPECT_EQ(out.stats().expired, 1U);
}

struct Order {
  int number = 0;
};
namespace later {
struct Order {
  int number = 0;
  std::string note;
};
}  // namespace later

TEST_F(Restart, ATypeMayGrowButNotMisreadWhatIsKept) {
  Bus bus;
  bus.publisher<Order>("orders", {.store = folder}).send({1}).or_throw();
  const auto before = files();
  try {
    static_cast<void>(bus.publisher<std::string>("orders", {.store = folder}));
    ADD_FAILURE() << "it opened";
  } catch (const Exception& thrown) {
    EXPECT_EQ(thrown.code(), Errc::type_mismatch);
  }
  EXPECT_TRUE(files() == before);

  const auto out = bus.publisher<later::Order>("orders", {.store = folder});
  out.send({2, "new"}).or_throw();
  const auto in = bus.subscribe<later::Order>("orders");
  EXPECT_EQ(in.receive(patience).value()->number, 1);
  EXPECT_EQ(in.receive(patience).value()->note, "new");
}

TEST_F(Restart, DeadLettersOutliveTheirSegmentUntilTheyAreRedriven) {
  const PublisherOptions options{.store = folder, .store_bytes = 1 << 20};
  {
    Bus bus;
    const auto out = bus.publisher<int>("jobs", options);
    const auto in = bus.subscribe<int>("jobs", {.group = "a"});
    send_numbers(out, 0, 3);
    for (int i = 0; i < 3; ++i) in.receive(patience).value().reject("not now");
    const Headers padding{.user = {{"pad", std::string(8000, ' ')}}};
    for (int i = 0; i < 200; ++i) {
      out.send(-1, padding, patience).or_throw();
      in.receive(patience).value().settle();
    }
    EXPECT_EQ(out.flush(patience).code(), Errc::undelivered);
    EXPECT_GT(out.stats().store->first, 3U);
  }
  Bus bus;
  const auto out = bus.publisher<int>("jobs", options);
  const auto in = bus.subscribe<int>("jobs", {.group = "a"});
  EXPECT_EQ(out.stats().destinations.at(0).dead_letters, 3U);
  EXPECT_EQ(out.redrive("b").code(), Errc::not_found);
  EXPECT_EQ(out.redrive().value(), 3U);
  EXPECT_EQ(take_numbers(in, 2), numbers(0, 2));
  in.receive(patience).value().reject("never");
  EXPECT_EQ(out.flush(patience).code(), Errc::undelivered);
  EXPECT_EQ(out.purge("a").value(), 1U);
  EXPECT_EQ(out.redrive().value(), 0U);
}

}  // namespace
}  // namespace towpath::test
