#include <algorithm>

#include "simulation/topic_world.hpp"

namespace towpath::simulation {
namespace {

/// Numbers subscriptions across all processes, so that no two destinations have one name.
const Reader& enrol(World& world, Process& process, protocol::Subscribers& subscribers,
                    const ConsumerPlan& plan) {
  const auto number = static_cast<std::uint32_t>(2 * (world.readers.size() + 1));
  while (subscribers.next_id() + 1 < number) {
  }
  const std::string& group = plan.options.group;
  const Reader& reader = world.readers.emplace_back(Reader{
      number, group.empty() ? fmt::format("{}/{}", process.node().config().name, number) : group,
      !group.empty(), !plan.is_tap && !plan.options.drop_oldest, plan.is_tap});
  if (!reader.is_reliable) world.lossy_destinations.insert(reader.destination);
  return reader;
}

}  // namespace

Consumer::Consumer(World& world, Process& process, protocol::Subscribers& subscribers,
                   ConsumerPlan plan)
    : world_{world},
      process_{process},
      plan_{std::move(plan)},
      reader_{enrol(world, process, subscribers, plan_)},
      workers_(plan_.workers),
      inbox_{subscribers,   *this,
             plan_.pattern, process.node().types().intern({"bytes", "bytes"}).value(),
             plan_.options, plan_.is_tap} {
  process.network().trace("{} subscribes {} to {} as {}{}{}", process.node().config().name,
                          reader_.subscription, plan_.pattern, reader_.destination,
                          reader_.is_reliable ? "" : ", lossy", plan_.gathers ? ", gathering" : "");
  if (!plan_.gathers) inbox_.add_workers(static_cast<std::ptrdiff_t>(plan_.workers));
  on_change();
}

Stream& Consumer::stream_of(const Job& job) const {
  return world_.streams.at(job.run.origin->publisher - 1);
}

// A closed flow has no session, and what is lossy can still be taken from it.
std::uint32_t Consumer::epoch_of(const protocol::Run& run) const {
  const protocol::Session* session = protocol::Inflow::of(run).session();
  require(session != nullptr || !reader_.is_reliable,
          "subscription {} was given a message that its publisher has given up",
          reader_.subscription);
  return reader_.is_reliable ? session->peer_epoch() : 0;
}

// Workers look for work only when told or when they finish, so a missing call here is a hang.
void Consumer::on_change() {
  if (std::exchange(is_woken_, true)) return;
  process_.post(process_.network().random().up_to(std::chrono::microseconds{50}), [this] {
    is_woken_ = false;
    for (Worker& worker : workers_) work(worker);
  });
}

void Consumer::reclaim(const protocol::Inflow* flow) {
  for (Worker& worker : workers_) {
    if (worker.jobs.empty()) continue;
    if (flow == nullptr || worker.jobs.back().run.origin.get() == flow) put_back_unstarted(worker);
  }
}

void Consumer::put_back_unstarted(Worker& worker) {
  for (; worker.jobs.size() > worker.started; worker.jobs.pop_back()) {
    const Job& job = worker.jobs.back();
    stream_of(job).on_put_back(reader_, job.epoch, job.run.first());
    inbox_.put_back(job.run);
  }
}

void Consumer::take(Worker& worker) {
  if (plan_.gathers) {
    inbox_.want(plan_.slice);
    if (!inbox_.has_batch(plan_.slice, false)) return;
  }
  do {
    std::optional<protocol::Run> run = inbox_.take(plan_.slice - worker.jobs.size());
    if (!run) return;
    process_.network().trace("subscription {} takes {}+{} of {}{}", reader_.subscription,
                             run->first(), run->count(), run->origin->publisher,
                             run->redelivered ? ", marked" : "");
    const std::uint32_t epoch = epoch_of(*run);
    while (run->count() > 0) {
      const Job& job = worker.jobs.emplace_back(Job{protocol::split_front(*run, 1), epoch});
      stream_of(job).on_take(reader_, epoch, job.run.first(), job.run.redelivered);
    }
  } while (plan_.gathers && worker.jobs.size() < plan_.slice && inbox_.queued() > 0);
}

void Consumer::work(Worker& worker) {
  if (worker.started > 0 || inbox_.has_left() || !process_.is_alive()) return;
  if (worker.jobs.empty()) take(worker);
  if (worker.jobs.empty()) return;
  worker.started = plan_.gathers ? worker.jobs.size() : 1;

  Network& network = process_.network();
  for (std::size_t i = 0; i < worker.started; ++i) {
    const Job& job = worker.jobs[i];
    if (reader_.is_group && stream_of(job).letter(job.run.first()).fate == Fate::crashes_worker) {
      world_.has_crashed = true;
      network.crash(process_.host());
      network.restart(process_.host(), network.random().up_to(std::chrono::milliseconds{50}));
      return;
    }
  }
  // Now and then one job takes long enough for the rest to be taken back.
  const Duration longest =
      network.random().chance(0.03) ? std::chrono::milliseconds{150} : plan_.slowest;
  const Duration elapsed = network.random().up_to(longest);
  process_.post(elapsed, [this, &worker, elapsed] { finish(worker, elapsed); });
}

void Consumer::finish(Worker& worker, Duration elapsed) {
  inbox_.note_time(worker.started, elapsed);
  while (worker.started > 0) {
    std::swap(worker.jobs.front(), worker.jobs[process_.network().random().below(worker.started)]);
    const Job job = std::move(worker.jobs.front());
    worker.jobs.pop_front();
    --worker.started;
    conclude(job);
  }
  work(worker);
}

void Consumer::conclude(const Job& job) {
  Stream& stream = stream_of(job);
  const std::uint64_t sequence = job.run.first();
  const Fate fate = stream.letter(sequence).fate;
  const bool fails =
      fate == Fate::always_fails || (fate == Fate::fails_once && job.run.failures == 0);
  process_.network().trace("subscription {} ends {} of {}", reader_.subscription, sequence,
                           stream.id());
  require(job.run.failures < plan_.options.attempts, "message {} had too many attempts", sequence);

  if (fate == Fate::rejected) {
    stream.on_outcome(reader_, job.epoch, sequence, false);
    inbox_.fail(job.run, {Errc::rejected, "not wanted"});
  } else if (!fails) {
    stream.on_outcome(reader_, job.epoch, sequence, true);
    ++handled_;
    inbox_.settle(job.run);
  } else {
    if (job.run.failures + 1 == plan_.options.attempts) {
      stream.on_outcome(reader_, job.epoch, sequence, false);
    } else {
      stream.on_put_back(reader_, job.epoch, sequence);
    }
    inbox_.retry(job.run, Errc::failed);
  }
}

void Consumer::leave() {
  process_.network().trace("subscription {} leaves", reader_.subscription);
  inbox_.leave();
}

void Consumer::abandon() { inbox_.abandon(); }

void Consumer::check() const {
  const SubscriptionStats stats = inbox_.stats();
  const std::uint64_t known = stats.handled + stats.failed + stats.returned + stats.pending;
  require(stats.handled == handled_ && stats.received >= known &&
              stats.received <= known + stats.dropped &&
              (stats.dropped == 0 || !reader_.is_reliable),
          "the ledger of subscription {} does not balance", reader_.subscription);

  // Credit is never taken back, so the k-th publisher to come may keep a k-th of the budget.
  const std::size_t budget = plan_.options.budget_bytes;
  std::size_t allowed = plan_.workers * plan_.slice * largest_batch_;
  if (reader_.is_reliable) {
    allowed = 0;
    for (std::size_t k = 1; k <= stats.publishers; ++k) allowed += budget / k + 1 + largest_batch_;
    for (const Worker& worker : workers_) {
      for (const Job& job : worker.jobs) {
        const bool is_orphan = protocol::Inflow::of(job.run).session() == nullptr;
        if (is_orphan) allowed += protocol::share_of_batch(job.run);
      }
    }
  } else {
    allowed += budget + largest_batch_;
  }
  require(stats.pending_bytes <= allowed, "subscription {} holds {} bytes, over its bound of {}",
          reader_.subscription, stats.pending_bytes, allowed);
}

}  // namespace towpath::simulation
