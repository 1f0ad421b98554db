// Cancels, deadlines, losses and closing.
#include <atomic>
#include <mutex>
#include <thread>

#include "calls/support.hpp"

namespace towpath::test {
namespace {

int unchanged(int number) { return number; }

TEST(Stopping, ACancelReachesTheTokenAndTheCallbackUnlessThatWasCleared) {
  Ends ends;
  const auto calls = ends.server.accept<int, int>("ask");
  const auto client = ends.caller.client<int, int>("ask");
  const std::stop_source stop;
  const Future<int> cleared = client.call(1, stop.get_token());
  const Future<int> told = client.call(2);
  const auto first = calls.receive(patience).value();
  const auto second = calls.receive(patience).value();
  const Channel<int> callbacks{3};
  first.on_cancel([&] { callbacks.send(1).or_throw(); });
  second.on_cancel([&] { callbacks.send(2).or_throw(); });
  first.clear_on_cancel();

  stop.request_stop();
  told.cancel();
  EXPECT_EQ(cleared.result().code(), Errc::cancelled);
  EXPECT_EQ(callbacks.receive(patience).value(), 2);
  EXPECT_TRUE(first.stop_token().stop_requested());
  EXPECT_EQ(second.respond(0).code(), Errc::cancelled);
  first.on_cancel([&] { callbacks.send(3).or_throw(); });
  EXPECT_EQ(callbacks.receive(0s).value(), 3) << "a late callback runs at once";
}

TEST(Stopping, ClearingWaitsForARunningCallbackAndAnsweringDoesNot) {
  Ends ends;
  const auto calls = ends.server.accept<int, int>("ask");
  const Future<int> reply = ends.caller.client<int, int>("ask").call(1);
  const auto call = calls.receive(patience).value();
  const Gate gate;
  bool has_returned = false;
  call.on_cancel([&] {
    gate.pass();
    has_returned = true;
  });
  reply.cancel();
  gate.await_arrival();
  EXPECT_EQ(call.respond(0).code(), Errc::cancelled);
  const Future<bool> cleared = ends.pool.submit([&] {
    call.clear_on_cancel();
    return has_returned;
  });
  catch_up(ends.caller);
  gate.open();
  EXPECT_TRUE(cleared.get());
}

TEST(Stopping, CancelReplyAndDeadlineRaceToOneOutcomeEach) {
  constexpr int count = 10'000;
  Ends ends;
  std::mutex mutex;
  std::vector<std::atomic<int>> runs(count);
  const Server server =
      ends.server.serve<int, int>("race", ends.pool, [&](int number, const CallContext& context) {
        ++runs[static_cast<std::size_t>(number)];
        context.on_cancel([&] { const std::lock_guard lock{mutex}; });
        context.clear_on_cancel();
        return number;
      });
  const auto client = ends.caller.client<int, int>("race");
  ASSERT_EQ(client.wait_for_server(patience).code(), Errc::ok);
  for (int first = 0; first < count; first += 50) {
    std::vector<Future<int>> replies;
    for (const int number : numbers(first, first + 50)) {
      replies.push_back(client.call(number, std::chrono::microseconds{number % 40 * 100}));
    }
    for (const int number : numbers(first, first + 50)) {
      const Future<int>& reply = replies[static_cast<std::size_t>(number - first)];
      if (number % 3 == 0) {
        const std::lock_guard lock{mutex};
        reply.cancel();
      }
      ASSERT_TRUE(succeeded(reply.wait(patience)));
      const Result<int> outcome = reply.result();
      ASSERT_TRUE(outcome ? *outcome == number
                          : outcome.code() == Errc::timed_out ||
                                (outcome.code() == Errc::cancelled && number % 3 == 0));
    }
  }
  ASSERT_TRUE(succeeded(server.close(patience)));
  EXPECT_TRUE(std::ranges::all_of(runs, [](const auto& times) { return times <= 1; }));
}

TEST(Stopping, CallsThatExpireWithTheServerDownNeverRun) {
  Ends ends;
  const auto client = ends.caller.client<int, int>("late");
  std::vector<Future<int>> replies;
  for (const int number : numbers(0, 100)) replies.push_back(client.call(number, 5ms));
  for (const Future<int>& reply : replies) {
    ASSERT_EQ(reply.result().code(), Errc::timed_out);
    ASSERT_TRUE(says(reply.result().error(), "no server offered the method late"));
  }
  const auto calls = ends.server.accept<int, int>("late");
  const Future<int> probe = client.call(-1, patience);
  EXPECT_EQ(calls.receive(patience)->request(), -1);
}

TEST(Stopping, ACallThatExpiresInTheQueueNeverStarts) {
  Ends ends;
  const Gate gate;
  std::vector<int> ran;
  const Server server = ends.server.serve<int, int>("work", ends.pool,
                                                    [&](int number) {
                                                      ran.push_back(number);
                                                      gate.pass();
                                                      return number;
                                                    },
                                                    {.concurrency = 1});
  const auto client = ends.caller.client<int, int>("work");
  const Future<int> first = client.call(1, patience);
  gate.await_arrival();
  EXPECT_EQ(client.call(2, 20ms).result().code(), Errc::timed_out);
  catch_up(ends.caller);
  gate.open();
  EXPECT_EQ(client.call(3, patience).get(), 3);
  EXPECT_EQ(ran, (std::vector{1, 3}));
}

TEST(Stopping, ANestedCallInheritsTheDeadlineAndTheCancel) {
  Ends ends;
  const auto inner = ends.caller.accept<int, int>("inner");
  const auto nested = ends.server.client<int, int>("inner");
  const Server outer =
      ends.server.serve<int, int>("outer", ends.pool, [&](int number, const CallContext& context) {
        return nested.call(number, context.remaining()).get();
      });
  const Future<int> reply = ends.caller.client<int, int>("outer").call(1, patience);
  const auto call = inner.receive(patience).value();
  EXPECT_LE(call.deadline(), Clock::now() + patience);
  reply.cancel();
  EXPECT_TRUE(succeeded(await_stop(call.stop_token())));
}

TEST(Stopping, TheLongestTimeoutNeverFires) {
  Ends ends;
  const auto calls = ends.server.accept<int, int>("ask");
  const Future<int> reply = ends.caller.client<int, int>("ask").call(1, Duration::max());
  const auto call = calls.receive(patience).value();
  EXPECT_EQ(call.deadline(), Time::max());
  EXPECT_TRUE(succeeded(call.respond(2)));
  EXPECT_EQ(reply.get(), 2);
}

TEST(Stopping, EachEndLearnsThatTheOtherHasGone) {
  Ends ends;
  const auto calls = ends.server.accept<int, int>("ask");
  const Future<int> reply = ends.caller.client<int, int>("ask").call(1);
  const auto call = calls.receive(patience).value();
  ASSERT_TRUE(succeeded(ends.caller.disconnect(ends.address, patience)));
  EXPECT_EQ(reply.result(patience).code(), Errc::peer_lost);
  EXPECT_TRUE(succeeded(await_stop(call.stop_token())));
}

TEST(Stopping, ClosingTheCallersBusCancelsCallsInFlightAndRefusesLaterOnes) {
  Ends ends;
  const Gate gate;
  const Server server = ends.server.serve<int, int>("work", ends.pool, [&](int number) {
    gate.pass();
    return number;
  });
  const auto client = ends.caller.client<int, int>("work");
  const Future<int> in_flight = client.call(1, patience);
  gate.await_arrival();
  EXPECT_TRUE(succeeded(ends.caller.close(patience)));
  EXPECT_EQ(in_flight.result().code(), Errc::cancelled);
  EXPECT_EQ(client.call(2, patience).result().code(), Errc::closed);
  gate.open();
}

TEST(Stopping, AClosingServerFinishesWhatItTookAndNewCallsGoElsewhere) {
  Ends ends;
  const Gate gate;
  const Server closing = ends.server.serve<int, int>("work", ends.pool,
                                                     [&](int number) {
                                                       gate.pass();
                                                       return -number;
                                                     },
                                                     {.concurrency = 1});
  const auto client = ends.caller.client<int, int>("work");
  const std::array taken{client.call(1, patience), client.call(2, patience)};
  gate.await_arrival();
  catch_up(ends.caller);
  const Future<void> closed = closing.close_async();
  const Future<int> later = client.call(3, patience);
  const Server other = ends.caller.serve<int, int>("work", ends.pool, unchanged);
  EXPECT_EQ(later.get(), 3);
  EXPECT_FALSE(closed.ready());
  gate.open();
  EXPECT_EQ(taken[0].get() + taken[1].get(), -3);
  EXPECT_TRUE(succeeded(closed.result(patience)));
}

TEST(Stopping, ReplacingServersUnderLoadLosesAndRepeatsNothing) {
  const ThreadPool pool{2};
  Bus caller;
  const std::string address = caller.listen("tcp://127.0.0.1:0");
  const auto client = caller.client<int, int>("work");
  std::atomic<std::size_t> runs = 0;
  std::vector<Future<int>> replies;
  for (int life = 0; life <= 10; ++life) {
    Bus bus;
    const Server server = bus.serve<int, int>("work", pool, [&](int number) {
      ++runs;
      return number;
    });
    bus.connect(address);
    ASSERT_EQ(client.call(0, patience).get(), 0);
    for (const int number : numbers(0, life < 10 ? 200 : 0)) {
      replies.push_back(client.call(number, patience));
    }
    if (life < 10) continue;
    for (const Future<int>& reply : replies) ASSERT_TRUE(succeeded(reply.result().status()));
  }
  EXPECT_EQ(runs, replies.size() + 11);
}

TEST(Stopping, ShuttingDownTwiceUnderLoadResolvesEveryFuture) {
  Ends ends;
  const auto silent = ends.server.accept<int, int>("silent");
  const Server server = ends.server.serve<int, int>("work", ends.pool, unchanged);
  const Future<int> unanswered = ends.caller.client<int, int>("silent").call(0);
  const auto held = silent.receive(patience).value();

  const auto client = ends.caller.client<int, int>("work");
  const Channel<bool> busy{8};
  std::vector<std::jthread> threads;
  threads.reserve(8);
  while (threads.size() < 8) {
    threads.emplace_back([&] {
      for (int count = 0;; ++count) {
        const Future<int> reply = client.call(count);
        ASSERT_TRUE(succeeded(reply.wait(patience)));
        if (count == 20) busy.send(true).or_throw();
        if (reply.result().code() == Errc::closed) return;
      }
    });
  }
  for (int thread = 0; thread < 8; ++thread) busy.receive(patience).or_throw();
  EXPECT_EQ(ends.server.close(10ms).code(), Errc::timed_out);
  EXPECT_EQ(unanswered.result(patience).code(), Errc::peer_lost);
  EXPECT_TRUE(succeeded(ends.caller.close(patience)));
  EXPECT_TRUE(succeeded(ends.caller.close(patience)));
  EXPECT_EQ(held.respond(0).code(), Errc::cancelled);
}

TEST(Stopping, AServerMayBeDestroyedByItsOwnHandler) {
  for (const bool run_inline : {false, true}) {
    Ends ends;
    const Channel<Server> handle{1};
    const auto drop_server = [&](int number) { return handle.receive(0s) ? number : 0; };
    handle
        .send(
            ends.server.serve<int, int>("last", ends.pool, drop_server, {.run_inline = run_inline}))
        .or_throw();
    EXPECT_EQ((ends.caller.client<int, int>("last").call(7, patience).get()), 7);
  }
}

TEST(Stopping, ADestructorStopsAHandlerThatOutlastsTheLinger) {
  Ends ends{{.linger = 10ms}};
  const Channel<bool> started{1};
  std::optional<Server> server =
      ends.server.serve<int, int>("wait", ends.pool, [&](int, const CallContext& context) {
        started.send(true).or_throw();
        return await_stop(context.stop_token()) ? 1 : 0;
      });
  const Future<int> reply = ends.caller.client<int, int>("wait").call(0);
  started.receive(patience).or_throw();
  server.reset();
  EXPECT_EQ(reply.get(patience), 1);
}

TEST(Stopping, CallsGoElsewhereWhenAServersPoolHasShutDown) {
  Ends ends;
  ThreadPool gone{1};
  const Server idle = ends.server.serve<int, int>("work", gone, unchanged);
  ASSERT_TRUE(succeeded(gone.shutdown()));
  const auto client = ends.caller.client<int, int>("work");
  ASSERT_EQ(client.wait_for_server(patience).code(), Errc::ok);
  const Future<int> reply = client.call(5, patience);
  const Server other = ends.caller.serve<int, int>("work", ends.pool, unchanged);
  EXPECT_EQ(reply.get(), 5);
}

}  // namespace
}  // namespace towpath::test
