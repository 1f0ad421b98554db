#include <gtest/gtest.h>

#include "protocol/rig.hpp"

namespace towpath::protocol::testing {
namespace {

class Keys : public ::testing::Test {
 protected:
  static constexpr Backlog::MemberId ann = 1;
  static constexpr Backlog::MemberId bob = 2;

  /// A message for each letter, which is its key; '-' has none.
  void put(std::string_view keys) {
    for (const char key : keys) {
      const Headers headers{.key = key == '-' ? "" : std::string{key}};
      backlog.put({{make_batch(builder, "", 1, headers).batch, 0, 1}});
    }
  }
  /// The sequence number of what `member` is given, or 0.
  std::uint64_t take(Backlog::MemberId member, bool holds_nothing = false) {
    const std::optional<Parcel> parcel = backlog.take(member, 100, holds_nothing);
    return parcel ? (taken[parcel->first()] = *parcel).first() : 0;
  }
  void settle(std::uint64_t sequence) { backlog.release(taken.at(sequence)); }
  void hand_back(std::uint64_t sequence) {
    settle(sequence);
    backlog.put(taken.at(sequence));
  }

  BatchBuilder builder;
  Backlog backlog{true};
  std::map<std::uint64_t, Parcel> taken;
};

TEST_F(Keys, ABusyKeyWaitsForItsOwnerAndHoldsUpNoOther) {
  put("aab-a");
  EXPECT_EQ(take(ann), 1U);
  EXPECT_EQ(take(bob), 3U);
  EXPECT_EQ(take(bob), 4U);
  EXPECT_EQ(take(bob), 0U);
  EXPECT_EQ(backlog.count(), 2U);
  EXPECT_EQ(take(ann), 2U);
  EXPECT_EQ(take(ann), 5U);
  EXPECT_EQ(backlog.bytes(), 0U);
}

TEST_F(Keys, AKeyMovesOnceItsMessagesAreSettled) {
  put("a");
  EXPECT_EQ(take(ann), 1U);
  settle(1);
  put("a");
  EXPECT_EQ(take(bob), 2U);
}

TEST_F(Keys, WhatIsHandedBackWaitsForWhatStillRunsAndThenGoesFirst) {
  put("aaa");
  EXPECT_EQ(take(ann), 1U);
  EXPECT_EQ(take(ann), 2U);
  EXPECT_EQ(take(bob), 0U);
  hand_back(2);
  backlog.loosen(ann);
  EXPECT_EQ(take(bob), 0U);
  settle(1);
  backlog.loosen(ann);
  EXPECT_EQ(take(bob), 2U);
  EXPECT_EQ(take(ann), 0U);
  EXPECT_EQ(take(bob), 3U);
}

TEST_F(Keys, ASuspectGoesOnlyToAMemberThatHoldsNothing) {
  put("--");
  EXPECT_EQ(take(ann), 1U);
  taken.at(1).losses = 2;
  hand_back(1);
  EXPECT_EQ(take(bob), 0U);
  EXPECT_EQ(take(bob, true), 1U);
}

TEST_F(Keys, ParkedMessagesAreGivenUpWithTheRest) {
  put("aaab");
  EXPECT_EQ(take(ann), 1U);
  EXPECT_EQ(take(bob), 4U);
  put("c");
  for (const std::uint64_t sequence : {2U, 3U, 5U}) EXPECT_EQ(backlog.pop()->first(), sequence);
  EXPECT_FALSE(backlog.pop());
}

TEST_F(Keys, MeanNothingOutsideAGroup) {
  Backlog plain{false};
  plain.put({{make_batch(builder, "", 10, {.key = "a"}).batch, 0, 10}});
  EXPECT_EQ(plain.take(ann, 4, false)->count(), 4U);
  EXPECT_EQ(plain.take(bob, 100, false)->count(), 6U);
}

}  // namespace
}  // namespace towpath::protocol::testing
