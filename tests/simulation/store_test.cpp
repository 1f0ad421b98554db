#include <gtest/gtest.h>

#include "simulation/store_world.hpp"

namespace towpath::simulation {
namespace {

TEST(StoreSimulation, EveryConfirmedMessageArrivesThroughCrashesAndPowerCuts) {
  const std::string failures = run_seeds(150, [](std::uint64_t seed) { simulate_store(seed); });
  EXPECT_TRUE(failures.empty()) << failures;
}

TEST(StoreSimulation, GetsThroughRareHistories) {
  // A state that is only in the cache, a first opening that is cut short, a late flow of an earlier
  // life, and last values that fill the store.
  for (const std::uint64_t seed : {11'422U, 37'148U, 28'664U, 8395U}) {
    EXPECT_NO_THROW(simulate_store(seed)) << seed;
  }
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
