#include <gtest/gtest.h>

#include "simulation/defaults.hpp"
#include "simulation/seeds.hpp"
#include "simulation/topics.hpp"

namespace towpath::simulation {
namespace {

TEST(TopicSimulation, EveryPromiseHoldsUnderFaultsAndThenAllEnds) {
  const std::string failures = run_seeds(300, simulate_topics);
  EXPECT_TRUE(failures.empty()) << failures;
}

TEST(DefaultsSimulation, EveryGroupThatWasRunningOrKnownHandlesEveryMessage) {
  const std::string failures = run_seeds(200, [](std::uint64_t seed) { simulate_defaults(seed); });
  EXPECT_TRUE(failures.empty()) << failures;
}

TEST(DefaultsSimulation, CatchesEachWayInWhichTheFirstReleaseLostMessages) {
  const auto first_complaint = [](Regression regression) -> std::string {
    for (std::uint64_t seed = 1; seed <= 5000; ++seed) {
      try {
        simulate_defaults(seed, regression);
      } catch (const std::runtime_error& complaint) {
        return complaint.what();
      }
    }
    return "nothing was caught";
  };
  for (const auto& [regression, expected] : {std::pair{Regression::no_roll_call, " lacks "},
                                             std::pair{Regression::three_attempts, " lacks "},
                                             std::pair{Regression::group_timeout, " lacks "},
                                             std::pair{Regression::no_resuming, " repeats "},
                                             std::pair{Regression::no_key_order, " key"}}) {
    const std::string complaint = first_complaint(regression);
    EXPECT_NE(complaint.find(expected), std::string::npos) << complaint;
  }
}

// In these a second link comes up while a goodbye is on its way over the first.
TEST(TopicSimulation, AClosingBusDoesNotTakeALateLinkForALoss) {
  for (const std::uint64_t seed : {16117U, 17942U}) EXPECT_NO_THROW(simulate_topics(seed)) << seed;
}

// In these one comes back after it was let go, while a departed subscriber's messages wait.
TEST(TopicSimulation, ADestinationThatReturnsIsNotGivenWhatItHadAnOutcomeFor) {
  for (const std::uint64_t seed : {9315U, 10752U, 11184U, 12434U, 48338U, 76122U, 89027U}) {
    EXPECT_NO_THROW(simulate_topics(seed)) << seed;
  }
}

// In this one a publisher that knows nothing of attempts would take back what fails, for ever.
TEST(TopicSimulation, AMemberIsSickOnlyToAPublisherThatCountsAttempts) {
  EXPECT_NO_THROW(simulate_topics(79287));
}

TEST(TopicSimulation, ALostPublisherWhoseMessagesWaitKeepsItsShareOfTheBudget) {
  EXPECT_NO_THROW(simulate_topics(59113));
}

}  // namespace
}  // namespace towpath::simulation
