// Hellos, strangers, resuming, epochs and liveness, a frame at a time.
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "protocol/hostile.hpp"

namespace towpath::protocol::testing {
namespace {

using Links = Hostile;

void expect_refused(HandPeer& peer, std::string_view reason) {
  const std::optional<Error> reset = peer.reset();
  ASSERT_TRUE(reset);
  EXPECT_EQ(reset->code(), Errc::refused);
  EXPECT_NE(reset->message().find(reason), std::string::npos) << reset->message();
}

TEST_F(Links, VersionsMustHaveOneInCommon) {
  HandPeer too_new{rig, 3};
  too_new.hello({.version = 3, .oldest_version = 2});
  expect_refused(too_new, "versions 2 to 3 and 1 to 1");
  HandPeer too_old{rig, 4};
  too_old.hello({.version = 0, .oldest_version = 0});
  expect_refused(too_old, "upgrade");
  EXPECT_EQ(rig.events_of(Event::Kind::refused).size(), 2U);

  HandPeer later{rig, 5};
  later.open({.version = 9, .oldest_version = 1});
  EXPECT_EQ(rig.node.open_peers(), 3U);
}

TEST_F(Links, AHelloIsSmallAndNamesSomeone) {
  HandPeer wordy{rig, 3};
  wordy.hello({.name = std::string(max_hello_bytes, 'x')});
  expect_refused(wordy, "malformed");
  HandPeer nobody{rig, 0};
  nobody.hello();
  expect_refused(nobody, "malformed");

  HandPeer named{rig, 4};
  named.open({.name = std::string(1000, 'x')});
  EXPECT_EQ(rig.events.back().peer, std::string(max_name_bytes, 'x'));
}

TEST_F(Links, ASessionIsResumedOnlyWithItsKey) {
  for (const char* key : {"another key", ""}) {
    HandPeer thief{rig, 2, key};
    thief.hello();
    expect_refused(thief, "only with the key that opened it");
  }
  expect_tolerated();
  peer.dial("its key");
  peer.hello();
  expect_tolerated();
}

TEST_F(Links, AResetEndsOnlyTheSessionOfItsOwnLink) {
  HandPeer stranger{rig, 3};
  stranger.send(
      make_frame({.type = FrameType::reset, .from_epoch = 1, .to_epoch = peer.rig_epoch}));
  expect_tolerated();
}

TEST(Peers, AreRefusedPastTheLimit) {
  Rig rig{{.id = Rig::id, .max_peers = 1}};
  HandPeer first{rig, 1};
  first.open();
  HandPeer second{rig, 2};
  second.hello();
  expect_refused(second, "max_peers");
  EXPECT_EQ(rig.dropped, std::set{second.link});
  EXPECT_FALSE(first.reset());
}

TEST_F(Links, NoiseRaisesOneEventAndIsHungUpOn) {
  HandPeer stranger{rig, 3};
  for (int line = 0; line < 3; ++line)
    stranger.send(Packet{SharedBytes{std::string{"GET / HTTP/1.1"}}});
  EXPECT_EQ(rig.events_of(Event::Kind::refused).size(), 1U);
  EXPECT_TRUE(rig.dropped.contains(stranger.link));
}

TEST_F(Links, AStrangerThatNeverSaysHelloIsHungUpOnHoweverMuchItTalks) {
  HandPeer stranger{rig, 3};
  for (int second = 0; second < 7; ++second) {
    stranger.send(make_frame({.type = static_cast<FrameType>(77)}));
    rig.pass(1s);
    bystander.beat();
  }
  EXPECT_TRUE(rig.dropped.contains(stranger.link));
}

TEST_F(Links, StrangersAreBoundedAndKeepNobodyOut) {
  for (std::size_t count = 0; count < max_strangers + 10; ++count) {
    HandPeer{rig, 3}.send(make_frame({.type = static_cast<FrameType>(77)}));
  }
  EXPECT_EQ(rig.dropped.size(), 10U);
  HandPeer honest{rig, 4};
  honest.open();
  EXPECT_EQ(rig.node.open_peers(), 3U);
}

TEST_F(Links, TheOldestOfTooManyIsReset) {
  HandPeer first = peer;
  for (std::size_t count = 1; count <= max_links_per_session; ++count) {
    EXPECT_FALSE(first.reset());
    peer.dial("its key");
    peer.hello();
  }
  EXPECT_EQ(first.reset().value_or(Errc::failed).code(), Errc::limit_exceeded);
  expect_tolerated();
}

TEST_F(Links, ATinyTimeoutDoesNotMakeUsSpin) {
  HandPeer eager{rig, 3};
  eager.open({.timeout_ms = 0});
  rig.sent[eager.link].clear();
  rig.pass(10 * shortest_timeout);
  EXPECT_EQ(rig.sent[eager.link].size(), 40U);
}

TEST_F(Links, DamageOrAGapCostsTheLinkButNotTheSession) {
  SubscriptionState& subscription = rig.subscribe("in");
  peer.open_flow(1, 2, "in");
  FrameWriter writer;
  writer.add(peer.data(1, "once"));
  const Packet good = writer.finish(peer.next_header());

  Bytes damaged{good.head.begin(), good.head.end()};
  damaged.back() ^= std::byte{1};
  for (const Packet& bad : {Packet{SharedBytes{damaged}}, make_frame(peer.next_header())}) {
    peer.send(bad);
    EXPECT_EQ(peer.reset().value_or(Errc::failed).code(), Errc::corrupt);
    peer.dial("its key");
    peer.hello();
  }
  peer.send(good);
  peer.send(good);
  EXPECT_EQ(rig.handle(subscription), "once");
  EXPECT_EQ(rig.handle(subscription), std::nullopt);
  expect_tolerated();
}

// Two buses that each met an offer with an offer would renew their session for ever.
TEST_F(Links, AnOfferOfANewSessionIsAnsweredAndNotMetWithAnother) {
  rig.sent[peer.link].clear();
  peer.send(make_frame({.from_epoch = 2}));
  ASSERT_FALSE(rig.sent[peer.link].empty());
  for (const Packet& packet : rig.sent[peer.link]) {
    const FrameHeader header = parse_frame(packet).value().header;
    EXPECT_GT(header.from_epoch, peer.rig_epoch);
    EXPECT_EQ(header.to_epoch, 2U);
  }
  EXPECT_EQ(rig.events_of(Event::Kind::peer_lost).size(), 1U);
}

TEST(Liveness, APeerIsLostAtItsTimeoutAndNotBefore) {
  Rig rig;
  HandPeer peer{rig, 1};
  peer.open();
  rig.pass(4999ms);
  EXPECT_EQ(rig.node.open_peers(), 1U);
  rig.pass(2ms);
  EXPECT_EQ(rig.node.open_peers(), 0U);
}

TEST(Liveness, AProcessThatStoodStillDiscardsWorkBeforeItCanStartIt) {
  Rig rig;
  SubscriptionState& subscription = rig.subscribe("in", {.group = "group"});
  HandPeer peer{rig, 1};
  peer.open();
  peer.open_flow(1, 1, "in");
  peer.send(peer.data(1, "moved on"));
  rig.skip(7s);
  EXPECT_EQ(rig.handle(subscription), std::nullopt);
  peer.send(make_frame({.from_epoch = 2}));
  EXPECT_EQ(rig.handle(subscription), std::nullopt);
  EXPECT_EQ(subscription.stats().returned, 1U);
}

TEST(Liveness, AProcessThatStoodStillGoesOnOnceItsPeerProvesToHaveKeptTheSession) {
  Rig rig;
  SubscriptionState& subscription = rig.subscribe("in", {.group = "group"});
  HandPeer peer{rig, 1};
  peer.open();
  peer.open_flow(1, 1, "in");
  peer.send(peer.data(1, "kept"));
  rig.skip(7s);
  peer.beat();  // as it may have sent before the pause
  EXPECT_EQ(rig.handle(subscription), std::nullopt);
  peer.beat();
  EXPECT_EQ(rig.handle(subscription), "kept");
}

TEST_F(Links, MoreControlThanOneMessageHoldsIsSplit) {
  const std::string reason(std::size_t{1} << 20, 'x');
  rig.step([&] {
    for (int op = 0; op < 70; ++op) {
      ControlWriter& control = rig.sessions.at(peer.rig_epoch)->control();
      control.add(wire::CreateMismatch(control.builder(), 1, 0, control.text(reason)));
    }
  });
  EXPECT_EQ(peer.ops<wire::Mismatch>().size(), 70U);
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // they map what they like
/// While it lives, the process can map only 32 MiB more.
class MemoryCap {
 public:
  MemoryCap() {
    std::size_t pages = 0;
    std::ifstream{"/proc/self/statm"} >> pages;
    ::getrlimit(RLIMIT_AS, &before_);
    const rlimit capped{pages * static_cast<std::size_t>(::getpagesize()) + (32U << 20),
                        before_.rlim_max};
    EXPECT_EQ(::setrlimit(RLIMIT_AS, &capped), 0);
  }
  ~MemoryCap() { ::setrlimit(RLIMIT_AS, &before_); }
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;

 private:
  rlimit before_{};
};

/// The first frame has a small message, and then the first fragment of a large one.
class NoMemory : public ::testing::Test {
 protected:
  NoMemory() {
    peer.open();
    peer.open_flow(1, 1, "in");
    Lanes lanes;
    lanes.push(1, peer.data(1, "small"));
    lanes.push(1, peer.data(1, large));
    for (FrameWriter writer; lanes.write_other(writer);) {
      if (writer.is_full(full_window)) frames.push_back(writer.finish(peer.next_header()));
    }
  }
  /// As a sender does on each link.
  void send_all() {
    for (const Packet& frame : frames) peer.send(frame);
  }
  bool reconnects() {
    rig.pass(400ms);
    if (peer.reset().value_or(Errc::failed).code() != Errc::overloaded) return false;
    peer.dial();
    peer.hello();
    return true;
  }

  const std::string large = std::string(std::size_t{64} << 20, 'x');
  Rig rig{{.id = Rig::id, .max_message_bytes = std::size_t{128} << 20}};
  SubscriptionState& subscription = rig.subscribe("in");
  HandPeer peer{rig, 1};
  std::vector<Packet> frames;
};

TEST_F(NoMemory, ForAMessageDelaysItUntilThereIs) {
  {
    const MemoryCap cap;
    send_all();
  }
  ASSERT_EQ(rig.events_of(Event::Kind::stalled).size(), 1U);
  EXPECT_NE(rig.events.back().message.find("ulimit -v"), std::string::npos);
  ASSERT_TRUE(reconnects());
  send_all();
  EXPECT_EQ(rig.handle(subscription), "small");
  EXPECT_TRUE(rig.handle(subscription) == large);
  EXPECT_TRUE(rig.events_of(Event::Kind::peer_lost).empty());
}

TEST_F(NoMemory, ForLongEndsTheSessionWithTheReasonAtBothEnds) {
  const MemoryCap cap;
  for (int attempt = 0; attempt < 20 && rig.node.open_peers() == 1; ++attempt) {
    ASSERT_TRUE(attempt == 0 || reconnects());
    send_all();
  }
  EXPECT_EQ(rig.events_of(Event::Kind::peer_lost).at(0).cause, Errc::limit_exceeded);
  EXPECT_EQ(peer.reset().value_or(Errc::failed).code(), Errc::limit_exceeded);
}
#endif

TEST(SilentPeer, IsGivenUpOnlyOnceAllInputHasBeenRead) {
  Rig rig;
  HandPeer peer{rig, 1};
  peer.open();
  const std::size_t sessions = rig.sessions.size();
  const Duration timeout = Rig::usual_config().peer_timeout;
  rig.is_input_held_up = true;
  rig.pass(3 * timeout);
  EXPECT_EQ(rig.sessions.size(), sessions);
  rig.is_input_held_up = false;
  rig.pass(timeout / 4);
  EXPECT_EQ(rig.sessions.size(), sessions - 1);
}

}  // namespace
}  // namespace towpath::protocol::testing
