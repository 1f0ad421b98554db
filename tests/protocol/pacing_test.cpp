// How much a member is sent, when work is taken back, and when a batch is cut short.
#include "protocol/hostile.hpp"

namespace towpath::protocol::testing {
namespace {

class Pacing : public ::testing::Test {
 protected:
  Pacing() { join(ann); }

  static void join(HandPeer& member) {
    member.open();
    member.subscribe(1, "jobs", "workers");
  }

  Rig rig;
  PublisherState& publisher = rig.publish("jobs");
  HandPeer ann{rig, 1};
  HandPeer bob{rig, 2};
};

TEST_F(Pacing, AMemberStartsWithOneMessageAWorker) {
  rig.send(publisher, "job", 100);
  EXPECT_EQ(ann.arrivals(), Sequences{1});
  ann.settle(1, {.workers = 3});
  EXPECT_EQ(ann.arrivals(), (Sequences{2, 3}));
}

TEST_F(Pacing, ASlowMemberStaysAtOneAndAQuickOneHoldsTenMilliseconds) {
  rig.send(publisher, "job", 100);
  ann.settle(1, {.handled = {{1, 1}}, .pace = 50ms});
  EXPECT_EQ(ann.arrivals(), (Sequences{1, 2}));
  ann.settle(1, {.handled = {{2, 1}}, .pace = 1ms});
  EXPECT_EQ(ann.arrivals().size(), 11U);
}

TEST_F(Pacing, PrefetchOverridesThePaceButNotCredit) {
  rig.send(publisher, "job", 100);
  ann.settle(1, {.credit = 1, .prefetch = 60, .pace = 1s});
  EXPECT_EQ(ann.arrivals().size(), 1U);
  ann.settle(1, {.prefetch = 60, .pace = 1s});
  EXPECT_EQ(ann.arrivals().size(), 59U);
}

TEST_F(Pacing, WorkIsTakenBackOnlyForAnIdleMemberAndAfterThirtyMilliseconds) {
  ann.settle(1, {.prefetch = 10});
  rig.send(publisher, "job", 3);
  rig.pass(100ms);
  ann.settle(1, {.handled = {{1, 3}}, .prefetch = 10});
  rig.send(publisher, "job", 3);
  join(bob);
  rig.pass(29ms);
  EXPECT_TRUE(ann.ops<wire::Recall>().empty());
  rig.pass(2ms);
  EXPECT_EQ(ann.ops<wire::Recall>().size(), 1U);

  ann.settle(1, {.returned = {{5, 2}}, .workers = 0, .recalled = true});
  EXPECT_EQ(bob.arrivals(), Sequences{5});
  rig.pass(1s);
  EXPECT_EQ(ann.ops<wire::Recall>().size(), 1U);
}

TEST_F(Pacing, ABatchIsCutShortEvenIfTheLinkWasDownWhenThatBecameDue) {
  ann.settle(1, {.prefetch = 2, .batching = true});
  rig.send(publisher, "job", 2);
  EXPECT_TRUE(ann.ops<wire::Waiting>().empty());
  rig.step([&] { rig.node.on_link_down(ann.link); });
  rig.send(publisher, "job");
  ann.dial();
  ann.hello();
  EXPECT_EQ(ann.ops<wire::Waiting>().size(), 1U);
}

TEST(EmptyGroup, KeepsItsBacklogForItsTimeout) {
  Rig rig;
  PublisherState& publisher = rig.publish("jobs", {.group_timeout = 60s});
  HandPeer ann{rig, 1};
  ann.open();
  ann.subscribe(1, "jobs", "workers");
  rig.send(publisher, "job", 2);
  ann.send_op([](Builder& out) { return wire::CreateUnsubscribe(out, 1); });
  rig.pass(59s);
  EXPECT_TRUE(rig.reports.empty());
  rig.pass(2s);
  EXPECT_EQ(rig.reports, (std::vector{Errc::timed_out, Errc::timed_out}));
}

TEST(Recall, AMemberAsksAgainAsSoonAsAWorkerIsFreeThoughAnotherPublisherKeepsItBusy) {
  Rig rig;
  SubscriptionState& subscription = rig.subscribe("jobs", {.group = "workers"});
  HandPeer peer{rig, 1};
  peer.open();
  for (const std::uint32_t flow : {1U, 2U}) {
    peer.open_flow(flow, 1, "jobs");
    peer.send(peer.data(flow, "job"));
  }
  const auto last_of_flow_1 = [&] {
    std::vector<const wire::Settle*> settles = peer.ops<wire::Settle>();
    std::erase_if(settles, [](const wire::Settle* settle) { return settle->flow() != 1; });
    return settles.back();
  };

  peer.send_op([](Builder& out) { return wire::CreateRecall(out, 1); });
  EXPECT_TRUE(last_of_flow_1()->recalled());
  EXPECT_EQ(last_of_flow_1()->returned()->size(), 1U);
  EXPECT_EQ(last_of_flow_1()->workers(), 0U);
  EXPECT_EQ(rig.handle(subscription), "job");
  EXPECT_EQ(last_of_flow_1()->workers(), 1U);
}

TEST(Waiting, ThatCrossedAReportDoesNotCutABatchShort) {
  Rig rig;
  SubscriptionState& subscription = rig.subscribe("t");
  const auto has_batch = [&] {
    bool is_ready = false;
    rig.step([&] { is_ready = subscription.has_batch(10, Duration::max()); });
    return is_ready;
  };
  EXPECT_FALSE(has_batch());
  HandPeer ann{rig, 1};
  ann.open();
  ann.open_flow(1, ann.ops<wire::Subscribe>().at(0)->subscription(), "t");
  ann.send(ann.data(1, "the one message that needs no credit"));
  const auto say_waiting = [&](std::uint64_t reports) {
    ann.send_op([&](auto& builder) { return wire::CreateWaiting(builder, 1, 0, reports); });
  };
  say_waiting(0);
  EXPECT_FALSE(has_batch());
  say_waiting(ann.ops<wire::Settle>().size());
  EXPECT_TRUE(has_batch());
}

TEST(Waiting, ThatComesWhileAReportIsOwedDoesNotCutABatchShort) {
  Rig rig;
  SubscriptionState& subscription = rig.subscribe("t");
  const auto has_batch = [&] {
    bool is_ready = false;
    rig.step([&] { is_ready = subscription.has_batch(10, Duration::max()); });
    return is_ready;
  };
  EXPECT_FALSE(has_batch());
  HandPeer ann{rig, 1};
  ann.open();
  const std::uint32_t number = ann.ops<wire::Subscribe>().at(0)->subscription();
  // Both are read in one step, at whose end the flow gets its first credit.
  ann.send_ops([&](ControlWriter& control) {
    control.add(wire::CreateOpenDirect(control.builder(), 1, number, 1, "t", 1));
    control.add(wire::CreateWaiting(control.builder(), 1, 0, 0));
  });
  EXPECT_FALSE(has_batch());
  ASSERT_EQ(ann.ops<wire::Settle>().size(), 1U);
  EXPECT_TRUE(ann.ops<wire::Settle>()[0]->batching());  // so it is said again if it still holds
  ann.send_op([&](auto& builder) { return wire::CreateWaiting(builder, 1, 0, 1); });
  EXPECT_TRUE(has_batch());
}

TEST(DropOldest, ARetryAtTheEndOfAStreamDoesNotWaitForAFullBatch) {
  Rig rig;
  SubscriptionState& subscription =
      rig.subscribe("ticks", {.producers = 0, .drop_oldest = true, .retry_delay = {}});
  PublisherState& publisher = rig.publish("ticks");
  rig.send(publisher, "tick");
  rig.step([&] { publisher.finish(); });
  rig.step([&] {
    ASSERT_TRUE(subscription.has_batch(10, Duration::max()));
    subscription.retry(subscription.take(10).value(), {Errc::failed});
    EXPECT_TRUE(subscription.has_batch(10, Duration::max()));
  });
}

TEST(DropOldest, BothEndsCountALastMessageThatWasTooLarge) {
  Rig rig;
  PublisherState& publisher = rig.publish("ticks");
  HandPeer peer{rig, 1};
  peer.open({.max_message_bytes = 3});
  peer.subscribe(1, "ticks", nullptr, wire::Mode::drop_oldest);
  rig.send(publisher, "tick");
  rig.step([&] { publisher.finish(); });
  EXPECT_EQ(publisher.stats().total.dropped, 1U);
  ASSERT_EQ(peer.ops<wire::Dropped>().size(), 1U);
  EXPECT_EQ(peer.ops<wire::Dropped>()[0]->count(), 1U);
}

}  // namespace
}  // namespace towpath::protocol::testing
