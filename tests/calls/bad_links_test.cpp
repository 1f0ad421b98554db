// Real buses with default options, through a relay that breaks or is slow.
#include <random>

#include "calls/support.hpp"
#include "support/relay.hpp"

namespace towpath::test {
namespace {

class ThroughARelay : public ::testing::Test {
 protected:
  ThroughARelay() { far.connect(relay.address()); }

  static std::string numbered_text(int number) {
    std::string text = std::to_string(number);
    text.resize(64, ' ');
    return text;
  }

  Bus near{patient()};
  Relay relay{near.listen("tcp://127.0.0.1:0")};
  Bus far{patient()};
};

TEST_F(ThroughARelay, ThatResetsEvery20To200KilobytesAllArrivesAtLittleCost) {
  constexpr int count = 100'000;
  std::minstd_rand random{1};
  for (int reset = 0; reset < 1000; ++reset) relay.reset_after(20'000 + random() % 180'000);
  const auto lines = far.subscribe<std::string>("lines");
  const auto publisher = near.publisher<std::string>("lines");
  const std::jthread sender{[&] {
    for (const int number : numbers(0, count)) {
      ASSERT_TRUE(succeeded(publisher.send(numbered_text(number), patience)));
    }
  }};
  for (const int number : numbers(0, count)) {
    auto line = lines.receive(patience).value();
    ASSERT_EQ(*line, numbered_text(number));
    line.settle();
  }
  EXPECT_GT(relay.resets(), 30U);
  EXPECT_LT(relay.bytes_passed(), std::size_t{3} * 64 * count);
}

TEST_F(ThroughARelay, ThatIsSlowACallPassesAFlood) {
  relay.trickle(1000);
  const auto blocks = far.subscribe<SharedBytes>("blocks");
  const auto publisher = near.publisher<SharedBytes>("blocks");
  const auto calls = far.accept<int, int>("ask");
  const SharedBytes block{Bytes(std::size_t{1} << 20)};
  for (int sent = 0; sent < 6; ++sent) ASSERT_TRUE(succeeded(publisher.send(block, patience)));
  blocks.receive(patience)->settle();

  const Future<int> reply = near.client<int, int>("ask").call(1, patience);
  const auto call = calls.receive(patience).value();
  EXPECT_LT(relay.bytes_passed(), 4 * block.size()) << "it waited for a whole window of blocks";
  relay.heal();
  ASSERT_TRUE(call.respond(2));
  EXPECT_EQ(reply.get(), 2);
  for (int taken = 1; taken < 6; ++taken) blocks.receive(patience)->settle();
}

}  // namespace
}  // namespace towpath::test
