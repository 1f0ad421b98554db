// Frames, fragments, control messages, types and statistics from a peer that keeps no rule.
#include "protocol/hostile.hpp"
#include "stats_generated.h"

namespace towpath::protocol::testing {
namespace {

Bytes message_header(std::uint8_t flags, std::uint16_t head_size, std::uint32_t body_size) {
  Bytes header(message_header_bytes);
  store<std::uint8_t>(header.data(), static_cast<std::uint8_t>(MessageKind::data));
  store<std::uint8_t>(&header[1], flags);
  store<std::uint16_t>(&header[2], head_size);
  store<std::uint32_t>(&header[4], body_size);
  return header;
}

Message fragment(MessageKind kind, std::uint8_t slot, std::size_t total, std::size_t size = 8) {
  Message message{.kind = MessageKind::fragment, .fixed_size = 8, .body = SharedBytes{Bytes(size)}};
  store<std::uint8_t>(message.fixed.data(), static_cast<std::uint8_t>(kind));
  store<std::uint8_t>(&message.fixed[1], slot);
  store<std::uint32_t>(&message.fixed[4], static_cast<std::uint32_t>(total));
  return message;
}

TEST_F(Hostile, AFrameThatEndsInsideAHeader) {
  peer.send(make_frame(peer.next_header(), Bytes(4)));
  expect_expelled("ends inside");
}

TEST_F(Hostile, AHeaderClaiming4GiB) {
  peer.send(make_frame(peer.next_header(), message_header(0, 0, 0xFFFF'FFFF)));
  expect_expelled("size disagrees");
}

TEST_F(Hostile, ASecondPartThatIsNotThere) {
  peer.send(make_frame(peer.next_header(), message_header(1, 0, 16)));
  expect_expelled("size disagrees");
}

TEST_F(Hostile, AFragmentClaiming4GiB) {
  peer.send(fragment(MessageKind::data, 1, 0xFFFF'FFFF));
  expect_expelled("claims 4294967295 bytes");
}

TEST_F(Hostile, ControlOverItsLimit) {
  peer.send(fragment(MessageKind::control, 0, max_control_bytes + 1));
  expect_expelled("over the limit of 67108864");
}

TEST_F(Hostile, ControlAtItsLimitMayBegin) {
  peer.send(fragment(MessageKind::control, 0, max_control_bytes));
  expect_tolerated();
}

TEST_F(Hostile, AFragmentInAThirdSlot) {
  peer.send(fragment(MessageKind::data, 2, 16));
  expect_expelled("bad head");
}

TEST_F(Hostile, AFragmentLongerThanItsMessage) {
  peer.send(fragment(MessageKind::data, 1, 12));
  peer.send(fragment(MessageKind::data, 1, 12));
  expect_expelled("does not fit");
}

TEST_F(Hostile, AFragmentThatChangesItsMessagesSize) {
  peer.send(fragment(MessageKind::data, 1, 16));
  peer.send(fragment(MessageKind::data, 1, 1000, 900));
  expect_expelled("does not fit");
}

TEST_F(Hostile, NestedFragments) {
  peer.send(fragment(MessageKind::fragment, 1, 8));
  expect_expelled("nested");
}

TEST_F(Hostile, AnAcknowledgementOfWhatWasNeverSent) {
  FrameHeader header = peer.next_header();
  header.ack = 1000;
  peer.send(make_frame(header));
  expect_expelled("never sent");
}

TEST_F(Hostile, ControlThatIsNoFlatBuffer) {
  peer.send_control(Bytes(64, std::byte{0xFF}));
  expect_expelled("malformed");
}

TEST_F(Hostile, SharedTablesCannotMultiplyTheWork) {
  Builder out;
  const std::vector failures(1000, wire::CreateFailure(out, 1, 1));
  const auto op = make_op(out, wire::CreateSettleDirect(out, 9, nullptr, nullptr, &failures));
  out.Finish(wire::CreateControl(out, out.CreateVector(std::vector(1000, op))));
  peer.send_control(finished_bytes(out));
  expect_expelled("malformed");
}

TEST_F(Hostile, UnknownFramesMessagesOperationsAndFieldsAreSkipped) {
  peer.send(make_frame({.type = static_cast<FrameType>(77)}, Bytes(24)));
  peer.send(Message{.kind = static_cast<MessageKind>(200), .body = SharedBytes{Bytes(13)}});

  PublisherState& publisher = rig.publish("out");
  Builder out;
  const auto unknown =
      wire::CreateOp(out, static_cast<wire::Body>(250), wire::CreateLeave(out).Union());
  const auto pattern = out.CreateString("out");
  const flatbuffers::uoffset_t start = out.StartTable();
  out.AddOffset(wire::Subscribe::VT_PATTERN, pattern);
  out.AddElement<std::uint32_t>(wire::Subscribe::VT_TYPE, 1, 0);
  out.AddElement<std::uint64_t>(wire::Subscribe::VT_TYPE + 20, 42, 0);
  const auto longer = make_op(out, flatbuffers::Offset<wire::Subscribe>{out.EndTable(start)});
  out.Finish(wire::CreateControl(out, out.CreateVector(std::vector{unknown, longer})));
  peer.send_control(finished_bytes(out));

  expect_tolerated();
  EXPECT_EQ(publisher.subscribers(), 1U);
}

TEST_F(Hostile, ATypeOutOfTurn) {
  peer.send_op([](Builder& out) { return wire::CreateType(out, 5); });
  expect_expelled("out of turn");
}

TEST_F(Hostile, ATypeThatWasNeverAnnounced) {
  peer.send_op([](Builder& out) {
    return wire::CreateSubscribeDirect(out, 1, "a", nullptr, wire::Mode::reliable, 2);
  });
  expect_expelled("never announced");
}

TEST_F(Hostile, TypesThatShareOneSchemaAreEachChargedForIt) {
  peer.send_ops([](ControlWriter& control) {
    Builder& out = control.builder();
    const auto schema = out.CreateVector(std::vector<std::uint8_t>(max_type_bytes / 64));
    for (std::uint32_t id = 2; id < 2000; ++id)
      control.add(wire::CreateType(out, id, 0, 0, schema));
  });
  expect_expelled("its types take over");
}

TEST_F(Hostile, APeerThatNeverAcknowledges) {
  peer.acknowledges = false;
  const Message large{.body = SharedBytes{Bytes(fragment_bytes)}};
  std::size_t queued = 0;
  for (; rig.node.open_peers() == 2; queued += fragment_bytes) {
    ASSERT_LE(queued, max_unacknowledged_bytes);
    rig.sent[peer.link].clear();
    rig.step([&] { rig.sessions.at(peer.rig_epoch)->send(control_lane, large); });
  }
  EXPECT_GT(queued, max_unacknowledged_bytes / 100 * 99);
  expect_expelled("does not acknowledge");
}

TEST_F(Hostile, StatisticsAreGatheredOnceHoweverOftenAsked) {
  for (int topic = 0; topic < 400; ++topic) rig.publish(std::string(250, 'a'));
  send_aliased(2000, [](Builder& out) { return wire::CreateStatsRequest(out, 1); });
  expect_expelled("faster than it reads");
  EXPECT_EQ(rig.stats_taken, 1U);
}

TEST_F(Hostile, StatisticsThatAreNoFlatBuffer) {
  rig.step([&] { static_cast<void>(rig.inspection.ask()); });
  const std::vector<std::uint8_t> noise(64, 0xFF);
  peer.send_op([&](Builder& out) { return wire::CreateStatsReplyDirect(out, 1, &noise); });
  expect_expelled("statistics are malformed");
}

TEST_F(Hostile, StatisticsWhoseTablesAreAllOne) {
  rig.step([&] { static_cast<void>(rig.inspection.ask()); });
  Builder stats;
  const std::vector methods(1000,
                            wire::CreateMethodStatsDirect(stats, std::string(500, 'a').c_str()));
  stats.Finish(wire::CreateStatsDirect(stats, "hand", 2, nullptr, nullptr, &methods));
  peer.send_op([&](Builder& out) {
    return wire::CreateStatsReply(out, 1,
                                  out.CreateVector(stats.GetBufferPointer(), stats.GetSize()));
  });
  expect_expelled("statistics are malformed");
}

class Pieces : public Hostile {
 protected:
  Pieces() {
    say_hello();
    paced.send_op([](Builder& out) { return wire::CreateTypeDirect(out, 1, "bytes", "bytes"); });
    paced.open_flow(1, 2, "in");
    FrameWriter writer;
    writer.add(paced.data(1, text));
    header = paced.next_header();
    frame = writer.finish(header);
    header.type = FrameType::piece;
  }

  /// Laid out from docs/protocol.md.
  void send_piece(std::size_t offset, std::size_t size, std::size_t claimed_size = 0) {
    Bytes head(16);
    store<std::uint32_t>(head.data(), static_cast<std::uint32_t>(offset));
    store<std::uint32_t>(
        &head[4], static_cast<std::uint32_t>(claimed_size != 0 ? claimed_size : frame.head.size()));
    paced.send(make_frame(header, head, frame.head.slice(offset, size)));
  }
  void reconnect() {
    paced.dial();
    say_hello();
  }
  void say_hello() {
    Builder out;
    out.Finish(
        wire::CreateHelloDirect(out, version, version, feature_pace, 3, "paced", 5000, 4096));
    paced.send(make_frame({.type = FrameType::hello}, finished_bytes(out)));
  }
  void expect_violation(std::string_view reason) {
    const Error reset = paced.reset().value_or(Errc::failed);
    EXPECT_EQ(reset.code(), Errc::protocol_error);
    EXPECT_NE(reset.message().find(reason), std::string::npos) << reset.message();
  }

  const std::string text = std::string(1000, 'x') + "y";
  SubscriptionState& subscription = rig.subscribe("in");
  HandPeer paced{rig, 3};
  FrameHeader header;
  Packet frame;
};

TEST_F(Pieces, AreKeptFromOneLinkToTheNextAndMayOverlap) {
  send_piece(0, 300);
  reconnect();
  const SharedBytes& beat = rig.sent[paced.link].at(1).head;
  EXPECT_EQ(as_text(beat.view().subspan(4, 4)), std::string_view("\0\x2c\x01\0", 4));
  send_piece(200, 500);
  EXPECT_EQ(rig.handle(subscription), std::nullopt);
  send_piece(700, 2000);
  paced.send(frame);
  EXPECT_EQ(rig.handle(subscription), text);
  EXPECT_EQ(rig.handle(subscription), std::nullopt);
}

TEST_F(Pieces, WithAGapCostOnlyTheLink) {
  send_piece(0, 300);
  send_piece(301, 100);
  EXPECT_EQ(paced.reset().value_or(Errc::failed).code(), Errc::corrupt);
  reconnect();
  send_piece(300, 2000);
  EXPECT_EQ(rig.handle(subscription), text);
}

TEST_F(Pieces, MayNotClaimMoreThanAFrame) {
  send_piece(0, 300, max_part_bytes + 1);
  expect_violation("does not fit");
}

TEST_F(Pieces, MayNotChangeTheirFramesSize) {
  send_piece(0, 100, 200);
  send_piece(100, 500);
  expect_violation("does not fit");
}

TEST_F(Pieces, MustMakeAFrame) {
  send_piece(0, 300, 300);
  expect_violation("do not make");
}

TEST_F(Pieces, ThatWereNeverSentMayNotBeAcknowledged) {
  FrameHeader beat = paced.next_header();
  beat.sequence = 0;
  beat.ack_bytes = 1'000'000;
  paced.send(make_frame(beat));
  expect_violation("never sent");
}

}  // namespace
}  // namespace towpath::protocol::testing
