#include "cli/command.hpp"

#include <csignal>
#include <towpath/runtime/thread_pool.hpp>

namespace towpath::testing {
namespace {

using RelayCommand = Command;

TEST_F(RelayCommand, PassesLinesOnAndShowsThemToTapAndInfo) {
  Program relay{listening({"relay", "--name", "hub"})};
  const std::string hub = address_of(relay);
  Program tap{connected({"tap", ">", "--name", "watcher"}, hub)};
  relay.await_err("watcher is up");
  const Time end = Clock::now() + std::chrono::minutes{1};
  // Nobody is told of a tap, which comes a moment after its link.
  const Words ask = connected({"info", "--json", "--interval", "0.01"}, hub);
  while (!has(run_program(ask).out, R"("is_tap":true)")) ASSERT_TRUE(Clock::now() < end);
  Program sub{connected({"sub", "jobs", "--group", "workers"}, hub)};
  Program pub{connected({"pub", "jobs", "--finish"}, hub)};
  pub.write("one\n");
  sub.await_out("one");
  tap.await_out("jobs one");

  const Exit info = run_program(connected({"info", "--interval", "0.01"}, hub));
  EXPECT_TRUE(ended(info, 0));
  for (const char* name : {"hub", "jobs", "workers"}) EXPECT_TRUE(has(info.out, name)) << info.out;
  pub.write("two\n");
  EXPECT_TRUE(ended(pub.wait(), 0));
  EXPECT_EQ(sub.wait().out, "one\ntwo\n");
  EXPECT_TRUE(ended(run_program(connected({"forget", "jobs", "--group", "workers"}, hub)), 0));
  relay.signal(SIGTERM);
  EXPECT_TRUE(ended(relay.wait(), 0));
}

TEST_F(RelayCommand, ReachesAServerThatItDials) {
  const ThreadPool pool;
  const Server server = bus.serve<int, int>("double", pool, [](int n) { return 2 * n; });
  Program relay{listening({"relay", "--connect", address})};
  EXPECT_EQ(run_program(connected({"call", "double", "21"}, address_of(relay))).out, "42\n");
}

TEST_F(RelayCommand, RefusesALoop) {
  const std::string own = "ipc://" + scratch.path("own");
  EXPECT_TRUE(ended(run_program(connected({"relay", "--listen", own}, own)), 2, "a loop"));

  Program first{listening({"relay"})};
  Program second{listening({"relay", "--name", "second", "--connect", address_of(first)})};
  first.await_err("second is up");
  Program third{connected({"relay", "--connect", address_of(first)}, address_of(second))};
  third.await_err("would close a loop of relays");
}

}  // namespace
}  // namespace towpath::testing
