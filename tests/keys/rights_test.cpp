#include "cli/process.hpp"
#include "keys/support.hpp"

namespace towpath::test {
namespace {

class KeyRights : public ::testing::Test {
 protected:
  /// Both ends must raise the same denial.
  void expect_denial(std::string_view words) const {
    const Event here = hub.denial();
    const Event there = guest.denial();
    EXPECT_TRUE(mentions(here.message, words));
    EXPECT_EQ(there.message, here.message);
    EXPECT_EQ(here.peer, "guest");
    EXPECT_EQ(there.peer, "hub");
    EXPECT_EQ(there.cause, Errc::refused);
  }

  ThreadPool pool{{.threads = 1}};
  Keyed owner{"owner"};
  Keyed guest{"guest"};
  Hub hub{owner};
};

TEST_F(KeyRights, ASubscriberGetsOnlyItsTopicsAndHoldsUpNoOther) {
  hub.link(guest, {.subscribe = {"orders.>"}});
  hub.link(owner);
  const auto wide = guest.bus.subscribe<int>(">", {.group = "guests"});
  const auto orders = hub.bus.publisher<int>("orders.eu");
  ASSERT_TRUE(succeeded(orders.wait_for_subscribers(1, patience)));
  const auto salaries = hub.bus.publisher<int>("salaries");
  expect_denial("guest may not subscribe to all of > at hub");  // which names no topic

  const auto payroll = owner.bus.subscribe<int>("salaries");
  ASSERT_TRUE(succeeded(salaries.send(1)));
  EXPECT_EQ(next_of(payroll), 1);
  EXPECT_TRUE(succeeded(salaries.flush(patience)));
  ASSERT_TRUE(succeeded(orders.send(2)));
  EXPECT_EQ(next_of(wide), 2);
}

TEST_F(KeyRights, ADeniedGroupIsNotWaitedFor) {
  hub.link(guest, {});
  const auto numbers = hub.bus.publisher<int>("numbers");
  const auto denied = guest.bus.subscribe<int>("numbers", {.group = "guests"});
  expect_denial("needs the right `subscribe`");
  const auto own = hub.bus.subscribe<int>("numbers");
  ASSERT_TRUE(succeeded(numbers.send(1)));
  EXPECT_EQ(next_of(own), 1);
  EXPECT_TRUE(succeeded(numbers.flush(patience)));
}

TEST_F(KeyRights, AWatcherMayTapAndNoMore) {
  hub.link(guest, {.watch = {"numbers"}});
  const auto numbers = hub.bus.publisher<int>("numbers", {.min_destinations = 0});
  const auto tap = guest.bus.tap<int>("numbers");
  const auto taking = guest.bus.subscribe<int>("numbers");
  expect_denial("may not subscribe to numbers");
  ASSERT_TRUE(succeeded(numbers.send(7)));
  EXPECT_EQ(next_of(tap), 7);

  const auto secrets = hub.bus.publisher<int>("secrets");
  const auto prying = guest.bus.tap<int>("secrets");
  expect_denial("may not watch secrets");
}

TEST_F(KeyRights, APublisherKeepsWhatItMayNotSendUntilItMay) {
  hub.link(guest, {.publish = {"readings.*"}});
  const auto all = hub.bus.subscribe<int>(">");
  const auto commands = guest.bus.publisher<int>("commands");
  ASSERT_TRUE(succeeded(commands.send(1)));
  expect_denial("guest may not publish commands at hub");
  EXPECT_TRUE(mentions(commands.flush(1ms).error().message(), "the right `publish`"));

  const auto readings = guest.bus.publisher<int>("readings.north");
  ASSERT_TRUE(succeeded(readings.send(2)));
  EXPECT_EQ(next_of(all), 2);
  ASSERT_TRUE(succeeded(readings.flush(patience)));

  hub.bus.keyring().admit(guest.key(), {.publish = {"commands", "readings.*"}});
  EXPECT_EQ(next_of(all), 1);
  EXPECT_TRUE(succeeded(commands.flush(patience)));
}

TEST_F(KeyRights, ACallWithoutTheRightFailsAtOnceAndNeverRuns) {
  hub.link(guest, {.call = {"math.*"}});
  std::atomic<int> runs = 0;
  const auto twice = [&](int number) { return ++runs, 2 * number; };
  const Server open = hub.bus.serve<int, int>("math.twice", pool, twice);
  const Server shut = hub.bus.serve<int, int>("admin.twice", pool, twice);
  EXPECT_EQ((guest.bus.client<int, int>("admin.twice").call(1, patience).result().code()),
            Errc::refused);
  expect_denial("guest may not call admin.twice at hub");
  EXPECT_EQ((guest.bus.client<int, int>("math.twice").call(4, patience).result().value()), 8);
  EXPECT_EQ(runs, 1);
}

TEST_F(KeyRights, CallsDoNotGoToAServerWithoutTheRight) {
  hub.link(guest, {.call = {">"}});
  const Server impostor = guest.bus.serve<int, int>("price", pool, [](int) { return 0; });
  const auto price = hub.bus.client<int, int>("price");
  expect_denial("guest may not serve price at hub");
  hub.link(owner);
  const Server real = owner.bus.serve<int, int>("price", pool, [](int) { return 9; });
  for (int call = 0; call < 5; ++call) EXPECT_EQ(price.call(1, patience).result().value(), 9);
}

TEST_F(KeyRights, StatisticsAndForgettingNeedRights) {
  hub.link(guest, {.forget = {"jobs.*"}});
  const auto jobs = hub.bus.publisher<int>("jobs.big", {.required_groups = {"gone"}});
  ASSERT_TRUE(succeeded(jobs.send(1)));
  EXPECT_EQ(guest.bus.peer_stats(patience).code(), Errc::refused);
  expect_denial("guest may not read statistics at hub");

  // "jobs.>" reaches further than "jobs.*".
  const auto refused = guest.bus.forget_group("jobs.>", "gone", patience).value();
  ASSERT_EQ(refused.size(), 1U);
  EXPECT_EQ(refused[0].pending.code(), Errc::refused);
  expect_denial("may not forget groups of jobs.>");
  const auto forgotten = guest.bus.forget_group("jobs.*", "gone", patience).value();
  ASSERT_EQ(forgotten.size(), 1U);
  EXPECT_TRUE(succeeded(forgotten[0].pending.status()));

  hub.link(owner, {.stats = true});
  EXPECT_EQ(owner.bus.peer_stats(patience).value().at(0).publishers.size(), 1U);
}

TEST_F(KeyRights, LimitsHoldForAListenerThatWeDial) {
  guest.bus.keyring().admit(hub.key(), {});
  hub.link(guest);
  EXPECT_EQ(hub.bus.peer_stats(patience).code(), Errc::refused);
}

TEST_F(KeyRights, LosingOneTopicFreesItsPublisherAndLosesNothingOfAnother) {
  hub.link(guest, {.subscribe = {"kept", "lost"}});
  const auto kept = hub.bus.publisher<int>("kept");
  const auto lost = hub.bus.publisher<int>("lost", {.min_destinations = 0});
  const auto of_kept = guest.bus.subscribe<int>("kept");
  const auto of_lost = guest.bus.subscribe<int>("lost");
  ASSERT_TRUE(succeeded(lost.wait_for_subscribers(1, patience)));
  ASSERT_TRUE(succeeded(lost.send(1)));
  for (int number = 0; number < 100; ++number) ASSERT_TRUE(succeeded(kept.send(number)));
  for (int number = 0; number < 50; ++number) ASSERT_EQ(next_of(of_kept), number);

  hub.bus.keyring().admit(guest.key(), {.subscribe = {"kept"}});
  EXPECT_EQ(lost.flush(10s).code(), Errc::undelivered);
  for (int number = 100; number < 150; ++number) ASSERT_TRUE(succeeded(kept.send(number)));
  for (int number = 50; number < 150; ++number) ASSERT_EQ(next_of(of_kept), number);
  EXPECT_TRUE(succeeded(kept.flush(patience)));
}

TEST_F(KeyRights, MistakesInSetUpAreNamed) {
  const Keyring keyring = hub.bus.keyring();
  EXPECT_TRUE(mentions(thrown([&] { keyring.admit(guest.key(), {.call = {"a.>.b"}}); }).message(),
                       "in the right `call`, the pattern \"a.>.b\""));
  const Rights many{.publish = std::vector<std::string>(1025, "a")};
  EXPECT_EQ(thrown([&] { keyring.admit(guest.key(), many); }).code(), Errc::limit_exceeded);
  EXPECT_EQ(keyring.admitted(), std::vector{owner.key()});
  EXPECT_EQ(thrown([&] { keyring.trust(hub.address, {guest.key()}); }).code(), Errc::not_found);
  EXPECT_TRUE(mentions(thrown([&] { Bus{}.keyring().admit(guest.key()); }).message(), "no keys"));
  EXPECT_TRUE(
      mentions(thrown([&] { Bus{{.security = {.limited = {{guest.key(), {}}}}}}; }).message(),
               "needs security.keys"));
  ASSERT_TRUE(succeeded(hub.bus.close(patience)));
  EXPECT_EQ(thrown([&] { keyring.revoke(owner.key()); }).code(), Errc::closed);
}

/// As release 0.1 wrote it.
constexpr std::string_view plain_certificate =
    "#   ZeroMQ CURVE public certificate. Give it to peers.\n\nmetadata\ncurve\n"
    "    public-key = \"Yne@$w-vo<fVvi]a<NY6T1ed:M$fCG*[IaLV{hID\"\n";

TEST(RightsInFiles, AreReadAndAreAllWithoutASection) {
  const testing::Scratch scratch;
  const std::string plain{plain_certificate};
  EXPECT_EQ(Rights::load(scratch.write("plain.key", plain)), Rights::all());
  EXPECT_EQ(Rights::load(scratch.write("czmq.key", "metadata\n    call = \"me\"\n" + plain)),
            Rights::all());
  EXPECT_EQ(Rights::load(scratch.write("none.key", plain + "rights\n")), Rights{});

  const std::string file = scratch.write(
      "some.key", plain +
                      "rights\r\n    publish = \"a.> b\"  # two\r\n    publish = c\r\n"
                      "    watch = '>'\r\n    stats = yes\r\n");
  EXPECT_EQ(Rights::load(file),
            (Rights{.publish = {"a.>", "b", "c"}, .watch = {">"}, .stats = true}));
  EXPECT_EQ(PublicKey::load(file).text(), "Yne@$w-vo<fVvi]a<NY6T1ed:M$fCG*[IaLV{hID");
}

TEST(RightsInFiles, ASlipIsAnErrorAndNeverEveryRight) {
  const testing::Scratch scratch;
  const std::vector<std::pair<std::string, std::string>> slips{
      {"right\n  publish = a\n", "line 7: `publish` belongs under"},
      {"publish = a\n", "line 6: `publish` belongs under"},
      {"metadata\nrigths\n  publish = a\n", "belongs under"},
      {"rights\n  pubish = a\n", "`pubish` is no right"},
      {"rights\n  publish a\n", "expected `publish = "},
      {"rights\n  publish = a b\n", "one pair of quotes"},
      {"rights\n  stats = 1\n", "\"yes\" or \"no\""},
      {"rights\n  serve = a..b\n", "slip.key: in the right `serve`"}};
  for (const auto& [text, words] : slips) {
    const std::string file = scratch.write("slip.key", std::string{plain_certificate} + text);
    EXPECT_TRUE(mentions(thrown([&] { static_cast<void>(Rights::load(file)); }).message(), words));
  }
}

}  // namespace
}  // namespace towpath::test
