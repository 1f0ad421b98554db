#include <gtest/gtest.h>

#include "simulation/seeds.hpp"
#include "simulation/topics.hpp"

namespace towpath::simulation {
namespace {

TEST(TopicSimulation, EveryPromiseHoldsUnderFaultsAndThenAllEnds) {
  const std::string failures = run_seeds(300, simulate_topics);
  EXPECT_TRUE(failures.empty()) << failures;
}

}  // namespace
}  // namespace towpath::simulation
