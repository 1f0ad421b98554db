#include <csignal>
#include <filesystem>

#include "command.hpp"

namespace towpath::testing {
namespace {

using Verbs = Command;

TEST_F(Verbs, WrongUsageIsTwo) {
  for (const Words& words :
       {alone({}), alone({"frobnicate"}), alone({"sub", "t"}), alone({"schema", "check", "a.fbs"}),
        linked({"pub"}), linked({"sub", "a..b"}), linked({"sub", "t", "--count", "-1"}),
        linked({"replay", "f", "--rate", "0"}), linked({"replay", "f", "--rate", "2", "--fast"}),
        linked({"forget", "t"}), linked({"forget", "a..b", "--group", "g"}),
        linked({"forget", "t", "--group", "a b"}), linked({"pub", "t", "--require-group", "a b"}),
        connected({"info"}, "nowhere")}) {
    const Exit exit = run_program(words);
    EXPECT_TRUE(ended(exit, 2)) << ::testing::PrintToString(words);
    EXPECT_EQ(exit.out, "");
  }
  EXPECT_TRUE(has(run_program(alone({"--help"})).out, "replay"));
}

TEST_F(Verbs, AMissingFileIsOne) {
  const std::string absent = scratch.path("absent");
  for (const Words& words :
       {linked({"pub", "t", absent}), linked({"pub", "t", "--schema", absent}),
        linked({"replay", absent}), alone({"schema", "check", absent, absent})}) {
    EXPECT_TRUE(ended(run_program(words), 1, absent));
  }
}

TEST_F(Verbs, TooFewDescriptorsAreAnErrorThatNamesTheLimit) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizers need spare descriptors to probe memory";
#endif
  const std::string file = scratch.write("in", "hi\n");
  for (int limit = 4;; ++limit) {
    ASSERT_LT(limit, 100);
    Words words = listening({"pub", "t", file, "--wait-for", "0"});
    words.insert(words.begin(), {"prlimit", "--nofile=" + std::to_string(limit)});
    const Exit exit = run_program(words);
    if (exit.code == 0) break;
    // Descriptors that this process passes on can leave the loader none.
    if (has(exit.err, "error while loading shared libraries")) continue;
    EXPECT_TRUE(ended(exit, 1, "raise the limit of " + std::to_string(limit))) << limit;
  }
}

TEST_F(Verbs, SchemaCheckGivesTheReasonsOfBothDirections) {
  const auto check = [&](const std::string& before, const std::string& after) {
    return run_program(alone(
        {"schema", "check", scratch.write("old.fbs", before), scratch.write("new.fbs", after)}));
  };
  scratch.write("common.fbs", "\xef\xbb\xbfstruct P { x:int; }\r\n");
  const std::string before = "include \"common.fbs\"; table T { p:P; a:int; } root_type T;";
  EXPECT_TRUE(
      ended(check(before, "struct P { x:int; } table T { p:P; b:int; c:int; } root_type T;"), 0));
  const Exit widened = check(before, "struct P { x:int; } table T { p:P; a:long; } root_type T;");
  EXPECT_TRUE(ended(widened, 1, "T.a is int in the writer but long in the reader"));
  EXPECT_TRUE(ended(widened, 1, "T.a is long in the writer but int in the reader"));
  EXPECT_TRUE(
      ended(check("table A {} table B { x:int; }", "table A {} table B { x:bool; }"), 1, "B.x"));
  EXPECT_TRUE(ended(check(before, "table T { oops }"), 1, "new.fbs:1"));
}

TEST_F(Verbs, KeygenOverwritesNothingAndItsKeysWork) {
  for (const char* name : {"server", "client", "stranger"}) {
    ASSERT_TRUE(ended(run_program(alone({"keygen", scratch.path(name)})), 0));
  }
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(scratch.path("server.key_secret")).permissions(),
            perms::owner_read | perms::owner_write);
  const std::string secret = scratch.read("server.key_secret");
  EXPECT_TRUE(ended(run_program(alone({"keygen", scratch.path("server")})), 1, "server.key"));
  EXPECT_EQ(scratch.read("server.key_secret"), secret);

