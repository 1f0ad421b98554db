// Addresses, keys, strangers and limits as a bus shows them. The transport's tests go into detail.
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <zmq.h>

#include "support.hpp"

namespace towpath::test {
namespace {

/// Who a message from `producer` to `consumer` is said to be from.
std::string proven_key(Bus& producer, Bus& consumer) {
  const auto publisher = producer.publisher<int>("probe");
  publisher.send(1).or_throw();
  return std::string{consumer.subscribe<int>("probe").receive(patience).value().info().peer_key()};
}

void leave_stale_socket(const std::string& path) {
  sockaddr_un name{};
  name.sun_family = AF_UNIX;
  path.copy(name.sun_path, sizeof name.sun_path - 1);
  const int socket = ::socket(AF_UNIX, SOCK_STREAM, 0);
  ASSERT_EQ(::bind(socket, reinterpret_cast<const sockaddr*>(&name), sizeof name), 0);
  ::close(socket);
}

TEST(Address, OfAnIpcPathIsRefusedOrReclaimedByWhatIsThere) {
  const Scratch folder;
  Bus first{patient()};
  Bus second{patient()};
  leave_stale_socket(folder.path("stale"));
  const std::string address = first.listen("ipc://" + folder.path("stale"));
  EXPECT_TRUE(throws(Errc::address_in_use, address, [&] { second.listen(address); }));
  second.connect(address);
  EXPECT_EQ(proven_key(first, second), "");

  const std::string file = folder.write("notes", "keep me");
  EXPECT_TRUE(throws(Errc::already_exists, file, [&] { first.listen("ipc://" + file); }));
  EXPECT_EQ(folder.read("notes"), "keep me");
  const std::string too_long = "ipc://" + folder.path(std::string(120, 'x'));
  EXPECT_TRUE(throws(Errc::invalid_argument, "107", [&] { first.listen(too_long); }));
}

TEST(Address, ServesBothEndsInEachSpelling) {
  for (const std::string host : {"localhost", "127.0.0.1", "[::1]"}) {
    Bus listener{patient()};
    Bus dialler{patient()};
    const int probe = ::socket(AF_INET6, SOCK_STREAM, 0);
    sockaddr_in6 loopback{};
    loopback.sin6_family = AF_INET6;
    loopback.sin6_addr = in6addr_loopback;
    const bool has_ipv6 =
        ::bind(probe, reinterpret_cast<sockaddr*>(&loopback), sizeof loopback) == 0;
    ::close(probe);
    if (host == "[::1]" && !has_ipv6) continue;

    const std::string address = listener.listen("tcp://" + host + ":0");
    EXPECT_FALSE(address.ends_with(":0")) << address;
    EXPECT_TRUE(throws(Errc::address_in_use, "listen", [&] { dialler.listen(address); }));
    dialler.connect(address);
    EXPECT_TRUE(succeeded(listener.wait_for_peers(1, patience))) << address;
  }
  Bus bus;
  EXPECT_TRUE(
      throws(Errc::invalid_argument, "65535", [&] { bus.listen("tcp://127.0.0.1:70000"); }));
  EXPECT_TRUE(
      throws(Errc::invalid_argument, "65535", [&] { bus.connect("tcp://localhost:70000"); }));
}

TEST(Address, OfAHostNameIsFollowedByConnectAllEvenToItself) {
  Bus replica{patient()};
  Bus client{patient()};
  const std::string address = replica.listen("tcp://localhost:0");
  replica.connect_all(address);
  client.connect_all(address);
  EXPECT_EQ(proven_key(replica, client), "");
  EXPECT_EQ(replica.stats().peers.size(), 1U);
  EXPECT_TRUE(succeeded(client.disconnect(address, patience)));
  EXPECT_TRUE(client.stats().peers.empty());
}

TEST(Security, ProvesEachSendersKeyToItsHandlers) {
  const KeyPair server_keys = KeyPair::generate();
  const KeyPair client_keys = KeyPair::generate();
  Bus server{patient({.security = {.keys = server_keys, .allowed = {client_keys.public_key()}}})};
  Bus client{patient({.security = {.keys = client_keys}})};
  client.connect(server.listen(any_port), {.server_key = server_keys.public_key()});
  EXPECT_EQ(proven_key(client, server), client_keys.public_key().text());
  EXPECT_EQ(proven_key(server, client), server_keys.public_key().text());
  EXPECT_EQ(server.stats().peers.at(0).key, client_keys.public_key().text());
}

TEST(Security, RefusesWrongMissingAndUnlistedKeysAndNeverFallsBack) {
  const KeyPair server_keys = KeyPair::generate();
  const KeyPair listed = KeyPair::generate();
  const KeyPair unlisted = KeyPair::generate();
  const Security guarded{.keys = server_keys, .allowed = {listed.public_key()}};
  const auto expect_refusal = [](const Security& listening, const Security& dialling,
                                 const ConnectOptions& options) {
    const Events events;
    Bus server{Events{}.attach({.security = listening})};
    Bus client{events.attach({.security = dialling})};
    client.connect(server.listen(any_port), options);
    EXPECT_EQ(events.next(Kind::refused).cause, Errc::refused);
    EXPECT_TRUE(eventually([&] { return client.wait_for_peers(1, 0s).code() == Errc::refused; }));
    EXPECT_TRUE(server.stats().peers.empty());
  };
  expect_refusal(guarded, {.keys = listed}, {.server_key = unlisted.public_key()});
  expect_refusal(guarded, {.keys = unlisted}, {.server_key = server_keys.public_key()});
  expect_refusal(guarded, {}, {});
  expect_refusal({}, {.keys = listed}, {.server_key = server_keys.public_key()});
}

TEST(Strangers, RaiseOneEventEachAndDisturbNoPeer) {
  const Events events;
  Linked buses{events.attach(patient())};
  static_cast<void>(events.next(Kind::peer_up));
  const auto be_hung_up_on = [&](const std::string& bytes) {
    const int socket = dial_locally(buses.address);
    ASSERT_EQ(::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
    for (char reply = 0; ::recv(socket, &reply, 1, 0) > 0;) {
    }
    ::close(socket);
    EXPECT_EQ(events.next(Kind::refused).cause, Errc::protocol_error);
  };
  be_hung_up_on("GET / HTTP/1.1\r\nHost: localhost\r\n" + std::string(200, 'x') + "\r\n\r\n");
  be_hung_up_on(std::string(500, '\x93'));

  const std::unique_ptr<void, int (*)(void*)> context{zmq_ctx_new(), zmq_ctx_term};
  const std::unique_ptr<void, int (*)(void*)> plain{zmq_socket(context.get(), ZMQ_DEALER),
                                                    zmq_close};
  ASSERT_EQ(zmq_connect(plain.get(), buses.address.c_str()), 0);
  for (int i = 0; i < 20; ++i) ASSERT_EQ(zmq_send(plain.get(), "hello", 5, 0), 5);
  static_cast<void>(events.next(Kind::refused));

  EXPECT_EQ(proven_key(buses.producer, buses.consumer), "");
  buses.producer.close(patience).or_throw();
  for (const Event& event : events.so_far()) EXPECT_EQ(event.cause, Errc::ok) << event.message;
  const int no_linger = 0;
  zmq_setsockopt(plain.get(), ZMQ_LINGER, &no_linger, sizeof no_linger);
}

TEST(Limits, PassAMessageOfTheLargestSizeAndRefuseOneByteMore) {
  for (const std::size_t limit : {std::size_t{100}, std::size_t{2} << 20}) {
    Linked buses{patient({.max_message_bytes = limit}), patient({.max_message_bytes = limit})};
    const auto publisher = buses.producer.publisher<std::string>("blob");
    publisher.send(std::string(limit, 'x')).or_throw();
    const Status refused = publisher.send(std::string(limit + 1, 'x'));
    ASSERT_EQ(refused.code(), Errc::limit_exceeded);
    EXPECT_TRUE(mentions(refused.error().message(), "max_message_bytes"));
    EXPECT_EQ(buses.consumer.subscribe<std::string>("blob").receive(patience).value()->size(),
              limit);
    EXPECT_TRUE(succeeded(publisher.finish(patience)));
  }
}

TEST(Limits, OfTheReceiverApplyToWhatAMessageInflatesTo) {
  Linked buses{patient(), patient({.max_message_bytes = 1000})};
  const Reports reports;
  const auto publisher = buses.producer.publisher<std::string>(
      "blob", reports.attach({.compression = Compression::zstd}));
  const std::vector<std::size_t> sizes{1001, 1 << 20, 1000};
  for (const std::size_t size : sizes) publisher.send(std::string(size, 'x')).or_throw();
  EXPECT_EQ(buses.consumer.subscribe<std::string>("blob").receive(patience).value()->size(), 1000U);
  EXPECT_EQ(undelivered_count(publisher.flush(patience)), 2);
  EXPECT_EQ(reports.next().reason.code(), Errc::limit_exceeded);
}

TEST(Limits, OnPeersRefuseTheNextAndSayWhy) {
  Linked buses{Events{}.attach(patient({.max_peers = 1}))};
  buses.producer.wait_for_peers(1, patience).or_throw();
  const Events events;
  Bus extra{events.attach(patient())};
  extra.connect(buses.address);
  EXPECT_TRUE(mentions(events.next(Kind::refused).message, "max_peers"));
  buses.consumer.close(patience).or_throw();
  EXPECT_TRUE(succeeded(extra.wait_for_peers(1, patience)));
}

TEST(SetUp, RefusesBadNames) {
  Bus bus;
  const auto is_refused = [](const std::function<void()>& action) {
    return throws(Errc::invalid_argument, "", action);
  };
  const std::vector<std::string> never{
      "", "a..b", ".a", "a.", "a b", "a\n", "a*", "a.>.b", std::string(256, 'a')};
  for (const std::string& name : never) {
    EXPECT_TRUE(is_refused([&] { static_cast<void>(bus.publisher<int>(name)); })) << name;
    EXPECT_TRUE(is_refused([&] { static_cast<void>(bus.subscribe<int>(name)); })) << name;
  }
  EXPECT_TRUE(is_refused([&] { static_cast<void>(bus.publisher<int>("a.*")); }));
  EXPECT_TRUE(succeeded(bus.publisher<int>(std::string(255, 'a')).close()));
  EXPECT_TRUE(succeeded(bus.publisher<int>("größe.µ").close()));
}

TEST(SetUp, RefusesBadOptionsByName) {
  const std::vector<std::pair<std::string, BusOptions>> of_bus{
      {"name", {.name = std::string(256, 'a')}},
      {"peer_timeout", {.peer_timeout = 1ms}},
      {"linger", {.linger = -1s}},
      {"max_message_bytes", {.max_message_bytes = std::size_t{2} << 30}},
      {"max_peers", {.max_peers = 0}}};
  for (const auto& bad : of_bus) {
    EXPECT_TRUE(throws(Errc::invalid_argument, bad.first, [&] { const Bus bus{bad.second}; }));
  }
  Bus bus;
  const std::vector<std::pair<std::string, PublisherOptions>> of_publisher{
      {"group", {.required_groups = {"a b"}}},
      {"group_timeout", {.group_timeout = -1s}},
      {"budget_bytes", {.budget_bytes = 0}}};
  for (const auto& bad : of_publisher) {
    EXPECT_TRUE(throws(Errc::invalid_argument, bad.first,
                       [&] { static_cast<void>(bus.publisher<int>("n", bad.second)); }));
  }
  const std::vector<std::pair<std::string, SubscriptionOptions>> of_subscription{
      {"group", {.group = "*"}},
      {"group", {.group = "g", .drop_oldest = true}},
      {"budget_bytes", {.budget_bytes = 0}},
      {"attempts", {.attempts = 0}},
      {"retry_delay", {.retry_delay = -1s}}};
  for (const auto& bad : of_subscription) {
    EXPECT_TRUE(throws(Errc::invalid_argument, bad.first,
                       [&] { static_cast<void>(bus.subscribe<int>("n", bad.second)); }));
  }
  EXPECT_TRUE(throws(Errc::invalid_argument, "tap",
                     [&] { static_cast<void>(bus.tap<int>("n", {.group = "g"})); }));
}

TEST(SetUp, TakesTheLargestValueOfEveryOption) {
  constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
  const BusOptions endless{
      .peer_timeout = Duration::max(), .linger = Duration::max(), .max_peers = most};
  Linked buses{endless, endless};
  const auto publisher =
      buses.producer.publisher<int>("n", {.group_timeout = Duration::max(), .budget_bytes = most});
  send_numbers(publisher, 0, 100);
  const auto subscription = buses.consumer.subscribe<int>("n", {.group = "g",
                                                                .producers = most,
                                                                .budget_bytes = most,
                                                                .prefetch = most,
                                                                .retry_delay = Duration::max()});
  const auto flushed = publisher.flush_async();
  std::size_t count = 0;
  while (count < 100) count += read_all(subscription.receive_batch(most, patience).value()).size();
  EXPECT_TRUE(succeeded(flushed.result(patience)));
}

}  // namespace
}  // namespace towpath::test
