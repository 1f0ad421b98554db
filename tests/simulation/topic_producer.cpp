#include "protocol/wire/header_block.hpp"
#include "simulation/topic_world.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;

/// Payloads are slices of this: it compresses, but no two stretches are alike.
const SharedBytes& payload_source() {
  static const SharedBytes source = [] {
    Bytes bytes(std::size_t{3} << 20);
    Random random{0};
    for (std::size_t at = 0; at < bytes.size(); at += 32) {
      protocol::store<std::uint64_t>(&bytes[at], random.next());
    }
    return SharedBytes{std::move(bytes)};
  }();
  return source;
}

}  // namespace

Producer::Producer(World& world, Process& process, protocol::PublisherTable& publishers,
                   ProducerPlan plan)
    : world_{world},
      process_{process},
      plan_{std::move(plan)},
      stream_{world.streams.emplace_back(world.streams.size() + 1, plan_.topic, plan_.options)},
      compressor_{plan_.options.compression},
      publisher_{publishers,
                 *this,
                 stream_.id(),
                 plan_.topic,
                 process.node().types().intern({"bytes", "bytes"}).value(),
                 plan_.options} {
  stream_.has_only_crashes = world.has_only_crashes;
  process.network().trace("{} publishes {} as {}", process.node().config().name, plan_.topic,
                          stream_.id());
  act_after({});
}

void Producer::act_after(Duration delay) {
  process_.post(delay, [this] { act(); });
}

void Producer::act() {
  using Ending = ProducerPlan::Ending;
  if (publisher_.is_closed()) return;
  Random& random = process_.network().random();
  const auto has_budget = [&] { return used_ + builder_.size() < plan_.options.budget_bytes; };
  for (std::size_t burst = random.between(1, plan_.longest_burst);
       burst > 0 && stream_.count() < plan_.messages && has_budget(); --burst) {
    send_one();
  }
  if (!builder_.is_empty()) add(builder_.seal());

  if (stream_.count() < plan_.messages) {
    is_blocked_ = !has_budget();
    publisher_.set_waiting(is_blocked_);
    const Duration pause = random.up_to(random.one_of<Duration>({100us, 5ms, 60ms}));
    if (!is_blocked_) act_after(plan_.pause.value_or(pause));
  } else if (plan_.ending == Ending::flush_and_close) {
    publisher_.set_waiting(true);
    const std::optional<Status> flushed = flush_outcome();
    is_blocked_ = !flushed;
    if (is_blocked_) return;
    require(publisher_.is_drained() && flushing_.may_close(), "a flush of {} ended early",
            stream_.id());
    require_count(*flushed, reports_);
    flushing_.on_told(publisher_.reported());
    require_count(flush_outcome().value(), 0);
    close();
  } else if (plan_.ending != Ending::close_at_once && !publisher_.has_finished()) {
    stream_.on_finish();
    publisher_.finish();
    is_blocked_ = true;
  } else {
    if (publisher_.has_finished() && stream_.finished_at == Time::max()) {
      require_count(flushing_.finish_outcome().value(), reports_);
      stream_.finished_at = process_.network().now();
      stream_.last_stats = publisher_.stats();
      if (world_.on_finished) world_.on_finished(stream_);
    }
    if (plan_.ending != Ending::finish) close();
  }
}

std::optional<Status> Producer::flush_outcome() const {
  return flushing_.flush_outcome(flushing_.request(builder_.next_sequence()));
}

void Producer::require_count(const Status& outcome, std::uint64_t reported) const {
  const std::string told = outcome ? "0" : outcome.error().detail("count").value_or("no");
  require(told == std::to_string(reported), "publisher {} told of {} messages, and not {}",
          stream_.id(), told, reported);
}

void Producer::on_progress() {
  const bool is_ending = stream_.count() == plan_.messages;
  const bool is_over = plan_.ending == ProducerPlan::Ending::flush_and_close
                           ? flush_outcome().has_value()
                           : publisher_.has_finished();
  if (is_blocked_ && (is_ending ? is_over : used_ < plan_.options.budget_bytes)) {
    is_blocked_ = false;
    act_after(20us);
  }
}

