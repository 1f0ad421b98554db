#include "calls/support.hpp"

namespace towpath::test {
namespace {

int doubled(int number) { return 2 * number; }

TEST(Calls, GiveEachOfManyInFlightItsOwnReply) {
  for (const bool run_inline : {false, true}) {
    Ends ends;
    const Server server =
        ends.server.serve<int, int>("double", ends.pool, doubled, {.run_inline = run_inline});
    const auto client = ends.caller.client<int, int>("double");
    std::vector<Future<int>> replies;
    for (const int number : numbers(0, 3000)) replies.push_back(client.call(number, patience));
    for (const int number : numbers(0, 3000)) {
      ASSERT_EQ(replies[static_cast<std::size_t>(number)].get(), 2 * number);
    }
    const MethodStats stats = ends.server.stats().methods.at(0);
    EXPECT_EQ(stats.name, "double");
    EXPECT_EQ(stats.answered, 3000U);
    EXPECT_EQ(stats.failed + stats.pending, 0U);
  }
}

TEST(Calls, WorkWithinOneBusAndOutliveTheirClient) {
  const ThreadPool pool{1};
  Bus bus;
  const Future<int> reply = bus.client<int, int>("double").call(4, Duration::max());
  const Server server = bus.serve<int, int>("double", pool, doubled);
  EXPECT_EQ(reply.get(patience), 8);
}

TEST(Calls, CarryPayloadsOfEverySizeUpToTheLimit) {
  constexpr std::size_t limit = 3 << 20;
  Ends ends{{.max_message_bytes = limit}};
  const Server server = ends.server.serve<std::string, std::string>(
      "echo", ends.pool,
      [](std::string text) { return text == "grow" ? std::string(limit + 1, 'x') : text; });
  const auto client = ends.caller.client<std::string, std::string>("echo");
  for (const std::size_t size : std::vector<std::size_t>{0, 104, 105, 9000, 70000, limit}) {
    const std::string text(size, 'a');
    EXPECT_TRUE(client.call(text, patience).get() == text) << size;
  }
  EXPECT_EQ(client.call(std::string(limit + 1, 'a')).result().code(), Errc::limit_exceeded);
  EXPECT_EQ(client.call("grow", patience).result().code(), Errc::limit_exceeded);
}

TEST(Calls, CarryErrorsWithCodeMessageAndDetails) {
  Ends ends;
  const Server server = ends.server.serve<int, int>("fail", ends.pool, [](int how) -> Result<int> {
    if (how == 0) throw std::runtime_error{"it broke"};
    if (how == 1) return Error{Errc::not_found, "no such lock", {{"lock", "7"}}};
    return Errc::overloaded;
  });
  const auto client = ends.caller.client<int, int>("fail", {.attempts = 3});
  const Error thrown = client.call(0, patience).result().error();
  EXPECT_EQ(thrown.code(), Errc::failed);
  EXPECT_EQ(thrown.message(), "it broke");
  const Error returned = client.call(1, patience).result().error();
  EXPECT_EQ(returned.code(), Errc::not_found);
  EXPECT_EQ(returned.message(), "no such lock");
  EXPECT_EQ(returned.details(), (Error::Details{{"lock", "7"}}));
  const Error shed = client.call(2, patience).result().error();
  EXPECT_EQ(shed.code(), Errc::failed) << "this call did run";
  EXPECT_EQ(shed.detail("code"), "overloaded");
  EXPECT_EQ(server.stats().failed, 3U) << "a handler's error is not retried";
}

TEST(Calls, CarryHeadersBothWaysAndTheServersTimes) {
  Ends ends{{.name = "keeper"}, {.name = "boat"}};
  const auto calls = ends.server.accept<int, int>("ask");
  const Headers sent{.traceparent = "00-ab-cd-01", .user = {{"a", "1"}, {"a", "2"}}};
  const Time before = Clock::now();
  const auto reply = ends.caller.client<int, int>("ask").call_with_info(1, sent, patience);

  const auto call = calls.receive(patience).value();
  const Time started = Clock::now();
  EXPECT_EQ(call.headers(), sent);
  EXPECT_EQ(call.peer(), "boat");
  EXPECT_GE(call.deadline(), before + patience);
  EXPECT_LE(call.deadline(), started + patience);
  EXPECT_TRUE(succeeded(call.set_reply_headers({.user = {{"b", "3"}}})));
  const Duration held = Clock::now() - started;
  EXPECT_TRUE(succeeded(call.respond(5)));
  EXPECT_EQ(call.respond(6).code(), Errc::closed);

  const Response<int> response = reply.get();
  EXPECT_EQ(response.value, 5);
  EXPECT_EQ(response.headers, (Headers{.user = {{"b", "3"}}}));
  EXPECT_EQ(response.server, "keeper");
  EXPECT_GT(response.queue_time, 0s);
  EXPECT_GE(response.run_time, held);
  EXPECT_LE(response.queue_time + response.run_time, Clock::now() - before);
}

TEST(Calls, FailWhenTheLastHolderDropsThem) {
  Ends ends;
  const auto calls = ends.server.accept<int, int>("ask");
  const auto client = ends.caller.client<int, int>("ask");
  const Future<int> kept = client.call(1, patience);
  const Future<int> dropped = client.call(2, patience);
  std::optional<Call<int, int>> copy;
  select(on_receive(calls, [&](const Result<Call<int, int>>& call) { copy = *call; }));
  EXPECT_EQ(calls.receive_async(patience).get().request(), 2);
  EXPECT_EQ(dropped.result().code(), Errc::abandoned);
  EXPECT_TRUE(succeeded(copy->fail(Errc::rejected)));
  EXPECT_EQ(kept.result().code(), Errc::rejected);
}

TEST(Calls, RunCoroutinesThatMakeNestedCalls) {
  Ends ends;
  const Server inner = ends.caller.serve<int, int>("double", ends.pool, doubled);
  const auto doubler = ends.server.client<int, int>("double");
  const Server outer = ends.server.serve<int, int>(
      "more", ends.pool, [&](const int& number, const CallContext& context) -> Task<int> {
        Future<int> twice = doubler.call(number, context.remaining());
        const Result<int> result = co_await twice;
        co_return *result + number;
      });
  EXPECT_EQ((ends.caller.client<int, int>("more").call(5, patience).get()), 15);
}

TEST(Calls, RefuseMismatchedTypesAtBothEnds) {
  const Events at_server;
  const Events at_caller;
  Ends ends{at_server.attach(), at_caller.attach()};
  const Server server = ends.server.serve<int, int>("double", ends.pool, doubled);
  const auto client = ends.caller.client<int, std::string>("double");
  const Error error = client.call(1, patience).result().error();
  EXPECT_EQ(error.code(), Errc::type_mismatch);
  EXPECT_TRUE(says(error, "for replies, the writer sends i32 and the reader expects string"));
  EXPECT_EQ(client.wait_for_server(patience).code(), Errc::type_mismatch);
  EXPECT_EQ(at_server.next(Event::Kind::type_mismatch).topic, "double");
  EXPECT_EQ(at_caller.next(Event::Kind::type_mismatch).topic, "double");

  const auto streaming = ends.caller.client<int, Streamed<int>>("double");
  EXPECT_EQ(streaming.call(1, patience).receive().code(), Errc::type_mismatch);
  EXPECT_EQ(server.stats().answered + server.stats().failed, 0U);
}

TEST(Calls, LetAToolLearnTheTypesAndSendBytes) {
  Ends ends;
  const Server server = ends.server.serve<int, std::string>(
      "spell", ends.pool, [](int number) { return std::to_string(number); });
  const auto tool =
      ends.caller.client<SharedBytes, SharedBytes>("spell", codecs::raw(), codecs::raw());
  EXPECT_EQ(tool.wait_for_server(patience).value(),
            (MethodType{wire_type(codecs::i32), wire_type(codecs::string)}));
  const SharedBytes request{encode(codecs::i32, 42).value()};
  EXPECT_EQ(as_text(tool.call(request, patience).get()), "42");
  const Error error = tool.call(request.slice(1), patience).result().error();
  EXPECT_EQ(error.code(), Errc::truncated);
  EXPECT_TRUE(says(error, "could not decode the request"));
}

TEST(Calls, AreBoundedAtBothEnds) {
  Ends ends;
  const auto calls = ends.server.accept<int, int>("ask", {.max_calls = 2});
  const auto narrow = ends.caller.client<int, int>("ask", {.max_calls = 1});
  const Future<int> first = narrow.call(1, patience);
  EXPECT_TRUE(says(narrow.call(2, patience).result().error(), "ClientOptions::max_calls"));

  const auto wide = ends.caller.client<int, int>("ask");
  const Future<int> second = wide.call(2, patience);
  const std::array held{calls.receive(patience).value(), calls.receive(patience).value()};
  const Error refused = wide.call(3, patience).result().error();
  EXPECT_EQ(refused.code(), Errc::overloaded);
  EXPECT_TRUE(says(refused, "ServerOptions::max_calls"));

  const Future<int> retried =
      ends.caller.client<int, int>("ask", {.attempts = 10000, .retry_delay = 1ms}).call(4);
  catch_up(ends.caller);
  EXPECT_GE(calls.stats().failed, 2U);
  for (const auto& call : held) EXPECT_TRUE(succeeded(call.respond(0)));
  EXPECT_TRUE(succeeded(calls.receive(patience)->respond(9)));
  EXPECT_EQ(retried.get(), 9);
}

TEST(Calls, NeverClaimNotToHaveRunOnceAnAttemptMayHave) {
  for (const bool is_misfit : {false, true}) {
    Ends ends;
    const auto lost = ends.server.accept<int, int>("ask");
    const auto client = ends.caller.client<int, int>("ask", {.attempts = 2, .retry_delay = 0s});
    const Future<int> reply = client.call(1, patience);
    const auto first_attempt = lost.receive(patience).value();

    Bus other;
    const auto misfit = other.accept<std::string, int>(is_misfit ? "ask" : "other");
    const auto full = other.accept<int, int>(is_misfit ? "full" : "ask", {.max_calls = 1});
    const Future<int> filler = other.client<int, int>(is_misfit ? "full" : "ask").call(2);
    const auto held = full.receive(patience).value();
    ends.caller.connect(other.listen("tcp://127.0.0.1:0"));
    ends.caller.wait_for_peers(2, patience).or_throw();
    ends.caller.disconnect(ends.address, patience).or_throw();

    const Error error = reply.result().error();
    EXPECT_EQ(error.code(), Errc::peer_lost);
    EXPECT_TRUE(says(error, is_misfit ? "cannot call ask" : "no room"));
  }
}

TEST(Calls, GoToTheLeastLoadedServer) {
  Ends ends;
  Bus other;
  ends.caller.connect(other.listen("tcp://127.0.0.1:0"));
  const auto slow = ends.server.accept<int, int>("work");
  const auto client = ends.caller.client<int, int>("work");
  const Future<int> stuck = client.call(0, patience);
  const auto held = slow.receive(patience).value();

  const Server quick = other.serve<int, int>("work", ends.pool, doubled);
  ASSERT_TRUE(succeeded(ends.caller.wait_for_peers(2, patience)));
  catch_up(ends.caller);
  for (const int number : numbers(1, 20))
    ASSERT_EQ(client.call(number, patience).get(), 2 * number);
  EXPECT_EQ(slow.stats().pending, 1U);
}

TEST(Calls, DoNotWaitBehindASlowOneThatFollowsQuickOnes) {
  Ends ends;
  const Gate gate;
  const Server server = ends.server.serve<int, int>("work", ends.pool, [&](int number) {
    if (number == 500) gate.pass();
    return number;
  });
  const auto client = ends.caller.client<int, int>("work");
  std::vector<Future<int>> replies;
  for (const int number : numbers(0, 1000)) replies.push_back(client.call(number, patience));
  const Future<int> slow = std::exchange(replies[500], client.call(0, patience));
  for (const Future<int>& reply : replies) EXPECT_TRUE(succeeded(reply.result().status()));
  gate.open();
  EXPECT_EQ(slow.get(), 500);
}

TEST(Calls, RefuseBadSetUp) {
  Bus bus;
  EXPECT_THROW(static_cast<void>(bus.client<int, int>("two words")), Exception);
  EXPECT_THROW(static_cast<void>(bus.client<int, int>("a", {.attempts = 0})), Exception);
  EXPECT_THROW(static_cast<void>(bus.accept<int, int>("a", {.max_calls = 0})), Exception);
  EXPECT_THROW(static_cast<void>(bus.accept<int, int>("a", {.run_inline = true})), Exception);
}

}  // namespace
}  // namespace towpath::test
