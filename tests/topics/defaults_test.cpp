// Nothing is given up by default: on real sockets and threads, what the simulator cannot show.
#include <atomic>
#include <span>
#include <stdexcept>

#include "support.hpp"

namespace towpath::test {
namespace {

TEST(RollCall, GivesEverythingToTwoGroupsThatWereRunningWhicheverSideDials) {
  const Scratch folder;
  const auto address = [&](const char* name) { return "ipc://" + folder.path(name); };
  for (const bool producer_listens : {true, false}) {
    const ThreadPool pool{2};
    std::array<Log, 2> seen;
    std::array<Bus, 2> consumers{Bus{Events{}.attach(patient())}, Bus{Events{}.attach(patient())}};
    for (const std::size_t i : {0U, 1U}) {
      const char* group = i == 0 ? "billing" : "audit";
      drain_into(pool, consumers.at(i).subscribe<int>("n", {.group = group, .producers = 0}),
                 seen.at(i));
      if (producer_listens) consumers.at(i).connect(address("source"));
      if (!producer_listens) consumers.at(i).listen(address(group));
    }
    for (int run = 0; run < 3; ++run) {
      Bus producer{patient()};
      if (producer_listens) producer.listen(address("source"));
      if (!producer_listens) producer.connect(address("billing"));
      if (!producer_listens) producer.connect(address("audit"));
      const auto publisher = producer.publisher<int>("n");
      send_numbers(publisher, 100 * run, 100 * (run + 1));
      EXPECT_TRUE(succeeded(publisher.finish(patience)));
    }
    for (const Log& log : seen) EXPECT_EQ(sorted(log.values()), numbers(0, 300));
  }
}

TEST(RollCall, HoldsBackFlushesAndTrackedSendsButNotMessagesAndCanBeTurnedOff) {
  const Scratch folder;
  for (const bool has_roll_call : {true, false}) {
    Bus bus{Events{}.attach(patient({.roll_call = has_roll_call}))};
    const std::string nobody = "ipc://" + folder.path("nobody");
    bus.connect(nobody);
    const auto publisher = bus.publisher<int>("n");
    const auto sent = publisher.send_tracked(1);
    EXPECT_EQ(take(bus.subscribe<int>("n"), 1), std::vector{1});
    if (has_roll_call) {
      EXPECT_TRUE(mentions(publisher.flush(0s).error().message(), nobody));
      EXPECT_FALSE(sent.ready());
      bus.disconnect(nobody).or_throw();
    }
    EXPECT_TRUE(succeeded(sent.result(patience)));
    EXPECT_TRUE(succeeded(publisher.flush(patience)));
  }
}

class Defaults : public ::testing::Test {
 protected:
  [[nodiscard]] Subscription<int> join(SubscriptionOptions options = {.group = "g"}) {
    options.retry_delay = std::min<Duration>(options.retry_delay, 1ms);
    return bus.subscribe<int>("n", std::move(options));
  }

