// Members of a group as real processes, which close, die and stand still.
#include <csignal>
#include <set>
#include <sstream>

#include "support.hpp"

namespace towpath::test {
namespace {

/// The jobs that a worker says it started.
std::vector<int> jobs_of(const Exit& exit) {
  std::vector<int> jobs;
  std::istringstream lines{exit.out};
  std::string word;
  for (int job = 0; lines >> word >> job >> word;) jobs.push_back(job);
  return jobs;
}

/// A publisher of jobs, and a member on the same bus, which therefore is never lost.
struct Foreman {
  Foreman(Duration timeout, const std::string& scheme)
      : bus{events.attach({.peer_timeout = timeout})},
        address{bus.listen(scheme == "tcp" ? any_port : "ipc://" + folder.path("bus"))} {}

  void start_survivor() {
    survivor.emplace(bus.subscribe<int>("jobs", {.group = "workers"}));
    drain_numbers(pool, *survivor, [this](int job, const MessageInfo& info) {
      (info.redelivered() ? marked : unmarked).add(job);
      EXPECT_EQ(info.id().sequence, job + 1);
      return Status{};
    });
  }
  /// Closes the bus, so that every event has come, and counts the peers that it lost.
  std::size_t final_losses() {
    static_cast<void>(bus.close(patience));
    return losses(events);
  }

