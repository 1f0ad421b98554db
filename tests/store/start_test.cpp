// Where a new destination starts, with a store and without.
#include "store/support.hpp"

namespace towpath::test {
namespace {

class Starting : public WithStore, public ::testing::WithParamInterface<bool> {
 protected:
  [[nodiscard]] PublisherOptions options(PublisherOptions rest = {}) const {
    if (GetParam()) rest.store = folder;
    return rest;
  }
  Events events;
  Bus bus{events.attach()};
};
INSTANTIATE_TEST_SUITE_P(Stored, Starting, ::testing::Bool());

TEST_P(Starting, IsAtTheEarliestNowOrATime) {
  const auto out = bus.publisher<int>("jobs", options());
  const auto first = bus.subscribe<int>("jobs");
  std::vector<std::chrono::system_clock::time_point> times;
  for (int i = 0; i < 4; ++i) {
    send_numbers(out, i, i + 1);
    times.push_back(first.receive(patience).value().info().sent_at());
  }
  out.flush(patience).or_throw();

  const std::vector<std::pair<SubscriptionOptions, int>> starts{
      {{.group = "usual"}, 0},
      {{.start = Start::earliest}, 0},
      {{.start = times[2]}, 2},
      {{.group = "time", .start = times[1]}, 1},
      {{.start = times[3] + 1h}, 4},
      {{.group = "now", .start = Start::now}, 4},
      {{}, 4}};
  std::vector<Subscription<int>> ins;
  ins.reserve(starts.size());
  for (const auto& [wanted, from] : starts) ins.push_back(bus.subscribe<int>("jobs", wanted));
  EXPECT_EQ(take_numbers(ins[2], 1), std::vector{2});
  EXPECT_EQ(take_numbers(ins[3], 1), std::vector{1});
  send_numbers(out, 4, 5);
  const Future<void> finished = out.finish_async();
  for (std::size_t i = 0; i < ins.size(); ++i) {
    const int taken = i == 2 || i == 3 ? 1 : 0;
    EXPECT_EQ(take_rest(ins[i]), numbers(starts[i].second + taken, 5)) << i;
    EXPECT_EQ(ins[i].stats().missed, 0U);
  }
}

TEST_P(Starting, WithKeepLastIsAtTheNewestOfEachKey) {
  const auto out =
      bus.publisher<int>("prices", options({.min_destinations = 0, .keep_last = true}));
  for (int i = 0; i < 10; ++i) out.send(i, {.key = std::to_string(i % 3)}).or_throw();
  out.flush(patience).or_throw();
  const std::vector ins{bus.subscribe<int>("prices"), bus.subscribe<int>("prices", {.group = "a"}),
                        bus.subscribe<int>("prices", {.drop_oldest = true})};
  out.send(10, {.key = "new"}).or_throw();
  const Future<void> finished = out.finish_async();
  for (const auto& in : ins) EXPECT_EQ(take_rest(in), numbers(7, 11));
  EXPECT_TRUE(succeeded(finished.result(patience)));
  EXPECT_EQ(out.stats().total.handled, 12U);
}

TEST_P(Starting, WithKeepLastAlsoTakesWhatTheLastSubscriptionLeft) {
  const auto out = bus.publisher<int>("prices", options({.keep_last = true}));
  for (const auto& [price, key] : {std::pair{0, "tea"}, {1, "jam"}, {2, "rye"}, {3, "rye"}}) {
    out.send(price, {.key = key}).or_throw();
  }
  EXPECT_EQ(take_numbers(bus.subscribe<int>("prices"), 2), numbers(0, 2));
  const auto next = bus.subscribe<int>("prices");
  const Future<void> finished = out.finish_async();
  EXPECT_EQ(take_rest(next), numbers(0, 4));
}

TEST_P(Starting, WithMoreKeysThanFitSaysHowManyAreMissing) {
  const auto out = bus.publisher<int>(
      "prices", options({.min_destinations = 0, .budget_bytes = 4096, .keep_last = true}));
  for (int i = 0; i < 100; ++i) out.send(i, {.key = std::to_string(i)}, patience).or_throw();
  out.flush(patience).or_throw();
  const auto in = bus.subscribe<int>("prices");
  const Future<void> finished = out.finish_async();
  const std::vector<int> kept = take_rest(in);
  EXPECT_LT(kept.size(), 100U);
  EXPECT_EQ(kept, numbers(static_cast<int>(in.stats().missed), 100));
}

using LastValues = WithStore;

TEST_F(LastValues, OutliveTheirSegmentAndTheirPublisher) {
  const PublisherOptions options{
      .min_destinations = 0, .store = folder, .store_bytes = 1 << 20, .keep_last = true};
  Bus bus;
  {
    const auto out = bus.publisher<int>("prices", options);
    out.send(-1, {.key = "rare"}).or_throw();
    const Headers often{.key = "often", .user = {{"pad", std::string(8000, ' ')}}};
    for (int i = 0; i < 300; ++i) out.send(i, often, patience).or_throw();
    EXPECT_GT(out.stats().store->first, 1U);
  }
  const auto out = bus.publisher<int>("prices", options);
  EXPECT_EQ(take_numbers(bus.subscribe<int>("prices"), 2), (std::vector{-1, 299}));
}

}  // namespace
}  // namespace towpath::test
