// What a process does around its bus: exits, signals and forks.
#include <csignal>
#include <fstream>

#include "support.hpp"

namespace towpath::test {
namespace {

using towpath::testing::run_program;

TEST(Process, ExitingOnTheLastMessageOrStraightAfterFinishLosesNothing) {
  const ThreadPool pool{4};
  std::vector<Future<void>> rounds;
  for (const int round : numbers(0, bulk(500))) {
    rounds.push_back(pool.submit([round] {
      if (::testing::Test::HasFailure()) return;
      std::vector<std::string> command{PEER_PROGRAM, "produce", "20"};
      if (round >= 8) command.emplace_back("hastily");
      Program producer{command};
      const std::string address = producer.await_out("at ");
      const std::string group = round % 2 == 0 ? "" : "g";
      EXPECT_TRUE(exited_cleanly(run_program({PEER_PROGRAM, "consume", address, "20", group})));
      EXPECT_TRUE(exited_cleanly(producer.wait()));
    }));
  }
  for (const Future<void>& round : rounds) round.get();
}

TEST(Process, WithAGlobalBusAndPoolDeliversAndExitsCleanly) {
  Bus bus{patient()};
  const auto subscription = bus.subscribe<int>("global");
  Program peer{{PEER_PROGRAM, "globals", bus.listen(any_port)}};
  EXPECT_EQ(take(subscription, 100), numbers(0, 100));
  EXPECT_TRUE(exited_cleanly(peer.wait()));
}

#ifndef __SANITIZE_THREAD__  // which reports any `exit` in a signal handler
TEST(Process, MayExitFromASignalHandlerWhileItWaitsOnAGlobalBus) {
  Program peer{{PEER_PROGRAM, "exits"}};
  const pid_t id = std::stoi(peer.await_out("waiting in "));
  const std::string status = "/proc/" + std::to_string(id) + "/stat";
  ASSERT_TRUE(eventually([&] {
    std::string line;
    std::getline(std::ifstream{status}, line);
    return line.find(") S ") != std::string::npos;
  }));
  // To the thread that waits: a signal to the process may be taken by a pool's.
  ASSERT_EQ(::tgkill(id, id, SIGTERM), 0);
  EXPECT_TRUE(exited_cleanly(peer.wait()));
}
#endif

TEST(Process, UnderAThousandSignalsASecondSeesNoErrorAndKeepsItsTimeLimits) {
  EXPECT_TRUE(exited_cleanly(run_program({PEER_PROGRAM, "signals"})));
}

TEST(Process, ThatForksIsUnharmedAndItsChildGetsErrors) {
  EXPECT_TRUE(exited_cleanly(run_program({PEER_PROGRAM, "forks"})));
}

TEST(Process, ThatExecsLeaksNoDescriptor) {
  const Scratch folder;
  const Exit exit = run_program({PEER_PROGRAM, "execs", "ipc://" + folder.path("bus")});
  ASSERT_TRUE(exited_cleanly(exit));
  const int fresh = std::stoi(run_program({PEER_PROGRAM, "descriptors"}).out);
  EXPECT_EQ(std::stoi(exit.out), fresh);
}

}  // namespace
}  // namespace towpath::test
