// Relays on simulated time: under seeded faults, and in the cases that turn on timing.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "interop/relay/roster.hpp"
#include "protocol/topics/data_message.hpp"
#include "relay/fleet.hpp"
#include "simulation/disk.hpp"

namespace towpath::simulation::relayed {
namespace {

using namespace std::literals;
using Hosts = std::vector<HostId>;

ReaderPlan member_of(const std::string& group, Duration work = 200us) {
  return {.options = {.group = group, .producers = 0}, .work = work};
}

/// Of a message's handlings at most one is unmarked, and each key's first ones are in order.
void check_repeats_and_keys(const std::vector<Handling>& handlings, HostId sender, bool has_keys) {
  std::set<std::uint64_t> seen;
  std::set<std::uint64_t> unmarked;
  std::map<std::uint64_t, std::uint64_t> last_of_key;
  for (const Handling& each : handlings) {
    if (each.publisher != sender) continue;
    require(each.is_marked || unmarked.insert(each.sequence).second,
            "message {} is repeated without a mark", each.sequence);
    if (!seen.insert(each.sequence).second || !has_keys) continue;
    require(each.sequence > std::exchange(last_of_key[each.sequence % key_count], each.sequence),
            "message {} came after a later one of its key", each.sequence);
  }
}

/// Returns the relays that senders dial, and those that receivers do.
std::pair<Hosts, Hosts> add_some_relays(Fleet& fleet) {
  const HostId first = fleet.add_relay();
  switch (fleet.network.random().below(5)) {
    case 0:
      return {{first}, {first}};
    case 1:
      return {{first}, {fleet.add_relay({fleet.add_relay({first})})}};
    case 2: {  // a hub, and two side by side
      const HostId second = fleet.add_relay({first});
      return {{first}, {second, fleet.add_relay({first})}};
    }
    case 3: {  // a loop, of which some link is refused
      const HostId second = fleet.add_relay({first});
      return {{first}, {fleet.add_relay({first, second})}};
    }
    default: {
      const Hosts both{first, fleet.add_relay()};
      return {both, both};
    }
  }
}

void simulate_fleet(std::uint64_t seed) {
  Fleet fleet{seed};
  Network& network = fleet.network;
  Random& random = network.random();
  fleet.config.peer_timeout = random.one_of<Duration>({600ms, 1500ms});
  const auto [front, back] = add_some_relays(fleet);
  for (const char* group : {"billing", "audit"}) {
    for (std::size_t count = random.between(1, 2); count > 0; --count) {
      fleet.add_receiver(back, member_of(group, random.one_of<Duration>({200us, 5ms})));
    }
  }
  const HostId alone = fleet.add_receiver(back, member_of(""));
  network.spare(alone);
  network.run_for(3s);

  const StreamPlan plan{
      .messages = random.between(1, 150), .has_keys = random.chance(0.6), .pause = 60ms};
  const HostId sender = fleet.add_sender(front, plan);
  require(network.run_until(
              [&] { return fleet.publisher(sender).stats().destinations.size() == 3; }, 5s),
          "the publisher does not meet its destinations");
  Faults faults = Faults::drawn(random, 3s);
  faults.restart_every = random.one_of<Duration>({300ms, 2s});
  network.start_faults(faults);
  network.run_for(2s);
  network.heal();
  fleet.run_to_finish();

  for (const char* group : {"billing", "audit"}) {
    require(fleet.handled_by(group, sender).size() == plan.messages, "{} lacks messages", group);
    check_repeats_and_keys(fleet.record.handled[group], sender, plan.has_keys);
  }
  // It keeps its place unless a relay has seen its own connection go for a whole timeout.
  const std::vector<Handling>& handlings = fleet.record.handled[Fleet::name_of(alone)];
  check_repeats_and_keys(handlings, sender, false);
  const bool is_whole = fleet.handled_by(Fleet::name_of(alone), sender).size() == plan.messages;
  const bool was_given_up =
      fleet.count_events(Event::Kind::peer_lost, Fleet::name_of(alone) + " at") > 0;
  require(is_whole || was_given_up, "the subscription without a group lacks messages");
  require(handlings.size() == plan.messages || was_given_up, "it has had repeats");
}

TEST(RelaySimulation, EveryGroupHandlesEveryMessageWhateverBefallsTheRelays) {
  const std::string failures = run_seeds(60, simulate_fleet);
  EXPECT_TRUE(failures.empty()) << failures;
}

TEST(RelaySimulation, TheSecondRelayTakesOverLongBeforeTheTimeout) {
  for (const HostId dying : {0U, 1U}) {
    Fleet fleet{dying};
    const Hosts relays{fleet.add_relay(), fleet.add_relay()};
    const HostId alone = fleet.add_receiver(relays, {.work = 5ms});
    fleet.add_receiver(relays, member_of("billing", 5ms));
    const HostId sender = fleet.add_sender(relays, {.messages = 300, .has_keys = true});
    fleet.network.run_for(900ms);
    fleet.network.exit(dying);
    fleet.run_to_finish(2s);

    EXPECT_EQ(fleet.handled_by("billing", sender).size(), 300U);
    const std::vector<Handling>& handlings = fleet.record.handled[Fleet::name_of(alone)];
    ASSERT_EQ(handlings.size(), 300U);
    EXPECT_TRUE(std::ranges::is_sorted(handlings, {}, &Handling::sequence));
    EXPECT_TRUE(fleet.subscription(alone).has_ended());
    EXPECT_EQ(fleet.subscription(alone).outcome().code(), Errc::ok);
  }
}

TEST(RelaySimulation, ConsumersThatAreRunningGetEverythingFromARelayThatHasJustStarted) {
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    Fleet fleet{seed};
    const HostId near = fleet.add_relay();
    const HostId far = fleet.add_relay({near});
    fleet.network.exit(far);
    fleet.add_receiver({near}, member_of("billing"));
    const Hosts receivers{fleet.add_receiver({far}, {}), fleet.add_receiver({far}, {})};
    fleet.network.run_for(10s);
    fleet.network.restart(far, {});
    ASSERT_TRUE(fleet.network.run_until(
        [&] { return fleet.network.process(near)->node().open_peers() == 2; }, 1s));
    const HostId sender = fleet.add_sender({near}, {.messages = 5});
    fleet.run_to_finish();
    for (const HostId host : receivers) {
      EXPECT_EQ(fleet.handled_by(Fleet::name_of(host), sender).size(), 5U) << seed;
    }
  }
}

TEST(RelaySimulation, AGroupThatOnlyTheRelayHasMetIsWaitedFor) {
  Fleet fleet{1};
  const HostId near = fleet.add_relay();
  const HostId far = fleet.add_relay({near});
  fleet.add_receiver({near}, member_of("billing"));
  const HostId audit = fleet.add_receiver({far}, member_of("audit"));
  fleet.network.run_for(2s);
  fleet.network.crash(audit);
  fleet.network.run_for(10s);
  fleet.network.crash(far);  // the other knows of it too
  fleet.network.run_for(10s);

  const HostId sender = fleet.add_sender({near}, {.messages = 20});
  fleet.network.run_for(5min);
  EXPECT_EQ(fleet.handled_by("billing", sender).size(), 20U);
  EXPECT_FALSE(fleet.publisher(sender).has_finished());
  EXPECT_GT(fleet.count_events(Event::Kind::stalled, "group audit has 20 messages pending"), 0U);

  fleet.network.restart(far, {});
  fleet.network.restart(audit, {});
  fleet.run_to_finish();
  EXPECT_EQ(fleet.handled_by("audit", sender).size(), 20U);
}

TEST(RelaySimulation, AnAbsentRelayHoldsTheProducerBackAndSaysSo) {
  Fleet fleet{1};
  const HostId relay = fleet.add_relay();
  fleet.network.exit(relay);
  fleet.add_receiver({relay}, member_of("billing"));
  fleet.add_receiver({relay}, member_of("audit"));
  const HostId sender =
      fleet.add_sender({relay}, {.messages = 500, .options = {.budget_bytes = 4096}});
  fleet.network.run_for(2min);
  EXPECT_LT(fleet.publisher(sender).stats().sent, 500U);
  EXPECT_EQ(fleet.count_events(Event::Kind::absent, "sim://bus0 has not answered"), 1U);
  EXPECT_GT(fleet.count_events(Event::Kind::stalled, "the bus has no peer"), 0U);

  fleet.network.restart(relay, {});
  fleet.run_to_finish();
  EXPECT_EQ(fleet.handled_by("billing", sender).size(), 500U);
  EXPECT_EQ(fleet.handled_by("audit", sender).size(), 500U);
}

TEST(RelaySimulation, ALoopIsRefusedAndItsLinkStandsBy) {
  Fleet fleet{1};
  const HostId first = fleet.add_relay();
  const HostId second = fleet.add_relay({first});
  const HostId third = fleet.add_relay({second});
  fleet.network.run_for(2s);
  fleet.network.connect(third, first);
  const HostId alone = fleet.add_receiver({third}, member_of(""));
  fleet.network.run_for(1min);
  EXPECT_GT(fleet.count_events(Event::Kind::refused, "loop of relays"), 0U);
  EXPECT_EQ(fleet.count_events(Event::Kind::peer_lost), 0U);

  fleet.add_sender({first}, {.messages = 500});
  fleet.network.run_for(500ms);
  fleet.network.exit(second);
  fleet.run_to_finish();
  EXPECT_EQ(fleet.record.handled[Fleet::name_of(alone)].size(), 500U);
}

TEST(RelaySimulation, RelaysThatAllDialEachOtherAtOnceSettleOnATree) {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    Fleet fleet{seed};
    Hosts relays;
    while (relays.size() < 5) relays.push_back(fleet.add_relay(relays));
    fleet.network.run_for(10s);
    std::size_t ends = 0;
    for (const HostId relay : relays) ends += fleet.network.process(relay)->node().open_peers();
    EXPECT_EQ(ends, 2 * 4U) << seed;
  }
}

