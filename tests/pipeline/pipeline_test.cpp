#include <gtest/gtest.h>

#include <array>
#include <csignal>
#include <map>
#include <optional>
#include <sstream>

#include "cli/process.hpp"

namespace towpath::testing {
namespace {

class Pipeline : public ::testing::Test {
 protected:
  /// Gives the source more lines, and returns while they are under way.
  void feed(int count = 2000) {
    const int first = fed;
    std::string text;
    while (fed < first + count) text += "line " + std::to_string(fed++) + ".\n";
    source.write(text);
    sink.await_out("LINE " + std::to_string(first + count / 4) + ".");
  }

  void start(std::optional<Program>& worker) {
    worker.emplace(std::vector<std::string>{PIPELINE, "work", in, out});
  }
  static void terminate(std::optional<Program>& worker) {
    worker->signal(SIGTERM);
    const Exit exit = worker->wait();
    EXPECT_EQ(exit.code, 0) << exit.err;
  }

  /// What the sink prints for line `n`, whichever worker passed it on.
  static std::string result(int n) {
    return std::to_string(n + 1) + "\tLINE " + std::to_string(n) + ".";
  }

  /// Ends the input, and counts how often the sink has printed each line.
  std::map<std::string, int> finish(Program& last_worker) {
    const std::array exits{source.wait(), last_worker.wait(), sink.wait()};
    for (const Exit& exit : exits) EXPECT_EQ(exit.code, 0) << exit.err;
    std::map<std::string, int> counts;
    std::istringstream printed{exits.back().out};
    for (std::string line; std::getline(printed, line);) ++counts[line];
    EXPECT_EQ(counts.size(), fed);
    return counts;
  }

  Scratch folder;
  std::string in = "ipc://" + folder.path("in");
  std::string out = "ipc://" + folder.path("out");
  Program source{{PIPELINE, "source", in}};
  Program sink{{PIPELINE, "sink", out}};
  int fed = 0;
};

TEST_F(Pipeline, RollingRestartLosesAndRepeatsNothing) {
  std::array<std::optional<Program>, 2> workers;
  start(workers[0]);
  feed();
  for (std::size_t turn = 0; turn < 6; ++turn) {
    start(workers[(turn + 1) % 2]);
    feed();
    terminate(workers[turn % 2]);
    // Only the new worker is left to pass these on, so it is up before its own turn comes.
    feed();
  }
  std::map<std::string, int> counts = finish(*workers[0]);
  for (int n = 0; n < fed; ++n) ASSERT_EQ(counts[result(n)], 1) << n;
}

TEST_F(Pipeline, KillingAWorkerLosesNothing) {
  std::array<std::optional<Program>, 2> workers;
  start(workers[0]);
  feed();
  start(workers[1]);
  feed();
  workers[0]->signal(SIGKILL);
  feed();
  std::map<std::string, int> counts = finish(*workers[1]);
  for (int n = 0; n < fed; ++n) ASSERT_GE(counts[result(n)], 1) << n;
}

}  // namespace
}  // namespace towpath::testing
