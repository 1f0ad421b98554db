#include "stacks.hpp"
#include "support.hpp"

namespace {

TEST(Property, EveryStackSurvivesEverySplitAndCut) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random{seed};
    const auto codec = stacks::stack(seed < 6 ? seed : static_cast<unsigned>(random()));
    const std::vector samples{stacks::random_value(random), stacks::random_value(random)};
    ASSERT_EQ(outcome(check_codec(codec, samples)), "ok") << "seed " << seed;
  }
}

TEST(Property, DamagedInputReadsTheSameEveryWay) {
  for (unsigned seed = 0; seed < 1500; ++seed) {
    std::mt19937 random{seed};
    const auto codec =
        stacks::stack(seed % 2 == 0 ? seed / 2 % 6 : static_cast<unsigned>(random()));
    Bytes bytes = encode(codec, stacks::random_value(random)).value();
    for (auto count = random() % 3; count > 0; --count) {
      const std::size_t at = random() % bytes.size();
      bytes[at] = static_cast<std::byte>(random());
    }
    ASSERT_EQ(stacks::disagreement(codec, bytes, 1 + random() % 9), "") << "seed " << seed;
  }
}

}  // namespace