TEST(RelaySimulation, APublisherThatDiesIsNotTakenForOneThatClosed) {
  for (const std::uint64_t features : {protocol::all_features, std::uint64_t{0}}) {
    Fleet fleet{1};
    const HostId relay = fleet.add_relay();
    const HostId sender = fleet.add_sender({relay}, {.messages = 5000});
    fleet.config.features = features;
    const HostId alone = fleet.add_receiver({relay}, {});
    fleet.network.run_for(2s);
    fleet.network.exit(sender);
    fleet.network.run_for(10s);
    EXPECT_FALSE(fleet.handled_by(Fleet::name_of(alone), sender).empty());
    EXPECT_EQ(fleet.subscription(alone).outcome().code(), Errc::peer_lost) << features;
  }
}

TEST(RelaySimulation, OnlySubscribersThatKnowSourcesAreToldOfThem) {
  Fleet fleet{1};
  const HostId relay = fleet.add_relay();
  const HostId recent = fleet.add_receiver({relay}, {.options = {.producers = 2}});
  fleet.add_sender({relay}, {.messages = 1, .sources = {.finished = {{71}, {72}}, .lost = {{73}}}});
  fleet.config.features = 0;
  const HostId old = fleet.add_receiver({relay}, {});
  fleet.run_to_finish();
  EXPECT_TRUE(fleet.subscription(recent).has_ended());
  EXPECT_EQ(fleet.subscription(recent).outcome().code(), Errc::peer_lost);
  EXPECT_TRUE(fleet.subscription(old).has_ended());
  EXPECT_EQ(fleet.subscription(old).outcome().code(), Errc::ok);
}

