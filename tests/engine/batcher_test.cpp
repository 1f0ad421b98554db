#include "protocol/batcher.hpp"

#include <gtest/gtest.h>

#include "simulation/seeds.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;
using protocol::Batcher;

/// Uses a batcher as the handles do: only an item that opens or fills a batch takes a step.
struct BatchedSender {
  static constexpr std::size_t full = 50;

  BatchedSender() { timers.advance(Time{1h}); }

  void add(bool expects_more = true) {
    open.push_back(timers.now());
    if (open.size() == 1 || open.size() == full) {
      batcher.on_opened(expects_more && open.size() < full);
    }
  }
  void wait(Duration span) {
    const Time end = timers.now() + span;
    while (timers.next() <= end) {
      timers.advance(timers.next());
      timers.run();
    }
    timers.advance(end);
  }
  void send() {
    if (open.empty()) return;
    batcher.on_sent(open.size(), open.size() == full);
    longest_delay = std::max(longest_delay, timers.now() - open.front());
    batches.push_back(std::exchange(open, {}).size());
  }

  protocol::Timers timers;
  protocol::HeldBatches held;
  Batcher batcher{timers, [this] { send(); }, &held};
  std::vector<Time> open;
  std::vector<std::size_t> batches;
  Duration longest_delay = {};
};

using Sizes = std::vector<std::size_t>;

TEST(Batcher, SendsTheFirstOfABurstAtOnceAndTheRestTogether) {
  BatchedSender sender;
  for (int item = 0; item < 10; ++item) sender.add();
  EXPECT_EQ(sender.batches, Sizes{1});
  sender.wait(Batcher::usual_hold);
  EXPECT_EQ(sender.batches, (Sizes{1, 9}));
}

TEST(Batcher, HoldsLongerAfterAFullBatchUntilToldThatTheFloodMayBeOver) {
  BatchedSender sender;
  for (std::size_t item = 0; item < 1 + BatchedSender::full + 3; ++item) sender.add();
  sender.wait(2 * Batcher::usual_hold);
  EXPECT_EQ(sender.batches, (Sizes{1, BatchedSender::full}));
  sender.batcher.shorten_hold();
  sender.wait(Batcher::usual_hold);
  EXPECT_EQ(sender.batches, (Sizes{1, BatchedSender::full, 3}));
}

TEST(Batcher, HoldsNothingThatComesSlowlyOrAlone) {
  BatchedSender sender;
  for (int item = 0; item < 3; ++item) {
    sender.wait(Batcher::time_to_send_one);
    sender.add();
  }
  sender.add(false);
  EXPECT_EQ(sender.batches, (Sizes{1, 1, 1, 1}));
}

TEST(Batcher, DoesNotTakeASlowSendForAnIdleSender) {
  BatchedSender sender;
  sender.add();
  sender.wait(1ms);
  sender.batcher.on_sender_resumed(sender.timers.now());
  sender.add();
  EXPECT_TRUE(sender.batcher.is_holding());
}

TEST(Batcher, SendsWhatItHoldsWhenAThreadWaits) {
  BatchedSender sender;
  for (int item = 0; item < 4; ++item) sender.add();
  ASSERT_TRUE(sender.held.has_any());
  sender.held.send_all();
  EXPECT_EQ(sender.batches, (Sizes{1, 3}));
  EXPECT_FALSE(sender.held.has_any());
  EXPECT_EQ(sender.timers.next(), Time::max());
}

TEST(Batcher, SendsEveryItemWithinItsLongestHold) {
  const std::string failures = run_seeds(50, [](std::uint64_t seed) {
    Random random{seed};
    BatchedSender sender;
    std::size_t unsent = 0;
    for (int burst = 0; burst < 40; ++burst) {
      const auto gap = random.one_of<Duration>({0us, 3us, 60us, 2ms});
      for (std::size_t left = random.between(1, 120); left > 0; --left, ++unsent) {
        sender.add(random.chance(0.9));
        sender.wait(random.up_to(gap));
        require(sender.open.empty() != sender.batcher.is_holding(), "a batch has no hold");
      }
      if (random.chance(0.2)) sender.held.send_all();
    }
    sender.wait(Batcher::hold_in_a_flood);
    for (const std::size_t size : sender.batches) unsent -= size;
    require(unsent == 0, "{} items never left", unsent);
    require(sender.longest_delay <= Batcher::hold_in_a_flood, "an item was held for too long");
  });
  EXPECT_TRUE(failures.empty()) << failures;
}

}  // namespace
}  // namespace towpath::simulation
