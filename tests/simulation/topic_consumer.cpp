#include <algorithm>

#include "simulation/topic_world.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;

/// Numbers subscriptions across all processes, so that no two destinations have one name.
Reader& enrol(World& world, Process& process, protocol::SubscriptionTable& subscribers,
              const ConsumerPlan& plan) {
  const auto number = static_cast<std::uint32_t>(2 * (world.readers.size() + 1));
  while (subscribers.next_id() + 1 < number) {
  }
  const std::string& group = plan.options.group;
  return world.readers.emplace_back(
      Reader{.subscription = number,
             .pattern = plan.pattern,
             .destination =
                 group.empty() ? fmt::format("{}/{}", process.node().config().name, number) : group,
             .is_group = !group.empty(),
             .is_reliable = !plan.is_tap && !plan.options.drop_oldest,
             .is_tap = plan.is_tap,
             .is_ordered = plan.workers == 1,
             .host = process.host(),
             .since = process.network().now()});
}

}  // namespace

Consumer::Consumer(World& world, Process& process, protocol::SubscriptionTable& subscribers,
                   ConsumerPlan plan)
    : world_{world},
      process_{process},
      plan_{std::move(plan)},
      reader_{enrol(world, process, subscribers, plan_)},
      workers_(plan_.workers),
      subscription_{subscribers,   *this,
                    plan_.pattern, process.node().types().intern(plan_.type).value(),
                    plan_.options, plan_.is_tap} {
  process.network().trace("{} subscribes {} to {} as {}{}{}", process.node().config().name,
                          reader_.subscription, plan_.pattern, reader_.destination,
                          reader_.is_reliable ? "" : ", lossy", plan_.gathers ? ", gathering" : "");
  if (plan_.ignores_keys) {
    subscription_.add_lanes(1, plan_.workers);
  } else if (!plan_.gathers || plan_.workers > 1) {
    subscription_.add_lanes(static_cast<std::ptrdiff_t>(plan_.workers),
                            plan_.gathers ? plan_.slice : 1);
  }
  on_change();
}

Stream& Consumer::stream_of(const Job& job) const {
  return world_.streams.at(job.run.origin->publisher - 1);
}

// Only a group has to let go of what came through a flow that has closed.
std::uint32_t Consumer::epoch_of(const protocol::Run& run) const {
  const protocol::Session* session = protocol::ReceiveFlow::of(run).session();
  require(session != nullptr || !reader_.is_group,
          "subscription {} was given a message that its publisher has given up",
          reader_.subscription);
  return reader_.is_group ? session->peer_epoch() : 0;
}

// Workers look for work only when told or when they finish, so a missing call here is a hang.
void Consumer::on_change() {
  if (std::exchange(is_woken_, true)) return;
  process_.post(process_.network().random().up_to(std::chrono::microseconds{50}), [this] {
    is_woken_ = false;
    for (Worker& worker : workers_) work(worker);
  });
}

void Consumer::reclaim(const protocol::ReceiveFlow* flow) {
  for (Worker& worker : workers_) {
    if (worker.jobs.empty()) continue;
    if (flow == nullptr || worker.jobs.back().run.origin.get() == flow) put_back_unstarted(worker);
  }
}

void Consumer::put_back_unstarted(Worker& worker) {
  for (; worker.jobs.size() > worker.started; worker.jobs.pop_back()) {
    subscription_.put_back(worker.jobs.back().run);
  }
}

void Consumer::take(Worker& worker) {
  std::vector<protocol::Run> runs;
  if (!plan_.gathers) {
    if (std::optional<protocol::Run> run = subscription_.take(plan_.slice)) runs.push_back(*run);
  } else {
    if (plan_.workers == 1) subscription_.want(plan_.slice);
    if (plan_.workers > 1 || subscription_.has_batch(plan_.slice, Duration::max())) {
      subscription_.take_batch(plan_.slice, runs);
    }
  }
  Network& network = process_.network();
  worker.taken_at = network.now();
  for (protocol::Run& run : runs) {
    network.trace("subscription {} takes {}+{} of {}{}", reader_.subscription, run.first(),
                  run.count(), run.origin->publisher, run.redelivered ? ", marked" : "");
    const std::uint32_t epoch = epoch_of(run);
    while (run.count() > 0) {
      const Job& job = worker.jobs.emplace_back(Job{protocol::split_front(run, 1), epoch});
      const Time deadline = stream_of(job).letter(job.run.first()).deadline;
      require(network.now() - 20ms <= deadline || network.fault_count() > 0 ||
                  !protocol::ReceiveFlow::of(job.run).has_delivery_feature(),
              "message {} was started after it had expired", job.run.first());
    }
  }
  // As a drain's lane that has found work passes on the watch.
  if (!runs.empty() && subscription_.has_more()) on_change();
}

void Consumer::work(Worker& worker) {
  if (worker.started > 0 || subscription_.has_left() || !process_.is_alive()) return;
  Network& network = process_.network();
  if (reader_.is_group && network.now() - worker.taken_at > 10ms) put_back_unstarted(worker);
  if (worker.jobs.empty()) take(worker);
  if (worker.jobs.empty()) return;
  worker.started = plan_.gathers ? worker.jobs.size() : 1;

  for (std::size_t i = 0; i < worker.started; ++i) {
    const std::string& key = stream_of(worker.jobs[i]).letter(worker.jobs[i].run.first()).key;
    if (!key.empty()) {
      const auto running = running_keys_.find(key);
      require(running == running_keys_.end() || running->second == &worker,
              "subscription {} runs key {} twice at once", reader_.subscription, key);
      running_keys_.emplace(key, &worker);
    }
    if (!start(worker.jobs[i])) return;
  }
  // Now and then one job takes long enough for the rest to be taken back.
  const bool is_slow =
      plan_.slowest >= 20us && network.random().chance(0.03) && !world_.is_scripted;
  const Duration elapsed = network.random().up_to(is_slow ? 150ms : plan_.slowest);
  process_.post(elapsed, [this, &worker, elapsed] { finish(worker, elapsed); });
}

