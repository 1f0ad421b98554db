// Who may pass the senders that wait for a publisher's budget.
#include "handles/topics/staging.hpp"

#include <gtest/gtest.h>

namespace towpath::detail {
namespace {

/// The budget is used up, and one sender waits. It is slow to wake, and never takes its turn.
class SendersInLine : public ::testing::Test {
 protected:
  static constexpr std::size_t budget = 10'000;

  SendersInLine() { staging.charge(budget); }

  bool admits_a_newcomer() {
    Outgoing message{as_bytes("text")};
    return staging.admit(message, nullptr, false, Time::max()) != Staging::Admission::no_room;
  }

  Staging staging{{.budget_bytes = budget}, budget, nullptr, 1, nullptr};
  Staging::PlaceInLine waiter = staging.join_line();
};

TEST_F(SendersInLine, ArePassedOnlyWhileHalfTheBudgetIsFree) {
  EXPECT_EQ(staging.release(budget / 4), *waiter);
  EXPECT_FALSE(admits_a_newcomer());
  static_cast<void>(staging.release(budget / 2));
  EXPECT_TRUE(admits_a_newcomer());
  EXPECT_TRUE(staging.try_append(as_bytes("text")));

  staging.charge(budget / 4);
  EXPECT_FALSE(staging.try_append(as_bytes("text")));
  EXPECT_FALSE(admits_a_newcomer());
}

TEST_F(SendersInLine, AreNeverPassedIfOneIsAnAsyncSend) {
  ASSERT_TRUE(staging.reserve_waiting(100));
  static_cast<void>(staging.release(budget));
  EXPECT_FALSE(admits_a_newcomer());
  staging.release_waiting(100);
  EXPECT_TRUE(admits_a_newcomer());
}

}  // namespace
}  // namespace towpath::detail
