// Sessions alone: a service that numbers what it sends, on every lane, under every fault.
#include <gtest/gtest.h>

#include "simulation/counting.hpp"
#include "simulation/seeds.hpp"

namespace towpath::simulation {
namespace {

TEST(SessionSimulation, LanesCarryEachMessageOnceAndInOrderAndRecover) {
  const std::string failures = run_seeds(30, simulate_sessions);
  EXPECT_TRUE(failures.empty()) << failures;
}

}  // namespace
}  // namespace towpath::simulation
