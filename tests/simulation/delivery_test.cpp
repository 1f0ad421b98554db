// Delivery with default options, one fault at a time, where a minute costs nothing.
#include <gtest/gtest.h>

#include "simulation/topic_world.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;
using Kind = Event::Kind;

/// Host 0 is the producer, named "source". It listens, and every other host dials it.
class Delivering : public ::testing::Test {
 protected:
  Delivering() {
    world.is_scripted = world.has_crashed = true;
    world.calm = world.mended = start;
  }

  static ProducerPlan orders(std::size_t messages, Duration pause = {}, std::size_t burst = 100) {
    return {.topic = "orders",
            .messages = messages,
            .longest_burst = burst,
            .pause = pause,
            .write = [](std::uint64_t, Letter& letter) {
              letter.payload = letter.payload.slice(0, 0);
            }};
  }
  static ProducerPlan with(ProducerPlan plan, std::function<void(std::uint64_t, Letter&)> change) {
    plan.write = [before = plan.write, change = std::move(change)](std::uint64_t at,
                                                                   Letter& letter) {
      before(at, letter);
      change(at, letter);
    };
    return plan;
  }
  static ProducerPlan with_fate(ProducerPlan plan, std::uint64_t sequence, Fate fate) {
    return with(std::move(plan), [=](std::uint64_t at, Letter& letter) {
      if (at == sequence) letter.fate = fate;
    });
  }
  static ProducerPlan with_keys(ProducerPlan plan, std::uint64_t count) {
    return with(std::move(plan),
                [=](std::uint64_t at, Letter& letter) { letter.key = std::to_string(at % count); });
  }
  static ConsumerPlan member(std::string group, std::size_t workers = 2) {
    return {.pattern = "orders",
            .options = {.group = std::move(group), .producers = 0},
            .workers = workers,
            .slowest = 100us};
  }

  void add_source(std::vector<ProducerPlan> producers, Duration delay = {}) {
    add("source", {.producers = std::move(producers), .listens = true}, delay);
  }
  HostId add_consumer(std::string name, ConsumerPlan plan, Duration delay = {}) {
    const HostId host =
        add(std::move(name), {.consumers = {std::move(plan)}, .dials = {"source"}}, delay);
    network.connect(host, 0);
    return host;
  }
  HostId add(std::string name, StationPlan plan, Duration delay) {
    plan.is_prompt = true;
    const HostId host =
        add_station(network, world, {.name = std::move(name)}, plans.emplace_back(std::move(plan)));
    if (delay > 0s) {
      network.exit(host);
      network.restart(host, delay);
    }
    return host;
  }

  Stream& stream() { return world.streams.at(0); }
  protocol::PublisherState& publisher() {
    return station_at(network, 0)->producers().front().publisher();
  }
  const protocol::SubscriptionState& subscription(HostId host) {
    return station_at(network, host)->consumers().front().subscription();
  }
  void in_step(HostId host, Function<void()> action) {
    network.process(host)->post({}, std::move(action));
    network.run_for(1ms);
  }
  void stop(HostId host, std::optional<Duration> restart) {
    in_step(host, [=, this] { station_at(network, host)->close(5s, restart); });
  }
  bool finishes(Duration limit) {
    const auto has_finished = [](const Stream& any) { return any.finished_at != Time::max(); };
    return network.run_until(
        [&] { return !world.streams.empty() && std::ranges::all_of(world.streams, has_finished); },
        limit);
  }
  std::vector<std::string> said(const std::string& bus, Kind kind) const {
    std::vector<std::string> messages;
    for (const auto& [name, event] : world.events) {
      if (name == bus && event.kind == kind) messages.push_back(event.message);
    }
    return messages;
  }

  World world;
  std::deque<StationPlan> plans;
  Network network{1};
  const Time start = network.now();
};