TEST(RelaySimulation, OneStoresLossIsNoneIfThePublisherHasFinishedAtAnotherInEitherOrder) {
  const auto outcome_of = [](const std::vector<protocol::Sources>& stops) {
    Fleet fleet{1};
    const HostId receiver = fleet.add_receiver({}, {.options = {.producers = 0}});
    for (const protocol::Sources& sources : stops) {
      fleet.add_sender({receiver}, {.messages = 1, .sources = sources});
      fleet.run_to_finish();
    }
    return fleet.subscription(receiver).outcome().code();
  };
  const protocol::Sources finished{.finished = {{71}}};
  const protocol::Sources lost{.finished = {{72}}, .lost = {{71}}};
  EXPECT_EQ(outcome_of({lost, finished}), Errc::ok);
  EXPECT_EQ(outcome_of({finished, lost}), Errc::ok);
  EXPECT_EQ(outcome_of({finished, finished, lost, lost}), Errc::ok);
  EXPECT_EQ(outcome_of({{.finished = {{73}}}, lost}), Errc::peer_lost);

  // A publisher with a store is lost in its second life, and finishes in another.
  const protocol::Sources lost_in_second{.finished = {{72}}, .lost = {{71, 2}}};
  for (const std::uint64_t life : {1U, 2U, 3U}) {
    const protocol::Sources finished_then{.finished = {{71, life}}};
    const Errc expected = life == 1 ? Errc::peer_lost : Errc::ok;
    EXPECT_EQ(outcome_of({finished_then, lost_in_second}), expected) << life;
    EXPECT_EQ(outcome_of({lost_in_second, finished_then}), expected) << life;
  }
}

