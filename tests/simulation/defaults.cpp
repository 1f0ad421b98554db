#include "simulation/defaults.hpp"

#include <algorithm>

#include "simulation/topic_world.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;

/// A pause this short, with the time to notice it and to dial again, is within the minute.
constexpr Duration short_absence = 40s;

/// Producers and consumers, each in a process of its own, with every pair linked.
class Fleet {
 public:
  Fleet(std::uint64_t seed, Regression regression) : regression_{regression}, network_{seed} {
    world_.calm = world_.mended = network_.now();
    world_.failing = random_.one_of({0.0, 0.1});
    world_.on_finished = [this](Stream& stream) { check_finished(stream); };
    if (random_.chance(0.3)) {
      const Time from = network_.now() + random_.up_to(4s);
      world_.mended = from + random_.up_to(random_.one_of<Duration>({3s, 30s}));
      if (random_.chance(0.5)) world_.outage_from = from;
    }
    producers_ = random_.between(1, 2);
    for (std::size_t i = 0; i < producers_; ++i) plans_.push_back({.producers = {draw_producer()}});
    for (const char* group : {"billing", "audit", ""}) add_consumers(group);
    if (plans_.size() == producers_) plans_.push_back({.consumers = {draw_consumer("billing")}});
    start_all();
    for (std::size_t count = random_.below(5); count > 0; --count) {
      network_.after(random_.up_to(6s), [this] { disturb(random_.below(plans_.size())); });
    }
  }

  void run() {
    const Time end = network_.now() + 30min;
    network_.run_for(8s);
    while (!has_ended()) {
      require(network_.now() < end, "it never ends: {}", unfinished());
      network_.run_for(2s);
    }
    check_counts_at_consumers();
  }

 private:
  ProducerPlan draw_producer() {
    ProducerPlan plan{.topic = "orders", .messages = random_.between(1, 60)};
    plan.longest_burst = random_.one_of<std::size_t>({1, 10, 60});
    plan.keys = random_.one_of<std::size_t>({0, 1, 7});
    plan.pause = random_.one_of<Duration>({0ms, 10ms, 150ms});
    plan.ending = ProducerPlan::Ending::finish_and_exit;
    if (regression_ == Regression::group_timeout) plan.options.group_timeout = 60s;
    return plan;
  }

  ConsumerPlan draw_consumer(const std::string& group) {
    ConsumerPlan plan{.pattern = "orders", .options = {.group = group, .producers = 0}};
    plan.workers = random_.between(1, 3);
    plan.gathers = random_.chance(0.2);
    plan.slice = plan.gathers ? 10 : random_.one_of<std::size_t>({1, 4});
    plan.slowest = random_.one_of<Duration>({20us, 5ms, 40ms});
    if (regression_ == Regression::three_attempts) plan.options.attempts = 3;
    plan.ignores_keys = regression_ == Regression::no_key_order;
    return plan;
  }

  void add_consumers(const std::string& group) {
    for (std::size_t i = 0, count = random_.below(3); i < count; ++i) {
      ConsumerPlan plan = draw_consumer(group);
      const bool can_move = i > 0 && !group.empty() && regression_ != Regression::no_resuming;
      if (can_move && random_.chance(0.3)) plan.sick_until = Time::max();
      plans_.push_back({.consumers = {std::move(plan)}});
    }
  }

  void start_all() {
    const auto name_of = [](HostId host) { return fmt::format("bus{}", host); };
    std::vector<std::pair<HostId, HostId>> routes;
    for (HostId producer = 0; producer < producers_; ++producer) {
      const bool listens = random_.chance(0.6);
      for (HostId consumer = producers_; consumer < plans_.size(); ++consumer) {
        const auto [from, to] =
            listens ? std::pair{consumer, producer} : std::pair{producer, consumer};
        routes.emplace_back(from, to);
        plans_[from].dials.push_back(name_of(to));
        plans_[to].listens = true;
      }
    }
    for (HostId host = 0; host < plans_.size(); ++host) {
      plans_[host].is_prompt = true;
      protocol::NodeConfig config{.name = name_of(host)};
      config.has_roll_call = regression_ != Regression::no_roll_call;
      if (regression_ == Regression::no_resuming) config.features = 0;
      add_station(network_, world_, std::move(config), plans_[host]);
      network_.exit(host);
      const bool is_late = host < producers_ || random_.chance(0.3);
      const Duration delay = is_late ? random_.up_to(3s) : 0s;
      network_.restart(host, delay);
      // Other disturbances seldom end a session while it has messages in flight.
      if (host < producers_ && random_.chance(0.3)) {
        const HostId paused = random_.below(plans_.size());
        network_.after(delay + random_.up_to(1s), [this, paused] { pause(paused, 8s); });
      }
    }
    for (const auto& [from, to] : routes) network_.connect(from, to);
    paused_for_.resize(plans_.size());
  }

