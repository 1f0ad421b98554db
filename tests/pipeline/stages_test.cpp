// A source, keyed workers that call a lookup, then a sink group and a dashboard without a group:
// real processes with default options.
#include <gtest/gtest.h>

#include <csignal>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <sstream>

#include "cli/process.hpp"

namespace towpath::testing {
namespace {

class Stages : public ::testing::Test {
 protected:
  using Stage = std::optional<Program>;
  static constexpr std::uint64_t keys = 200;

  std::string address(std::string_view name) const { return "ipc://" + folder.path(name); }
  static void start(Stage& stage, const std::vector<std::string>& arguments) {
    stage.emplace(arguments);
    stage->await_err("ready");
  }
  void start_worker() {
    start(worker, {STAGE, "work", address("source"), address("lookup"), address("sink"),
                   address("dashboard")});
  }
  void start_sink() { start(sink, {STAGE, "print", address("sink"), "sink"}); }

  /// Waits for a stage to end well, and returns its output.
  static std::string end(Program& stage) {
    const Exit exit = stage.wait();
    EXPECT_EQ(exit.code, 0) << exit.err;
    return exit.out;
  }
  static std::string terminate(Program& stage) {
    stage.signal(SIGTERM);
    return end(stage);
  }

  void feed(int count) {
    std::string text;
    for (int i = 0; i < count; ++i) text += std::to_string(++fed) + '\n';
    source.write(text);
  }
  static void await_row(Program& stage, std::uint64_t number) {
    std::ostringstream row;
    row << ' ' << number % keys << ' ' << number << ' ' << number * number;
    stage.await_out(row.str());
  }
  /// Keys keep their order, so the last row of each is enough.
  void await_all(Program& stage) const {
    for (std::uint64_t key = 0; key < keys; ++key) await_row(stage, fed - key);
  }

  /// Ends the input, and checks that the sink has printed every row.
  void finish() {
    await_all(*sink);
    await_all(dashboard);
    end(source);
    end(*worker);
    stored += end(*sink);
    shown = end(dashboard);
    EXPECT_EQ(times_of(stored).size(), fed);
  }

  /// How often each row was printed. Checks that all have the source's ids, and each key's order.
  static std::map<std::uint64_t, int> times_of(const std::string& printed) {
    std::map<std::uint64_t, int> times;
    std::set<std::uint64_t> publishers;
    std::istringstream words{printed};
    for (std::uint64_t publisher = 0, sequence = 0, key = 0, number = 0, value = 0;
         words >> publisher >> sequence >> key >> number >> value;) {
      publishers.insert(publisher);
      EXPECT_EQ(sequence, number);
      EXPECT_TRUE(number <= keys || times.contains(number - keys)) << number << " came early";
      ++times[number];
    }
    EXPECT_EQ(publishers.size(), 1U);
    return times;
  }
  void expect_no_repeats() const {
    for (const auto& [number, times] : times_of(stored)) ASSERT_EQ(times, 1) << number;
  }

  Scratch folder;
  Program source{{STAGE, "source", address("source")}};
  Program lookup{{STAGE, "lookup", address("lookup")}};
  Program dashboard{{STAGE, "print", address("dashboard")}};
  Stage sink;
  Stage worker;
  std::uint64_t fed = 0;
  std::string stored;
  std::string shown;
};

TEST_F(Stages, RestartingTheWorkersLosesNothing) {
  start_sink();
  for (int round = 0; round < 4; ++round) {
    start_worker();
    feed(2000);
    await_row(*sink, fed - 1500);
    terminate(*worker);
  }
  start_worker();
  feed(2000);
  finish();
  expect_no_repeats();
}

TEST_F(Stages, AWorkerThatStartsWhileTheSinkRestartsLosesNothing) {
  start_sink();
  start_worker();
  feed(5000);
  await_all(*sink);
  terminate(*worker);
  stored = terminate(*sink);

  start_worker();
  feed(5000);
  await_row(dashboard, 5001);
  start_sink();
  finish();
  expect_no_repeats();
}

TEST_F(Stages, ASinkThatStartsAfterTheDashboardHasSeenEverythingGetsItToo) {
  start_worker();
  feed(10'000);
  await_all(dashboard);
  start_sink();
  finish();
  expect_no_repeats();
}

TEST_F(Stages, AKilledWorkersRowsComeAgainUnderTheSameIds) {
  start_sink();
  start_worker();
  feed(1000);
  await_all(*sink);
  await_all(dashboard);

  // The dashboard sees this row, but the worker cannot settle it while the sink stands still.
  sink->signal(SIGSTOP);
  feed(1);
  await_row(dashboard, 1001);
  worker->signal(SIGKILL);
  EXPECT_EQ(worker->wait().code, -SIGKILL);
  sink->signal(SIGCONT);

  start_worker();
  feed(1000);
  finish();
  EXPECT_EQ(times_of(shown)[1001], 2);
}

}  // namespace
}  // namespace towpath::testing
