#include "calls/support.hpp"

namespace towpath::test {
namespace {

using Numbers = Streamed<int>;

TEST(Streams, BringAServersItemsInOrderAndThenItsOutcome) {
  Ends ends;
  const Server server = ends.server.serve<int, Numbers>(
      "count", ends.pool, [](int end, const StreamSender<int>& out, const CallContext& context) {
        for (const int number : numbers(0, end)) out.send(number).or_throw();
        if (end == 3) throw Exception{Errc::closed, "the database has gone"};
        return context.set_reply_headers({.key = "done"});
      });
  const auto client = ends.caller.client<int, Numbers>("count", {.stream_window_bytes = 1000});
  std::vector<int> received;
  const StreamReceiver<int> whole = client.call(2000, patience);
  for (const int number : whole) received.push_back(number);
  EXPECT_EQ(received, numbers(0, 2000));
  EXPECT_EQ(whole.reply_headers().key, "done");

  const StreamReceiver<int> broken = client.call(3, patience);
  for (const int number : numbers(0, 3)) EXPECT_EQ(broken.receive().value(), number);
  const Error error = broken.receive().error();
  EXPECT_EQ(error.code(), Errc::failed) << "`closed` would say that the stream was whole";
  EXPECT_EQ(error.message(), "the database has gone");
}

TEST(Streams, KeepTheOrderOfItemsThatShareABatchAndThoseThatDoNot) {
  Ends ends;
  const auto item_at = [](std::size_t index) {
    return std::string(index % 100 == 99 ? 5000 : index % 7 * 300, static_cast<char>(index));
  };
  const Server server = ends.server.serve<int, Streamed<std::string>>(
      "lines", ends.pool, [&](int /*request*/, const StreamSender<std::string>& out) {
        for (std::size_t index = 0; index < 3000; ++index) out.send(item_at(index)).or_throw();
      });
  std::size_t count = 0;
  for (const std::string& item :
       ends.caller.client<int, Streamed<std::string>>("lines").call(0, patience)) {
    ASSERT_EQ(item, item_at(count++));
  }
  EXPECT_EQ(count, 3000U);
}

TEST(Streams, BringACallersItemsToOneReply) {
  Ends ends;
  const auto client = ends.caller.client<Numbers, int>("sum");
  const auto empty = client.open(patience);
  empty.requests.close();
  const Server server = ends.server.serve<Numbers, int>("sum", ends.pool,
                                                        [](const StreamReceiver<int>& in) {
                                                          int sum = 0;
                                                          for (const int number : in) sum += number;
                                                          return sum;
                                                        },
                                                        {.stream_window_bytes = 1});
  EXPECT_EQ(empty.reply.get(), 0);
  const auto [requests, reply] = client.open(patience);
  for (const int number : numbers(0, 100)) ASSERT_TRUE(succeeded(requests.send(number)));
  requests.close();
  EXPECT_EQ(requests.send(1).code(), Errc::closed);
  EXPECT_EQ(reply.get(), 4950);
}

TEST(Streams, RunBothWaysInACoroutine) {
  Ends ends;
  const Server server = ends.server.serve<Numbers, Numbers>(
      "negate", ends.pool, [](StreamReceiver<int> in, StreamSender<int> out) -> Task<> {
        for (;;) {
          const Result<int> number = co_await in.receive_async();
          if (!number) co_return;
          const Status sent = co_await out.send_async(-*number);
          sent.or_throw();
        }
      });
  const auto [requests, replies] = ends.caller.client<Numbers, Numbers>("negate").open(patience);
  for (const int number : numbers(0, 50)) {
    ASSERT_TRUE(succeeded(requests.send(number)));
    ASSERT_EQ(replies.receive().value(), -number);
  }
  requests.close();
  EXPECT_EQ(replies.receive().code(), Errc::closed);
}

TEST(Streams, LoseNothingToADroppedReceive) {
  Ends ends;
  const auto calls = ends.server.accept<int, Numbers>("count");
  const auto client = ends.caller.client<int, Numbers>("count");
  static_cast<void>(calls.receive_async());  // while it waits
  const StreamReceiver<int> in = client.call(7, patience);
  static_cast<void>(in.receive_async());
  while (calls.stats().pending == 0) catch_up(ends.caller);
  static_cast<void>(calls.receive_async());  // with the call
  const auto call = calls.receive_async(patience).get();
  EXPECT_EQ(call.request(), 7);

  for (const int number : numbers(0, 3)) ASSERT_TRUE(succeeded(call.replies().send(number)));
  call.replies().close();
  catch_up(ends.caller);
  for (const int number : numbers(0, 3)) {
    static_cast<void>(in.receive_async());
    EXPECT_EQ(in.receive_async(patience).get(), number);
  }
  EXPECT_EQ(in.receive(patience).code(), Errc::closed);
}

TEST(Streams, BoundTheSendsThatWait) {
  Ends ends;
  const auto calls = ends.server.accept<Streamed<std::string>, int>("lines");
  const auto opened = ends.caller.client<Streamed<std::string>, int>("lines").open(patience);
  const std::string line(std::size_t{1} << 20, 'x');
  for (int sent = 0; sent < 16; ++sent) EXPECT_FALSE(opened.requests.send_async(line).ready());
  EXPECT_EQ(opened.requests.send_async(line).result().code(), Errc::overloaded);
}

TEST(Streams, HoldASenderToTheWindowAndStallNoOtherCall) {
  Ends ends;
  const auto calls = ends.server.accept<int, Numbers>("count");
  const auto client = ends.caller.client<int, Numbers>("count", {.stream_window_bytes = 680});
  const StreamReceiver<int> stalled = client.call(0, patience);
  const StreamSender<int> out = calls.receive(patience)->replies();
  for (const int number : numbers(0, 10)) ASSERT_TRUE(succeeded(out.send(number, 0s)));
  EXPECT_EQ(out.send(10, 0s).code(), Errc::timed_out) << "ten items of 4 + 64 bytes fill it";

  const StreamReceiver<int> other = client.call(0, patience);
  calls.receive(patience)->replies().close();
  EXPECT_EQ(other.receive().code(), Errc::closed);

  for (const int number : numbers(0, 5)) ASSERT_EQ(stalled.receive().value(), number);
  EXPECT_TRUE(succeeded(out.send(10, patience)));
}

TEST(Streams, AreCancelledWhenACallerDropsAnEndInUse) {
  Ends ends;
  const auto calls = ends.server.accept<Numbers, Numbers>("talk");
  const auto client = ends.caller.client<Numbers, Numbers>("talk");
  for (const bool drops_sender : {true, false}) {
    std::optional opened{client.open(patience)};
    const auto call = calls.receive(patience).value();
    std::optional sender{opened->requests};
    std::optional receiver{opened->reply};
    opened.reset();
    ASSERT_TRUE(succeeded(sender->send(1)));
    EXPECT_EQ(call.requests().receive(patience).value(), 1);
    drops_sender ? sender.reset() : receiver.reset();
    EXPECT_EQ(call.requests().receive(patience).code(), Errc::cancelled);
    EXPECT_EQ(call.replies().send(1).code(), Errc::cancelled);
  }
}

TEST(Streams, WakeASelectWhenTheirDeadlinePasses) {
  Bus bus;
  const StreamReceiver<int> replies = bus.client<int, Numbers>("absent").call(0, 5ms);
  Errc outcome = Errc::ok;
  select(on_receive(replies, [&](const Result<int>& item) { outcome = item.code(); }),
         after(patience, [] {}));
  EXPECT_EQ(outcome, Errc::timed_out);
  EXPECT_TRUE(replies.ended());
}

}  // namespace
}  // namespace towpath::test
