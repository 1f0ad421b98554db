#include <algorithm>

#include "protocol/wire/names.hpp"
#include "simulation/topic_world.hpp"

namespace towpath::simulation {

using namespace std::chrono_literals;

HostId add_station(Network& network, World& world, protocol::NodeConfig config,
                   const StationPlan& plan) {
  return network.add_host(std::move(config), [&world, &plan](Process& process) {
    return std::make_unique<Station>(world, process, plan);
  });
}

Station* station_at(const Network& network, HostId host) {
  const Process* process = network.process(host);
  return process != nullptr ? &static_cast<Station&>(process->application()) : nullptr;
}

Station::Station(World& world, Process& process, const StationPlan& plan)
    : Service{protocol::MessageKind::data},
      world_{world},
      process_{process},
      // First among the services, so that the oracle hears of a thing before its effects.
      publishers_{(process.node().add(*this), process.node())},
      subscribers_{process.node()},
      plan_{plan},
      started_{process.network().now()} {
  protocol::RollCall& roll_call = process.node().roll_call();
  if (plan.listens) roll_call.on_listen();
  for (const std::string& name : plan.dials) roll_call.on_connect("sim://" + name);
  for (const ProducerPlan& producer : plan.producers) publish_later(producer);
  for (const ConsumerPlan& consumer : plan.consumers) subscribe_later(consumer);
  const Duration delay = process.network().random().up_to(600ms);
  if (plan.closes && process.network().now() + delay < world.calm) {
    process.post(delay, [this] {
      Random& random = process_.network().random();
      const Duration linger = random.one_of<Duration>({5ms, 500ms});
      close(linger, random.up_to(200ms));
    });
  }
}

void Station::publish_later(const ProducerPlan& plan) {
  Random& random = process_.network().random();
  ++awaited_;
  const Duration delay = random.up_to(random.one_of<Duration>({0ms, 100ms}));
  process_.post(plan_.is_prompt ? 0ms : delay, [this, &plan] {
    --awaited_;
    if (is_closing_) return;
    Producer& producer = producers_.emplace_back(world_, process_, publishers_, plan);
    for (const std::uint32_t epoch : sessions_) producer.stream().on_session_start(epoch);
    for (const auto& [epoch, subscription] : interests_) meet(producer, subscription);
    producer.stream().process_started = started_;
  });
}

void Station::meet(Producer& producer, std::uint32_t subscription) {
  const Reader& reader = world_.readers.at(subscription / 2 - 1);
  if (!producer.is_closed() && protocol::matches(reader.pattern, producer.stream().topic())) {
    producer.stream().on_met(reader);
  }
}

void Station::subscribe_later(ConsumerPlan plan) {
  Random& random = process_.network().random();
  ++awaited_;
  const Duration delay = random.up_to(random.one_of<Duration>({5ms, 200ms}));
  process_.post(plan_.is_prompt ? 0ms : delay, [this, plan]() mutable {
    --awaited_;
    if (is_closing_) return;
    Network& network = process_.network();
    // From then on it stays, so that every publisher has its destinations in the end.
    if (network.now() >= world_.calm && !plan_.is_prompt) plan.options.producers = 0;
    Consumer& consumer = consumers_.emplace_back(world_, process_, subscribers_, plan);
    const Duration stay = network.random().up_to(400ms);
    if (plan.leaves && network.now() + stay < world_.calm) {
      process_.post(stay, [&consumer] { consumer.leave(); });
    }
  });
}

void Station::after_step() {
  for (Producer& producer : producers_) producer.check();
  if (!producers_.empty() && !is_closing_ &&
      std::ranges::all_of(producers_, &Producer::wants_exit)) {
    process_.post({}, [this] { close(5s, std::nullopt); });
  }
  for (auto next = consumers_.begin(); next != consumers_.end();) {
    const auto consumer = next++;
    if (!consumer->subscription().has_left()) {
      consumer->check();
      continue;
    }
    world_.groups_with_leavers.insert(consumer->reader().destination);
    if (!plan_.is_prompt) subscribe_later(consumer->plan());
    departed_.splice(departed_.end(), consumers_, consumer);
  }
}

// The stages of `Bus::close`, each with a time limit.
void Station::close(Duration linger, std::optional<Duration> restart) {
  if (std::exchange(is_closing_, true)) return;
  process_.network().trace("{} closes", process_.node().config().name);
  for (Consumer& consumer : consumers_) consumer.leave();
  await([this] { return consumers_.empty(); }, linger,
        [this, linger, restart] {
          for (Producer& producer : producers_) producer.close();
          for (Consumer& consumer : consumers_) consumer.abandon();
          await(
              [this, parting = process_.node().part_from_all()] {
                return !process_.node().has_any(parting);
              },
              linger,
              [this, restart] {
                Network& network = process_.network();
                world_.has_crashed = world_.has_crashed || process_.node().open_peers() > 0;
                process_.node().stop();
                network.exit(process_.host());
                if (restart) network.restart(process_.host(), *restart);
              });
        });
}

void Station::await(Function<bool()> holds, Duration patience, Function<void()> then) {
  constexpr Duration pause = 5ms;
  process_.post(pause, [=, this, holds = std::move(holds), then = std::move(then)]() mutable {
    if (holds() || patience <= pause) {
      then();
    } else {
      await(std::move(holds), patience - pause, std::move(then));
    }
  });
}

void Station::on_event(const Event& event) {
  world_.events.emplace_back(process_.node().config().name, event);
  require(event.kind != Event::Kind::peer_lost || world_.has_crashed ||
              process_.network().fault_count() > 0,
          "a peer was lost for no reason: {}", event.message);
}

void Station::on_start(protocol::Session& session) {
  sessions_.insert(session.epoch());
  for (Producer& producer : producers_) {
    if (!producer.is_closed()) producer.stream().on_session_start(session.epoch());
  }
}

void Station::on_end(protocol::Session& session, const Error& /*why*/) {
  sessions_.erase(session.epoch());
  std::erase_if(interests_, [&](const auto& one) { return one.first == session.epoch(); });
  world_.has_lost_session = true;
  for (Producer& producer : producers_) producer.stream().on_session_end(session.epoch());
}

Status Station::on_op(protocol::Session& session, const wire::Op& op) {
  if (const wire::Open* open = op.body_as_Open()) {
    flows_[{session.epoch(), open->flow()}] = {open->subscription(), open->publisher()};
    for (Consumer& consumer : consumers_) {
      if (consumer.reader().subscription == open->subscription()) consumer.note_flow();
    }
  } else if (const wire::Subscribe* subscribe = op.body_as_Subscribe()) {
    interests_.emplace(session.epoch(), subscribe->subscription());
    for (Producer& producer : producers_) meet(producer, subscribe->subscription());
  } else if (const wire::Trial* trial = op.body_as_Trial()) {
    world_.trials += trial->over() ? 0 : 1;
  } else if (const wire::Leave* leave = op.body_as_Leave()) {
    interests_.erase({session.epoch(), leave->subscription()});
    world_.groups_with_leavers.insert(world_.readers.at(leave->subscription() / 2 - 1).destination);
  } else if (const wire::Unsubscribe* unsubscribe = op.body_as_Unsubscribe()) {
    interests_.erase({session.epoch(), unsubscribe->subscription()});
  }
  return {};
}

Status Station::on_message(protocol::Session& session, const protocol::Incoming& message) {
  const Flow& flow = flows_.at({session.epoch(), protocol::flow_of(message).value()});
  Stream& stream = world_.streams.at(flow.publisher - 1);
  const Reader& reader = world_.readers.at(flow.subscription / 2 - 1);
  const protocol::Data data =
      protocol::parse_data(message, process_.node().config().max_message_bytes).value();
  if (!data.batch) {
    process_.network().trace("subscription {} gets Stop of {}", flow.subscription, stream.id());
    stream.on_stop();
    return {};
  }
  if (data.batch->is_deflated()) data.batch->inflate().or_throw();
  const protocol::Slice slice{data.batch, 0, data.batch->count(), data.head.is_redelivered};
  process_.network().trace("subscription {} gets {}+{} of {}", flow.subscription, slice.first(),
                           slice.count(), stream.id());
  stream.on_arrival(reader, session.peer_epoch(), slice,
                    world_.groups_with_leavers.contains(reader.destination));
  for (Consumer& consumer : consumers_) {
    if (&consumer.reader() == &reader) consumer.note_batch(protocol::share_of_batch(slice));
  }
  return {};
}

}  // namespace towpath::simulation