// False if it has ended the process.
bool Consumer::start(const Job& job) {
  Network& network = process_.network();
  Stream& stream = stream_of(job);
  stream.on_start(reader_, job.epoch, job.run.first(), job.run.redelivered);
  // Only a link that fails one way can keep a member from seeing that it was given up.
  require(!reader_.is_group || stream.is_current({reader_.subscription, job.epoch}) ||
              stream.has_ended() || network.fault_count() > 0,
          "subscription {} started message {} after it had gone elsewhere", reader_.subscription,
          job.run.first());
  if (!reader_.is_group || stream.letter(job.run.first()).fate != Fate::crashes_worker ||
      world_.crashes_left == 0) {
    return true;
  }
  --world_.crashes_left;
  world_.has_crashed = true;
  network.crash(process_.host());
  network.restart(process_.host(), network.random().up_to(50ms));
  return false;
}

std::optional<protocol::Attempt> Consumer::failure_of(const Job& job) const {
  const Letter& letter = stream_of(job).letter(job.run.first());
  const Time now = process_.network().now();
  if (letter.is_novel && plan_.is_outdated) {
    return {{.why = Errc::corrupt, .is_singled_out = true, .is_unreadable = true}};
  }
  const bool is_out = now >= world_.outage_from || letter.fate == Fate::fails_until_mended;
  if (now < plan_.sick_until || (is_out && now < world_.mended) ||
      (letter.fate == Fate::fails_once && job.run.failures == 0)) {
    return {{.why = {Errc::failed, "the database is away"}}};
  }
  if (letter.fate != Fate::rejected) return std::nullopt;
  return {{.why = {Errc::rejected, "not wanted"}, .is_singled_out = true}};
}

void Consumer::finish(Worker& worker, Duration elapsed) {
  subscription_.note_time(worker.started, elapsed);
  const auto started = static_cast<std::ptrdiff_t>(std::exchange(worker.started, 0));
  const std::vector<Job> jobs{worker.jobs.begin(), worker.jobs.begin() + started};
  worker.jobs.erase(worker.jobs.begin(), worker.jobs.begin() + started);
  std::erase_if(running_keys_, [&](const auto& entry) { return entry.second == &worker; });

  std::vector<std::optional<protocol::Attempt>> failures;
  std::optional<protocol::Attempt> shared;
  for (const Job& job : jobs) {
    const auto& failure = failures.emplace_back(failure_of(job));
    if (failure && !failure->is_singled_out) shared = failure;
  }
  const auto may_come_again = [](const auto& one) {
    return one && one->why.code() != Errc::rejected;
  };
  if (std::ranges::any_of(failures, may_come_again)) put_back_unstarted(worker);
  bool is_held_up = false;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (is_held_up) {
      stream_of(jobs[i]).on_outcome(reader_, jobs[i].epoch, jobs[i].run.first(), false,
                                    Stream::Outcome::failed);
      subscription_.put_back(jobs[i].run);
      continue;
    }
    conclude(jobs[i], shared ? shared : failures[i]);
    is_held_up = !shared && may_come_again(failures[i]);
  }
  work(worker);
}

void Consumer::conclude(const Job& job, const std::optional<protocol::Attempt>& failure) {
  Stream& stream = stream_of(job);
  const std::uint64_t sequence = job.run.first();
  process_.network().trace("subscription {} {} {} of {}", reader_.subscription,
                           failure ? "fails" : "handles", sequence, stream.id());
  require(job.run.strikes_here < plan_.options.attempts || plan_.is_outdated,
          "message {} had too many attempts", sequence);
  auto outcome = Stream::Outcome::handled;
  if (failure) {
    outcome = subscription_.retry(job.run, *failure) ? Stream::Outcome::failed
                                                     : Stream::Outcome::given_up;
  } else {
    ++handled_;
    subscription_.settle(job.run);
  }
  stream.on_outcome(reader_, job.epoch, sequence, job.run.redelivered, outcome);
}

void Consumer::leave() {
  process_.network().trace("subscription {} leaves", reader_.subscription);
  reader_.until = std::min(reader_.until, process_.network().now());
  subscription_.leave();
}

void Consumer::abandon() { subscription_.abandon(); }

void Consumer::check() const {
  const SubscriptionStats stats = subscription_.stats();
  const std::uint64_t known = stats.handled + stats.failed + stats.returned + stats.pending;
  require(stats.handled == handled_ && stats.received >= known &&
              stats.received <= known + stats.dropped &&
              (stats.dropped == stats.expired || !reader_.is_reliable),
          "the ledger of subscription {} does not balance", reader_.subscription);

  // Credit is never taken back, so the k-th publisher to come may keep a k-th of the budget.
  const std::size_t budget = plan_.options.budget_bytes;
  std::size_t allowed = plan_.workers * plan_.slice * largest_batch_;
  if (reader_.is_reliable) {
    allowed = 0;
    // Without a group it keeps the messages of a publisher that it has lost.
    const std::size_t flows = reader_.is_group ? stats.publishers : flows_;
    for (std::size_t k = 1; k <= flows; ++k) allowed += budget / k + 1 + largest_batch_;
    for (const Worker& worker : workers_) {
      for (const Job& job : worker.jobs) {
        const bool is_orphan = protocol::ReceiveFlow::of(job.run).session() == nullptr;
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
