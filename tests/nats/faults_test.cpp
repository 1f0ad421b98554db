#include <array>
#include <csignal>
#include <set>
#include <stdexcept>
#include <vector>

#include "cli/command.hpp"
#include "nats/support.hpp"

namespace towpath::test {
namespace {

/// How a bridge fares that is to store one message.
Status store_one(const NatsOptions& nats) {
  Running<ToNats> to{"shop", nats, ToNatsOptions{.producers = 1}};
  const auto out = to.bus.publisher<int>("shop");
  out.send(1).or_throw();
  const Future<void> finished = out.finish_async();
  return to.join();
}

TEST(NatsFaults, ASilentServerHoldsTheProducerBackAndIsNamed) {
  NatsServer server;
  Running<ToNats> to{"shop", {.servers = {server.url()}, .stream = "SHOP"}};
  const auto out = to.bus.publisher<int>("shop");
  ASSERT_TRUE(succeeded(out.send_tracked(0).result(patience)));

  server.program().signal(SIGSTOP);
  ASSERT_TRUE(succeeded(out.send(1)));
  EXPECT_TRUE(mentions(to.notice("publishers keep their messages"), server.url()));
  EXPECT_TRUE(mentions(out.flush(1ms).error().message(), "nats.SHOP"));
  server.program().signal(SIGCONT);

  EXPECT_TRUE(succeeded(out.flush(patience)));
  EXPECT_TRUE(mentions(to.notice("NATS is back"), "after"));
  EXPECT_EQ(NatsClient{server.url()}.stream("SHOP").messages, 2U);
}

TEST(NatsFaults, AFullStreamHoldsTheProducerBackUntilItHasRoom) {
  const NatsServer server;
  const NatsClient client{server.url()};
  client.ask("STREAM.CREATE.SHOP",
             R"({"name":"SHOP","subjects":["shop"],"max_msgs":1,"discard":"new"})");
  client.publish("shop", "first");
  Running<ToNats> to{"shop", {.servers = {server.url()}, .stream = "SHOP"}};
  const auto out = to.bus.publisher<std::string>("shop");
  const Future<void> stored = out.send_tracked("second");
  EXPECT_TRUE(mentions(to.notice("the stream SHOP says"), "maximum messages"));
  EXPECT_FALSE(stored.ready());
  client.ask("STREAM.PURGE.SHOP", "{}");
  EXPECT_TRUE(succeeded(stored.result(patience)));
  EXPECT_STREQ(natsMsg_GetData(client.message("SHOP", 2).get()), "second");
}

TEST(NatsFaults, ASmallMessageDoesNotPassOneThatAFullStreamRefuses) {
  const NatsServer server;
  const NatsClient client{server.url()};
  client.ask("STREAM.CREATE.SHOP",
             R"({"name":"SHOP","subjects":["shop"],"max_bytes":10000,"discard":"new"})");
  client.publish("shop", std::string(6000, 'x'));
  const std::string large(5000, 'y');
  const auto make_room = [&](const std::string& notice) {
    if (mentions(notice, "maximum bytes")) client.ask("STREAM.MSG.DELETE.SHOP", R"({"seq":1})");
  };
  Bus bus;
  ToNats to{bus,
            "shop",
            {.servers = {server.url()}, .stream = "SHOP", .on_notice = make_room},
            {.producers = 1}};
  const auto out = bus.publisher<std::string>("shop");
  ASSERT_TRUE(out.send(large) && out.send("small"));
  const Future<void> finished = out.finish_async();
  ASSERT_TRUE(succeeded(to.run(patience)));
  EXPECT_TRUE(natsMsg_GetData(client.message("SHOP", 2).get()) == large);
  EXPECT_TRUE(natsMsg_GetData(client.message("SHOP", 3).get()) == std::string{"small"});
}

TEST(NatsFaults, ASmallMessageDoesNotPassOneThatItsAccountHasNoRoomFor) {
  for (const std::string storage : {"file", "memory"}) {
    const NatsServer server{"no_auth_user: ada\naccounts { A { jetstream { max_" + storage +
                            ": 20000 }, users: [{ user: ada, password: lovelace }] } }"};
    const NatsClient client{server.url()};
    client.ask("STREAM.CREATE.SHOP",
               R"({"name":"SHOP","subjects":["shop"],"storage":")" + storage + R"("})");
    const auto make_room = [&](const std::string& notice) {
      if (mentions(notice, "exceeded for account"))
        client.ask("STREAM.MSG.DELETE.SHOP", R"({"seq":1})");
    };
    const NatsOptions nats{.servers = {server.url()}, .stream = "SHOP", .on_notice = make_room};
    Bus bus;
    ToNats to{bus, "shop", nats, {.producers = 1}};
    const auto out = bus.publisher<std::string>("shop");
    // The third is refused until the first is deleted. The fourth would fit at once.
    for (const std::size_t size : {7000U, 7001U, 7002U, 3U})
      ASSERT_TRUE(succeeded(out.send(std::string(size, 'x'))));
    const Future<void> finished = out.finish_async();
    ASSERT_TRUE(succeeded(to.run(patience)));

    std::vector<int> sizes;
    for (std::uint64_t number = 1; number < 10; ++number) {
      try {
        sizes.push_back(natsMsg_GetDataLength(client.message("SHOP", number).get()));
      } catch (const std::runtime_error&) {
        continue;  // a refusal may use up a number
      }
    }
    EXPECT_EQ(sizes, (std::vector{7001, 7002, 3})) << storage;
  }
}

TEST(NatsFaults, AnAccountsLimitsAreAskedForAgainUnlessThatIsForbidden) {
  const NatsServer guarded{
      "authorization { users: [{ user: ada, password: lovelace, "
      "permissions: { publish: { deny: '$JS.API.INFO' } } }] }"};
  EXPECT_TRUE(succeeded(store_one(
      {.servers = {guarded.url()}, .stream = "SHOP", .user = "ada", .password = "lovelace"})));

  const NatsServer server{"mappings { '$JS.API.INFO': limits }"};
  Running<ToNats> to{"shop", {.servers = {server.url()}, .stream = "SHOP"}};
  const auto out = to.bus.publisher<int>("shop");
  NatsClient{server.url()}.answer_one(
      "limits", [&] { out.send(1).or_throw(); }, R"({"error":{"code":503,"description":"busy"}})");
  EXPECT_TRUE(mentions(to.notice("the account's limits"), "busy"));
  EXPECT_TRUE(succeeded(out.flush(patience)));
}

TEST(NatsFaults, BridgesThatStartTogetherShareTheStreamThatOneMakes) {
  const NatsServer server;
  for (int round = 0; round < 20; ++round) {
    const std::string name = "S" + std::to_string(round);
    const NatsOptions nats{.servers = {server.url()}, .stream = name, .prefix = name};
    std::array<std::jthread, 4> bridges;
    for (std::jthread& each : bridges)
      each = std::jthread{[&] { EXPECT_TRUE(succeeded(store_one(nats))); }};
  }
}

TEST(NatsFaults, AnAcknowledgementWithoutANumberSettlesNothing) {
  const NatsServer server;
  const NatsClient client{server.url()};
  Running<ToNats> to{"shop", {.servers = {server.url()}, .stream = "SHOP"}};
  const auto out = to.bus.publisher<std::string>("shop");
  ASSERT_TRUE(succeeded(out.send_tracked("first").result(patience)));

  client.ask("STREAM.DELETE.SHOP", "");
  client.answer_one(
      "shop", [&] { out.send("second").or_throw(); },
      R"({"stream":"SHOP","seq":0,"duplicate": true})");
  ASSERT_TRUE(succeeded(out.flush(patience)));
  EXPECT_STREQ(natsMsg_GetData(client.message("SHOP", 1).get()), "second");
  EXPECT_TRUE(mentions(to.notice("without storing it"), "the stream SHOP"));
}

TEST(NatsFaults, SettlingAMessageOfADeletedStreamAcknowledgesNoneOfTheNewOne) {
  const NatsServer server;
  const NatsClient client{server.url()};
  const NatsOptions nats{.servers = {server.url()}, .stream = "SHOP"};
  const FromNatsOptions options{.foreign_type = wire_type(codecs::string), .ack_wait = 200ms};
  // The server lets a stream be made again while it is still removing the old one's files.
  client.ask("STREAM.CREATE.SHOP", R"({"name":"SHOP","subjects":["shop.>"],"storage":"memory"})");
  {
    Running<FromNats> from{"shop.>", nats, options};
    const auto olds = from.bus.subscribe<std::string>("shop.old", {.manual_settle = true});
    const auto news = from.bus.subscribe<std::string>("shop.new", {.manual_settle = true});
    client.publish("shop.old", "old");
    auto old = olds.receive(patience).value();

    client.ask("STREAM.DELETE.SHOP", "");
    ASSERT_EQ(client.stream("SHOP").messages, 0U);  // the bridge has made it again
    client.publish("shop.new", "new");
    const auto in_hand = news.receive(patience).value();
    old.settle();
    client.publish("shop.old", "marker");
    olds.receive(patience).value().reject("it follows the old one");
    ASSERT_TRUE(mentions(from.notice("passed over"), "message 2"));
    static_cast<void>(from.bus.close(0s));  // or stopping would wait for the one in hand
    static_cast<void>(from.stop());
  }
  Running<FromNats> from{"shop.>", nats, options};
  EXPECT_EQ(*from.bus.subscribe<std::string>("shop.new").receive(patience).value(), "new");
}

TEST(NatsFaults, AStreamThatIsMadeAnewInAMomentGetsNoReplyToTheOldOne) {
  const NatsServer server;
  const NatsClient client{server.url()};
  const auto make_stream_with = [&](const char* subject) {
    client.ask("STREAM.CREATE.SHOP", R"({"name":"SHOP","subjects":["shop.>"],"storage":"memory"})");
    client.ask("CONSUMER.DURABLE.CREATE.SHOP.ours",
               R"({"stream_name":"SHOP","config":{"durable_name":"ours","ack_policy":"explicit",)"
               R"("filter_subject":"shop.>","ack_wait":500000000}})");
    client.publish(subject, "text");
  };
  // On the bridge's thread, between its verdict on the old message and its reply.
  const auto replace_stream = [&](const std::string& notice) {
    if (!mentions(notice, "passed over message 1 ")) return;
    client.ask("STREAM.DELETE.SHOP", "");
    make_stream_with("shop.new");
    client.ask("CONSUMER.MSG.NEXT.SHOP.ours", "1");  // as another bridge, which then dies
  };
  make_stream_with("shop.no*topic");
  Bus bus;
  const auto news = bus.subscribe<std::string>("shop.new");
  FromNats from{bus,
                "shop.>",
                {.servers = {server.url()}, .stream = "SHOP", .on_notice = replace_stream},
                {.consumer = "ours", .foreign_type = wire_type(codecs::string)}};
  const std::jthread running{
      [&](const std::stop_token& stop) { EXPECT_TRUE(succeeded(from.run(stop))); }};
  EXPECT_EQ(*news.receive(patience).value(), "text");
}

TEST(NatsFaults, ToNatsEndsWithItsBusWhetherNatsIsFullOrUseless) {
  for (const bool has_jetstream : {true, false}) {
    const NatsServer server{"", has_jetstream};
    if (has_jetstream) {
      const NatsClient client{server.url()};
      client.ask("STREAM.CREATE.SHOP",
                 R"({"name":"SHOP","subjects":["shop"],"max_msgs":1,"discard":"new"})");
      client.publish("shop", "first");
    }
    Bus bus{{.linger = 0s, .on_event = [](const Event&) {}}};
    const auto close = [&](const std::string& notice) {
      if (mentions(notice, has_jetstream ? "maximum messages" : "JetStream does not answer"))
        static_cast<void>(bus.close(0s));
    };
    ToNats to{bus, "shop", {.servers = {server.url()}, .stream = "SHOP", .on_notice = close}};
    const auto out = bus.publisher<int>("shop");
    const Future<void> stored = out.send_tracked(1);
    const Time end = Clock::now() + patience;
    EXPECT_TRUE(succeeded(to.run(end)));
    ASSERT_TRUE(Clock::now() < end);
    EXPECT_FALSE(stored.result(patience));
  }
}

TEST(NatsFaults, FromNatsEndsWithItsBusWhetherNatsIsIdleOrUseless) {
  for (const bool has_jetstream : {true, false}) {
    const NatsServer server{"", has_jetstream};
    Bus bus;
    // A request that times out gives a notice too, and is made again.
    const auto close_if_useless = [&](const std::string& notice) {
      if (mentions(notice, "JetStream does not answer")) static_cast<void>(bus.close());
    };
    FromNats from{
        bus, "shop", {.servers = {server.url()}, .stream = "SHOP", .on_notice = close_if_useless}};
    const std::jthread running{[&] { EXPECT_EQ(from.run(patience).code(), Errc::closed); }};
    if (!has_jetstream) continue;
    ASSERT_EQ(NatsClient{server.url()}.stream("SHOP").messages, 0U);  // the bridge has made it
    EXPECT_TRUE(succeeded(bus.close()));
  }
}

TEST(NatsFaults, AWrongPasswordIsRefusedAndNeverShown) {
  const NatsServer server{"authorization { user: ada, password: lovelace }"};
  const std::string place = server.url().substr(std::string_view{"nats://"}.size());
  const Status wrong = store_one({.servers = {"nats://ada:babbage@" + place}, .stream = "SHOP"});
  ASSERT_EQ(wrong.code(), Errc::refused);
  EXPECT_TRUE(mentions(wrong.error().message(), place));
  EXPECT_FALSE(mentions(wrong.error().message(), "babbage"));
  EXPECT_TRUE(succeeded(store_one(
      {.servers = {server.url()}, .stream = "SHOP", .user = "ada", .password = "lovelace"})));
}

TEST(NatsFaults, TlsIsVerifiedBothWaysAndNeverDropped) {
  const testing::Scratch scratch;
  const auto certify = [&](const std::string& name, const std::string& host) {
    const testing::Exit made = testing::run_program(
        {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
         "-nodes", "-days", "2", "-subj", "/CN=" + name, "-addext", "subjectAltName=" + host,
         "-keyout", scratch.path(name + ".key"), "-out", scratch.path(name + ".pem")});
    EXPECT_EQ(made.code, 0) << made.err;
    return "tls { cert_file: \"" + scratch.path(name + ".pem") + "\", key_file: \"" +
           scratch.path(name + ".key") + "\", ca_file: \"" + scratch.path("good.pem") +
           "\", verify: true, timeout: 60 }";
  };
  const NatsServer good{certify("good", "IP:127.0.0.1")};
  const NatsServer misnamed{certify("misnamed", "DNS:other.invalid")};
  const NatsServer plain;
  const auto trusting = [&](const NatsServer& server, const std::string& authority) {
    return store_one({.servers = {server.url()},
                      .stream = "SHOP",
                      .tls_ca = scratch.path(authority),
                      .tls_certificate = scratch.path("good.pem"),
                      .tls_key = scratch.path("good.key")});
  };
  EXPECT_TRUE(succeeded(trusting(good, "good.pem")));
  EXPECT_EQ(trusting(good, "misnamed.pem").code(), Errc::refused);
  EXPECT_EQ(trusting(misnamed, "misnamed.pem").code(), Errc::refused);
  EXPECT_EQ(trusting(plain, "good.pem").code(), Errc::refused);
}

TEST(NatsFaults, AClusterLosesNothingWithItsLeader) {
  constexpr int count = 3000;
  testing::NatsCluster cluster;
  // The bridges are given one server, and learn of the others.
  const NatsOptions nats{.servers = {cluster.node("0").url()}, .stream = "SHOP"};
  Running<ToNats> to{"shop", nats};
  const auto out = to.bus.publisher<int>("shop");
  ASSERT_TRUE(succeeded(out.send_tracked(0).result(2 * patience)));
  Running<FromNats> from{"shop", nats, FromNatsOptions{.ack_wait = 1s}};
  const auto back = from.bus.subscribe<int>("shop");
  ASSERT_EQ(next_of(back), 0);
  const auto facts = NatsClient{cluster.urls()}.stream("SHOP");
  EXPECT_EQ(facts.replicas, 3);

  for (int number = 1; number < count; ++number) {
    ASSERT_TRUE(succeeded(out.send(number)));
    if (number == count / 2) cluster.node(facts.leader).kill();
  }
  ASSERT_TRUE(succeeded(out.flush(2 * patience)));
  for (std::set<int> seen{0}; seen.size() < count;) seen.insert(next_of(back));
  const NatsClient survivor{cluster.node(facts.leader == "0" ? "1" : "0").url()};
  EXPECT_EQ(survivor.stream("SHOP").messages, std::uint64_t{count});
}

class BridgeCommand : public testing::Command {};

TEST_F(BridgeCommand, CopiesBothWays) {
  const NatsServer server{"authorization { token: sesame }"};
  const auto bridge = [&](const char* way, const char* pattern) {
    return linked({"bridge", way, pattern, "--nats", server.url(), "--stream", "LINES",
                   "--nats-token", "sesame"});
  };
  EXPECT_TRUE(testing::ended(testing::run_program(bridge("to-nats", ">")), 2, "give a prefix"));

  Words storing = bridge("to-nats", "lines");
  storing.insert(storing.end(), {"--producers", "1"});
  testing::Program to{storing};
  {
    const auto lines = bus.publisher<std::string>("lines");
    ASSERT_TRUE(succeeded(lines.send("hello")));
    ASSERT_TRUE(succeeded(lines.finish(patience)));
  }
  EXPECT_TRUE(testing::ended(to.wait(), 0, "copied 1 message"));

  const auto back = bus.subscribe<std::string>("lines");
  testing::Program from{bridge("from-nats", "lines")};
  EXPECT_EQ(*back.receive(patience).value(), "hello");
  from.signal(SIGTERM);
  EXPECT_TRUE(testing::ended(from.wait(), 0, "copied"));
}

}  // namespace
}  // namespace towpath::test
