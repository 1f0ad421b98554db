// What each seed's topic simulation consists of, and what must be true at its end.
#include "simulation/topics.hpp"

#include <algorithm>

#include "protocol/wire/names.hpp"
#include "simulation/topic_world.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;
using Plans = std::vector<StationPlan>;

ConsumerPlan draw_consumer(Random& random, const World& world, std::string group) {
  ConsumerPlan plan{.pattern = random.one_of({"jobs.*", "jobs.>", "jobs.a", "*.a"})};
  plan.options.group = std::move(group);
  plan.options.producers = random.one_of<std::size_t>({0, 0, 1, 2});
  plan.options.budget_bytes = random.one_of<std::size_t>({1, 1000, 5000, std::size_t{8} << 20});
  plan.options.prefetch = random.one_of<std::size_t>({0, 0, 0, 1, 20});
  plan.options.attempts =
      random.one_of<std::uint32_t>({1, 2, 3, unlimited_attempts, unlimited_attempts});
  plan.options.retry_delay = random.one_of<Duration>({0ms, 1ms, 20ms});
  plan.gathers = random.chance(0.25);
  plan.workers = random.between(1, 3);
  plan.slice = plan.gathers ? random.between(2, 30) : random.one_of<std::size_t>({1, 1, 8, 20});
  plan.slowest = random.one_of<Duration>({500ns, 20us, 1ms, 15ms});
  if (random.chance(0.1)) plan.sick_until = world.mended;
  plan.is_outdated = random.chance(0.3);
  plan.leaves = random.chance(0.3);
  if (plan.options.group.empty()) {
    plan.options.drop_oldest = random.chance(0.35);
    plan.is_tap = !plan.options.drop_oldest && random.chance(0.2);
  }
  return plan;
}

