// A peer that takes no notice of its rights, or of whose session it asks for.
#include <gtest/gtest.h>

#include "protocol/calls/callees.hpp"
#include "protocol/hand_peer.hpp"
#include "protocol/session/key_service.hpp"

namespace towpath::protocol::testing {
namespace {

class Enforcement : public ::testing::Test, protected Callee::Owner {
 protected:
  static NodeConfig limiting() {
    NodeConfig config = Rig::usual_config();
    config.limits["its key"] = limits_of({.publish = {"good"}, .call = {"good"}});
    return config;
  }

  Enforcement() { peer.open({.features = feature_rights}); }

  [[nodiscard]] std::size_t denials() const { return rig.events_of(Event::Kind::denied).size(); }

  std::shared_ptr<Incall> make_call() override { return std::make_shared<Incall>(); }
  void on_call(std::shared_ptr<Incall> call) override { calls.push_back(std::move(call)); }
  void on_dropped(const std::shared_ptr<Incall>& /*call*/) override {}
  Callee::Calls take_back(const Peer& /*caller*/) override { return {}; }

  Callee::Calls calls;
  Rig rig{limiting()};
  KeyService keys{rig.node};
  HandPeer peer{rig, 2, "its key"};
};

TEST_F(Enforcement, MessagesOnAFlowWithoutTheRightReachNobody) {
  SubscriptionState& all = rig.subscribe(">");
  peer.open_flow(1, 1, "bad");
  peer.send(peer.data(1, "smuggled"));
  peer.open_flow(2, 1, "good");
  peer.send(peer.data(2, "declared"));
  EXPECT_EQ(rig.handle(all), "declared");
  EXPECT_EQ(rig.handle(all), std::nullopt);
  EXPECT_EQ(denials(), 1U);
  EXPECT_EQ(peer.ops<wire::Denied>().size(), 1U);
}

TEST_F(Enforcement, RequestsWithoutTheRightNeverRun) {
  Callees callees{rig.node};
  const TypeRef bytes = rig.node.types().intern(bytes_type).value();
  Callee bad{callees, *this, "bad", {bytes, bytes}, {}, 1};
  Callee good{callees, *this, "good", {bytes, bytes}, {}, 1};
  HandPeer caller{rig, 3, "its key"};
  caller.open();
  rig.step([&] {
    bad.open();
    good.open();
  });
  for (CallId call = 1; call <= 3; ++call)
    caller.send(request_message({.call = call, .method = 1}, {}, {}));
  EXPECT_TRUE(calls.empty());
  EXPECT_EQ(denials(), 1U);
  caller.send(request_message({.call = 4, .method = 2}, {}, {}));
  EXPECT_EQ(calls.size(), 1U);
  rig.step([&] {
    bad.close();
    good.close();
  });
}

TEST_F(Enforcement, ItsOwnGrantGivesAPeerNothing) {
  peer.send_op([](Builder& out) { return wire::CreateGrant(out, 0, true); });
  peer.send_op([](Builder& out) { return wire::CreateStatsRequest(out, 1); });
  ASSERT_EQ(peer.ops<wire::StatsReply>().size(), 1U);
  EXPECT_NE(peer.ops<wire::StatsReply>()[0]->refusal(), nullptr);
}

TEST_F(Enforcement, AMalformedGrantEndsTheSession) {
  peer.send_op([](Builder& out) {
    const std::vector permits{wire::CreatePermitDirect(out, Right::call, "a..b")};
    return wire::CreateGrantDirect(out, &permits);
  });
  EXPECT_EQ(peer.reset().value_or(Errc::failed).code(), Errc::protocol_error);
}

TEST_F(Enforcement, OnlyTheKeyThatASessionNamedMayTakeItOver) {
  peer.send_op([](Builder& out) { return wire::CreateNextKeyDirect(out, 1, "next key"); });
  const LinkId first = peer.link;
  for (const char* key : {"other key", ""}) {
    peer.dial(key);
    peer.hello();
    EXPECT_EQ(peer.reset().value_or(Errc::failed).code(), Errc::refused);
  }
  EXPECT_FALSE(rig.dropped.contains(first));

  rig.node.limit("next key", limiting().limits.at("its key"));
  peer.dial("next key");
  peer.hello();
  EXPECT_TRUE(rig.dropped.contains(first));
  EXPECT_EQ(rig.node.peer_stats().at(0).key, "next key");
  peer.dial("its key");
  peer.hello();
  EXPECT_EQ(peer.reset().value_or(Errc::failed).code(), Errc::refused);
}

}  // namespace
}  // namespace towpath::protocol::testing
