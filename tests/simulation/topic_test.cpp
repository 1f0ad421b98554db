#include <gtest/gtest.h>

#include "simulation/seeds.hpp"
#include "simulation/topics.hpp"

namespace towpath::simulation {
namespace {

TEST(TopicSimulation, EveryPromiseHoldsUnderFaultsAndThenAllEnds) {
  const std::string failures = run_seeds(300, simulate_topics);
  EXPECT_TRUE(failures.empty()) << failures;
}

// In these a second link comes up while a goodbye is on its way over the first.
TEST(TopicSimulation, AClosingBusDoesNotTakeALateLinkForALoss) {
  for (const std::uint64_t seed : {16117U, 17942U}) EXPECT_NO_THROW(simulate_topics(seed)) << seed;
}

}  // namespace
}  // namespace towpath::simulation