/// It asks for no destination that the plans lack.
ProducerPlan draw_producer(Random& random, const Plans& plans) {
  using Ending = ProducerPlan::Ending;
  ProducerPlan plan{.topic = random.one_of({"jobs.a", "jobs.a", "jobs.b"})};
  std::set<std::string> groups;
  std::size_t others = 0;
  for (const StationPlan& station : plans) {
    for (const ConsumerPlan& consumer : station.consumers) {
      if (consumer.is_tap || !protocol::matches(consumer.pattern, plan.topic)) continue;
      if (consumer.options.group.empty()) {
        ++others;
      } else {
        groups.insert(consumer.options.group);
      }
    }
  }
  plan.options.min_destinations =
      std::min(random.one_of<std::size_t>({0, 1, 1, 1, 2}), others + groups.size());
  for (const std::string& group : groups) {
    if (random.chance(0.4)) plan.options.required_groups.push_back(group);
  }
  plan.options.group_timeout = random.one_of<Duration>({20ms, Duration::max(), Duration::max()});
  if (random.chance(0.05)) plan.options.expire_after = random.up_to(300ms);
  plan.options.budget_bytes = random.one_of<std::size_t>({1, 3000, 20'000, std::size_t{16} << 20});
  plan.options.compression = random.chance(0.85)
                                 ? Compression::none
                                 : random.one_of({Compression::lz4, Compression::zstd});
  plan.messages = random.between(0, 50);
  plan.longest_burst = random.one_of<std::size_t>({1, 4, 20});
  plan.keys = random.one_of<std::size_t>({0, 0, 2, 6});
  plan.ending = random.one_of({Ending::finish, Ending::finish, Ending::finish_and_close,
                               Ending::flush_and_close, Ending::close_at_once});
  return plan;
}

Plans draw_plans(Random& random, const World& world) {
  Plans plans(random.between(2, 4));
  const auto anywhere = [&]() -> StationPlan& { return plans[random.below(plans.size())]; };
  for (std::size_t count = random.between(1, 4); count > 0; --count) {
    ConsumerPlan consumer =
        draw_consumer(random, world, random.one_of({"", "", "g", "g", "g", "h"}));
    anywhere().consumers.push_back(std::move(consumer));
  }
  for (std::size_t count = random.between(1, 3); count > 0; --count) {
    ProducerPlan producer = draw_producer(random, plans);
    anywhere().producers.push_back(std::move(producer));
  }
  for (StationPlan& station : plans) station.closes = random.chance(0.15);
  return plans;
}

/// Two publishers and one group, each member alone in its process: here a crash has one cause.
Plans draw_crash_plans(Random& random, const World& world) {
  Plans plans(random.between(2, 4));
  for (std::size_t host = 1; host < plans.size(); ++host) {
    plans[host].consumers.push_back(draw_consumer(random, world, "g"));
  }
  for (int i = 0; i < 2; ++i) plans[0].producers.push_back(draw_producer(random, plans));
  return plans;
}

/// Empty once every stream has run its course and every subscription has heard of it.
std::string unfinished(const Network& network) {
  std::vector<std::string> topics;
  for (HostId host = 0; host < network.host_count(); ++host) {
    Station* station = station_at(network, host);
    if (station == nullptr || !station->is_steady()) return fmt::format("bus{} is not up", host);
    if (network.process(host)->node().open_peers() != network.host_count() - 1) {
      return fmt::format("bus{} has the wrong peers", host);
    }
    for (const Producer& producer : station->producers()) {
      if (std::string left = producer.unfinished(); !left.empty()) return left;
      if (!producer.is_closed()) topics.push_back(producer.stream().topic());
    }
  }
  for (HostId host = 0; host < network.host_count(); ++host) {
    for (const Consumer& consumer : station_at(network, host)->consumers()) {
      const SubscriptionStats stats = consumer.subscription().stats();
      const auto finished = static_cast<std::size_t>(std::ranges::count_if(
          topics, [&](const auto& topic) { return protocol::matches(stats.pattern, topic); }));
      const std::size_t producers = consumer.plan().options.producers;
      if (stats.pending > 0 || stats.publishers != finished ||
          (producers > 0 && finished >= producers)) {
        return fmt::format("subscription {} has {} pending and {} of {} publishers", stats.id,
                           stats.pending, stats.publishers, finished);
      }
    }
  }
  return {};
}

/// Where no session ended, both ends of a `drop_oldest` subscription agree.
void check_drops(const Network& network, World& world) {
  if (world.has_lost_session || network.fault_count() > 0) return;
  for (HostId host = 0; host < network.host_count(); ++host) {
    for (Producer& producer : station_at(network, host)->producers()) producer.note_accepted();
  }
  for (HostId host = 0; host < network.host_count(); ++host) {
    for (const Consumer& consumer : station_at(network, host)->consumers()) {
      if (!consumer.plan().options.drop_oldest) continue;
      std::uint64_t sent = 0;
      for (Stream& stream : world.streams) sent += stream.accepted[consumer.reader().destination];
      const SubscriptionStats stats = consumer.subscription().stats();
      require(stats.handled + stats.failed + stats.dropped == sent,
              "subscription {} ended {} and dropped {} of {}", stats.id,
              stats.handled + stats.failed, stats.dropped, sent);
    }
  }
}

void check_blame(const World& world, const Event& parked) {
  const std::uint64_t sequence = std::stoull(parked.message.substr(std::size("message")));
  const auto is_guilty = [&](const Stream& stream) {
    return stream.topic() == parked.topic && sequence <= stream.count() &&
           stream.letter(sequence).fate == Fate::crashes_worker;
  };
  require(!world.has_only_crashes || std::ranges::any_of(world.streams, is_guilty),
          "a healthy message was blamed: {}", parked.message);
}

}  // namespace

void simulate_topics(std::uint64_t seed) {
  World world;
  Plans plans;
  Network network{seed};
  Random& random = network.random();
  const Duration storm = random.one_of<Duration>({200ms, 600ms});
  world.calm = network.now() + storm;
  world.mended = world.calm + random.up_to(random.one_of<Duration>({0s, 2s}));
  world.novel = random.one_of({0.0, 0.0, 0.2});
  world.expiring = random.one_of({0.0, 0.0, 0.0, 0.2});
  world.has_only_crashes = random.chance(0.08);
  world.failing = random.one_of({0.0, 0.05, 0.3});
  world.crashing = world.has_only_crashes || random.chance(0.1) ? 0.04 : 0.0;
  world.fragmented = random.chance(0.04) ? 0.1 : 0.0;
  plans = world.has_only_crashes ? draw_crash_plans(random, world) : draw_plans(random, world);

  std::vector<std::pair<HostId, HostId>> routes;
  for (HostId host = 0; host < plans.size(); ++host) {
    for (HostId other = 0; other < host; ++other) {
      for (int links = random.chance(0.15) ? 2 : 1; links > 0; --links) {
        const auto [from, to] =
            random.chance(0.5) ? std::pair{host, other} : std::pair{other, host};
        routes.emplace_back(from, to);
        plans[from].dials.push_back(fmt::format("bus{}", to));
        plans[to].listens = true;
      }
    }
  }
  for (HostId host = 0; host < plans.size(); ++host) {
    protocol::NodeConfig config{.name = fmt::format("bus{}", host)};
    config.peer_timeout = random.one_of<Duration>({150ms, 300ms, 300ms, 600ms});
    if (random.chance(0.05)) config.max_message_bytes = 10'000;
    config.has_roll_call = random.chance(0.4);
    if (random.chance(0.1) && !world.has_only_crashes) config.features = 0;
    add_station(network, world, std::move(config), plans[host]);
  }
  for (const auto& [from, to] : routes) network.connect(from, to);

  if (!world.has_only_crashes && random.chance(0.85)) {
    network.start_faults(Faults::drawn(random, 800ms));
  }
  network.run_for(storm);
  network.heal();
  std::string left;
  // Asked twice, a moment apart, so that the last frames have landed.
  for (int calm_rounds = 0; calm_rounds < 2; calm_rounds = left.empty() ? calm_rounds + 1 : 0) {
    require(network.now() < world.calm + 20min, "no progress after the faults: {}", left);
    // Peers that are gone for good are waited for, and suspects parked, for minutes.
    network.run_for(std::max<Duration>(50ms, (network.now() - world.calm) / 8));
    for (const auto& [bus, event] : world.events) {
      require(event.kind != Event::Kind::type_mismatch, "{}", event.message);
      if (event.kind == Event::Kind::parked) {
        world.crashes_left = 0;
        check_blame(world, event);
      }
    }
    world.events.clear();
    left = unfinished(network);
  }
  check_drops(network, world);
}

}  // namespace towpath::simulation
