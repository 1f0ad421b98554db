#include <gtest/gtest.h>

#include <map>
#include <towpath/interop/metrics.hpp>

#include "cli/process.hpp"

namespace towpath {
namespace {

Stats busy_bus(std::string name) {
  SubscriptionStats subscription{.pattern = "jobs.*", .group = "workers", .handled = 6};
  subscription.handler_time = {{1, 0, 0, 2, 0, 0, 0, 0, 0, 3}, std::chrono::milliseconds{1500}};
  const PublisherStats publisher{.topic = "jobs.a",
                                 .sent = 4'000'000'001,
                                 .destinations = {{"workers", true, 2, {.pending = 7}}}};
  return {.name = std::move(name),
          .publishers = {publisher, publisher},
          .subscriptions = {subscription},
          .methods = {{.name = "square", .answered = 5}},
          .peers = {{.name = "other", .connected = true}}};
}

void expect_line(const std::string& page, const std::string& line) {
  EXPECT_NE(page.find(line + "\n"), std::string::npos) << line << " is not in\n" << page;
}

TEST(Metrics, EqualLabelsAreAddedTogether) {
  const std::string page = prometheus_text(busy_bus("b"));
  expect_line(page, "# TYPE towpath_publisher_sent_messages_total counter");
  expect_line(page, R"(towpath_publisher_sent_messages_total{bus="b",topic="jobs.a"} 8000000002)");
  expect_line(
      page,
      R"(towpath_destination_pending_messages{bus="b",topic="jobs.a",destination="workers"} 14)");
  expect_line(page, R"(towpath_method_answered_calls_total{bus="b",method="square"} 5)");
}

TEST(Metrics, TheHistogramIsCumulativeAndInSeconds) {
  const std::string page = prometheus_text(busy_bus("b"));
  const std::string name = "towpath_handler_duration_seconds";
  const std::string labels = R"({bus="b",pattern="jobs.*",group="workers")";
  expect_line(page, name + "_bucket" + labels + R"(,le="0.0001"} 1)");
  expect_line(page, name + "_bucket" + labels + R"(,le="100"} 3)");
  expect_line(page, name + "_bucket" + labels + R"(,le="+Inf"} 6)");
  expect_line(page, name + "_count" + labels + "} 6");
  expect_line(page, name + "_sum" + labels + "} 1.5");
}

TEST(Metrics, RestartsMakeNoNewSeries) {
  const auto page_of_run = [](int run) {
    const std::string client = "client:" + std::to_string(4000 + run);
    const PublisherStats publisher{
        .topic = "t", .destinations = {{client + "/" + std::to_string(run)}, {"shard:1", true}}};
    return prometheus_text(Stats{.name = "server:" + std::to_string(run),
                                 .publishers = {publisher},
                                 .peers = {{.name = client, .connected = true}, {.name = "db-2"}}});
  };
  const std::string page = page_of_run(1);
  EXPECT_EQ(page_of_run(2), page);
  EXPECT_EQ(page_of_run(30), page);
  expect_line(page, R"(towpath_peer_connected{bus="server",peer="client"} 1)");
  expect_line(page, R"(towpath_peer_connected{bus="server",peer="db-2"} 0)");
  expect_line(page,
              R"(towpath_destination_members{bus="server",topic="t",destination="client"} 0)");
  expect_line(page,
              R"(towpath_destination_members{bus="server",topic="t",destination="shard:1"} 0)");
}

Stats troubled_bus(const std::string& sentence) {
  using namespace std::chrono_literals;
  const DestinationStats group{.name = "g",
                               .is_group = true,
                               .retries = 1,
                               .expired = 2,
                               .missed = 3,
                               .parked = 4,
                               .oldest_pending = 1500ms,
                               .waiting_for = sentence};
  const PublisherStats publisher{.topic = "t",
                                 .destinations = {group},
                                 .retries = 5,
                                 .expired = 6,
                                 .missed = 7,
                                 .mismatches = 8,
                                 .oldest_pending = 2500ms,
                                 .waiting_for = sentence};
  const SubscriptionStats subscription{.pattern = "t",
                                       .retries = 9,
                                       .set_aside = 10,
                                       .expired = 11,
                                       .missed = 12,
                                       .mismatches = 13,
                                       .last_error = sentence};
  return {.name = "b",
          .publishers = {publisher, {.topic = "t", .oldest_pending = 1s}},
          .subscriptions = {subscription}};
}

TEST(Metrics, WaitsAndFailuresAreShown) {
  const std::string page = prometheus_text(troubled_bus("why\nup 1"));
  const auto expect = [&](const std::string& kind, const char* labels,
                          const std::map<std::string, const char*>& values) {
    for (const auto& [name, value] : values) {
      std::string line = "towpath_" + kind;
      expect_line(page, line.append(name).append(labels).append(value));
    }
  };
  expect("destination_", R"({bus="b",topic="t",destination="g"} )",
         {{"retries_total", "1"},
          {"expired_messages_total", "2"},
          {"missed_messages_total", "3"},
          {"parked_messages", "4"},
          {"oldest_pending_seconds", "1.5"}});
  expect("publisher_", R"({bus="b",topic="t"} )",
         {{"retries_total", "5"},
          {"expired_messages_total", "6"},
          {"missed_messages_total", "7"},
          {"type_mismatches_total", "8"},
          {"oldest_pending_seconds", "2.5"},
          {"waiting", "1"}});
  expect("subscription_", R"({bus="b",pattern="t",group=""} )",
         {{"retries_total", "9"},
          {"set_aside_messages", "10"},
          {"expired_messages_total", "11"},
          {"missed_messages_total", "12"},
          {"type_mismatches_total", "13"}});
  expect_line(page, "# waiting, bus b, topic t, destination g: why up 1");
  expect_line(page, "# last error, bus b, pattern t: why up 1");
}

constexpr const char* hostile_name = "a\"} 1\nb\\é\xff\x1b";

TEST(Metrics, ANameStaysInsideItsLabel) {
  expect_line(prometheus_text(busy_bus(hostile_name)), R"(towpath_peers{bus="a\"} 1\nb\\é)"
                                                       "\uFFFD\uFFFD\"} 1");
}

TEST(Metrics, PromtoolAcceptsThem) {
#ifdef PROMTOOL
  const std::vector<Stats> buses{
      busy_bus("b"), busy_bus(hostile_name), troubled_bus(hostile_name), {}};
  const testing::Exit exit =
      testing::run_program({PROMTOOL, "check", "metrics"}, prometheus_text(buses));
  EXPECT_EQ(exit.code, 0) << exit.err;
  EXPECT_NE(testing::run_program({PROMTOOL, "check", "metrics"}, "a{b=\"\xff\"} 1\n").code, 0);
#else
  GTEST_SKIP() << "install promtool, which comes with Prometheus";
#endif
}

}  // namespace
}  // namespace towpath
