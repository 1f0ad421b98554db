#include <gtest/gtest.h>

#include "simulation/store_world.hpp"

namespace towpath::simulation {
namespace {

TEST(StoreSimulation, EveryConfirmedMessageArrivesThroughCrashesAndPowerCuts) {
  const std::string failures = run_seeds(150, [](std::uint64_t seed) { simulate_store(seed); });
  EXPECT_TRUE(failures.empty()) << failures;
}

TEST(StoreSimulation, CatchesAMissingSync) {
  const auto is_caught = [](const std::string& file) {
    for (std::uint64_t seed = 1; seed <= 300; ++seed) {
      try {
        simulate_store(seed, file);
      } catch (const std::runtime_error&) {
        return true;
      }
    }
    return false;
  };
  for (const char* file : {".log", "state", "dead", "last-values", "/"})
    EXPECT_TRUE(is_caught(file)) << file;
}

}  // namespace
}  // namespace towpath::simulation
