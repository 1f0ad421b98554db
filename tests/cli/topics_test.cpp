#include <fcntl.h>
#include <pty.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "command.hpp"
#include "schema/compile.hpp"

namespace towpath::testing {
namespace {

using Topics = Command;

std::string read_to_end(int descriptor) {
  std::string text;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = ::read(descriptor, buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), static_cast<std::size_t>(count));
  }
  ::close(descriptor);
  return text;
}

TEST_F(Topics, JsonLinesComeOutEqualWithNoSchemaFile) {
  Program sub{listening({"sub", "trips.*"})};
  const Words pub{"pub",      "trips.se",    scratch.write("in", trips(3000)),
                  "--schema", trip_schema(), "--finish"};
  EXPECT_TRUE(ended(run_program(connected(pub, address_of(sub))), 0));
  const Exit exit = sub.wait();
  EXPECT_TRUE(ended(exit, 0));
  EXPECT_TRUE(exit.out == trips(3000));
}

TEST_F(Topics, JsonLinesAsPeopleSaveThemWork) {
  Program sub{listening({"sub", "t"})};
  const std::string saved =
      "\xef\xbb\xbf{\"km\": 0, \"to\": \"Malm\\u00f6\"}\r\n\r\n "
      "\t\n\xef\xbb\xbf{\"to\":null}\r\n{\"km\":2.0}";
  const Words pub{"pub", "t", "--schema", trip_schema(), "--finish"};
  EXPECT_TRUE(ended(run_program(connected(pub, address_of(sub)), saved), 0));
  EXPECT_EQ(sub.wait().out, trips(1) + "{\"km\":0}\n{\"km\":2}\n");
}

TEST_F(Topics, TextLinesAreStrings) {
  const auto subscription = bus.subscribe<std::string>("t");
  Program pub{linked({"pub", "t",
                      scratch.write("in",
                                    "\xef\xbb\xbf"
                                    "one\r\n\n two \nthree"),
                      "--finish"})};
  std::vector<std::string> lines;
  for (const auto& line : subscription) lines.push_back(*line);
  EXPECT_EQ(lines, (Words{"one", "", " two ", "three"}));
  EXPECT_TRUE(ended(pub.wait(), 0));
}

TEST_F(Topics, LinesThatEndInCrAloneAreNotSentAsOneMessage) {
  const auto subscription = bus.subscribe<std::string>("t");
  const Exit pub = run_program(linked({"pub", "t", scratch.write("in", "one\rtwo\r")}));
  EXPECT_TRUE(ended(pub, 1, "in:1: its lines seem to end in CR alone"));
  EXPECT_EQ(subscription.stats().received, 0U);
}

TEST_F(Topics, ABadLineStopsPubAfterTheLinesBeforeIt) {
  Program sub{listening({"sub", "t"})};
  const std::string file =
      scratch.write("in.jsonl", trips(2) + "\n{\"km\":3000000000}\n" + trips(1));
  const Exit pub = run_program(
      connected({"pub", "t", file, "--schema", trip_schema(), "--finish"}, address_of(sub)));
  EXPECT_TRUE(ended(pub, 1, file + ":4: field km: 3000000000 is out of range"));
  EXPECT_TRUE(ended(pub, 1, "delivered 2 messages"));
  sub.signal(SIGINT);
  EXPECT_EQ(sub.wait().out, trips(2));
}

TEST_F(Topics, JsonMayBeAnArrayOrPrettyPrinted) {
  std::string array = "[" + trips(5000);  // on one line, and longer than one read
  std::ranges::replace(array, '\n', ',');
  array.back() = ']';
  const std::vector<std::pair<std::string, std::string>> inputs{
      {array, trips(5000)},
      {"[\r\n  {\r\n    \"km\": 1\r\n  },\r\n  {\"km\": 2}\r\n]\r\n[]\n[{}]",
       "{\"km\":1}\n{\"km\":2}\n{\"km\":0}\n"},
      {R"({"to": "}]\"{\\"} {"km": 2})"
       "\r{\n  km: 3\n}\n",
       R"({"to":"}]\"{\\","km":0})"
       "\n{\"km\":2}\n{\"km\":3}\n"}};
  for (const auto& [input, printed] : inputs) {
    Program sub{listening({"sub", "t"})};
    const Words pub{"pub", "t", scratch.write("in", input), "--schema", trip_schema(), "--finish"};
    EXPECT_TRUE(ended(run_program(connected(pub, address_of(sub))), 0));
    EXPECT_TRUE(sub.wait().out == printed) << input.substr(0, 80);
  }
}