  void pause(HostId host, Duration span) {
    if (network_.process(host) == nullptr) return;
    world_.has_crashed = true;
    paused_for_[host] += span;
    network_.stall(host, span);
  }

  // A producer is only ever paused, since what it holds dies with it.
  void disturb(HostId host) {
    Process* process = network_.process(host);
    if (process == nullptr) return;
    const Duration span = random_.up_to(random_.one_of<Duration>({300ms, 3s, 10s, 10s, 100s}));
    world_.has_crashed = true;
    const std::size_t kind = host < producers_ ? 0 : random_.below(3);
    if (kind == 0) {
      pause(host, span);
    } else if (kind == 1) {
      network_.crash(host);
      network_.restart(host, span);
    } else {
      process->post({}, [this, host, span] { station_at(network_, host)->close(5s, span); });
    }
  }

  void check_finished(Stream& stream) {
    Duration producers_paused{};
    for (HostId host = 0; host < producers_; ++host) producers_paused += paused_for_[host];
    for (const Reader& reader : world_.readers) {
      const bool is_there = reader.until == Time::max();
      const bool was_running =
          is_there && reader.since < stream.process_started && paused_for_[reader.host] == 0s;
      const bool is_known = stream.has_met(reader.destination);
      const std::uint64_t first = stream.first_started_by(reader.destination);
      if (reader.is_group ? was_running || is_known
                          : was_running && producers_paused < short_absence) {
        const std::uint64_t lacking = stream.lacking_at(reader.destination, 1);
        // Only one that came over a minute after the first can be too late for some.
        const bool may_be_late = !was_running && network_.now() - stream.process_started > 1min &&
                                 lacking <= stream.last_stats.missed;
        require(lacking == 0 || may_be_late, "{} lacks {} of the {} messages of publisher {}",
                reader.destination, lacking, stream.count(), stream.id());
      }
      if (reader.is_group || !is_there || first == 0 ||
          producers_paused + paused_for_[reader.host] >= short_absence) {
        continue;
      }
      // It may have begun with what another had left, which has gaps.
      const bool has_inherited = std::ranges::any_of(world_.readers, [&](const Reader& other) {
        return !other.is_group && other.until != Time::max();
      });
      require(has_inherited || stream.lacking_at(reader.destination, first) == 0,
              "{} has lost its place at publisher {}", reader.destination, stream.id());
      require(stream.successes_at(reader.destination) == stream.handled_by(reader.destination),
              "{} has had repeats of publisher {}", reader.destination, stream.id());
    }
  }

  // A publisher's count of what was missed can only have come from, or gone to, a subscription.
  void check_counts_at_consumers() {
    std::uint64_t at_publishers = 0;
    for (const Stream& stream : world_.streams) at_publishers += stream.last_stats.missed;
    const auto told = std::ranges::count_if(world_.events, [this](const auto& entry) {
      return entry.second.kind == Event::Kind::missed && !is_producer(entry.first);
    });
    require(at_publishers == 0 || told > 0, "{} messages were missed, and no consumer was told",
            at_publishers);
  }

  [[nodiscard]] bool is_producer(const std::string& bus) const {
    return std::stoull(bus.substr(std::size("bus") - 1)) < producers_;
  }

  [[nodiscard]] bool has_ended() const {
    return world_.streams.size() == producers_ &&
           std::ranges::all_of(world_.streams, &Stream::has_ended);
  }

  [[nodiscard]] std::string unfinished() const {
    std::string text;
    for (HostId host = 0; host < producers_; ++host) {
      if (Station* station = station_at(network_, host)) {
        for (const Producer& producer : station->producers()) text += producer.unfinished();
      }
    }
    return text;
  }

  Regression regression_;
  World world_;
  std::deque<StationPlan> plans_;
  Network network_;
  Random& random_ = network_.random();
  std::size_t producers_ = 0;
  std::vector<Duration> paused_for_;
};

}  // namespace

void simulate_defaults(std::uint64_t seed, Regression regression) { Fleet{seed, regression}.run(); }

}  // namespace towpath::simulation
