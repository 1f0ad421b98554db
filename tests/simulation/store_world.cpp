// The consumers of a stored topic, and the history that they and their producer go through.
#include "simulation/store_world.hpp"

#include "protocol/topics/subscription_state.hpp"
#include "protocol/topics/subscription_table.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;

class StoreConsumer final : public Application, private protocol::SubscriptionState::Observer {
 public:
  StoreConsumer(StoreWorld& world, Process& process, const std::string& group)
      : world_{world},
        process_{process},
        group_{group},
        reader_{world.readers[group]},
        table_{process.node()},
        subscription_{table_,
                      *this,
                      "jobs",
                      process.node().types().intern({"bytes", "bytes"}).value(),
                      {.group = group,
                       .producers = 0,
                       .budget_bytes = 4096,
                       .start = group.empty() ? Start{} : Start::earliest},
                      false} {
    subscription_.add_lanes(2, 1);
    on_change();
  }

  void on_event(const Event& event) override {
    if (event.kind == Event::Kind::missed) ++reader_.missed;
  }

 private:
  void on_change() override {
    if (std::exchange(is_busy_, true)) return;
    process_.post(world_.network.random().up_to(2ms), [this] {
      is_busy_ = false;
      for (int i = 0; i < 8; ++i) {
        std::optional<protocol::Run> run = subscription_.take(1);
        if (!run) return;
        handle(*run);
      }
      on_change();
    });
  }
  void reclaim(const protocol::ReceiveFlow* /*flow*/) override {}

  void handle(const protocol::Run& run) {
    const std::uint64_t sequence = run.batch->sequence(run.begin);
    world_.network.trace("'{}' takes {}{}", group_, sequence, run.redelivered ? ", marked" : "");
    require(sequence <= world_.confirmed, "message {} has left before it was synced", sequence);
    const StoreWorld::Message& message = world_.sent[sequence - 1];
    require(run.origin->publisher == world_.id &&
                std::ranges::equal(run.batch->payload(run.begin), message.payload()),
            "the id of message {} names another", sequence);
    // A member that is cut off may start the first copy after another has had the second. So may a
    // subscription that has lost its place, and is given the last values anew.
    const bool is_in_order = group_.empty() && !world_.options.keep_last;
    require(
        run.redelivered || !(is_in_order ? reader_.handled : reader_.unmarked).contains(sequence),
        "'{}' has {} again, unmarked", group_, sequence);
    world_.seen = std::max(world_.seen, sequence);

    Random& random = world_.network.random();
    if (!world_.is_calm && message.tag % 50 == 0) {
      subscription_.retry(run, {.why = Errc::failed, .pause = 100ms});
    } else if (!world_.is_calm && !group_.empty() && random.chance(0.03)) {
      reader_.rejected.insert(sequence);
      subscription_.reject(run, Errc::rejected);
    } else {
      check_order(sequence, message);
      reader_.handled.insert(sequence);
      if (!run.redelivered) reader_.unmarked.insert(sequence);
      subscription_.settle(run);
    }
  }

  void check_order(std::uint64_t sequence, const StoreWorld::Message& message) const {
    if (message.key.empty() || group_ != "a") return;
    std::uint64_t before = sequence - 1;
    while (before > 0 && world_.sent[before - 1].key != message.key) --before;
    require(before == 0 || reader_.handled.contains(before) || reader_.rejected.contains(before),
            "message {} has overtaken {} of its key", sequence, before);
  }

  StoreWorld& world_;
  Process& process_;
  std::string group_;
  StoreWorld::Reader& reader_;
  protocol::SubscriptionTable table_;
  protocol::SubscriptionState subscription_;
  bool is_busy_ = false;
};

}  // namespace

Bytes StoreWorld::Message::payload() const {
  Bytes bytes(size);
  for (std::size_t i = 0; i < size; ++i)
    bytes[i] = static_cast<std::byte>((tag >> (i % 8 * 8)) + i / 8);
  return bytes;
}

std::unique_ptr<Application> make_store_consumer(StoreWorld& world, Process& process,
                                                 const std::string& group) {
  return std::make_unique<StoreConsumer>(world, process, group);
}

void simulate_store(std::uint64_t seed, const std::string& ignores_syncs_of) {
  StoreWorld world{seed};
  Network& network = world.network;
  Random& random = network.random();
  world.total = random.between(20, 200);
  world.options.required_groups = {"a"};
  world.options.budget_bytes = random.one_of<std::size_t>({2048, 16'384, 1 << 20});
  world.options.store_bytes = random.one_of<std::uint64_t>({60'000, 80'000, 1 << 18});
  world.options.keep_last = random.chance(0.25);
  if (world.options.keep_last) world.options.store_bytes += 70'000;
  world.disk.ignores_syncs_of = ignores_syncs_of;
  world.disk.failure = random.one_of({0.0, 0.0, 0.005});
  world.disk.starvation = seed % 10 == 5 ? 0.1 : 0;
  if (random.chance(0.2)) world.disk.capacity = random.between(38'000, 70'000);

  const auto add_host = [&](const std::string& name, Launch launch) {
    return network.add_host({.name = name, .peer_timeout = 1s}, std::move(launch));
  };
  const HostId producer =
      add_host("producer", [&](Process& process) { return make_stored_producer(world, process); });
  const auto add_consumer = [&](const std::string& group) {
    const HostId host = add_host("consumer", [&world, group](Process& process) {
      return make_store_consumer(world, process, group);
    });
    if (group.empty()) network.spare(host);
    random.chance(0.5) ? network.connect(host, producer) : network.connect(producer, host);
  };
  add_consumer("a");
  if (random.chance(0.5)) add_consumer("a");
  if (random.chance(0.4)) add_consumer("");
  if (random.chance(0.5)) network.after(random.up_to(2s), [&] { add_consumer("late"); });

  if (random.chance(0.5)) network.start_faults(Faults::drawn(random, 1s));
  network.run_for(2500ms);
  network.heal();
  world.is_calm = true;
  world.disk.steps_to_crash = 0;
  world.disk.failure = world.disk.starvation = 0;
  world.disk.capacity = SIZE_MAX;
  const auto has_all = [&] {
    return world.has_finished && world.readers["a"].handled.size() == world.total;
  };
  const bool has_ended = network.run_until(has_all, 600s);
  require(has_ended, "group a has {} of {} messages, and the stream has {}ended",
          world.readers["a"].handled.size(), world.total, world.has_finished ? "" : "not ");

  network.run_for(3s);
  // The others may have come late, but then have everything from there on, or were told.
  for (const auto& [name, reader] : world.readers) {
    if (reader.handled.empty() || reader.missed > 0 || world.options.keep_last) continue;
    const std::uint64_t last = name.empty() ? *reader.handled.rbegin() : world.total;
    const std::uint64_t first = *reader.handled.begin();
    require(reader.handled.size() == last - first + 1, "'{}' lacks some of {} to {}", name, first,
            last);
  }
}

}  // namespace towpath::simulation