TEST(RosterFiles, TakeAboutAPageForEachPublisherHoweverManyThereAre) {
  Random random{1};
  Disk disk{random};
  const auto folder = disk.open();
  relaying::RosterFiles files{*folder, "jobs"};
  relaying::Roster roster;
  for (std::uint64_t id = 1; id <= 5000; ++id) roster.finished.push_back({id});
  constexpr std::size_t publishers = 600;
  std::map<std::string, Bytes> before;
  std::size_t written = 0;
  for (std::size_t i = 0; i < publishers; ++i) {
    roster.finished.push_back({roster.finished.back().publisher + 1});
    files.save(roster);
    for (const std::string& name : folder->list()) {
      const Bytes& now = disk.contents(name);
      if (std::exchange(before[name], now) != now) written += now.size();
    }
  }
  EXPECT_LT(written, publishers * 4096);
}

TEST(RosterFiles, HoldWhatWasLastSavedThroughFailuresCrashesAndPowerCuts) {
  Random random{1};
  Disk disk{random};
  const auto folder = disk.open();
  const auto change = [&](std::vector<protocol::Source>& ids) {
    std::set<protocol::Source> all{ids.begin(), ids.end()};
    if (random.chance(0.05)) all.clear();
    for (auto count = random.one_of<std::size_t>({0, 1, 1, 1, 20, 300}); count > 0; --count) {
      if (const protocol::Source id{random.below(750), 1}; all.erase(id) == 0) all.insert(id);
    }
    ids.assign(all.begin(), all.end());
  };
  // The one that was last saved, and those that were tried since.
  std::vector<relaying::Roster> possible(1);
  for (int life = 0; life < 200; ++life) {
    relaying::RosterFiles files{*folder, "jobs"};
    files.load();
    relaying::Roster roster = files.saved();
    ASSERT_GT(std::ranges::count(possible, roster), 0) << life;
    disk.steps_to_crash = random.between(1, 40);
    disk.failure = 0.05;
    for (bool is_alive = true; is_alive;) {
      change(roster.finished);
      change(roster.unfinished);
      roster.is_done = random.chance(0.5);
      if (roster == files.saved()) continue;
      possible.push_back(roster);
      try {
        files.save(roster);
        possible = {roster};
      } catch (const Exception& failure) {
        ASSERT_EQ(failure.code(), Errc::io_error);
      } catch (const Disk::Crash&) {
        is_alive = false;
      }
    }
    if (random.chance(0.5)) disk.cut_power();
  }
}

