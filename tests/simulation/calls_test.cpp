#include <gtest/gtest.h>

#include "simulation/calling.hpp"
#include "simulation/seeds.hpp"

namespace towpath::simulation {
namespace {

TEST(CallSimulation, EachCallHasOneOutcomeRunsAtMostOnceAndCallsRecover) {
  CallTally tally;
  const std::string failures =
      run_seeds(30, [&](std::uint64_t seed) { simulate_calls(seed, tally); });
  EXPECT_TRUE(failures.empty()) << failures;
  if (tally.seeds < 30) return;  // a replay
  for (const Errc code : {Errc::ok, Errc::rejected, Errc::timed_out, Errc::cancelled,
                          Errc::overloaded, Errc::peer_lost}) {
    EXPECT_GT(tally.outcomes[code], 0U) << "no call ended in " << to_string(code);
  }
}

}  // namespace
}  // namespace towpath::simulation