Letter Producer::draw_letter() {
  Random& random = process_.network().random();
  std::size_t size = random.below(random.one_of<std::size_t>({8, 64, 64, 600}));
  if (random.chance(0.01)) size = random.between(8'000, 40'000);
  if (random.chance(world_.fragmented)) size = random.between(1'100'000, 1'600'000);

  Letter letter{payload_source().slice(8 * random.below(100'000), size), ""};
  if (plan_.keys > 0 && random.chance(0.8)) letter.key = std::to_string(random.below(plan_.keys));
  if (random.chance(world_.failing)) {
    letter.fate = random.one_of({Fate::fails_once, Fate::fails_until_mended, Fate::rejected});
  } else if (random.chance(world_.crashing) && process_.network().now() < world_.calm) {
    letter.fate = Fate::crashes_worker;
  }
  letter.is_novel = random.chance(world_.novel);
  if (random.chance(world_.expiring)) letter.expire_after = random.up_to(300ms);
  if (plan_.write) plan_.write(stream_.count() + 1, letter);
  const Duration lifetime = letter.expire_after.value_or(plan_.options.expire_after);
  if (lifetime != Duration::max()) letter.deadline = process_.network().now() + lifetime;
  return letter;
}

void Producer::send_one() {
  using protocol::BatchBuilder;
  const Letter letter = draw_letter();
  const Headers headers{.key = letter.key, .expire_after = letter.expire_after};
  const std::size_t header_bytes = protocol::header_block_size(headers).value();
  stream_.on_send(letter);

  if (const std::uint64_t sequence = stream_.count(); process_.network().random().chance(0.03)) {
    tracked_.insert(sequence);
    publisher_.track(sequence, [this, sequence](Status outcome) {
      require(tracked_.erase(sequence) == 1, "tracked message {} has two outcomes", sequence);
      const Letter& sent = stream_.letter(sequence);
      const bool may_fail = sent.was_reported || plan_.options.min_destinations == 0 ||
                            sent.deadline <= process_.network().now() + 2us || stream_.has_ended();
      require(outcome ? !sent.was_reported : may_fail, "tracked message {} has the wrong outcome",
              sequence);
    });
  }

  if (letter.payload.size() < BatchBuilder::smallest_detached) {
    const std::size_t record = protocol::record_size(letter.payload.size(), header_bytes);
    while (!builder_.grow(record)) add(builder_.seal());
    builder_.append(letter.payload, headers, header_bytes);
    return;
  }
  if (!builder_.is_empty()) add(builder_.seal());
  protocol::Sealed detached = BatchBuilder::detach(letter.payload, headers, header_bytes);
  builder_.number(detached);
  add(std::move(detached));
}

void Producer::add(protocol::Sealed sealed) {
  compressor_.apply(sealed);
  used_ += sealed.cost;
  largest_cost_ = std::max(largest_cost_, sealed.cost);
  publisher_.add(std::move(sealed));
}

void Producer::on_undelivered(const protocol::Slice& slice, const std::string& destination,
                              const Error& why) {
  process_.network().trace("publisher {} reports {}+{} at {}: {}", stream_.id(), slice.first(),
                           slice.count(), destination, why.message());
  reports_ += slice.count();
  stream_.on_report(slice, destination, why);
}

void Producer::close() {
  if (publisher_.is_closed()) return;
  process_.network().trace("publisher {} closes", stream_.id());
  note_accepted();
  stream_.on_end();
  const std::uint64_t before = reports_;
  const std::uint64_t left = flushing_.close();
  require(left == reports_ - before, "publisher {} miscounted what its close left", stream_.id());
  require_count(flushing_.close_outcome(), left);
  require(used_ == 0 && tracked_.empty(), "publisher {} kept messages past its close",
          stream_.id());
  stream_.last_stats = publisher_.stats();
  stream_.on_drained(stream_.last_stats, process_.network().now());
}

void Producer::note_accepted() {
  for (const DestinationStats& destination : publisher_.stats().destinations) {
    stream_.accepted[destination.name] = destination.ledger.accepted;
  }
}

void Producer::check() {
  if (publisher_.is_closed()) return;
  const bool is_drained = publisher_.is_drained() && stream_.count() == plan_.messages;
  const bool has_drained = !std::exchange(was_drained_, is_drained) && is_drained;
  // Statistics take longer than the step that they follow.
  if (!has_drained && !process_.network().random().chance(stream_.count() < 100 ? 0.2 : 0.01))
    return;
  const PublisherStats& stats = stream_.last_stats = publisher_.stats();
  if (has_drained) stream_.on_drained(stats, process_.network().now());
  for (const DestinationStats& destination : stats.destinations) {
    const Ledger& ledger = destination.ledger;
    require(ledger.accepted == ledger.handled + ledger.reported + ledger.dropped + ledger.pending &&
                ledger.handled <= stream_.successes_at(destination.name),
            "the ledger of publisher {} for {} is wrong", stream_.id(), destination.name);
    require(!destination.is_group || ledger.dropped == destination.expired,
            "publisher {} has dropped messages of group {}", stream_.id(), destination.name);
  }
  const std::size_t budget = plan_.options.budget_bytes;
  require(publisher_.log().spare_bytes() <= std::max(budget, largest_cost_),
          "publisher {} keeps {} bytes that are settled", stream_.id(),
          publisher_.log().spare_bytes());
  const Ledger& total = stats.total;
  require(total.accepted == total.handled + total.reported + total.dropped + total.pending &&
              total.reported == reports_ && publisher_.reported().count == reports_,
          "the totals of publisher {} do not balance", stream_.id());
  require(stats.unsettled_bytes == used_, "publisher {} keeps {} bytes, and its budget says {}",
          stream_.id(), stats.unsettled_bytes, used_);
  require(!publisher_.has_finished() || (used_ == 0 && tracked_.empty()),
          "publisher {} finished with messages unsettled", stream_.id());
}

std::string Producer::unfinished() const {
  if (publisher_.is_closed()) return {};
  const PublisherStats stats = publisher_.stats();
  const bool stays = plan_.ending == ProducerPlan::Ending::finish;
  if (stays && publisher_.has_finished() && stats.total.pending == 0) return {};
  return fmt::format("publisher {} has sent {} of {}, and says: {}", stream_.id(), stats.sent,
                     plan_.messages, publisher_.explain());
}

}  // namespace towpath::simulation
