// A server's memory, when a caller reads its replies more slowly than they are made.
#include <atomic>

#include "calls/support.hpp"
#include "support/relay.hpp"

namespace towpath::test {
namespace {

constexpr std::size_t large_reply_bytes = std::size_t{512} << 10;

class SlowCaller : public ::testing::Test {
 protected:
  SlowCaller() { slow.connect(relay.address()); }

  /// A reply that counts itself for as long as the server keeps it.
  SharedBytes counted_reply() {
    const int count = ++alive;
    for (int most = most_alive; count > most && !most_alive.compare_exchange_weak(most, count);) {
    }
    return {std::shared_ptr<const void>{nullptr, [this](const void*) { --alive; }}, content};
  }
  std::vector<Future<SharedBytes>> call(int count) {
    std::vector<Future<SharedBytes>> replies;
    for (const int number : numbers(0, count)) replies.push_back(client.call(number, patience));
    return replies;
  }

  const Bytes content = Bytes(large_reply_bytes);
  std::atomic<int> alive{0};
  std::atomic<int> most_alive{0};
  Ends ends{patient(), patient()};
  Relay relay{ends.address};
  Bus slow{patient()};
  const Client<int, SharedBytes> client = slow.client<int, SharedBytes>("fetch");
  const ServerOptions budget{.budget_bytes = 32 * large_reply_bytes};
};

TEST_F(SlowCaller, HasItsCallsRunAsItReadsAndHoldsUpNobodyElse) {
  std::atomic<int> runs{0};
  const Server server = ends.server.serve<int, SharedBytes>(
      "fetch", ends.pool,
      [&](int /*number*/) {
        ++runs;
        return counted_reply();
      },
      budget);
  relay.trickle(4000);
  const auto replies = call(150);
  ASSERT_TRUE(replies[2].result());
  EXPECT_TRUE((ends.caller.client<int, SharedBytes>("fetch").call(0, patience).result()));
  EXPECT_LT(runs, 150);

  relay.heal();
  for (const auto& reply : replies) ASSERT_EQ(reply.get().size(), large_reply_bytes);
  EXPECT_EQ(runs, 151);
  EXPECT_LE(most_alive, 32);
}

TEST_F(SlowCaller, CostsNoMoreThanTheBudgetWhenCallsAreAnsweredLater) {
  const auto calls = ends.server.accept<int, SharedBytes>("fetch", budget);
  const auto replies = call(100);
  std::vector<Call<int, SharedBytes>> open;
  while (open.size() < replies.size()) open.push_back(calls.receive(patience).value());
  relay.stall();
  for (; !open.empty(); open.pop_back()) ASSERT_TRUE(open.back().respond(counted_reply()));
  static_cast<void>(ends.server.stats());  // takes in the last answers
  EXPECT_LE(alive, 32 + 12) << "the budget, and what the link has been given";

  relay.heal();
  std::size_t whole = 0;
  for (const auto& reply : replies) {
    const Result<SharedBytes>& outcome = reply.result();
    whole += outcome ? 1 : 0;
    EXPECT_TRUE(outcome || says(outcome.error(), "ServerOptions::budget_bytes"));
  }
  EXPECT_GE(whole, 32U);
}

TEST_F(SlowCaller, CannotMakeItsStreamsQueueWithoutBound) {
  const auto calls = ends.server.accept<int, Streamed<SharedBytes>>("watch");
  const auto watcher = slow.client<int, Streamed<SharedBytes>>(
      "watch", {.stream_window_bytes = std::size_t{1} << 30});
  const auto in = watcher.call(0, patience);
  const auto out = calls.receive(patience)->replies();
  relay.stall();
  int sent = 0;
  while (sent < 400 && out.send(counted_reply(), 0s)) ++sent;
  EXPECT_LE(sent, 128 + 12) << "64 MiB, and what the link has been given";
  relay.heal();
  EXPECT_TRUE(succeeded(out.send(counted_reply(), patience)));
  out.close();
}

TEST_F(SlowCaller, IsNotSentRepliesThatItNoLongerWants) {
  const auto calls = ends.server.accept<int, SharedBytes>("fetch");
  const auto replies = call(100);
  std::vector<Call<int, SharedBytes>> open;
  while (open.size() < replies.size()) open.push_back(calls.receive(patience).value());
  relay.stall();
  for (; !open.empty(); open.pop_back()) ASSERT_TRUE(open.back().respond(counted_reply()));
  for (const auto& reply : replies) reply.cancel();
  const Future<SharedBytes> last = client.call(-1, patience);
  relay.trickle(4000);
  ASSERT_TRUE(calls.receive(patience)->respond(counted_reply()));
  relay.heal();
  ASSERT_TRUE(last.result());
  EXPECT_LT(relay.bytes_passed(), 50 * large_reply_bytes);
}

}  // namespace
}  // namespace towpath::test