TEST_F(Topics, AnElementIsSentBeforeItsArrayEnds) {
  Program sub{listening({"sub", "t"})};
  Program pub{connected({"pub", "t", "--schema", trip_schema()}, address_of(sub))};
  pub.write("[{\"km\":7}");
  EXPECT_EQ(sub.await_out("{\"km\":"), "7}");
  EXPECT_TRUE(ended(pub.wait(), 1, "the input ends before its array does; delivered 1 message"));
}

TEST_F(Topics, BrokenJsonIsNamedByTheLineWhereItStarts) {
  Program sub{listening({"sub", "t", "--producers", "0"})};
  const Words pub = connected({"pub", "t", "--schema", trip_schema()}, address_of(sub));
  const std::vector<std::pair<std::string, std::string>> inputs{
      {"{\n}\n{\"km\":1\n{}\n", "stdin:3: bad JSON"},
      {"{}\n{\"to\":\"cut\n{}\n", "stdin:2: bad JSON"},
      {"[{},\n]", "stdin:2: bad JSON"},
      {"[{}\n{}]", "stdin:2: bad JSON: expected ',' or ']'"},
      {"[1,2]", "stdin:1: expected an object, found 1"},
      {"{\n\"km\":null}", "stdin:1: field km: it is null"}};
  for (const auto& [input, complaint] : inputs) {
    EXPECT_TRUE(ended(run_program(pub, input), 1, complaint)) << input;
  }
}

TEST_F(Topics, PubFailsIfAMessageIsNotHandled) {
  const auto subscription = bus.subscribe<std::string>("t");
  Program pub{linked({"pub", "t", scratch.write("in", "a\nb\n")})};
  subscription.receive()->settle();
  subscription.receive()->reject("no thanks");
  EXPECT_TRUE(ended(pub.wait(), 1, "no thanks"));
}

TEST_F(Topics, PubSaysThatItWaitsAndEndsAtCtrlC) {
  Program pub{linked({"pub", "t"})};
  EXPECT_EQ(pub.await_err("waiting for a subscriber to "), "t");
  pub.signal(SIGINT);
  EXPECT_TRUE(ended(pub.wait(), 1, "nothing was sent"));
}

TEST_F(Topics, AGroupSharesTheLines) {
  Program pub{
      listening({"pub", "t", scratch.write("in", trips(2000)), "--wait-for", "2", "--finish"})};
  Program first{connected({"sub", "t", "--group", "g"}, address_of(pub))};
  Program second{connected({"sub", "t", "--group", "g"}, address_of(pub))};
  EXPECT_TRUE(ended(pub.wait(), 0));
  std::string both = first.wait().out + second.wait().out;
  std::string expected = trips(2000);
  std::ranges::sort(both);
  std::ranges::sort(expected);
  EXPECT_TRUE(both == expected);
}

TEST_F(Topics, CountLeavesTheRestToTheGroup) {
  Program pub{listening({"pub", "t", scratch.write("in", trips(100)), "--finish"})};
  const Exit first =
      run_program(connected({"sub", "t", "--group", "g", "--count", "30"}, address_of(pub)));
  const Exit second = run_program(connected({"sub", "t", "--group", "g"}, address_of(pub)));
  EXPECT_TRUE(ended(first, 0));
  EXPECT_EQ(first.out, trips(30));
  EXPECT_EQ(first.out + second.out, trips(100));
  EXPECT_TRUE(ended(pub.wait(), 0));
}

