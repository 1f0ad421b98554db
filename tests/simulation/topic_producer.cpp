#include "protocol/header_block.hpp"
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

Producer::Producer(World& world, Process& process, protocol::Publishers& publishers,
                   ProducerPlan plan)
    : world_{world},
      process_{process},
      plan_{std::move(plan)},
      stream_{world.streams.emplace_back(world.streams.size() + 1, plan_.topic)},
      compressor_{plan_.options.compression},
      outlet_{publishers,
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
  if (outlet_.is_closed()) return;
  Random& random = process_.network().random();
  const auto has_budget = [&] { return used_ + builder_.size() < plan_.options.budget_bytes; };
  for (std::size_t burst = random.between(1, plan_.longest_burst);
       burst > 0 && stream_.count() < plan_.messages && has_budget(); --burst) {
    send_one();
  }
  if (!builder_.is_empty()) add(builder_.seal());

  if (stream_.count() < plan_.messages) {
    is_blocked_ = !has_budget();
    outlet_.set_waiting(is_blocked_);
    if (!is_blocked_) act_after(random.up_to(random.one_of<Duration>({100us, 5ms, 60ms})));
  } else if (plan_.ending == Ending::flush_and_close) {
    outlet_.set_waiting(true);
    is_blocked_ = outlet_.unsettled_batches() > 0;
    if (!is_blocked_) close();
  } else if (plan_.ending != Ending::close_at_once && !outlet_.has_finished()) {
    stream_.on_finish();
    outlet_.finish();
    is_blocked_ = true;
  } else if (plan_.ending != Ending::finish) {
    close();
  }
}

void Producer::on_progress() {
  const bool is_ending = stream_.count() == plan_.messages;
  const bool is_over = plan_.ending == ProducerPlan::Ending::flush_and_close
                           ? outlet_.unsettled_batches() == 0
                           : outlet_.has_finished();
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
    letter.fate = random.one_of({Fate::fails_once, Fate::always_fails, Fate::rejected});
  } else if (random.chance(world_.crashing) && process_.network().now() < world_.calm) {
    letter.fate = Fate::crashes_worker;
  }
  return letter;
}

void Producer::send_one() {
  using protocol::BatchBuilder;
  const Letter letter = draw_letter();
  const Headers headers{.key = letter.key};
  const std::size_t header_bytes = protocol::header_block_size(headers).value();
  stream_.on_send(letter);

  if (const std::uint64_t sequence = stream_.count(); process_.network().random().chance(0.03)) {
    tracked_.insert(sequence);
    outlet_.track(sequence, [this, sequence](Status outcome) {
      require(tracked_.erase(sequence) == 1, "tracked message {} has two outcomes", sequence);
      const bool was_reported = stream_.letter(sequence).was_reported;
      require(outcome ? !was_reported : was_reported || plan_.options.min_destinations == 0,
              "tracked message {} has the wrong outcome", sequence);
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
  outlet_.add(std::move(sealed));
}

void Producer::on_undelivered(const protocol::Slice& slice, const std::string& destination,
                              const Error& why) {
  process_.network().trace("publisher {} reports {}+{} at {}: {}", stream_.id(), slice.first(),
                           slice.count(), destination, why.message());
  reports_ += slice.count();
  for (std::uint64_t i = 0; i < slice.count(); ++i) {
    stream_.on_report(slice.first() + i, destination, why);
  }
}

void Producer::close() {
  if (outlet_.is_closed()) return;
  process_.network().trace("publisher {} closes", stream_.id());
  stream_.on_end();
  outlet_.close();
  require(used_ == 0 && tracked_.empty(), "publisher {} kept messages past its close",
          stream_.id());
  stream_.on_settled_below(stream_.count() + 1, plan_.options);
}

void Producer::check() {
  if (outlet_.is_closed()) return;
  const PublisherStats stats = outlet_.stats();
  for (const DestinationStats& destination : stats.destinations) {
    stream_.on_ledger(destination, stats.sent - stats.held,
                      !world_.lossy_destinations.contains(destination.name));
  }
  stream_.on_settled_below(outlet_.settled_below(), plan_.options);
  const Ledger& total = stats.total;
  require(total.accepted == total.handled + total.reported + total.dropped + total.pending &&
              total.reported == reports_ && outlet_.reported() == reports_,
          "the totals of publisher {} do not balance", stream_.id());
  require(stats.unsettled_bytes == used_, "publisher {} keeps {} bytes, and its budget says {}",
          stream_.id(), stats.unsettled_bytes, used_);
  require(!outlet_.has_finished() || (used_ == 0 && tracked_.empty()),
          "publisher {} finished with messages unsettled", stream_.id());
}

std::string Producer::unfinished() const {
  if (outlet_.is_closed()) return {};
  const PublisherStats stats = outlet_.stats();
  const bool stays = plan_.ending == ProducerPlan::Ending::finish;
  if (stays && outlet_.has_finished() && stats.total.pending == 0) return {};
  return fmt::format("publisher {} has sent {} of {}, with {} held and {} pending", stream_.id(),
                     stats.sent, plan_.messages, stats.held, stats.total.pending);
}

}  // namespace towpath::simulation
