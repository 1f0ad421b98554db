#include <algorithm>

#include "simulation/topic_world.hpp"

namespace towpath::simulation {

using namespace std::chrono_literals;

Station::Station(World& world, Process& process, const StationPlan& plan)
    : Service{protocol::MessageKind::data},
      world_{world},
      process_{process},
      // First among the services, so that the oracle hears of a thing before its effects.
      publishers_{(process.node().add(*this), process.node())},
      subscribers_{process.node()} {
  for (const ProducerPlan& producer : plan.producers) publish_later(producer);
  for (const ConsumerPlan& consumer : plan.consumers) subscribe_later(consumer);
  const Duration delay = process.network().random().up_to(600ms);
  if (plan.closes && process.network().now() + delay < world.calm) {
    process.post(delay, [this] { close(); });
  }
}

void Station::publish_later(const ProducerPlan& plan) {
  Random& random = process_.network().random();
  ++awaited_;
  process_.post(random.up_to(random.one_of<Duration>({0ms, 100ms})), [this, &plan] {
    --awaited_;
    if (is_closing_) return;
    Producer& producer = producers_.emplace_back(world_, process_, publishers_, plan);
    for (const std::uint32_t epoch : sessions_) producer.stream().on_session_start(epoch);
  });
}

void Station::subscribe_later(ConsumerPlan plan) {
  Random& random = process_.network().random();
  ++awaited_;
  process_.post(random.up_to(random.one_of<Duration>({5ms, 200ms})), [this, plan]() mutable {
    --awaited_;
    if (is_closing_) return;
    Network& network = process_.network();
    // From then on it stays, so that every publisher has its destinations in the end.
    if (network.now() >= world_.calm) plan.options.producers = 0;
    Consumer& consumer = consumers_.emplace_back(world_, process_, subscribers_, plan);
    const Duration stay = network.random().up_to(400ms);
    if (plan.leaves && network.now() + stay < world_.calm) {
      process_.post(stay, [&consumer] { consumer.leave(); });
    }
  });
}

void Station::after_step() {
  for (Producer& producer : producers_) producer.check();
  for (auto next = consumers_.begin(); next != consumers_.end();) {
    const auto consumer = next++;
    if (!consumer->inbox().has_left()) {
      consumer->check();
      continue;
    }
    world_.groups_with_leavers.insert(consumer->reader().destination);
    subscribe_later(consumer->plan());
    departed_.splice(departed_.end(), consumers_, consumer);
  }
}

// The stages of `Bus::close`, each with a time limit.
void Station::close() {
  is_closing_ = true;
  process_.network().trace("{} closes", process_.node().config().name);
  const Duration linger = process_.network().random().one_of<Duration>({5ms, 500ms});
  for (Consumer& consumer : consumers_) consumer.leave();
  await([this] { return consumers_.empty(); }, linger,
        [this, linger] {
          for (Producer& producer : producers_) producer.close();
          for (Consumer& consumer : consumers_) consumer.abandon();
          await(
              [this, parting = process_.node().part_from_all()] {
                return !process_.node().has_any(parting);
              },
              linger,
              [this] {
                Network& network = process_.network();
                world_.has_crashed = world_.has_crashed || process_.node().open_peers() > 0;
                process_.node().stop();
                network.exit(process_.host());
                network.restart(process_.host(), network.random().up_to(200ms));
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
  require(event.kind != Event::Kind::type_mismatch, "{}", event.message);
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
  world_.has_lost_session = true;
  for (Producer& producer : producers_) producer.stream().on_session_end(session.epoch());
}

Status Station::on_op(protocol::Session& session, const wire::Op& op) {
  if (const wire::Open* open = op.body_as_Open()) {
    flows_[{session.epoch(), open->flow()}] = {open->subscription(), open->publisher()};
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
  const protocol::Slice slice{data.batch, 0, data.batch->count(), data.redelivered};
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
