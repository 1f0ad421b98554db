// A topic with default options on bad links. The oracle checks each message.
#include <gtest/gtest.h>

#include "simulation/topic_world.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;

class TopicOnABadLink : public ::testing::Test {
 protected:
  static constexpr std::size_t count = 100'000;
  static constexpr std::size_t message_bytes = 64;

  void start(const Shape& shape, ConsumerPlan consumer) {
    world.is_scripted = true;
    world.calm = world.mended = network.now();
    network.shape(shape);
    source.producers.push_back(
        {.topic = "orders",
         .messages = count,
         .longest_burst = 1000,
         .pause = Duration{},
         .write = [payload = SharedBytes{Bytes(message_bytes)}](std::uint64_t, Letter& letter) {
           letter.payload = payload;
         }});
    sink.consumers.push_back(std::move(consumer));
    add_station(network, world, {.name = "source"}, source);
    add_station(network, world, {.name = "sink"}, sink);
    network.connect(1, 0);
  }
  std::uint64_t handled() {
    return station_at(network, 1)->consumers().front().subscription().stats().handled;
  }
  void expect_all_once_within(Duration limit) {
    EXPECT_TRUE(network.run_until(
        [&] { return !world.streams.empty() && world.streams[0].finished_at != Time::max(); },
        limit));
    EXPECT_EQ(handled(), count);
    EXPECT_FALSE(world.has_lost_session);
  }

  const ConsumerPlan reader{.pattern = "orders", .options = {.producers = 0}, .slice = 500};
  World world;
  StationPlan source{.is_prompt = true, .listens = true};
  StationPlan sink{.is_prompt = true, .dials = {"source"}};
  Network network{1};
};

TEST_F(TopicOnABadLink, DeliversEverythingAt64Kilobits) {
  start({.bytes_per_second = 8000, .delay = 50ms}, reader);
  expect_all_once_within(20min);
}

TEST_F(TopicOnABadLink, DeliversEverythingThroughResetsForAtMostThreeTimesItsBytes) {
  start({.delay = 1ms, .least_bytes_to_cut = 20'000, .most_bytes_to_cut = 200'000}, reader);
  expect_all_once_within(1min);
  EXPECT_GT(network.fault_count(), 30U);
  EXPECT_LT(network.bytes_carried(), 3 * count * message_bytes);
}

TEST_F(TopicOnABadLink, KeepsAGroupBusyWhenDelayAppears) {
  start({}, {.pattern = "orders",
             .options = {.group = "workers", .producers = 0},
             .workers = 2,
             .slowest = 5ms});
  const auto handled_in_three_seconds = [&] {
    network.run_for(3s);  // to settle down
    const std::uint64_t before = handled();
    network.run_for(3s);
    return handled() - before;
  };
  const std::uint64_t without_delay = handled_in_three_seconds();
  ASSERT_GT(without_delay, 500U);
  network.shape({.delay = 50ms});
  EXPECT_GT(handled_in_three_seconds(), without_delay * 8 / 10);
}

}  // namespace
}  // namespace towpath::simulation
