#include <functional>

#include "calls/support.hpp"

namespace towpath::test {
namespace {

/// Outputs are text, so that a sum shows the order of the ranks and the round of each part.
struct Crew {
  explicit Crew(std::size_t workers)
      : rounds{std::in_place, ends.server, "job", RoundsOptions{workers}} {}

  Future<void> join(std::size_t rank, std::function<void(int)> before = [](int) {}) {
    return join_on(ends.caller, rank, std::move(before));
  }
  Future<void> join_on(Bus& bus, std::size_t rank, std::function<void(int)> before) {
    return join_rounds<int, std::string>(bus, "job", rank, pool, [rank, before](int input) {
      before(input);
      return static_cast<char>('a' + rank) + std::to_string(input);
    });
  }
  Future<std::string> run(int input, const Wait& wait = patience) {
    return rounds->run(input, std::plus{}, wait);
  }

  ThreadPool pool{5};
  Ends ends;
  std::optional<Rounds<int, std::string>> rounds;
};

TEST(Rounds, EndOnTheLastOutputAndReduceInRankOrder) {
  Crew crew{5};
  const Gate gate;
  const Future<std::string> first = crew.run(1, 1h);
  const Future<std::string> second = crew.run(2, 1h);
  std::vector workers{crew.join(4), crew.join(3), crew.join(2), crew.join(1),
                      crew.join(0, [&](int) { gate.pass(); })};
  gate.await_arrival();
  EXPECT_FALSE(first.ready());
  gate.open();
  EXPECT_EQ(first.get(patience), "a1b1c1d1e1");
  EXPECT_EQ(second.get(patience), "a2b2c2d2e2");
  EXPECT_EQ(crew.rounds->gather(3).get(patience).at(4), "e3");

  EXPECT_TRUE(succeeded(crew.rounds->stop(patience)));
  workers.push_back(crew.join(2));
  for (const Future<void>& worker : workers) EXPECT_TRUE(succeeded(worker.result(patience)));
  EXPECT_EQ(crew.run(4).result().code(), Errc::closed);
}

TEST(Rounds, StopStandsWhateverEndsItsAsynchronousWait) {
  Crew crew{1};
  const Gate gate;
  const Future<void> worker = crew.join(0, [&](int) { gate.pass(); });
  const Future<std::string> round = crew.run(1);
  gate.await_arrival();
  const Future<void> cancelled = crew.rounds->stop_async();
  cancelled.cancel();
  EXPECT_EQ(cancelled.result(patience).code(), Errc::cancelled);
  const Future<void> limited = crew.rounds->stop_async(1ms);
  EXPECT_TRUE(succeeded(limited.wait(patience)));
  EXPECT_EQ(limited.result(0s).code(), Errc::timed_out);
  gate.open();
  EXPECT_EQ(round.get(patience), "a1");
  EXPECT_TRUE(succeeded(worker.result(patience)));
  EXPECT_TRUE(succeeded(crew.rounds->stop_async(patience).result()));
}

TEST(Rounds, FailWithARanksMessageAndKeepALateOutputOutOfTheNext) {
  Crew crew{2};
  const Gate gate;
  const std::array workers{crew.join(0, [&](int) { gate.pass(); }), crew.join(1, [&](int input) {
                             if (input != 1) return;
                             gate.await_arrival();
                             throw std::runtime_error{"out of chalk"};
                           })};
  const Error error = crew.run(1).result().error();
  EXPECT_EQ(error.message(), "rank 1 failed in round 1 of job: out of chalk");
  EXPECT_EQ(error.detail("rank"), "1");
  const Future<std::string> next = crew.run(2);
  gate.open();
  EXPECT_EQ(next.get(), "a2b2");
}

TEST(Rounds, GiveARestartedRankTheCurrentRoundAgain) {
  Crew crew{2};
  const Gate gate;
  Bus doomed;
  doomed.connect(crew.ends.address);
  const Future<void> steady = crew.join(0);
  const Future<void> lost = crew.join_on(doomed, 1, [&](int) { gate.pass(); });
  const Future<std::string> round = crew.run(1);
  gate.await_arrival();
  ASSERT_TRUE(succeeded(doomed.disconnect(crew.ends.address, patience)));
  const Future<void> restarted = crew.join(1);
  EXPECT_EQ(round.get(), "a1b1");
  gate.open();
  EXPECT_EQ(lost.result(patience).code(), Errc::peer_lost);
}

TEST(Rounds, NameTheRanksThatADeadlineFindsMissing) {
  Crew crew{2};
  EXPECT_TRUE(says(crew.run(0, 1ms).result().error(), "rank 0 (never joined), rank 1 (never"));
  const Future<void> steady = crew.join(0);
  const Future<void> leaving = crew.join(1);
  ASSERT_EQ(crew.run(1).get(), "a1b1");
  leaving.cancel();
  EXPECT_EQ(leaving.result(patience).code(), Errc::cancelled);

  // Until the coordinator has heard of the loss, and rank 0 has been quick enough.
  for (Duration limit = 10ms;; limit *= 2) {
    ASSERT_LT(limit, patience);
    const Error error = crew.run(2, limit).result().error();
    ASSERT_EQ(error.code(), Errc::timed_out);
    if (error.detail("ranks") == "1" && says(error, "rank 1 (lost)")) break;
  }
  const Future<std::string> cancelled = crew.run(3);
  cancelled.cancel();
  EXPECT_EQ(cancelled.result(patience).code(), Errc::cancelled);
}

TEST(Rounds, RefuseASecondClaimantWhenTheHolderProvesAliveEvenInItsMap) {
  Crew crew{1};
  const Gate gate;
  const Future<void> holder = crew.join(0, [&](int) { gate.pass(); });
  const Future<std::string> round = crew.run(1);
  gate.await_arrival();
  EXPECT_EQ(crew.join(0).result(patience).code(), Errc::already_exists);
  EXPECT_EQ(crew.join(1).result(patience).code(), Errc::invalid_argument);
  gate.open();
  EXPECT_EQ(round.get(), "a1");
}

TEST(Rounds, KeepASecondClaimantWaitingWhileTheHolderIsSilent) {
  Crew crew{1};
  using Items = Streamed<std::uint64_t>;
  std::optional silent{
      crew.ends.caller.client<Items, Items>("job.seat").open(Headers{.user = {{"rank", "0"}}})};
  ASSERT_EQ(silent->reply.receive(patience).code(), Errc::ok);
  const Future<void> second = crew.join(0);
  ASSERT_EQ(silent->reply.receive(patience).code(), Errc::ok) << "the probe";
  EXPECT_FALSE(second.ready());
  silent.reset();
  EXPECT_EQ(crew.run(1).get(), "a1");
}

TEST(Rounds, TellWorkersThatTheCoordinatorIsLost) {
  Crew crew{1};
  const Future<void> worker = crew.join(0);
  ASSERT_EQ(crew.run(1).get(), "a1");
  crew.rounds.reset();
  EXPECT_EQ(worker.result(patience).code(), Errc::peer_lost);
}

TEST(Rounds, RefuseAWorkerOfOtherTypes) {
  Crew crew{1};
  const Future<void> worker =
      join_rounds<int, int>(crew.ends.caller, "job", 0, crew.pool, [](int input) { return input; });
  EXPECT_EQ(worker.result(patience).code(), Errc::type_mismatch);
}

}  // namespace
}  // namespace towpath::test
