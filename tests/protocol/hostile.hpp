#pragma once

#include <gtest/gtest.h>

#include "protocol/hand_peer.hpp"

namespace towpath::protocol::testing {

using namespace std::chrono_literals;
using Sequences = std::vector<std::uint64_t>;

/// A bus with two peers. One is the test's to misuse. The other has a stream going each way, and
/// at the end of every test both must still work.
class Hostile : public ::testing::Test {
 protected:
  explicit Hostile(NodeConfig config = Rig::usual_config()) : rig{std::move(config)} {
    bystander.open({.name = "bystander"});
    bystander.subscribe(1, "calm.out");
    bystander.open_flow(1, 1, "calm.in");
    peer.open();
  }

  void TearDown() override {
    rig.send(calm_out, "out");
    EXPECT_EQ(bystander.arrivals(), Sequences{1});
    bystander.send(bystander.data(1, "in"));
    EXPECT_EQ(rig.handle(calm_in), "in");
    EXPECT_FALSE(bystander.reset());
  }

  /// The peer has lost its session, and both ends were told why.
  void expect_expelled(std::string_view reason) {
    const std::vector<Event> losses = rig.events_of(Event::Kind::peer_lost);
    ASSERT_EQ(losses.size(), 1U);
    EXPECT_EQ(losses[0].cause, Errc::protocol_error);
    EXPECT_NE(losses[0].message.find(reason), std::string::npos) << losses[0].message;
    EXPECT_EQ(peer.reset().value_or(Errc::failed).code(), Errc::protocol_error);
    EXPECT_EQ(rig.node.open_peers(), 1U);
  }

  void expect_tolerated() {
    EXPECT_EQ(peer.reset().value_or(Error{Errc::failed, "none"}).message(), "none");
    EXPECT_EQ(rig.node.open_peers(), 2U);
  }

  /// One control message in which a single operation is listed `count` times.
  template <typename Create>
  void send_aliased(std::size_t count, Create create) {
    Builder out;
    const auto table = create(out);
    const auto op = make_op(out, table);
    // Ballast, since no more tables are read than a buffer has words.
    out.CreateVector(std::vector<std::uint32_t>(count));
    out.Finish(wire::CreateControl(out, out.CreateVector(std::vector(count, op))));
    peer.send_control(finished_bytes(out));
  }

  template <typename Table>
  static flatbuffers::Offset<wire::Op> make_op(Builder& out, flatbuffers::Offset<Table> table) {
    return wire::CreateOp(out, wire::BodyTraits<Table>::enum_value, table.Union());
  }

  Rig rig;
  SubscriptionState& calm_in = rig.subscribe("calm.in");
  PublisherState& calm_out = rig.publish("calm.out");
  HandPeer bystander{rig, 1};
  HandPeer peer{rig, 2, "its key"};
};

}  // namespace towpath::protocol::testing
