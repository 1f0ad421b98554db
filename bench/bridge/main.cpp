// Messages a second into a file stream on one JetStream server, until the last is acknowledged:
// from a publisher over TCP and through the bridge, and from libnats's own asynchronous publishing.
// Then out of one: through the bridge to a subscriber over TCP, and by libnats's fetching and
// acknowledging. Each run has a new server.
#include <fmt/core.h>

#include <thread>
#include <towpath/bus/bus.hpp>
#include <towpath/interop/nats.hpp>

#include "nats/servers.hpp"
#include "support/compare.hpp"

namespace {

using towpath::Clock;

constexpr std::uint64_t bridge_messages = 100'000;

void require_ok(natsStatus status) {
  if (status != NATS_OK) throw std::runtime_error{natsStatus_GetText(status)};
}

/// `move_all(url)` returns how long it took.
template <typename MoveAll>
double rate_of_stream(MoveAll move_all) {
  const towpath::testing::NatsServer server;
  const towpath::testing::NatsClient client{server.url()};
  client.ask("STREAM.CREATE.BENCH", R"({"name":"BENCH","subjects":["bench"],"storage":"file"})");
  const std::chrono::duration<double> took = move_all(server.url());
  if (client.stream("BENCH").messages < bridge_messages)
    throw std::runtime_error{"messages are missing"};
  return static_cast<double>(bridge_messages) / took.count();
}

towpath::Duration through_bridge(const std::string& url, const std::string& payload) {
  towpath::Bus producer{{.roll_call = false}};
  towpath::Bus bridging;
  bridging.connect(producer.listen("tcp://127.0.0.1:0"));
  towpath::ToNats bridge{bridging, "bench", {.servers = {url}, .stream = "BENCH"}};
  const std::jthread running{[&](const std::stop_token& stop) { bridge.run(stop).or_throw(); }};
  const auto publisher = producer.publisher<std::string>("bench");
  publisher.send_tracked(payload).get();

  const towpath::Time start = Clock::now();
  for (std::uint64_t i = 0; i < bridge_messages; ++i) publisher.send(payload).or_throw();
  publisher.flush().or_throw();
  return Clock::now() - start;
}

towpath::Duration through_libnats(const std::string& url, const std::string& payload,
                                  bool has_ids) {
  natsConnection* connection = nullptr;
  require_ok(natsConnection_ConnectTo(&connection, url.c_str()));
  jsOptions options;
  jsOptions_Init(&options);
  options.PublishAsync.MaxPending = 4096;  // as the bridge
  options.PublishAsync.StallWait = 60'000;
  jsCtx* jetstream = nullptr;
  require_ok(natsConnection_JetStream(&jetstream, connection, &options));

  const towpath::Time start = Clock::now();
  for (std::uint64_t i = 0; i < bridge_messages; ++i) {
    const std::string id = has_ids ? std::to_string(i) : "";
    jsPubOptions each;
    jsPubOptions_Init(&each);
    each.MsgId = has_ids ? id.c_str() : nullptr;
    require_ok(js_PublishAsync(jetstream, "bench", payload.data(), static_cast<int>(payload.size()),
                               &each));
  }
  require_ok(js_PublishAsyncComplete(jetstream, nullptr));
  const towpath::Duration took = Clock::now() - start;
  jsCtx_Destroy(jetstream);
  natsConnection_Destroy(connection);
  return took;
}

towpath::Duration out_through_bridge(const std::string& url) {
  towpath::Bus consumer;
  towpath::Bus bridging{{.roll_call = false}};
  const auto messages = consumer.subscribe<towpath::SharedBytes>("bench");
  bridging.connect(consumer.listen("tcp://127.0.0.1:0"));
  towpath::FromNats bridge{bridging, "bench", {.servers = {url}, .stream = "BENCH"}};
  const towpath::Time start = Clock::now();
  const std::jthread running{[&](const std::stop_token& stop) { bridge.run(stop).or_throw(); }};
  for (std::uint64_t i = 0; i < bridge_messages; ++i) messages.receive().value().settle();
  return Clock::now() - start;
}

towpath::Duration out_through_libnats(const std::string& url) {
  natsConnection* connection = nullptr;
  require_ok(natsConnection_ConnectTo(&connection, url.c_str()));
  jsCtx* jetstream = nullptr;
  require_ok(natsConnection_JetStream(&jetstream, connection, nullptr));
  const towpath::Time start = Clock::now();
  natsSubscription* subscription = nullptr;
  require_ok(
      js_PullSubscribe(&subscription, jetstream, "bench", "bench", nullptr, nullptr, nullptr));
  for (std::uint64_t taken = 0; taken < bridge_messages;) {
    natsMsgList list{};
    require_ok(natsSubscription_Fetch(&list, subscription, 500, 60'000, nullptr));
    for (int i = 0; i < list.Count; ++i, ++taken) require_ok(natsMsg_Ack(list.Msgs[i], nullptr));
    natsMsgList_Destroy(&list);
  }
  const towpath::Duration took = Clock::now() - start;
  natsSubscription_Destroy(subscription);
  jsCtx_Destroy(jetstream);
  natsConnection_Destroy(connection);
  return took;
}

}  // namespace

int main(int argc, char** argv) try {
  const bench::Suite suite{argc, argv};
  for (const std::size_t size : {64U, 1024U}) {
    const std::string payload(size, 'x');
    const auto libnats = [&](bool has_ids) {
      return [&, has_ids] {
        return rate_of_stream(
            [&](const std::string& url) { return through_libnats(url, payload, has_ids); });
      };
    };
    const auto bridge = [&] {
      return rate_of_stream([&](const std::string& url) { return through_bridge(url, payload); });
    };
    suite.compare(fmt::format("to-nats {} B", size), "msg/s", {"the bridge", bridge},
                  {{"libnats with ids", libnats(true)}, {"libnats without ids", libnats(false)}});

    const auto reading = [&](towpath::Duration (*read_all)(const std::string&)) {
      return [&, read_all] {
        return rate_of_stream([&](const std::string& url) {
          through_libnats(url, payload, true);
          return read_all(url);
        });
      };
    };
    suite.compare(fmt::format("from-nats {} B", size), "msg/s",
                  {"the bridge", reading(out_through_bridge)},
                  {{"libnats", reading(out_through_libnats)}});
  }
  return 0;
} catch (const std::exception& failure) {
  fmt::print(stderr, "bench_bridge: {}\n", failure.what());
  return 1;
}
