#include "relay/support.hpp"

namespace towpath::test {
namespace {

using RelayedCalls = Relayed;

TEST_F(RelayedCalls, BringTheirHeadersDeadlineReplyAndError) {
  Bus serving = join("server");
  const Server server =
      serving.serve<int, int>("halve", pool, [](int n, const CallContext& context) {
        if (n % 2 != 0) throw Exception{Errc::invalid_argument, "it is odd"};
        EXPECT_LE(context.deadline(), Clock::now() + patience);
        context.set_reply_headers(context.headers()).or_throw();
        return n / 2;
      });
  Bus calling = join("caller");
  const auto client = calling.client<int, int>("halve");
  std::vector<Future<int>> replies;
  for (const int n : numbers(0, 1000)) replies.push_back(client.call(2 * n, patience));
  for (const int n : numbers(0, 1000)) ASSERT_EQ(replies[static_cast<std::size_t>(n)].get(), n);
  const Result<int> odd = client.call(1, patience).result();
  EXPECT_EQ(odd.code(), Errc::invalid_argument);
  EXPECT_TRUE(says(odd.error().message(), "it is odd"));
  EXPECT_EQ(client.call_with_info(2, Headers{.key = "k"}, patience).get().headers.key, "k");
  EXPECT_EQ((calling.client<std::string, int>("halve").call("2", patience).result().code()),
            Errc::type_mismatch);
}

TEST_F(RelayedCalls, StreamBothWaysWithinTheirWindows) {
  using Numbers = Streamed<int>;
  Bus serving = join("server");
  const auto echo = [](const StreamReceiver<int>& in, const StreamSender<int>& out) {
    while (const Result<int> number = in.receive(patience)) out.send(*number).or_throw();
  };
  const Server server =
      serving.serve<Numbers, Numbers>("echo", pool, echo, {.stream_window_bytes = 500});
  Bus calling = join("caller");
  const auto opened =
      calling.client<Numbers, Numbers>("echo", {.stream_window_bytes = 500}).open(patience);
  const std::jthread sender{[&] {
    for (const int number : numbers(0, 500)) opened.requests.send(number, patience).or_throw();
    opened.requests.close();
  }};
  for (const int number : numbers(0, 500))
    ASSERT_EQ(opened.reply.receive(patience).value(), number);
  EXPECT_EQ(opened.reply.receive(patience).code(), Errc::closed);
}

TEST_F(RelayedCalls, StopAtTheServerWhenTheirCallerCancelsOrGoes) {
  Bus serving = join("server");
  const auto calls = serving.accept<int, int>("wait");
  Bus calling = join("caller");
  const auto client = calling.client<int, int>("wait");
  for (const bool goes : {false, true}) {
    Future<int> reply = client.call(1, patience);
    const auto call = calls.receive(patience).value();
    const Channel<int> stopped{1};
    call.on_cancel([stopped] { stopped.send(1).or_throw(); });
    goes ? static_cast<void>(calling.close(0s)) : static_cast<void>(reply.cancel());
    EXPECT_TRUE(stopped.receive(patience).has_value());
  }
}

TEST_F(RelayedCalls, GoToAnotherServerWhenOneIsLost) {
  Relay far{{.bus = quiet("far relay")}};
  far.connect(address);
  Bus doomed{quiet("doomed")};
  doomed.connect(far.listen("tcp://127.0.0.1:0"));
  const auto calls = doomed.accept<int, int>("double");
  Bus calling = join("caller");
  auto once = calling.client<int, int>("double").call(1, patience);
  auto again = calling.client<int, int>("double", {.attempts = 2}).call(2, patience);
  const auto first = calls.receive(patience).value();
  const auto second = calls.receive(patience).value();

  Bus serving = join("server");
  const Server server = serving.serve<int, int>("double", pool, [](int n) { return 2 * n; });
  EXPECT_TRUE(succeeded(far.close(patience)));
  EXPECT_EQ(once.result().code(), Errc::peer_lost);
  EXPECT_EQ(again.get(), 4);
}

TEST_F(RelayedCalls, AreAllAnsweredWhileServersComeAndGo) {
  Bus calling = join("caller");
  const auto client = calling.client<int, int>("double");
  Bus serving = join("server");
  const auto serve = [&] {
    return serving.serve<int, int>("double", pool, [](int n) { return 2 * n; });
  };
  std::vector<Future<int>> replies;
  Server server = serve();
  ASSERT_EQ(client.call(0, patience).get(), 0);
  for (const int n : numbers(0, 2000)) {
    replies.push_back(client.call(n, patience));
    if (n % 100 == 0) std::exchange(server, serve()).close(patience).or_throw();
  }
  for (const int n : numbers(0, 2000)) ASSERT_EQ(replies[static_cast<std::size_t>(n)].get(), 2 * n);
}

TEST_F(RelayedCalls, FailAloneWhenTooLargeForTheOtherEnd) {
  BusOptions small = quiet("small");
  small.max_message_bytes = 1000;
  Bus serving = join(small);
  const Server server = serving.serve<std::string, int>(
      "size", pool, [](const std::string& text) { return static_cast<int>(text.size()); });
  Bus calling = join("caller");
  const auto client = calling.client<std::string, int>("size");
  EXPECT_TRUE(says(client.call(std::string(2000, 'x'), patience).result().error().message(),
                   "over the limit of 1000"));
  EXPECT_EQ(client.call("abc", patience).result().value(), 3);

  const Server filler = calling.serve<int, std::string>(
      "fill", pool, [](int size) { return std::string(static_cast<std::size_t>(size), 'x'); });
  const auto fill = serving.client<int, std::string>("fill");
  EXPECT_EQ(fill.call(2000, patience).result().code(), Errc::limit_exceeded);
  EXPECT_EQ(fill.call(2, patience).result().value(), "xx");
}

}  // namespace
}  // namespace towpath::test
