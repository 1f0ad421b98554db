#include <set>
#include <towpath/runtime/drain.hpp>
#include <towpath/runtime/thread_pool.hpp>

#include "nats/support.hpp"

namespace towpath::test {
namespace {

class NatsBridge : public ::testing::Test {
 protected:
  /// Has a bridge store 0 to `count` - 1.
  void store_numbers(int count) const {
    Running<ToNats> to{"shop.>", nats, ToNatsOptions{.producers = 1}};
    const auto numbers = to.bus.publisher<int>("shop.numbers");
    for (int number = 0; number < count; ++number) ASSERT_TRUE(succeeded(numbers.send(number)));
    ASSERT_TRUE(succeeded(numbers.finish(patience)));
    ASSERT_TRUE(succeeded(to.join()));
  }

  NatsServer server;
  NatsClient client{server.url()};
  NatsOptions nats{.servers = {server.url()}, .stream = "SHOP"};
};

std::string header_in(const NatsClient::Message& message, const char* name) {
  const char* value = "(none)";
  natsMsgHeader_Get(message.get(), name, &value);
  return value != nullptr ? value : "(none)";
}

TEST_F(NatsBridge, AnOrdinaryClientReadsWhatWasStored) {
  Running<ToNats> to{"shop.>", nats};
  const Headers headers{.key = "ada", .user = {{"region", "north east"}}, .id = MessageId{0xAB, 7}};
  ASSERT_TRUE(succeeded(
      to.bus.publisher<std::string>("shop.orders").send_tracked("tea", headers).result(patience)));

  const auto stored = client.message("SHOP", 1);
  EXPECT_STREQ(natsMsg_GetSubject(stored.get()), "shop.orders");
  EXPECT_STREQ(natsMsg_GetData(stored.get()), "tea");
  EXPECT_EQ(header_in(stored, "Nats-Msg-Id"), "00000000000000ab:7@shop.orders");
  EXPECT_EQ(header_in(stored, "Towpath-Type"), "string string");
  EXPECT_EQ(header_in(stored, "Towpath-Key"), "ada");
  EXPECT_EQ(header_in(stored, "region"), "north east");
}

TEST_F(NatsBridge, ARoundTripChangesNothingWhateverTheBytes) {
  std::string every_byte;
  for (int byte = 0; byte < 256; ++byte) every_byte += static_cast<char>(byte);
  const WireType small{"a b", "bytes", {}, "%41"};
  const WireType large{"Big", "bytes", SharedBytes{every_byte + every_byte}, "line\r\nbreak"};
  const std::vector<Headers> all{
      {},
      {.key = every_byte, .traceparent = " 00-ab "},
      {.user =
           {{"b", "1"}, {"a", ""}, {"b", "%"}, {"", "x"}, {"a:b\r\n", every_byte}, {"B", "50%25"}}},
      {.key = "x\r\nNats-Rollup: all",
       .user = {{"Nats-Msg-Id", "same"},
                {"Nats-Expected-Stream", "OTHER"},
                {"Status", "503"},
                {"x-Nats-Expected-Stream", "Nats-Expected-Stream: OTHER"},
                {"towpath-key", "k"},
                {"Towpath-Type", "t"},
                {"traceparent", "mine"}}}};

  nats.prefix = "site.one";
  // Made first, since nats-server 2.9 never serves a consumer that was added to a half-made stream.
  client.ask("STREAM.CREATE.SHOP", R"({"name":"SHOP","subjects":["site.one.>"]})");
  Running<ToNats> to{">", nats};
  Running<FromNats> from{">", nats};
  const auto back = from.bus.subscribe<SharedBytes>(">", codecs::raw());
  std::uint64_t sequence = 0;
  for (const WireType& type : {small, large}) {
    const auto out = to.bus.publisher<SharedBytes>("blobs.größe", codecs::raw(type));
    for (Headers headers : all) {
      const std::string payload = headers == Headers{} ? "" : every_byte;
      headers.id = MessageId{~std::uint64_t{0}, ++sequence};
      ASSERT_TRUE(succeeded(out.send_tracked(as_bytes(payload), headers).result(patience)));
      const auto delivery = back.receive(patience).value();
      EXPECT_EQ(delivery.info().topic(), "blobs.größe");
      EXPECT_EQ(as_text(delivery.info().payload()), payload);
      EXPECT_EQ(delivery.info().type(), type);
      EXPECT_EQ(delivery.info().headers(), headers);
    }
  }
  EXPECT_STREQ(natsMsg_GetSubject(client.message("SHOP", 1).get()), "site.one.blobs.größe");
  EXPECT_EQ(client.stream("SHOP_TYPES").messages, 1U);
}

TEST_F(NatsBridge, ARepeatIsStoredOnceButAnIdMayPassToAnotherTopic) {
  Running<ToNats> to{"shop.>", nats};
  const Headers headers{.id = MessageId{1, 1}};
  for (const char* topic : {"shop.in", "shop.in", "shop.out"}) {
    ASSERT_TRUE(succeeded(to.bus.publisher<int>(topic).send_tracked(1, headers).result(patience)));
  }
  EXPECT_EQ(client.stream("SHOP").messages, 2U);
}

TEST_F(NatsBridge, ATooLargeMessageIsRejectedWithBothSizesAndTheNextPasses) {
  client.ask("STREAM.CREATE.SMALL", R"({"name":"SMALL","subjects":["small"],"max_msg_size":1000})");
  const auto check = [&](const char* stream, const char* topic, std::size_t limit) {
    nats.stream = stream;
    Running<ToNats> to{topic, nats};
    const auto out = to.bus.publisher<std::string>(topic);
    const std::size_t envelope = 75 + std::string_view{topic}.size();
    const Status over = out.send_tracked(std::string(limit - envelope + 1, 'x')).result(patience);
    ASSERT_EQ(over.code(), Errc::rejected);
    EXPECT_TRUE(mentions(over.error().message(), std::to_string(limit + 1) + " bytes"));
    EXPECT_TRUE(mentions(over.error().message(), "limit of " + std::to_string(limit)));
    EXPECT_TRUE(succeeded(out.send_tracked(std::string(limit - envelope, 'x')).result(patience)));
    EXPECT_EQ(client.stream(stream).messages, 1U);
  };
  check("SHOP", "large", 1 << 20);
  check("SMALL", "small", 1000);
}

TEST_F(NatsBridge, OtherClientsMessagesComeWithSteadyIdsAndBadOnesArePassedOver) {
  client.ask("STREAM.CREATE.SHOP", R"({"name":"SHOP","subjects":["shop.>"]})");
  client.publish("shop.a*b", "no topic has this name");
  client.publish("shop.notes", "headers over the limit", {{"long", std::string(20'000, 'x')}});
  client.publish("shop.notes", "hello", {{"Towpath-Key", "ada"}, {"share", "100%25"}});

  std::set<MessageId> ids;
  for (const char* consumer : {"one", "two"}) {
    Running<FromNats> from{
        "shop.>", nats,
        FromNatsOptions{.consumer = consumer, .foreign_type = wire_type(codecs::string)}};
    const auto notes = from.bus.subscribe<std::string>("shop.notes");
    const auto delivery = notes.receive(patience).value();
    EXPECT_EQ(*delivery, "hello");
    EXPECT_EQ(delivery.info().key(), "ada");
    EXPECT_EQ(delivery.info().header("share"), "100%25");
    ids.insert(delivery.info().id());
    EXPECT_TRUE(mentions(from.notice("passed over message 1 "), "shop.a*b"));
    EXPECT_TRUE(mentions(from.notice("passed over message 2 "), "header"));
  }
  EXPECT_EQ(ids.size(), 1U);
}

TEST_F(NatsBridge, ALifetimeRunsOnInTheStream) {
  store_numbers(0);
  client.publish("shop.notes", "stale",
                 {{"Towpath-Type", "string string"}, {"Towpath-Expire-After", "1"}});
  Running<ToNats> to{"shop.>", nats};
  ASSERT_TRUE(succeeded(to.bus.publisher<std::string>("shop.notes")
                            .send_tracked("fresh", {.expire_after = 1h})
                            .result(patience)));
  Running<FromNats> from{"shop.>", nats};
  const auto notes = from.bus.subscribe<std::string>("shop.notes");
  const auto delivery = notes.receive(patience).value();
  EXPECT_EQ(*delivery, "fresh");
  EXPECT_LT(delivery.info().headers().expire_after.value_or(2h), 1h);
}

TEST_F(NatsBridge, AHandlersTimeoutIsNotTakenForTheEndOfALifetime) {
  store_numbers(0);
  client.publish("shop.notes", "fresh",
                 {{"Towpath-Type", "string string"}, {"Towpath-Expire-After", "3600000000"}});
  ThreadPool pool{1};
  Running<FromNats> from{"shop.>", nats};
  const Future<void> drained =
      drain(pool, from.bus.subscribe<std::string>("shop.notes", {.attempts = 1}),
            [](const std::string& /*note*/) -> Status {
              return Error{Errc::timed_out, "the database is slow"};
            });
  EXPECT_TRUE(mentions(from.notice("passed over message 1 "), "the database is slow"));
}

TEST_F(NatsBridge, OnlyWhatWasSettledIsAcknowledgedAndTheRestComesFirstNextTime) {
  constexpr int count = 6000;  // more than the bridge holds at once
  store_numbers(count);
  const FromNatsOptions options{.ack_wait = 1s};
  MessageId unsettled;
  {
    Running<FromNats> from{"shop.numbers", nats, options};
    const auto numbers =
        from.bus.subscribe<int>("shop.numbers", {.group = "g", .manual_settle = true});
    numbers.receive(patience).value().reject("not this one");
    for (int number = 1; number < 100; ++number) numbers.receive(patience).value().settle();
    const auto in_hand = numbers.receive(patience).value();
    unsettled = in_hand.info().id();
    EXPECT_TRUE(mentions(from.notice("passed over message 1 "), "not this one"));
    EXPECT_TRUE(succeeded(from.stop()));
    EXPECT_EQ(from.bridge.messages(), 99U);
  }
  Running<FromNats> from{"shop.numbers", nats, options};
  const auto numbers = from.bus.subscribe<int>("shop.numbers");
  EXPECT_EQ(numbers.receive(patience).value().info().id(), unsettled);
  for (int next = 101; next < count;) {
    const int number = next_of(numbers);
    ASSERT_LE(number, next);  // a pause of this process may bring repeats
    ASSERT_GE(number, 100);
    next = std::max(next, number + 1);
  }
}

TEST_F(NatsBridge, WhatCannotWorkIsSaidAtOnce) {
  const auto complaint = [](std::string_view pattern, const NatsOptions& options) {
    Bus bus;
    return thrown([&] { ToNats{bus, pattern, options}.run(patience).or_throw(); }).message();
  };
  EXPECT_TRUE(mentions(complaint(">", nats), "give a prefix"));
  EXPECT_TRUE(mentions(complaint("$JS.>", nats), "give a prefix"));
  EXPECT_TRUE(mentions(complaint("a", {.servers = nats.servers, .stream = "A.B"}),
                       "is no name for a stream"));
  EXPECT_TRUE(mentions(complaint("a", {.servers = nats.servers, .stream = "A", .replicas = 3}),
                       "3 replicas"));
  EXPECT_TRUE(
      mentions(complaint("a", {.servers = nats.servers, .stream = "A", .tls_ca = "/missing.pem"}),
               "/missing.pem"));
  // Only made, never run.
  Bus bus;
  EXPECT_TRUE(
      mentions(thrown([&] { ToNats{bus, "a", {.stream = "A"}}; }).message(), "nats://HOST:PORT"));

  store_numbers(1);
  EXPECT_TRUE(mentions(complaint("other", nats), "takes [shop.>], and not all of other"));
  EXPECT_TRUE(mentions(complaint("shop.a", {.servers = nats.servers, .stream = "B"}), "overlap"));
  client.ask(
      "CONSUMER.DURABLE.CREATE.SHOP.theirs",
      R"({"stream_name":"SHOP","config":{"durable_name":"theirs","ack_policy":"explicit"}})");
  const Status shared = FromNats{bus, "shop.a", nats, {.consumer = "theirs"}}.run(patience);
  EXPECT_TRUE(
      mentions(shared.error().message(), "is not a pull consumer of whole messages on shop.a"));
}

}  // namespace
}  // namespace towpath::test
