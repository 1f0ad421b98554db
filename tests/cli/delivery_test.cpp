// The command under the rules of docs/delivery.md.
#include <csignal>
#include <towpath/runtime/thread_pool.hpp>

#include "command.hpp"

namespace towpath::testing {
namespace {

class Deliveries : public Command {
 protected:
  /// A group that the bus's publishers have met, and that has no member now.
  void meet_and_lose(const std::string& topic, const std::string& group) {
    ASSERT_TRUE(bus.subscribe<std::string>(topic, {.group = group}).leave().result());
  }
};

TEST_F(Deliveries, TwoListeningSubsBothGetAll) {
  Program first{listening({"sub", "t"})};
  Program second{listening({"sub", "t"})};
  const Words pub{"pub",      "t",         scratch.write("in", trips(20'000)),
                  "--finish", "--connect", address_of(first)};
  EXPECT_TRUE(ended(run_program(connected(pub, address_of(second))), 0));
  for (const Exit& exit : {first.wait(), second.wait()}) {
    EXPECT_TRUE(ended(exit, 0));
    EXPECT_TRUE(exit.out == trips(20'000));
  }
}

TEST_F(Deliveries, ALookAtAHeldBacklogDestroysNothing) {
  const auto publisher = bus.publisher<std::string>("jobs");
  std::string all;
  for (int i = 0; i < 10'000; ++i) {
    ASSERT_TRUE(publisher.send(std::to_string(i)));
    all += std::to_string(i) + '\n';
  }
  const Exit look = run_program(linked({"sub", "jobs", "--count", "3"}));
  EXPECT_TRUE(ended(look, 0));
  EXPECT_EQ(look.out, "0\n1\n2\n");
  EXPECT_EQ(publisher.stats().total.reported, 0U);

  Program workers{linked({"sub", "jobs", "--group", "workers"})};
  EXPECT_TRUE(publisher.finish());
  const Exit exit = workers.wait();
  EXPECT_TRUE(ended(exit, 0));
  EXPECT_TRUE(exit.out == all);
}

TEST_F(Deliveries, PubHoldsTheRestForTheNextSub) {
  Program pub{listening({"pub", "t", scratch.write("in", trips(100)), "--finish"})};
  const Exit first = run_program(connected({"sub", "t", "--count", "30"}, address_of(pub)));
  const Exit second = run_program(connected({"sub", "t"}, address_of(pub)));
  EXPECT_EQ(first.out, trips(30));
  EXPECT_TRUE(ended(second, 0));
  EXPECT_TRUE(second.out.ends_with(trips(100).substr(trips(30).size())));
  EXPECT_TRUE(ended(pub.wait(), 0));
}

TEST_F(Deliveries, PubWaitsForARequiredGroup) {
  Program early{listening({"sub", "t"})};
  const Words pub{"pub", "t", scratch.write("in", "a\n"), "--finish", "--require-group", "late"};
  Words words = linked(pub);
  words.insert(words.end(), {"--connect", address_of(early)});
  Program program{words};
  Program watch{connected({"info", "--watch", "--json", "--interval", "0.01"}, address_of(early))};
  watch.await_out(R"("publishers":1,)");
  const auto late = bus.subscribe<std::string>("t", {.group = "late"});
  EXPECT_EQ(*late.receive().value(), "a");
  EXPECT_TRUE(ended(program.wait(), 0));
  EXPECT_EQ(early.wait().out, "a\n");
}

TEST_F(Deliveries, PubGivesUpOnAnAbsentGroupOnlyIfAsked) {
  for (const auto& [option, complaint] :
       {std::pair{"--timeout=3", "gave up waiting (group g has 2 messages pending"},
        {"--group-timeout=0.01", "group g had no member"}}) {
    const auto member = bus.subscribe<std::string>("t", {.group = "g"});
    Program pub{linked({"pub", "t", scratch.write("in", "a\nb\nc\n"), option})};
    {
      const Result<Delivery<std::string>> first = member.receive(std::chrono::minutes{1});
      ASSERT_TRUE(first) << pub.wait().err;
      static_cast<void>(member.leave());
    }
    EXPECT_TRUE(ended(pub.wait(), 1, complaint));
  }
}

TEST_F(Deliveries, ReplayGivesUpOnAbsentConsumersIfAsked) {
  const std::string file = scratch.path("t.mcap");
  Program record{listening({"record", "t", "-o", file})};
  run_program(connected({"pub", "t", "--finish"}, address_of(record)), "a\nb\nc\n");
  ASSERT_TRUE(ended(record.wait(), 0));
  ASSERT_TRUE(ended(run_program(linked({"replay", file, "--timeout=0.01"})), 1,
                    "gave up waiting for a subscriber to t"));

  const auto member = bus.subscribe<std::string>("t", {.group = "g"});
  Program replay{linked({"replay", file, "--fast", "--timeout=3"})};
  {
    const Result<Delivery<std::string>> first = member.receive(std::chrono::minutes{1});
    ASSERT_TRUE(first) << replay.wait().err;
    static_cast<void>(member.leave());
  }
  EXPECT_TRUE(ended(replay.wait(), 1, "gave up waiting for a member of group g of t"));
}

TEST_F(Deliveries, AnInterruptedPubDoesNotCallAMessageInHandUnhandled) {
  const auto subscription = bus.subscribe<std::string>("t");
  Program pub{linked({"pub", "t", scratch.write("in", "a\n")})};
  const Delivery<std::string> in_hand = subscription.receive().value();
  pub.signal(SIGINT);
  const Exit exit = pub.wait();
  EXPECT_TRUE(ended(exit, 1, "interrupted; of 1 message sent, 1 not confirmed as handled"));
  EXPECT_FALSE(has(exit.err, "not handled")) << exit.err;
}

TEST_F(Deliveries, ABadLineIsNamedWhileThoseBeforeItWait) {
  const auto subscription = bus.subscribe<SharedBytes>("t", codecs::raw());
  Program pub{linked({"pub", "t", "--schema", trip_schema()})};
  pub.write("{}\n{\"km\":0.5}\n");
  EXPECT_TRUE(has(pub.await_err("stdin:2: "), "waiting until the messages before it are handled"));
  subscription.receive()->settle();
  EXPECT_TRUE(ended(pub.wait(), 1, "delivered 1 message before it"));
}

TEST_F(Deliveries, ForgetReleasesAPubThatWaitsForAGroup) {
  Program pub{listening({"pub", "t", scratch.write("in", trips(10)), "--name", "source"})};
  const std::string at = address_of(pub);
  EXPECT_EQ(run_program(connected({"sub", "t", "--group", "g", "--count", "3"}, at)).out, trips(3));
  EXPECT_TRUE(has(pub.await_err("waiting for a member of group g"), "towpath forget"));
  EXPECT_TRUE(ended(run_program(connected({"forget", "t", "--group", "other"}, at)), 1,
                    "no publisher of t waits for a group other"));
  const Exit forget = run_program(connected({"forget", ">", "--group", "g"}, at));
  EXPECT_TRUE(ended(forget, 0));
  EXPECT_EQ(forget.out, "source forgot group g of t, which had 7 messages pending\n");
  EXPECT_TRUE(ended(pub.wait(), 1, "group g was forgotten"));
}

TEST_F(Deliveries, ForgetFailsForALiveGroupAndForASilentAddress) {
  const auto publisher = bus.publisher<std::string>("t");
  const auto member = bus.subscribe<std::string>("t", {.group = "live"});
  ASSERT_TRUE(publisher.wait_for_subscribers());
  EXPECT_TRUE(ended(run_program(linked({"forget", "t", "--group", "live"})), 1, "has a member"));
  const Words partly{"forget",    "t", "--group",   "g",
                     "--timeout", "3", "--connect", "ipc://" + scratch.path("nobody")};
  EXPECT_TRUE(ended(run_program(linked(partly)), 1, "1 peer did not answer"));
}

TEST_F(Deliveries, AStreamThatEndsWithMessagesMissedIsAFailure) {
  const auto publisher = bus.publisher<std::string>("t");
  const auto other = bus.subscribe<std::string>("t");
  for (const char* verb : {"sub", "record"}) meet_and_lose("t", verb);
  ASSERT_TRUE(publisher.send("a") && other.receive());
  ASSERT_TRUE(publisher.forget_group("sub") && publisher.forget_group("record"));
  // More than the budget, so that the first is no longer kept.
  for (int i = 0; i < 3; ++i) {
    ASSERT_TRUE(publisher.send(std::string(std::size_t{9} << 20, 'x')) && other.receive());
  }
  static_cast<void>(publisher.finish());

  const Exit sub = run_program(linked({"sub", "t", "--group", "sub"}));
  EXPECT_TRUE(ended(sub, 1, "has missed"));
  EXPECT_TRUE(ended(sub, 1, "never came"));
  const Words record{"record", "t", "--group", "record", "-o", scratch.path("a.mcap")};
  EXPECT_TRUE(ended(run_program(linked(record)), 1, "the recording lacks"));
}

TEST_F(Deliveries, AnAbsentAddressAndAStallReachStderr) {
  const auto subscription = bus.subscribe<std::string>("t");
  const std::string nobody = "ipc://" + scratch.path("nobody");
  Program pub{linked({"pub", "t", scratch.write("in", "a\n"), "--connect", nobody})};
  EXPECT_NO_THROW(pub.await_err(nobody + " has not answered"));
  EXPECT_TRUE(has(pub.await_err("t is stalled: "), "1 message pending"));
  subscription.receive()->settle();
  EXPECT_TRUE(ended(pub.wait(), 0));
}

TEST_F(Deliveries, InfoSaysWhatWaitsAndWhatFails) {
  const auto publisher = bus.publisher<std::string>("t");
  const auto held = bus.publisher<std::string>("lonely");
  const auto misfit = bus.subscribe<double>("t");
  const auto worker = bus.subscribe<std::string>("t", {.group = "work"});
  meet_and_lose("t", "away");
  ASSERT_TRUE(publisher.send("a") && held.send("b"));
  ThreadPool pool{2};
  const auto drain = pool.drain(worker, [](const std::string&) -> Status {
    return retry_after(std::chrono::hours{1}, "no \"db\"\n\x1b[2J");
  });

  Program watch{linked({"info", "--watch", "--json", "--interval", "0.01"})};
  watch.await_out("last failed with");
  const std::string json = run_program(linked({"info", "--json", "--interval", "0.01"})).out;
  for (const char* part :
       {R"("held":0,"mismatches":1,"retries":1,"expired":0,"missed":0,"oldest_pending_seconds":)",
        R"("waiting_for":"group away has 1 message pending)", "waiting for a first subscriber",
        R"("parked":0,"retries":1,)", R"("retries":1,"set_aside":1,)", R"(no \"db\"\n\u001b[2J)"}) {
    EXPECT_TRUE(has(json, part)) << part << " is not in " << json;
  }
  const std::string text = run_program(linked({"info", "--interval", "0.01"})).out;
  for (const char* part : {"OLDEST", "the group has no member", "waiting for a first subscriber",
                           "retries 1, type mismatches 1", "retries 1, set aside 1",
                           "last error: ", R"(no "db"\n\u001b[2J)"}) {
    EXPECT_TRUE(has(text, part)) << part << " is not in\n" << text;
  }
  static_cast<void>(bus.close(Duration::zero()));
}

TEST_F(Deliveries, HeadersAreShownAsText) {
  const auto publisher = bus.publisher<std::string>("t", {.min_destinations = 0});
  const Headers headers{.key = "a b\n",
                        .traceparent = "00-1",
                        .user = {{"n\"", "\x1b"}, {"raw", "\xff"}},
                        .id = MessageId{0xab, 7},
                        .expire_after = std::chrono::hours{1}};
  // Nothing tells a publisher that a tap has come, so it sends until they have seen it.
  const std::jthread sender{[&](const std::stop_token& stop) {
    while (publisher.send("v", headers, stop) && !stop.stop_requested()) std::this_thread::yield();
  }};
  const auto shown = [&](const Words& words) {
    std::string line = run_program(linked(words)).out;
    constexpr std::size_t time_size = std::string_view{"2000-01-01T00:00:00.000000Z"}.size();
    for (std::size_t end = 0; (end = line.find('Z')) != std::string::npos;) {
      line.replace(end + 1 - time_size, time_size, "T");
    }
    return line;
  };
  EXPECT_EQ(shown({"tap", "t", "--headers", "--count", "1"}),
            R"(T t id=00000000000000ab:7 sent=T key="a b\n" traceparent="00-1" )"
            R"(expire_after=3600s "n\""="\u001b" "raw"=[255] | v)"
            "\n");
  EXPECT_EQ(shown({"tap", "t", "--headers", "--json", "--count", "1"}),
            R"({"time":"T","topic":"t","id":"00000000000000ab:7","sent":"T","redelivered":false,)"
            R"("key":"a b\n","traceparent":"00-1","expire_after":3600,)"
            R"("headers":[["n\"","\u001b"],["raw",[255]]],"value":"v"})"
            "\n");
}

}  // namespace
}  // namespace towpath::testing