  Events events;
  Reports reports;
  Log seen;
  Bus bus{events.attach({.name = "here", .linger = 0s})};
  Publisher<int> publisher = bus.publisher<int>("n", reports.attach());
  ThreadPool pool{4};
};

TEST_F(Defaults, ALookAtAHeldBacklogDestroysNothing) {
  send_numbers(publisher, 0, 10'000);
  EXPECT_EQ(take(join({}), 3), numbers(0, 3));
  EXPECT_EQ(take(join({}), 3), numbers(3, 6));
  EXPECT_EQ(take(join(), 10'000), numbers(0, 10'000));
  EXPECT_TRUE(succeeded(publisher.flush(patience)));
}

TEST_F(Defaults, AnAbsentGroupIsWaitedForByNameUntilItIsForgottenFromAnotherBus) {
  join({.group = "ledger"}).leave().get(patience);
  send_numbers(publisher, 0, 2);
  const Status waited = publisher.flush_async(1ms).result(patience);
  EXPECT_EQ(waited.code(), Errc::timed_out);
  EXPECT_TRUE(mentions(waited.error().message(), "group ledger has 2 messages pending"));
  EXPECT_EQ(publisher.forget_group("other").code(), Errc::not_found);

  Bus other;
  other.connect(bus.listen("inproc://forgetting"));
  const std::vector<Forgotten> answers = other.forget_group("*", "ledger", patience).value();
  ASSERT_EQ(answers.size(), 1U);
  EXPECT_EQ(answers[0].peer, "here");
  EXPECT_EQ(answers[0].pending.value(), 2U);
  EXPECT_EQ(undelivered_count(publisher.flush(patience)), 2);
  EXPECT_FALSE(reports.next().may_have_been_handled);
}

TEST_F(Defaults, ARequiredGroupCanBeForgottenToo) {
  const auto required = bus.publisher<int>("n", {.required_groups = {"ledger"}, .budget_bytes = 1});
  const auto member = join();
  required.send(1).or_throw();
  EXPECT_TRUE(mentions(required.send(2, 0s).error().message(), "the required group ledger"));
  EXPECT_TRUE(succeeded(required.forget_group("ledger")));
  EXPECT_EQ(take(member, 1), std::vector{1});
}

TEST_F(Defaults, KeysOrderADrainThatHasNoKeyFunction) {
  constexpr int keys = 201;
  constexpr int count = keys * bulk(200);
  std::array<std::atomic<int>, keys> next{};
  std::atomic<int> out_of_order{0};
  const auto handler = [&](int n, const MessageInfo& info) -> Status {
    std::atomic<int>& own = next.at(static_cast<std::size_t>(n % keys));
    if (own != n / keys) ++out_of_order;
    if (n % 1000 == 0) std::this_thread::yield();
    if (n % 4999 == 0 && info.attempt() < 3) return Errc::failed;
    own = n / keys + 1;
    return {};
  };
  const std::vector drains{drain_numbers(pool, join(), handler),
                           drain_numbers(pool, join(), handler)};
  for (int n = 0; n < count; ++n) publisher.send(n, {.key = std::to_string(n % keys)}).or_throw();
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  for (const Future<void>& drained : drains) drained.get(patience);
  EXPECT_EQ(out_of_order, 0);
  for (const std::atomic<int>& own : next) EXPECT_EQ(own, count / keys);
}

TEST_F(Defaults, BadRowsTakeNoLanesFromADrainWithAKeyFunction) {
  std::atomic<bool> is_mended{false};
  const auto key_of = [&](int n) {
    if (n == 9 && !is_mended) throw std::runtime_error{"no key"};
    return n % 10;
  };
  const auto handler = [&](int n, const MessageInfo&) -> Status {
    if (n < 5 && !is_mended) return Errc::failed;
    seen.add(n);
    return {};
  };
  const auto member = join();
  const auto drained = drain_numbers(pool, member, handler, {.concurrency = 2, .key = key_of});
  send_numbers(publisher, 0, 5000);
  ASSERT_TRUE(seen.reaches(2499));
  for (const int n : seen.values()) ASSERT_TRUE(n % 10 >= 5 && n != 9) << n;
  is_mended = true;
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  drained.get(patience);
  EXPECT_EQ(sorted(seen.values()), numbers(0, 5000));
}

TEST_F(Defaults, AConsumerChoosesItsPauseAndLogsWhy) {
  const auto member = bus.subscribe<int>("n", {.retry_delay = 10 * patience});
  const auto sent = publisher.send_tracked(1);
  member.receive(patience).value().retry(1ms);
  EXPECT_TRUE(mentions(events.next(Kind::handler_failed).message, "message 1 on n"));
  drain_numbers(pool, member, [](int, const MessageInfo& info) -> Status {
    if (info.attempt() == 2) return retry_after(1ms, "not yet");
    if (info.attempt() == 3) throw Exception{retry_after(0s, "nearly")};
    return {};
  });
  EXPECT_TRUE(succeeded(sent.result(patience)));
  EXPECT_EQ(member.stats().retries, 3U);
  EXPECT_TRUE(mentions(member.stats().last_error, "nearly"));
}

TEST_F(Defaults, WhatWasNeverReadOfABatchComesAgain) {
  const auto member = join({});
  send_numbers(publisher, 0, 100);
  {
    const auto batch = member.receive_batch(100, patience).value();
    for (const std::size_t i : {0U, 1U, 2U}) EXPECT_EQ(*batch[i], i);
  }
  EXPECT_EQ(member.stats().handled, 3U);
  const auto drained = pool.drain_batches(
      member, 10, [&](std::span<Delivery<int>> batch) { seen.add(*batch[0]); }, {.concurrency = 1});
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  drained.get(patience);
  EXPECT_EQ(seen.values(), numbers(3, 100));
}

TEST_F(Defaults, ALoopGetsAShortBatchWithoutAFlushAndSmallerOnesWhileTheyFail) {
  const auto member = join({.group = "g", .manual_settle = true, .attempts = 3});
  send_numbers(publisher, 0, 500);
  while (seen.values().size() < 499) {
    auto batch = member.receive_batch(5000).value();
    if (std::ranges::count(read_all(batch), 123) > 0) continue;
    for (Delivery<int>& row : batch) {
      seen.add(*row);
      row.settle();
    }
  }
  EXPECT_EQ(undelivered_count(publisher.flush(patience)), 1);
  EXPECT_EQ(reports.numbers_so_far(), std::vector{123});
}

TEST_F(Defaults, AHandlerThatNeverReturnsIsNamedAndItsMessageGoesToAnotherMember) {
  const Gate started;
  const Gate release;
  const auto hung = drain_numbers(pool, join({.group = "g", .settle_within = 20ms}),
                                  [&](int, const MessageInfo&) {
                                    started.open();
                                    release.pass();
                                    return Status{Errc::rejected};
                                  },
                                  {.concurrency = 1});
  publisher.send(7, {.key = "ada"}).or_throw();
  started.pass();
  publisher.send(8, {.key = "ada"}).or_throw();
  EXPECT_TRUE(mentions(events.next(Kind::slow_handler).message, "message 1 (key 'ada') on n"));
  EXPECT_TRUE(mentions(publisher.flush(0s).error().message(), "message 1 (key 'ada'), is"));
  EXPECT_TRUE(mentions(publisher.flush(0s).error().message(), "is with here/1"));

  const auto other = join();
  EXPECT_TRUE(other.receive(patience).value().info().redelivered());
  EXPECT_EQ(take(other, 1), std::vector{8});
  release.open();
  const auto finished = publisher.finish_async();
  EXPECT_TRUE(take_rest(other).empty());
  EXPECT_TRUE(succeeded(finished.result(patience))) << "its late rejection does not count";
  hung.get(patience);
}

TEST_F(Defaults, WhatAMemberCannotDecodeGoesToOneThatCan) {
  using Words = std::vector<std::string>;
  const auto texts = bus.publisher<Words>("text");
  SubscriptionOptions strict{.group = "g"};
  strict.limits.max_memory_bytes = 100;
  const auto picky = bus.subscribe<Words>("text", strict);
  const auto able = bus.subscribe<Words>("text", {.group = "g"});
  const auto count = [&](const Words&) { seen.add(0); };
  const std::vector drains{pool.drain(picky, count), pool.drain(able, count)};
  for (const int n : numbers(0, 100)) {
    texts.send(Words(n % 2 == 0 ? 1 : 50), {.key = std::to_string(n % 25)}).or_throw();
  }
  EXPECT_TRUE(succeeded(texts.finish(patience)));
  EXPECT_EQ(seen.values().size(), 100U);
  EXPECT_GT(picky.stats().retries, 0U);
}

TEST_F(Defaults, AnIdIsPassedOnAndAMessageKnowsItsAge) {
  const MessageId cause{.publisher = 7, .sequence = 42};
  const auto before = std::chrono::system_clock::now();
  publisher.send(1, {.id = cause.derived(1)}).or_throw();
  const auto after = std::chrono::system_clock::now();
  Delivery<int> delivery = join().receive(patience).value();
  EXPECT_EQ(delivery.info().id(), (MessageId{0x044C'3CD7'F43C'661C, 42}));
  EXPECT_NE(cause.derived(0), cause.derived(1));
  EXPECT_GE(delivery.info().sent_at(), before - 1ms);
  EXPECT_LE(delivery.info().sent_at(), after);
  delivery.reject("no");
  EXPECT_EQ(reports.next().id, cause.derived(1));
}

TEST_F(Defaults, AStaleMessageIsDroppedAndCountedWhereverItWaits) {
  EXPECT_EQ(publisher.send_tracked(0, {.expire_after = 1ms}).result(patience).code(),
            Errc::timed_out);
  const auto subscription = join({});
  const auto stale = publisher.send_tracked(1, {.expire_after = 20ms});
  publisher.send(2).or_throw();
  EXPECT_EQ(stale.result(patience).code(), Errc::timed_out);
  EXPECT_EQ(take(subscription, 1), std::vector{2});
  EXPECT_TRUE(succeeded(publisher.flush(patience)));
  EXPECT_EQ(publisher.stats().expired, 2U);
  EXPECT_EQ(subscription.stats().expired, 1U);
}

TEST_F(Defaults, ACloseCountsWhatIsLeftAndTellsTheSubscriber) {
  const auto member = join({.group = "g", .prefetch = 1});
  send_numbers(publisher, 0, 50);
  for (int i = 0; i < 47; ++i) member.receive(patience).value().reject("no");
  const Delivery<int> running = member.receive(patience).value();
  ASSERT_TRUE(eventually([&] { return publisher.stats().total.reported == 47; }));
  const Status closed = publisher.close(0s);
  EXPECT_EQ(undelivered_count(closed), 3);
  EXPECT_TRUE(mentions(closed.error().message(), "1 may have been handled"));
  EXPECT_EQ(member.stats().missed, 2U);
}

TEST_F(Defaults, WaitingAsyncSendsAreBounded) {
  const auto texts = bus.publisher<std::string>("text", {.budget_bytes = 1});
  const std::string megabyte(1 << 20, 'x');
  std::vector<Future<void>> sends;
  sends.reserve(20);
  for (int i = 0; i < 20; ++i) sends.push_back(texts.send_async(megabyte));
  EXPECT_FALSE(sends[16].ready());
  for (const std::size_t i : {17U, 18U, 19U})
    EXPECT_EQ(sends[i].result(0s).code(), Errc::overloaded);
  static_cast<void>(texts.close(0s));
  for (const Future<void>& sent : sends) static_cast<void>(sent.result(patience));
}

TEST_F(Defaults, ACoroutineMayReadItsInfoUntilItEnds) {
  const auto handler = [&](const int& n, const MessageInfo& info) -> Task<> {
    const Future<void> pause = sleep_async(1ms);
    static_cast<void>(co_await pause);
    seen.add(n + static_cast<int>(info.topic().size() + info.id().sequence));
  };
  const auto drained = pool.drain(join(), handler);
  publisher.send(10).or_throw();
  EXPECT_TRUE(succeeded(publisher.finish(patience)));
  EXPECT_EQ(seen.values(), std::vector{12});
}

TEST(Closing, EndsThoughTheCallerHoldsADeliveryThatAnotherThreadReceived) {
  Linked buses{Events{}.attach(patient({.linger = 0s})), patient({.linger = 10ms})};
  const auto publisher = buses.producer.publisher<int>("n");
  const auto member = buses.consumer.subscribe<int>("n", {.group = "g"});
  publisher.send(1).or_throw();
  const ThreadPool pool{1};
  const Delivery<int> held = pool.submit([&] { return member.receive(patience); }).get(patience);
  EXPECT_EQ(buses.consumer.close().code(), Errc::timed_out);
}

TEST(Closing, FromAnInlineHandlerLeavesTheBusClosed) {
  Linked buses{Events{}.attach(patient()), Events{}.attach(patient())};
  const ThreadPool pool{1};
  const Promise<Errc> afterwards;
  const auto shut_down = [&](int) {
    EXPECT_TRUE(succeeded(buses.consumer.close(patience)));
    afterwards.set_value(buses.consumer.wait_for_peers(2, 0s).code());
    return 0;
  };
  const Server server =
      buses.consumer.serve<int, int>("stop", pool, shut_down, {.run_inline = true});
  static_cast<void>(buses.producer.client<int, int>("stop").call(0, patience).result());
  EXPECT_EQ(afterwards.future().get(patience), Errc::closed);
}

TEST(MessageInfo, CanBeMadeForAHandlersTest) {
  const MessageInfo info{{.topic = "orders.eu",
                          .id = {7, 42},
                          .headers = {.key = "ada", .user = {{"a", "b"}}},
                          .attempt = 3,
                          .redelivered = true}};
  EXPECT_EQ(info.topic(), "orders.eu");
  EXPECT_EQ(info.id(), (MessageId{7, 42}));
  EXPECT_EQ(info.key(), "ada");
  EXPECT_EQ(info.header("a"), "b");
  EXPECT_EQ(info.attempt(), 3U);
  EXPECT_TRUE(info.redelivered());
}

}  // namespace
}  // namespace towpath::test
