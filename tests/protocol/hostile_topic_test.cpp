// Subscribers and publishers that keep no rule.
#include "protocol/hostile.hpp"

namespace towpath::protocol::testing {
namespace {

// The peer subscribes

TEST_F(Hostile, APatternOverTheLimit) {
  peer.subscribe(1, std::string(max_name_bytes, 'a').c_str());
  expect_tolerated();
  peer.subscribe(2, std::string(max_name_bytes + 1, 'a').c_str());
  expect_expelled("over the limit of 255");
}

TEST_F(Hostile, ABadGroupName) {
  peer.subscribe(1, "out", "a b");
  expect_expelled("white space");
}

TEST_F(Hostile, AGroupThatDrops) {
  peer.subscribe(1, "out", "group", wire::Mode::drop_oldest);
  expect_expelled("may not drop");
}

TEST_F(Hostile, AnUnknownMode) {
  peer.subscribe(1, "out", nullptr, static_cast<wire::Mode>(9));
  expect_expelled("unknown mode");
}

TEST_F(Hostile, OneSubscriptionNumberTwice) {
  peer.subscribe(1, "a");
  peer.subscribe(1, "b");
  expect_expelled("number twice");
}

/// Subscriptions `first` to `last`, in one message.
void subscribe_many(HandPeer& peer, std::size_t first, std::size_t last, const char* pattern) {
  peer.send_ops([&](ControlWriter& control) {
    const auto text = control.text(pattern);
    for (std::size_t id = first; id <= last; ++id) {
      control.add(wire::CreateSubscribe(control.builder(), static_cast<std::uint32_t>(id), text, 0,
                                        wire::Mode::reliable, 1));
    }
  });
}

TEST_F(Hostile, TooManySubscriptions) {
  subscribe_many(peer, 1, max_handles, "a");
  expect_tolerated();
  peer.subscribe(0, "a");
  expect_expelled("over 100000 subscriptions");
}

TEST_F(Hostile, SubscriptionsThatAreRefusedByTheMillion) {
  for (int topic = 0; topic < 100; ++topic) rig.publish("a.b", {}, {"other", "other"});
  subscribe_many(peer, 1, 10'000, "a.*");
  expect_expelled("too long to match");
  EXPECT_EQ(rig.events_of(Event::Kind::type_mismatch).size(), max_refusals_told);
}

class HostileLimitedFlows : public Hostile {
 protected:
  HostileLimitedFlows()
      : Hostile{{.id = Rig::id,
                 .max_message_bytes = 1000,
                 .max_overdraft_bytes = 100'000,
                 .max_flows = 200}} {}
};

TEST_F(HostileLimitedFlows, MatchesPastTheLimitAreRefused) {
  const PublisherState& publisher = rig.publish("out");
  subscribe_many(peer, 1, 201, "out");
  expect_tolerated();
  EXPECT_EQ(publisher.subscribers(), 200U);
  EXPECT_EQ(peer.ops<wire::Mismatch>().size(), 1U);
}

TEST(Oversize, OneSuchMessageDoesNotBreakUpTheBatchesAfterIt) {
  Rig rig;
  PublisherState& publisher = rig.publish("out");
  HandPeer peer{rig, 1};
  peer.open({.max_message_bytes = 1000});
  peer.subscribe(1, "out");
  peer.settle(1, {});
  const auto bytes_for_a_batch = [&] {
    const std::vector<Packet>& packets = rig.sent.at(rig.last_link);
    const std::size_t before = packets.size();
    rig.send(publisher, "job", 100);
    std::size_t bytes = 0;
    for (const Packet& packet : std::span{packets}.subspan(before)) {
      bytes += packet.head.size() + packet.body.size();
    }
    EXPECT_EQ(peer.arrivals().size(), 100U);
    return bytes;
  };
  const std::size_t usual = bytes_for_a_batch();
  rig.send(publisher, std::string(1001, 'x'));
  rig.pass(10ms);
  EXPECT_EQ(rig.reports, std::vector{Errc::limit_exceeded});
  EXPECT_EQ(bytes_for_a_batch(), usual);
}

/// A publisher has sent the peer message 1, on flow 1.
class HostileSubscriber : public Hostile {
 protected:
  HostileSubscriber() {
    peer.subscribe(1, "out");
    rig.send(publisher, "job");
  }
  PublisherState& publisher = rig.publish("out");
};

TEST_F(HostileSubscriber, SettlesWhatItWasNotSent) {
  peer.settle(1, {.handled = {{2, 1}}});
  expect_expelled("does not hold");
  EXPECT_EQ(publisher.stats().total.pending, 1U) << "it is held for the next subscriber";
}

TEST_F(HostileSubscriber, SettlesAMessageTwice) {
  peer.settle(1, {.handled = {{1, 1}, {1, 1}}});
  expect_expelled("does not hold");
  EXPECT_EQ(publisher.stats().total.handled, 1U);
}

TEST_F(HostileSubscriber, SettlesARangeThatWraps) {
  peer.settle(1, {.returned = {{1, ~std::uint64_t{0}}}});
  expect_expelled("does not hold");
}

TEST_F(HostileSubscriber, SettlesEmptyRangesWhichWouldCostItNothing) {
  peer.settle(1, {.handled = {{1, 0}}});
  expect_expelled("empty range");
}

TEST_F(HostileSubscriber, SettlesRangesThatAreOutOfAlignment) {
  peer.send_op([](Builder& out) {
    out.Align(8);
    for (const std::uint32_t word : {0U, 0U, 1U, 0U, 1U}) out.PushElement(word);
    const flatbuffers::Offset<flatbuffers::Vector<const wire::Range*>> ranges{out.PushElement(1U)};
    return wire::CreateSettle(out, 1, ranges, 0, 0, 0, 1);
  });
  expect_expelled("");  // newer verifiers catch it first, and so the reason varies
}

TEST_F(HostileSubscriber, GivesAReasonThatIsCut) {
  peer.send_op([](Builder& out) {
    const std::vector failed{
        wire::CreateFailureDirect(out, 1, 1, 0, std::string(5000, 'x').c_str())};
    return wire::CreateSettleDirect(out, 1, nullptr, nullptr, &failed);
  });
  expect_tolerated();
  EXPECT_EQ(publisher.last_failure()->message(), std::string(max_reason_bytes, 'x'));
  EXPECT_EQ(rig.reports, std::vector{Errc::failed});
}

TEST_F(Hostile, ADroppingSubscriberCountsMoreThanItGot) {
  rig.publish("out");
  peer.subscribe(1, "out", nullptr, wire::Mode::drop_oldest);
  peer.settle(1, {.dropped = 1});
  expect_expelled("does not hold");
}

TEST_F(Hostile, ASubscriberThatReadsNothingLeavesNothingBehind) {
  PublisherState& publisher = rig.publish("out", {.budget_bytes = 1 << 20});
  peer.acknowledges = false;
  peer.subscribe(1, "out", nullptr, wire::Mode::drop_oldest);
  const std::string payload(100'000, 'x');
  for (int message = 0; message < 200; ++message) rig.send(publisher, payload);

  // A window of 4 MiB, a lane of 1 MiB and the budget.
  EXPECT_EQ(peer.arrivals().size(), 42U);
  EXPECT_EQ(publisher.stats().total.pending, 42U + 11 + 10);
  peer.send_op([](Builder& out) { return wire::CreateUnsubscribe(out, 1); });
  peer.acknowledges = true;
  peer.beat();
  EXPECT_EQ(peer.arrivals(), Sequences{});
}

// The peer publishes

/// It has flow 1 to subscription 2.
class HostilePublisher : public Hostile {
 protected:
  HostilePublisher() { peer.open_flow(1, 2, "in.a"); }

  void send_compressed(Message message) {
    Bytes packed;
    detail::compress(Compression::zstd, message.body, packed);
    ASSERT_LT(packed.size(), 1000U);
    message.body = SharedBytes{std::move(packed)};
    message.fixed[5] = static_cast<std::byte>(Compression::zstd);
    peer.send(message);
  }
  /// One message, "12345678", with a byte of its record changed.
  void send_with(std::size_t at, std::uint8_t value) {
    Message message = peer.data(1, "12345678");
    Bytes body{message.body.begin(), message.body.end()};
    body[at] = std::byte{value};
    message.body = SharedBytes{std::move(body)};
    peer.send(message);
  }

  SubscriptionState& subscription = rig.subscribe("in.*", {.budget_bytes = 1000});
  const std::string largest = std::string(rig.node.config().max_message_bytes, 'x');
};

TEST_F(HostilePublisher, IgnoresCredit) {
  for (int message = 0; message < 4; ++message) peer.send(peer.data(1, "12345678"));  // 272 each
  expect_tolerated();
  peer.send(peer.data(1, "12345678"));
  expect_expelled("more than its credit");
  EXPECT_EQ(subscription.stats().pending_bytes, 0U);
}

TEST_F(HostilePublisher, SendsTheLargestMessageAndThenOneByteMore) {
  peer.send(peer.data(1, largest));
  EXPECT_TRUE(rig.handle(subscription) == largest);
  peer.send(peer.data(1, largest + "x"));
  expect_expelled("over the limit of 2097152");
}

TEST_F(HostilePublisher, ALargePayloadIsLeftForItsTakerToInflateWithoutTheLock) {
  send_compressed(peer.data(1, largest));
  std::optional<protocol::Run> run;
  rig.step([&] { run = subscription.take(1); });
  ASSERT_TRUE(run && run->batch->is_deflated());
  ASSERT_TRUE(run->batch->inflate());
  EXPECT_TRUE(as_text(run->batch->payload(0)) == largest);
  rig.step([&] { subscription.settle(*run); });
}

TEST_F(HostilePublisher, SendsASmallFrameThatInflatesPastTheLimit) {
  send_compressed(peer.data(1, largest));
  EXPECT_TRUE(rig.handle(subscription) == largest);
  send_compressed(peer.data(1, largest + "x"));
  expect_expelled("inflates");
}

TEST_F(HostilePublisher, SendsABatchOverTheLimit) {
  Message message = peer.data(1, "");
  message.body = SharedBytes{Bytes(largest_whole_body + 8)};
  peer.send(message);
  expect_expelled("batch is over the size limit");
}

TEST_F(HostilePublisher, UsesAnUnknownCompression) {
  Message message = peer.data(1, "a");
  message.fixed[5] = std::byte{9};
  peer.send(message);
  expect_expelled("unknown compression");
}

TEST_F(HostilePublisher, SendsAShortHead) {
  Message message = peer.data(1, "a");
  message.fixed_size = 8;
  peer.send(message);
  expect_expelled("head is short");
}

TEST_F(HostilePublisher, SendsASequenceThatWouldWrap) {
  Message message = peer.data(1, "a");
  message.fixed[15] = std::byte{0x80};
  peer.send(message);
  expect_expelled("out of range");
}

TEST_F(HostilePublisher, SendsARecordThatOverrunsItsBatch) {
  send_with(3, 0xFF);
  expect_expelled("bad record at byte 0");
}

TEST_F(HostilePublisher, SendsARecordWithAnUnknownTag) {
  send_with(4, 7);
  expect_expelled("bad record at byte 0");
}

TEST_F(HostilePublisher, SendsADetachedPayloadOfAnotherSize) {
  Message message = peer.data(1, std::string(40'000, 'x'));
  message.body = message.body.slice(1);
  peer.send(message);
  expect_expelled("does not match its record");
}

TEST_F(HostilePublisher, GoesOnAfterStop) {
  peer.open_flow(2, 2, "in.b");  // so that the subscription stays open
  peer.send(stop_message(1, 1));
  peer.send(peer.data(1, "a"));
  expect_expelled("after Stop");
}

TEST_F(HostilePublisher, UsesOneFlowNumberTwice) {
  peer.open_flow(1, 2, "in.b");
  expect_expelled("number twice");
}

TEST_F(HostilePublisher, OpensABadTopic) {
  peer.open_flow(2, 2, "in.*");
  expect_expelled("only a subscription's pattern may");
}

TEST_F(HostilePublisher, OpensATopicThatWasNotAskedFor) {
  peer.open_flow(2, 2, "secret");
  expect_expelled("does not match");
}

TEST_F(HostilePublisher, SpeaksOfFlowsAndSubscriptionsThatAreGone) {
  peer.open_flow(2, 99, "in.a");
  peer.send(peer.data(2, "a"));
  peer.send_op([](Builder& out) { return wire::CreateRecall(out, 2); });
  peer.send_op([](Builder& out) { return wire::CreateClose(out, 2); });
  peer.settle(77, {.handled = {{1, 1}}});
  expect_tolerated();
  EXPECT_EQ(subscription.stats().received, 0U);
}

TEST_F(HostileLimitedFlows, TooManyFlows) {
  rig.subscribe("in");
  for (std::uint32_t flow = 1; flow <= 400; ++flow) peer.open_flow(flow, 2, "in");
  expect_tolerated();
  peer.open_flow(401, 2, "in");
  expect_expelled("too many flows");
}

TEST_F(HostileLimitedFlows, APackedMessageOverTheLimit) {
  rig.subscribe("in");
  peer.open_flow(1, 2, "in");
  peer.send(peer.data(1, std::string(1001, 'x')));
  expect_expelled("a message has 1001 bytes");
}

TEST_F(HostileLimitedFlows, FlowsThatEachTakeTheirFreeBatch) {
  const SubscriptionState& subscription = rig.subscribe("in", {.budget_bytes = 1000});
  std::size_t most = 0;
  for (std::uint32_t flow = 1; flow <= 400 && !peer.reset(); ++flow) {
    peer.open_flow(flow, 2, "in");
    peer.send(peer.data(flow, std::string(1000, 'x')));
    most = std::max(most, subscription.stats().pending_bytes);
  }
  expect_expelled("over 116000 bytes waiting");
  EXPECT_EQ(most, 92U * (1008 + batch_overhead));
}

}  // namespace
}  // namespace towpath::protocol::testing