::testing::AssertionResult says(const std::string& text, std::vector<std::string> parts) {
  std::erase_if(parts, [&](const std::string& part) { return text.find(part) != text.npos; });
  if (parts.empty()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << '"' << parts[0] << "\" is not in: " << text;
}

// Who is a destination

TEST_F(Delivering, AllThatAreDiallingGetEverythingFromAProducerThatExitsAtOnce) {
  ProducerPlan plan = orders(100);
  plan.ending = ProducerPlan::Ending::finish_and_exit;
  add_source({plan}, 10s);
  for (const char* group : {"billing", "audit", "", ""})
    add_consumer(fmt::format("{}-bus", group), member(group));
  ASSERT_TRUE(finishes(11s));
  for (const Reader& reader : world.readers)
    EXPECT_EQ(stream().handled_by(reader.destination), 100U);
}

TEST_F(Delivering, AnAddressThatNeverAnswersIsWaitedForOnceAndNamed) {
  add("source", {.producers = {orders(10)}, .dials = {"up", "down"}}, {});
  network.connect(0, add("up", {.consumers = {member("g")}, .listens = true}, {}));
  EXPECT_FALSE(finishes(4900ms));
  EXPECT_EQ(stream().handled_by("g"), 10U) << "messages flow meanwhile";
  EXPECT_TRUE(says(publisher().explain(), {"roll call", "sim://down"}));
  EXPECT_TRUE(finishes(200ms));
  EXPECT_TRUE(says(said("source", Kind::absent).at(0), {"sim://down"}));
}

TEST_F(Delivering, TheRollIsCalledAgainAfterAPause) {
  add_source({orders(2, 5s, 1)});
  add_consumer("first", member("g"));
  add_consumer("second", member(""), 3s);
  network.run_for(2s);
  network.stall(0, 4s);
  ASSERT_TRUE(finishes(10s));
  EXPECT_EQ(stream().at(world.readers.back().destination, 2).successes, 1U);
}

TEST_F(Delivering, AGroupThatStartsWithinAMinuteGetsAllAndALaterOneIsToldWhatItMissed) {
  add_source({orders(1000)});
  add_consumer("dashboard", member(""));
  const HostId soon = add_consumer("soon", member("sink"), 55s);
  const HostId late = add_consumer("late", member("audit"), 65s);
  network.run_for(70s);
  EXPECT_EQ(stream().handled_by("sink"), 1000U);
  EXPECT_EQ(subscription(soon).stats().missed, 0U);
  EXPECT_EQ(subscription(late).stats().missed, 1000U);
  EXPECT_EQ(publisher().stats().missed, 1000U);
  EXPECT_TRUE(says(said("source", Kind::missed).at(0), {"audit", "1000 messages"}));
  EXPECT_TRUE(says(said("late", Kind::missed).at(0), {"1000 messages"}));
  EXPECT_EQ(publisher().log().spare_bytes(), 0U);
}

TEST_F(Delivering, ALateGroupStartsAtTheOldestMessageThatThereWasRoomFor) {
  ProducerPlan plan = orders(5000, 1ms);
  plan.options.budget_bytes = 20'000;
  add_source({plan});
  add_consumer("first", member("g"));
  const HostId late = add_consumer("late", member("h"), 20s);
  network.run_for(25s);
  EXPECT_GT(stream().handled_by("h"), 500U);
  EXPECT_EQ(stream().handled_by("h") + subscription(late).stats().missed, 5000U);
}

TEST_F(Delivering, AGroupThatIsAwayOrPausedForOverAMinuteGetsAllAndIsNamedMeanwhile) {
  add_source({orders(200, 100ms, 1)});
  add_consumer("steady", member("billing"));
  const HostId away = add_consumer("away", member("audit"));
  const HostId paused = add_consumer("paused", member("ledger"));
  network.run_for(2s);
  stop(away, 75s);
  network.stall(paused, 68s);
  EXPECT_FALSE(finishes(65s));
  const std::vector<std::string> stalls = said("source", Kind::stalled);
  ASSERT_EQ(stalls.size(), 6U) << "for each, after 10, 20 and 40 s";
  EXPECT_TRUE(says(stalls[0] + stalls[1], {"group audit", "group ledger", "forget"}));
  ASSERT_TRUE(finishes(15s));
  for (const char* group : {"billing", "audit", "ledger"})
    EXPECT_EQ(stream().handled_by(group), 200U);
}

TEST_F(Delivering, AGroupOfTheWrongTypeIsWaitedForByName) {
  add_source({orders(10)});
  add_consumer("right", member("billing"));
  ConsumerPlan wrong = member("audit");
  wrong.type = {"string", "string"};
  const HostId host = add_consumer("wrong", wrong);
  EXPECT_FALSE(finishes(2min));
  EXPECT_TRUE(says(publisher().explain(), {"group audit", "10 messages", "type"}));
  EXPECT_EQ(publisher().stats().mismatches, 1U);
  EXPECT_EQ(subscription(host).stats().mismatches, 1U);
  add_consumer("mended", member("audit"));
  ASSERT_TRUE(finishes(1s));
  EXPECT_EQ(stream().handled_by("audit"), 10U);
}

TEST_F(Delivering, APausedProducerLosesRepeatsAndReportsNothing) {
  add_source({orders(1100, 1ms, 1)});
  ConsumerPlan slow = member("", 1);
  slow.slowest = 20ms;
  const HostId hosts[] = {add_consumer("a", slow), add_consumer("b", member(""))};
  network.run_for(1s);
  network.stall(0, 7s);
  ASSERT_TRUE(finishes(1min));
  EXPECT_EQ(said("a", Kind::peer_lost).size(), 1U);
  EXPECT_EQ(publisher().reported().count, 0U);
  for (const Reader& reader : world.readers)
    EXPECT_EQ(stream().successes_at(reader.destination), 1100U);
  for (const HostId host : hosts) EXPECT_TRUE(subscription(host).outcome());
}

TEST_F(Delivering, ASubscriptionThatIsSilentForOverAMinuteIsToldItsGap) {
  add_source({orders(1000, 100ms, 1)});
  add_consumer("steady", member("g"));
  const HostId host = add_consumer("paused", member(""));
  network.run_for(2s);
  network.stall(host, 80s);
  network.run_for(110s);
  const SubscriptionStats stats = subscription(host).stats();
  EXPECT_GT(stats.missed, 700U);
  EXPECT_EQ(stats.handled + stats.missed, 1000U);
  EXPECT_EQ(publisher().stats().missed, stats.missed);
  EXPECT_EQ(subscription(host).outcome().code(), Errc::peer_lost);
}

TEST_F(Delivering, ASubscriptionWhoseConnectionIsGoneKeepsItsPlaceForOneTimeout) {
  add_source({orders(30, 100ms, 1)});
  add_consumer("steady", member("g"));
  const HostId host = add_consumer("killed", member(""));
  network.run_for(2s);
  network.exit(host);
  EXPECT_FALSE(finishes(3s));
  EXPECT_TRUE(finishes(3s));
  EXPECT_GT(publisher().reported().count, 0U);
}

TEST_F(Delivering, AMemberThatLosesAPublisherHasMissedNothingOnceItIsBack) {
  add_source({orders(100, 100ms, 1)});
  const HostId host = add_consumer("member", member("g"));
  network.run_for(1s);
  network.stall(0, 20s);
  network.run_for(10s);
  EXPECT_EQ(subscription(host).outcome().code(), Errc::peer_lost);
  ASSERT_TRUE(finishes(1min));
  EXPECT_TRUE(subscription(host).outcome());
}

TEST_F(Delivering, AForgottenGroupIsReportedAndToldWhenItComesBack) {
  add_source({orders(100, 100ms, 1)});
  add_consumer("steady", member("g"));
  const HostId host = add_consumer("gone", member("h"));
  network.run_for(2s);
  in_step(0, [&] { EXPECT_EQ(publisher().forget_group("h").code(), Errc::refused); });
  stop(host, 5s);
  network.run_for(2s);
  std::uint64_t pending = 0;
  in_step(0, [&] { pending = publisher().forget_group("h").value(); });
  EXPECT_GT(pending, 10U);
  EXPECT_EQ(publisher().reported().count, pending);
  ASSERT_TRUE(finishes(20s));
  EXPECT_EQ(subscription(host).stats().missed, pending);
  EXPECT_EQ(stream().successes_at("h") + pending, 100U);
}

// When a handler fails

TEST_F(Delivering, AnOutageCostsNothingIsLoggedAndDrawsFewAttempts) {
  world.outage_from = start + 1s;
  world.mended = start + 31s;
  add_source({orders(5000, 50ms)});
  const HostId host = add_consumer("sink", member("g", 4));
  ASSERT_TRUE(finishes(36s));
  EXPECT_EQ(stream().successes_at("g"), 5000U);
  const std::vector<std::string> log = said("sink", Kind::handler_failed);
  ASSERT_EQ(log.size(), 3U);
  EXPECT_TRUE(says(log[0], {"orders", "the database is away", "tried again"}));
  EXPECT_TRUE(says(log[1], {"more attempts failed"}));
  EXPECT_LT(subscription(host).stats().retries, 700U) << "one every 50 ms";
  EXPECT_EQ(publisher().stats().retries, subscription(host).stats().retries);
}

TEST_F(Delivering, ABadRowHoldsUpNothingElseAndIsNamed) {
  world.mended = Time::max();
  ProducerPlan plan = with_fate(orders(20'000), 686, Fate::fails_until_mended);
  plan.options.budget_bytes = 4000;  // which its own batch would otherwise keep half of
  add_source({plan});
  add_consumer("sink", member("g"));
  add_consumer("plain", member(""));
  EXPECT_FALSE(finishes(1h));
  for (const Reader& reader : world.readers)
    EXPECT_EQ(stream().handled_by(reader.destination), 19'999U);
  EXPECT_TRUE(
      says(publisher().stats().destinations.at(0).waiting_for, {"message 686", "database"}));
  EXPECT_TRUE(says(said("source", Kind::stalled).at(0), {"message 686", "database"}));
  EXPECT_TRUE(says(said("sink", Kind::handler_failed).at(0), {"message 686"}));
}

TEST_F(Delivering, ABadRowHoldsUpOnlyItsKeyAndPinsNoBatches) {
  world.mended = start + 1min;
  ProducerPlan plan =
      with_fate(with_keys(orders(50'000, {}, 2000), 100), 7, Fate::fails_until_mended);
  plan.options.budget_bytes = 400'000;  // a third of all that is sent
  add_source({plan});
  add_consumer("a", member("g"));
  add_consumer("b", member("g"));
  network.run_for(59s);
  EXPECT_EQ(stream().handled_by("g"), 49'500U);
  EXPECT_LT(publisher().stats().unsettled_bytes, 400'000U);
  EXPECT_TRUE(finishes(10s));
}

TEST_F(Delivering, ManyBadRowsInARowDoNotStopTheGoodOnesBehindThem) {
  world.mended = Time::max();
  add_source({with(orders(1000), [](std::uint64_t at, Letter& letter) {
    if (at <= 100) letter.fate = Fate::fails_until_mended;
  })});
  add_consumer("sink", member("g"));
  network.run_for(15s);
  EXPECT_EQ(stream().handled_by("g"), 900U);
}

TEST_F(Delivering, ABadRowInABatchEndsUpAlone) {
  world.mended = Time::max();
  add_source({with_fate(orders(2000, {}, 2000), 300, Fate::fails_until_mended)});
  ConsumerPlan batches = member("g");
  batches.gathers = true;
  batches.slice = 500;
  add_consumer("unlimited", batches);
  batches.options = {.group = "h", .attempts = 3};
  batches.workers = 1;
  add_consumer("limited", batches);
  network.run_for(3s);
  EXPECT_EQ(stream().handled_by("g"), 1999U);
  EXPECT_EQ(stream().handled_by("h"), 1999U);
  EXPECT_EQ(publisher().reported().count, 1U);
}

class SickMember : public Delivering, public ::testing::WithParamInterface<std::uint64_t> {};

TEST_P(SickMember, LeavesAllToTheOtherIsGivenLittleAndRecovers) {
  const ProducerPlan plan = orders(3000, 20ms, 1);
  add_source({GetParam() == 0 ? plan : with_keys(plan, GetParam())});
  ConsumerPlan sick = member("g");
  sick.sick_until = start + 30s;
  const HostId host = add_consumer("sick", sick);
  add_consumer("healthy", member("g"));
  network.run_for(30s);
  EXPECT_GT(stream().handled_by("g"), stream().count() - 20);
  EXPECT_LT(subscription(host).stats().retries, 150U);
  ASSERT_TRUE(finishes(31s));
  EXPECT_GT(subscription(host).stats().handled, 200U);
  EXPECT_EQ(publisher().reported().count, 0U);
}

INSTANTIATE_TEST_SUITE_P(Keys, SickMember, ::testing::Values(0U, 40U));

TEST_F(Delivering, WhatOneMemberCannotDecodeGoesToAnotherAndIsReportedIfNoneCan) {
  add_source({with(with_keys(orders(300), 9),
                   [](std::uint64_t at, Letter& letter) { letter.is_novel = at % 3 == 0; })});
  for (const auto& [group, is_outdated] : {std::pair{"mixed", true}, std::pair{"mixed", false},
                                           std::pair{"old", true}, std::pair{"old", true}}) {
    ConsumerPlan plan = member(group);
    plan.is_outdated = is_outdated;
    add_consumer(fmt::format("{}{}", group, plans.size()), plan);
  }
  ASSERT_TRUE(finishes(5s));
  EXPECT_EQ(stream().handled_by("mixed"), 300U);
  EXPECT_EQ(stream().handled_by("old"), 200U);
  EXPECT_EQ(publisher().reported().count, 100U);
}

// Messages that crash workers

TEST_F(Delivering, SuspectsAreClearedInAFewRoundTrips) {
  world.crashes_left = 2;
  add_source({with_fate(orders(60'000, {}, 2000), 30'000, Fate::crashes_worker)});
  ConsumerPlan quick = member("g", 1);
  quick.slowest = 2us;
  quick.slice = 100;
  quick.options.prefetch = 4000;
  add_consumer("worker", quick);
  ASSERT_TRUE(network.run_until([&] { return said("source", Kind::peer_lost).size() == 2; }, 1min));
  EXPECT_TRUE(finishes(3s));
  EXPECT_GT(world.trials, 1U);
  EXPECT_LE(world.trials, 17U) << "for thousands of suspects";
}

TEST_F(Delivering, APoisonMessageIsParkedAndNoOtherPublishersIsBlamed) {
  world.crashes_left = 1000;
  add_source({orders(3000, 1ms), with_fate(orders(3000, 1ms), 1234, Fate::crashes_worker)});
  ConsumerPlan plan = member("g");
  plan.options.prefetch = 500;
  add_consumer("a", plan);
  add_consumer("b", plan);
  ASSERT_TRUE(network.run_until([&] { return !said("source", Kind::parked).empty(); }, 1min));
  network.run_for(10s);
  EXPECT_EQ(world.streams[0].handled_by("g") + world.streams[1].handled_by("g"), 5999U);
  network.run_for(8min);
  const std::vector<std::string> parked = said("source", Kind::parked);
  ASSERT_EQ(parked.size(), 4U) << "after one, two and four minutes";
  for (const std::string& message : parked) EXPECT_TRUE(says(message, {"message 1234 "}));
  world.crashes_left = 0;
  EXPECT_TRUE(finishes(9min));
}

TEST_F(Delivering, WorkersThatAreKilledAtRandomGetNoMessageBlamed) {
  add_source({orders(20'000, 100ms, 20)});
  ConsumerPlan plan = member("g");
  plan.slowest = 5ms;
  for (const char* name : {"a", "b"}) add_consumer(name, plan);
  while (!finishes(network.random().up_to(2s))) {
    const HostId victim = network.random().between(1, 2);
    network.crash(victim);
    network.restart(victim, network.random().up_to(500ms));
  }
  EXPECT_GT(said("source", Kind::peer_lost).size(), 100U);
  EXPECT_TRUE(said("source", Kind::parked).empty());
  EXPECT_EQ(stream().handled_by("g"), 20'000U);
}

// Keys, ages and waits

TEST_F(Delivering, AKeyStaysWithOneMemberWhicheverPublisherSendsIt) {
  add_source({with_keys(orders(4000, 20ms), 201), with_keys(orders(4000, 20ms), 201)}, 1s);
  for (ProducerPlan& plan : plans[0].producers) plan.options.min_destinations = 2;
  add_consumer("a", member("g"));
  add_consumer("b", member("g"));
  add_consumer("last", member("other"), 3s);  // so that none is sent before both are there
  ASSERT_TRUE(finishes(1min));
  std::map<std::string, std::set<std::uint32_t>> members_of;
  std::map<std::uint32_t, std::size_t> shares;
  for (Stream& any : world.streams) {
    for (std::uint64_t sequence = 1; sequence <= any.count(); ++sequence) {
      members_of[any.letter(sequence).key].insert(any.at("g", sequence).handled_by);
      ++shares[any.at("g", sequence).handled_by];
    }
  }
  for (const auto& [key, members] : members_of) EXPECT_EQ(members.size(), 1U) << key;
  ASSERT_EQ(shares.size(), 2U);
  for (const auto& [member, share] : shares) EXPECT_GT(share, 3000U);
}

TEST_F(Delivering, WhatExpiresIsCountedAtBothEndsWhereverItWaited) {
  ProducerPlan plan = orders(100, 100ms, 1);
  plan.options.expire_after = 1s;
  add_source({plan});
  const HostId away = add_consumer("away", member("g"));
  const HostId paused = add_consumer("paused", member(""));
  network.run_for(2s);
  stop(away, 3s);
  network.stall(paused, 3s);  // they wait in its socket
  ASSERT_TRUE(finishes(20s));
  std::uint64_t expired = 0;
  for (const HostId host : {away, paused}) {
    EXPECT_GT(subscription(host).stats().expired, 15U);
    expired += subscription(host).stats().expired;
  }
  EXPECT_EQ(publisher().stats().expired, expired);
  EXPECT_EQ(publisher().stats().total.handled + expired, 200U);
  EXPECT_EQ(publisher().reported().count, 0U);
}

TEST_F(Delivering, ANearMissIsNamedAtBothEnds) {
  ProducerPlan plan = orders(1);
  plan.topic = "invoices.new";
  add_source({plan});
  ConsumerPlan typo = member("g");
  typo.pattern = "invoice.new";
  add_consumer("typo", typo);
  network.run_for(11s);
  for (const char* bus : {"source", "typo"}) {
    EXPECT_TRUE(says(said(bus, Kind::stalled).at(0), {"invoices.new", "invoice.new"}));
  }
}

}  // namespace
}  // namespace towpath::simulation
