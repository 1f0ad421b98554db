// The publishers that from-nats makes as topics turn up, and the groups that they wait for.
#include <algorithm>

#include "nats/support.hpp"

namespace towpath::test {
namespace {

class NatsOutlets : public ::testing::Test {
 protected:
  NatsOutlets() { client.ask("STREAM.CREATE.SHOP", R"({"name":"SHOP","subjects":["shop.>"]})"); }

  static Subscription<std::string> join(Bus& bus, const char* group,
                                        std::string_view pattern = "shop.>") {
    return bus.subscribe<std::string>(pattern, {.group = group});
  }
  static std::string next_text(const Subscription<std::string>& subscription) {
    return *subscription.receive(patience).value();
  }
  /// Has `member` take a message on `topic`, and returns the groups that it was for.
  std::vector<std::string> groups_for(const Bus& bus, const Subscription<std::string>& member,
                                      const std::string& topic) const {
    client.publish(topic, topic);
    EXPECT_EQ(next_text(member), topic);
    std::vector<std::string> names;
    for (const PublisherStats& outlet : bus.stats().publishers) {
      if (outlet.topic != topic) continue;
      for (const DestinationStats& each : outlet.destinations) names.push_back(each.name);
    }
    std::ranges::sort(names);
    return names;
  }

  using Names = std::vector<std::string>;
  NatsServer server;
  NatsClient client{server.url()};
  NatsOptions nats{.servers = {server.url()}, .stream = "SHOP"};
  FromNatsOptions options{.foreign_type = wire_type(codecs::string)};
};

TEST_F(NatsOutlets, ANewTopicWaitsForAGroupWhoseMemberIsAway) {
  Running<FromNats> from{"shop.>", nats, options};
  const auto present = join(from.bus, "a");
  join(from.bus, "b").leave().get(patience);
  join(from.bus, "elsewhere", "shop.us.*").leave().get(patience);
  from.bus.subscribe<int>("shop.>", {.group = "numbers"}).leave().get(patience);

  ASSERT_EQ(groups_for(from.bus, present, "shop.eu"), (Names{"a", "b"}));
  EXPECT_EQ(from.bridge.messages(), 0U);
  EXPECT_EQ(next_text(join(from.bus, "b")), "shop.eu");

  // The bus's other publishers are as they were.
  const auto own = from.bus.publisher<std::string>("shop.own");
  EXPECT_EQ(own.stats().destinations.size(), 1U);
}

TEST_F(NatsOutlets, AForgottenGroupIsNotWaitedForUntilItIsBack) {
  options.required_groups = {"required"};
  Running<FromNats> from{"shop.>", nats, options};
  const auto present = join(from.bus, "a");
  join(from.bus, "b", ">").leave().get(patience);
  Bus admin;
  admin.connect(from.bus.listen("inproc://nats-forgetting"));
  const auto forget = [&](const char* pattern, const char* group) {
    return admin.forget_group(pattern, group, patience).value().size();
  };

  EXPECT_EQ(forget("shop.>", "a"), 0U);  // it has a member
  EXPECT_EQ(forget("other.>", "b"), 0U);
  ASSERT_EQ(forget("shop.>", "required"), 1U);
  EXPECT_EQ(forget("shop.eu.*", "b"), 1U);
  join(from.bus, "b", ">").leave().get(patience);
  EXPECT_EQ(forget("shop.us.*", "b"), 1U);
  EXPECT_EQ(groups_for(from.bus, present, "shop.us.1"), Names{"a"});
  ASSERT_EQ(groups_for(from.bus, present, "shop.eu.1"), (Names{"a", "b"}));

  EXPECT_EQ(forget("shop.>", "b"), 1U);
  EXPECT_EQ(next_text(present), "shop.eu.1");  // again, since one group had not handled it
  EXPECT_EQ(groups_for(from.bus, present, "shop.eu.2"), Names{"a"});
}

TEST_F(NatsOutlets, IdleOnesAreClosedAndNobodyNotices) {
  constexpr std::size_t topics = 2200;
  options.ack_wait = patience;  // so that no stall of this process brings a repeat
  Running<FromNats> from{"shop.>", nats, options};
  const auto all = from.bus.subscribe<std::string>("shop.>", {.group = "a", .producers = 1});
  const auto pass = [&](const std::string& topic) {
    client.publish(topic, topic);
    const auto delivery = all.receive(patience).value();
    EXPECT_EQ(*delivery, topic);
    return delivery.info().id().sequence;
  };
  {
    const auto member = join(from.bus, "b", "shop.first");
    ASSERT_EQ(pass("shop.first"), 1U);
    ASSERT_EQ(next_text(member), "shop.first");
  }
  join(from.bus, "slow", "shop.unsettled").leave().get(patience);
  ASSERT_EQ(pass("shop.unsettled"), 2U);
  for (std::size_t i = 0; i < topics; ++i) client.publish("shop." + std::to_string(i), "");
  for (std::size_t i = 0; i < topics; ++i) ASSERT_EQ(next_text(all), "");
  // Once the bridge has heard of this, it has heard of the others.
  client.publish("shop.0", "marker");
  all.receive(patience).value().reject("it is the last");
  ASSERT_TRUE(mentions(from.notice("passed over"), "it is the last"));
  ASSERT_EQ(pass("shop.last"), topics + 4);

  const std::vector<PublisherStats> outlets = from.bus.stats().publishers;
  ASSERT_LT(outlets.size(), topics);
  ASSERT_EQ(std::ranges::count(outlets, "shop.first", &PublisherStats::topic), 0);
  EXPECT_EQ(pass("shop.first"), topics + 5);
  EXPECT_EQ(next_text(join(from.bus, "b", "shop.first")), "shop.first");
  EXPECT_EQ(next_text(join(from.bus, "slow", "shop.unsettled")), "shop.unsettled");
  EXPECT_EQ(all.stats().missed, 0U);
}

}  // namespace
}  // namespace towpath::test
