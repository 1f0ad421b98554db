#include <gtest/gtest.h>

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

constexpr const char* hostile_name = "a\"} 1\nb\\é\xff\x1b";

TEST(Metrics, ANameStaysInsideItsLabel) {
  expect_line(prometheus_text(busy_bus(hostile_name)), R"(towpath_peers{bus="a\"} 1\nb\\é)"
                                                       "\uFFFD\uFFFD\"} 1");
}

TEST(Metrics, PromtoolAcceptsThem) {
#ifdef PROMTOOL
  const std::vector<Stats> buses{busy_bus("b"), busy_bus(hostile_name), {}};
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
