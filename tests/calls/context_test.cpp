// A handler's unit test, with no bus.
#include "calls/support.hpp"

namespace towpath::test {
namespace {

TEST(MadeUpContext, ReportsItsFactsAndKeepsReplyHeaders) {
  const Time deadline = Clock::now() + 1h;
  const CallContext call{
      {.deadline = deadline, .headers = {.key = "k"}, .peer = "billing", .peer_key = "abc"}};
  EXPECT_EQ(call.remaining().deadline(), deadline);
  EXPECT_EQ(call.headers().key, "k");
  EXPECT_EQ(call.peer(), "billing");
  EXPECT_EQ(call.peer_key(), "abc");
  EXPECT_EQ(call.reply_headers(), Headers{});
  ASSERT_TRUE(call.set_reply_headers({.key = "r"}));
  EXPECT_EQ(call.reply_headers().key, "r");
  EXPECT_EQ(CallContext{}.deadline(), Time::max());
}

TEST(MadeUpContext, IsStoppedThroughItsToken) {
  std::stop_source stop;
  const CallContext call{{.stop = stop.get_token()}};
  const std::stop_token token = call.stop_token();
  int cancels = 0;
  call.on_cancel([&] { ++cancels; });
  EXPECT_FALSE(call.stop_requested());
  stop.request_stop();
  EXPECT_TRUE(call.stop_requested() && token.stop_requested());
  EXPECT_EQ(cancels, 1);
  EXPECT_TRUE(CallContext{{.stop = stop.get_token()}}.stop_token().stop_requested());
}

TEST(WaitForServer, NamesANearMiss) {
  Ends ends;
  const auto calls = ends.server.accept<int, int>("totals");
  ASSERT_TRUE(ends.caller.wait_for_peers(1, patience));
  catch_up(ends.caller);
  EXPECT_TRUE(says(ends.caller.client<int, int>("total").wait_for_server(0s).error(),
                   "did you mean totals?"));
}

}  // namespace
}  // namespace towpath::test