TEST_F(Topics, WhatCtrlCLeavesUnwrittenIsNotSettled) {
  constexpr int count = 5000;
  Program pub{listening({"pub", "t", scratch.write("in", trips(count)), "--finish"})};
  std::array<int, 2> pipe{};
  ASSERT_EQ(::pipe2(pipe.data(), O_CLOEXEC), 0);
  ::fcntl(pipe[1], F_SETPIPE_SZ, 4096);
  Program stuck{connected({"sub", "t", "--group", "g"}, address_of(pub)), pipe[1]};
  std::string written(1, '\0');
  ASSERT_EQ(::read(pipe[0], written.data(), 1), 1);
  stuck.signal(SIGINT);
  const Exit stopped = stuck.wait();
  EXPECT_TRUE(ended(stopped, 0));
  EXPECT_FALSE(has(stopped.err, "fail")) << stopped.err;
  written += read_to_end(pipe[0]);
  const Exit rest = run_program(connected({"sub", "t", "--group", "g"}, address_of(pub)));
  EXPECT_TRUE(written + rest.out == trips(count));
  EXPECT_TRUE(ended(pub.wait(), 0));
}

TEST_F(Topics, AClosedPipeEndsSubEvenWhenIdle) {
  std::array<int, 2> pipe{};
  ASSERT_EQ(::pipe2(pipe.data(), O_CLOEXEC), 0);
  Program sub{linked({"sub", "t"}), pipe[1]};
  ASSERT_TRUE(bus.wait_for_peers());
  ::close(pipe[0]);
  EXPECT_TRUE(ended(sub.wait(), 0));
}

TEST_F(Topics, AFullOutputIsAFailureAndSettlesNothing) {
  const auto publisher = bus.publisher<std::string>("t");
  Program sub{linked({"sub", "t"}), ::open("/dev/full", O_WRONLY | O_CLOEXEC)};
  ASSERT_TRUE(publisher.send("lost?"));
  EXPECT_TRUE(ended(sub.wait(), 1, "No space left"));
  EXPECT_EQ(publisher.stats().total.handled, 0U);
  EXPECT_EQ(*bus.subscribe<std::string>("t").receive().value(), "lost?");
  EXPECT_TRUE(publisher.flush());
}

TEST_F(Topics, APeersTextDoesNotSteerATerminal) {
  int ours = -1;
  int theirs = -1;
  ASSERT_EQ(::openpty(&ours, &theirs, nullptr, nullptr, nullptr), 0);
  const auto publisher = bus.publisher<std::string>("t");
  Program sub{linked({"sub", "t"}), theirs};
  ASSERT_TRUE(publisher.send("a\x1b[2J\nb"));
  ASSERT_TRUE(publisher.finish());
  EXPECT_TRUE(ended(sub.wait(), 0));
  EXPECT_EQ(read_to_end(ours), "a\\u001b[2J\\nb\r\n");
}

TEST_F(Topics, OtherBytesAreHexAndBadBuffersAreRejected) {
  const auto blobs = bus.publisher<Bytes>("t.bytes");
  const SharedBytes schema{compile_schema("table T { s:string; } root_type T;")};
  const auto tables =
      bus.publisher<SharedBytes>("t.table", codecs::raw({"T", "flatbuffer", schema}));
  Program sub{linked({"sub", "t.*", "--producers", "2"})};
  ASSERT_TRUE(blobs.send(Bytes{std::byte{0xab}, std::byte{1}}));
  ASSERT_TRUE(tables.send(as_bytes("not a table")));
  EXPECT_TRUE(blobs.finish());
  EXPECT_EQ(tables.finish().code(), Errc::undelivered);
  const Exit exit = sub.wait();
  EXPECT_EQ(exit.out, "ab01\n");
  EXPECT_TRUE(ended(exit, 1, "not a readable T"));
}

TEST_F(Topics, TapShowsTopicAndTimeAndIsNoSubscriber) {
  const auto publisher = bus.publisher<std::string>("t.a", {.min_destinations = 0});
  Program tap{linked({"tap", "t.>", "--json", "--count", "1"})};
  // Nothing tells a publisher that a tap has come, so it sends until one has seen it.
  const std::jthread sender{[&](const std::stop_token& stop) {
    while (!stop.stop_requested() && publisher.send("x\ny")) std::this_thread::yield();
  }};
  const Exit exit = tap.wait();
  EXPECT_TRUE(ended(exit, 0));
  EXPECT_TRUE(exit.out.starts_with(R"({"time":"2)")) << exit.out;
  EXPECT_TRUE(exit.out.ends_with(R"(Z","topic":"t.a","value":"x\ny"})"
                                 "\n"))
      << exit.out;
  EXPECT_EQ(publisher.stats().total.accepted, 0U);
}

}  // namespace
}  // namespace towpath::testing