  const std::string server = scratch.path("server.key");
  Program sub{listening({"sub", "t", "--key", server, "--allow", scratch.path("client.key")})};
  const auto pub_as = [&](const char* key) {
    return connected({"pub", "t", "--finish", "--key", scratch.path(key), "--server-key", server},
                     address_of(sub));
  };
  Program stranger{pub_as("stranger.key")};
  stranger.write("forged\n");
  EXPECT_NO_THROW(stranger.await_err("refused"));
  EXPECT_TRUE(ended(run_program(pub_as("client.key"), "secret\n"), 0));
  EXPECT_EQ(sub.wait().out, "secret\n");
}

TEST_F(Verbs, InfoShowsBacklogAndTheSlowestConsumer) {
  const auto slow = bus.subscribe<std::string>("jobs", {.group = "slow"});
  const auto quick = bus.subscribe<std::string>("jobs", {.group = "quick"});
  const auto publisher = bus.publisher<std::string>("jobs", {.required_groups = {"quick", "slow"}});
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(publisher.send("job") && quick.receive());

  const Exit json = run_program(linked({"info", "--json", "--interval", "0.01"}));
  EXPECT_TRUE(ended(json, 0));
  EXPECT_TRUE(has(json.out, R"("topic":"jobs","type":"string","sent":3,)")) << json.out;
  EXPECT_TRUE(has(json.out, R"("backlog":3,"dropped":0,"undelivered":0,"slowest":"slow")"))
      << json.out;
  EXPECT_TRUE(has(run_program(linked({"info", "--interval", "0.01"})).out, "slow (3 behind)"));
  EXPECT_TRUE(has(run_program(linked({"info", "--prometheus"})).out,
                  "towpath_publisher_sent_messages_total{bus=\"test\",topic=\"jobs\"} 3\n"));

  Program watch{linked({"info", "--watch", "--json", "--interval", "0.01"})};
  watch.await_out("\"sent\":3,");
  ASSERT_TRUE(publisher.send("job"));
  watch.await_out("\"sent\":4,");
  watch.signal(SIGTERM);
  EXPECT_TRUE(ended(watch.wait(), 0));
  static_cast<void>(publisher.close(Duration::zero()));
}

TEST_F(Verbs, InfoGivesUpOnAnAbsentPeer) {
  const Words info = connected({"info", "--timeout", "0.05"}, "ipc://" + scratch.path("nobody"));
  EXPECT_TRUE(ended(run_program(info), 1, "waiting for a peer"));
}

TEST_F(Verbs, ARecordingReplaysEqualAndIsNotOverwritten) {
  const std::string file = scratch.path("trips.mcap");
  Program record{listening({"record", ">", "-o", file})};
  EXPECT_TRUE(ended(run_program(connected({"pub", "t", "--schema", trip_schema(), "--finish"},
                                          address_of(record)),
                                trips(1000)),
                    0));
  EXPECT_TRUE(ended(record.wait(), 0, "recorded 1000 messages"));
  EXPECT_TRUE(ended(run_program(listening({"record", ">", "-o", file})), 1, "--force"));

  Program sub{listening({"sub", "t"})};
  EXPECT_TRUE(
      ended(run_program(connected({"replay", file, "--fast", "--finish"}, address_of(sub))), 0));
  EXPECT_TRUE(sub.wait().out == trips(1000));
}

TEST_F(Verbs, AKilledRecorderLeavesAllThatItSettled) {
  for (const int signal : {SIGINT, SIGKILL}) {
    const std::string file = scratch.path("killed.mcap");
    Program record{listening({"record", "t", "-o", file, "--force"})};
    EXPECT_TRUE(ended(run_program(connected({"pub", "t"}, address_of(record)), trips(50)), 0));
    record.signal(signal);
    EXPECT_EQ(record.wait().code, signal == SIGINT ? 0 : -SIGKILL);

    Program sub{listening({"sub", "t"})};
    const Exit replay = run_program(connected({"replay", file, "--finish"}, address_of(sub)));
    EXPECT_TRUE(ended(replay, 0, "replayed 50 messages"));
    EXPECT_EQ(has(replay.err, "cut short"), signal == SIGKILL);
    EXPECT_EQ(sub.wait().out, trips(50));
  }
}

}  // namespace
}  // namespace towpath::testing