TEST(StopWithSources, HasItsLayoutAndIsRefusedIfItsCountsDoNotFit) {
  const auto parse = [](const Bytes& body) {
    const std::array<std::byte, 16> head{};
    return protocol::parse_data(
        {protocol::MessageKind::data, head, SharedBytes::copy_of(body), body.size()}, 1);
  };
  const auto body_of = [](const protocol::Sources& sources) {
    const SharedBytes body = protocol::stop_message(1, 1, sources).body;
    return Bytes{body.begin(), body.end()};
  };
  const Bytes good = body_of({.finished = {{7}}, .lost = {{9, 2}}});
  EXPECT_EQ(as_text(good),
            "\50\0\0\0\1\0\0\0\1\0\0\0\0\0\0\0"
            "\7\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
            "\11\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0"sv);
  EXPECT_EQ(parse(good).value().sources->lost, (std::vector{protocol::Source{9, 2}}));

  for (std::size_t size = 9; size < good.size(); ++size) {
    Bytes cut = good;
    cut.resize(size);
    EXPECT_FALSE(parse(cut)) << size;
  }
  for (const std::byte finished : {std::byte{0}, std::byte{3}}) {
    Bytes miscounted = good;
    miscounted[8] = finished;
    EXPECT_FALSE(parse(miscounted));
  }
  const std::vector<protocol::Source> most(protocol::max_sources);
  const std::vector<protocol::Source> too_many(protocol::max_sources + 1);
  EXPECT_TRUE(parse(body_of({most, most})));
  EXPECT_FALSE(parse(body_of({too_many, most})));
  EXPECT_FALSE(parse(body_of({most, too_many})));
}

TEST(RelaySimulation, WhatALostMemberHeldIsMarkedWhicheverEndHasTheFirstRelease) {
  for (const bool is_sender_old : {false, true}) {
    Fleet fleet{1};
    const HostId relay = fleet.add_relay();
    fleet.config.features = is_sender_old ? protocol::all_features : 0;
    const HostId dying = fleet.add_receiver({relay}, member_of("billing", 20ms));
    fleet.add_receiver({relay}, member_of("billing", 20ms));
    fleet.config.features = is_sender_old ? 0 : protocol::all_features;
    const HostId sender = fleet.add_sender({relay}, {.messages = 200, .has_keys = true});
    fleet.network.run_for(1500ms);
    fleet.network.crash(dying);
    fleet.run_to_finish();
    EXPECT_EQ(fleet.handled_by("billing", sender).size(), 200U);
    EXPECT_GT(fleet.record.handled["billing"].size(), 200U);
    EXPECT_NO_THROW(check_repeats_and_keys(fleet.record.handled["billing"], sender, true));
  }
}

TEST(RelaySimulation, ASubscriptionThatDropsHoldsNobodyUpAndBothEndsCountAlike) {
  Fleet fleet{1};
  fleet.config.peer_timeout = 1min;
  const HostId relay = fleet.add_relay();
  const HostId watcher = fleet.add_receiver({relay}, {.options = {.drop_oldest = true}});
  fleet.network.run_for(2s);
  const HostId sender =
      fleet.add_sender({relay}, {.messages = 1000, .size = 30'000, .pause = 10ms});
  fleet.network.run_for(50ms);
  fleet.network.stall(watcher, 10s);
  fleet.run_to_finish(5s);
  fleet.network.run_for(15s);

  const SubscriptionStats stats = fleet.subscription(watcher).stats();
  EXPECT_LT(stats.received, 600U) << "the relay kept more than its limit";
  EXPECT_EQ(stats.handled + stats.dropped, 1000U);
  EXPECT_EQ(fleet.record.handled[Fleet::name_of(watcher)].back().sequence, 1000U);
  EXPECT_EQ(fleet.publisher(sender).stats().total.dropped, stats.dropped);
  EXPECT_TRUE(fleet.subscription(watcher).has_ended());
}

}  // namespace
}  // namespace towpath::simulation::relayed