  Scratch folder;
  Events events;
  Reports reports;
  Log marked;
  Log unmarked;
  Bus bus;
  std::string address;
  Publisher<int> jobs = bus.publisher<int>("jobs", reports.attach());
  std::optional<Subscription<int>> survivor;
  ThreadPool pool{1};
};

/// Over a socket, and over shared memory.
class Crash : public ::testing::TestWithParam<std::string> {};

TEST_P(Crash, OfOneWorkerAndTheCloseOfAnotherLoseNothingAndRepeatOnlyWhatIsMarked) {
  with_short_timeout([](Duration timeout) {
    constexpr int count = 20'000;
    Foreman foreman{timeout, GetParam()};
    Program closing{{PEER_PROGRAM, "work", foreman.address}};
    // Each is alone for a job, or the other might do them all.
    send_numbers(foreman.jobs, 0, 1);
    closing.await_out("job ");
    Program dying{{PEER_PROGRAM, "work", foreman.address}};
    foreman.jobs.wait_for_subscribers(2, patience).or_throw();
    send_numbers(foreman.jobs, 1, count / 2 - 1);
    const Exit closed = closing.wait();
    send_numbers(foreman.jobs, count / 2 - 1, count / 2);
    dying.await_out("job ");
    // Stopped first, so that it is sure to die holding jobs.
    dying.signal(SIGSTOP);
    send_numbers(foreman.jobs, count / 2, count);
    EXPECT_EQ(foreman.jobs.stats().sent, count);
    dying.signal(SIGKILL);
    const Exit killed = dying.wait();
    foreman.start_survivor();
    const Status finished = foreman.jobs.finish(patience);
    if (foreman.final_losses() != 1) return false;

    EXPECT_TRUE(succeeded(finished));
    EXPECT_TRUE(exited_cleanly(closed));
    const std::vector<int> marked = foreman.marked.values();
    EXPECT_FALSE(marked.empty());
    std::vector<int> all = marked;
    for (const int job : jobs_of(killed)) {
      if (std::ranges::count(marked, job) == 0) all.push_back(job);
    }
    for (const int job : jobs_of(closed)) all.push_back(job);
    for (const int job : foreman.unmarked.values()) all.push_back(job);
    EXPECT_EQ(sorted(all), numbers(0, count));
    return true;
  });
}

TEST_P(Crash, IsWhatAStoppedWorkerCountsAsUntilItDiscardsItsCopiesAndRejoins) {
  with_short_timeout([](Duration timeout) {
    Foreman foreman{timeout, GetParam()};
    Program worker{{PEER_PROGRAM, "work", foreman.address, "hold", "0"}};
    send_numbers(foreman.jobs, 0, 10);
    worker.await_out("job 0");
    const auto holds_all = [&] {
      const auto peers = foreman.bus.peer_stats(patience).value();
      return !peers.empty() && peers[0].subscriptions.at(0).pending >= 10;
    };
    EXPECT_TRUE(eventually(holds_all));
    worker.signal(SIGSTOP);
    static_cast<void>(foreman.events.next(Kind::peer_lost));
    foreman.start_survivor();
    EXPECT_TRUE(succeeded(foreman.jobs.flush(patience)));
    foreman.survivor->leave().get(patience);

    worker.signal(SIGCONT);
    foreman.jobs.wait_for_subscribers(1, patience).or_throw();
    worker.write("go on\n");
    send_numbers(foreman.jobs, 10, 20);
    const Status finished = foreman.jobs.finish(patience);
    if (foreman.final_losses() != 0) return false;

    EXPECT_TRUE(succeeded(finished));
    EXPECT_EQ(sorted(foreman.marked.values()), numbers(0, 10));
    const Exit exit = worker.wait();
    std::vector<int> expected = numbers(9, 20);
    expected[0] = 0;
    EXPECT_EQ(jobs_of(exit), expected);
    EXPECT_TRUE(exited_cleanly(exit));
    return true;
  });
}

TEST_P(Crash, CausedByOneMessageParksItAndTakesNoNeighbour) {
  with_short_timeout([](Duration timeout) {
    Foreman foreman{timeout, GetParam()};
    send_numbers(foreman.jobs, 0, 30);
    std::set<int> started;
    std::size_t deaths = 0;
    const auto parked = [&] { return foreman.jobs.stats().destinations.at(0).parked; };
    do {
      Program worker{{PEER_PROGRAM, "work", foreman.address, "die", "5"}};
      static_cast<void>(foreman.events.next(Kind::peer_lost));
      const Exit exit = worker.wait();
      if (exit.code != -SIGKILL) return false;
      for (const int job : jobs_of(exit)) started.insert(job);
    } while (++deaths < 10 && parked() == 0);
    EXPECT_TRUE(mentions(foreman.events.next(Kind::parked).message, "message 6 on jobs"));
    foreman.start_survivor();
    EXPECT_TRUE(eventually([&] { return foreman.jobs.stats().total.handled == 29; }));
    EXPECT_TRUE(mentions(foreman.jobs.flush(0s).error().message(), "it crashes members"));
    EXPECT_EQ(undelivered_count(foreman.jobs.close(0s)), 1);
    if (foreman.final_losses() != 0) return false;

    EXPECT_EQ(deaths, 5U);
    EXPECT_EQ(foreman.reports.numbers_so_far(), std::vector{5});
    for (const int job : foreman.marked.values()) started.insert(job);
    for (const int job : foreman.unmarked.values()) started.insert(job);
    EXPECT_EQ(std::vector(started.begin(), started.end()), numbers(0, 30));
    return true;
  });
}

INSTANTIATE_TEST_SUITE_P(On, Crash, ::testing::Values("tcp", "ipc"),
                         [](const auto& each) { return each.param; });

TEST(CrashOfAPublisher, IsToldByTheDrainThatAnotherEnds) {
  const Events events;
  Bus consumer{events.attach({.peer_timeout = 300ms})};
  Program producer{{PEER_PROGRAM, "produce", "10"}};
  const auto subscription = consumer.subscribe<int>("n");
  consumer.connect(producer.await_out("at "));
  ASSERT_TRUE(
      eventually([&] { return subscription.stats().received > 0 || !subscription.outcome(); }));
  producer.signal(SIGKILL);
  ASSERT_TRUE(eventually([&] { return subscription.stats().publishers == 0; }));
  const std::size_t arrived = subscription.stats().received;
  EXPECT_EQ(take(subscription, arrived), numbers(1, static_cast<int>(arrived) + 1));
  EXPECT_EQ(subscription.receive(0s).code(), Errc::timed_out) << "a lost one has not finished";

  Log seen;
  const ThreadPool pool{1};
  const auto drained = drain_into(pool, subscription, seen);
  EXPECT_TRUE(succeeded(consumer.publisher<int>("n").finish(patience)));
  // A publisher that fell silent before its connection broke is waited for a minute.
  EXPECT_EQ(drained.result(2 * patience).code(), Errc::peer_lost);
}

}  // namespace
}  // namespace towpath::test
