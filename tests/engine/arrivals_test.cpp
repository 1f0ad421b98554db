#include "engine/arrivals.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

namespace towpath::detail {
namespace {

using transport::LinkEvent;

/// Events `first` to `end`, each on the link of its number. The even ones are packets.
Arrivals gathered(std::uint64_t first, std::uint64_t end) {
  Arrivals arrivals{.place = first, .events = {}, .frames = {}};
  for (std::uint64_t number = first; number < end; ++number) {
    arrivals.events.push_back(
        {.kind = number % 2 == 0 ? LinkEvent::Kind::packet : LinkEvent::Kind::down,
         .link = number,
         .packet = protocol::make_frame({.sequence = number})});
  }
  arrivals.parse_frames();
  return arrivals;
}

class Arriving : public testing::Test {
 protected:
  void apply(Arrivals arrivals) {
    order.apply(arrivals, [&](const LinkEvent& event, const Result<protocol::Frame>* frame) {
      applied.push_back(event.link);
      ASSERT_EQ(frame != nullptr, event.link % 2 == 0);
      if (frame == nullptr) return;
      EXPECT_EQ(frame->value().header.sequence, event.link);
    });
    EXPECT_TRUE(arrivals.events.empty() && arrivals.frames.empty());
  }

  ArrivalOrder order;
  std::vector<std::uint64_t> applied;
};

TEST_F(Arriving, EventsKeepTheirOrderWhicheverThreadComesFirst) {
  using Span = std::pair<std::uint64_t, std::uint64_t>;
  std::array<Span, 5> spans{{{0, 3}, {3, 3}, {3, 4}, {4, 7}, {7, 8}}};
  do {
    order = {};
    applied.clear();
    for (const auto& [first, end] : spans) apply(gathered(first, end));
    EXPECT_EQ(applied, (std::vector<std::uint64_t>{0, 1, 2, 3, 4, 5, 6, 7}));
  } while (std::ranges::next_permutation(spans).found);
}

TEST_F(Arriving, WhatAReaderLeavesIsAppliedByAThreadThatBringsNothing) {
  Arrivals left = gathered(0, 2);
  order.keep(left);
  EXPECT_TRUE(left.events.empty());
  EXPECT_TRUE(order.has_waiting());
  apply(gathered(2, 2));
  EXPECT_FALSE(order.has_waiting());
  EXPECT_EQ(applied, (std::vector<std::uint64_t>{0, 1}));
}

}  // namespace
}  // namespace towpath::detail
