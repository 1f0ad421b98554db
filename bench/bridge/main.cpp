// Messages a second into a file stream on one JetStream server, until the last is acknowledged:
// from a publisher over TCP and through the bridge, and from libnats's own asynchronous publishing.
// Each run has a new server.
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

/// `send_all(url)` returns how long it took.
template <typename SendAll>
double rate_into_stream(SendAll send_all) {
  const towpath::testing::NatsServer server;
  const towpath::testing::NatsClient client{server.url()};
  client.ask("STREAM.CREATE.BENCH", R"({"name":"BENCH","subjects":["bench"],"storage":"file"})");
  const std::chrono::duration<double> took = send_all(server.url());
  const auto facts = client.stream("BENCH");
  if (!facts || facts->messages < bridge_messages) throw std::runtime_error{"messages are missing"};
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

}  // namespace

int main(int argc, char** argv) try {
  const bench::Suite suite{argc, argv};
  for (const std::size_t size : {64U, 1024U}) {
    const std::string payload(size, 'x');
    const auto libnats = [&](bool has_ids) {
      return [&, has_ids] {
        return rate_into_stream(
            [&](const std::string& url) { return through_libnats(url, payload, has_ids); });
      };
    };
    const auto bridge = [&] {
      return rate_into_stream([&](const std::string& url) { return through_bridge(url, payload); });
    };
    suite.compare(fmt::format("to-nats {} B", size), "msg/s", {"the bridge", bridge},
                  {{"libnats with ids", libnats(true)}, {"libnats without ids", libnats(false)}});
  }
  return 0;
} catch (const std::exception& failure) {
  fmt::print(stderr, "bench_bridge: {}\n", failure.what());
  return 1;
}
