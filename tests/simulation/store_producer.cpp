// A producer with a store, which drives it as a publisher's handle does, and dies at any step.
#include "protocol/topics/publisher_table.hpp"
#include "simulation/store_world.hpp"
#include "store/store.hpp"

namespace towpath::simulation {
namespace {

class StoredProducer final : public Application, private protocol::PublisherState::Observer {
 public:
  StoredProducer(StoreWorld& world, Process& process)
      : world_{world}, process_{process}, table_{process.node()} {
    process.post({}, [this] { open(); });
  }
  // However it has died, the power may have gone with it.
  ~StoredProducer() override {
    if (world_.is_calm || !random().chance(0.5)) return;
    world_.network.trace("the power is cut");
    world_.disk.cut_power();
    world_.safe = world_.confirmed;
  }
  StoredProducer(const StoredProducer&) = delete;
  StoredProducer& operator=(const StoredProducer&) = delete;

 private:
  [[nodiscard]] Random& random() const { return world_.network.random(); }
  [[nodiscard]] static Duration milliseconds(int count) { return std::chrono::milliseconds{count}; }
  [[nodiscard]] protocol::CalendarTime calendar() const {
    return protocol::CalendarTime{} + world_.network.now().time_since_epoch();
  }

  void die() {
    is_dead_ = true;
    world_.network.crash(process_.host());
    world_.network.restart(process_.host(), random().up_to(milliseconds(50)));
  }

  void open() {
    if (!world_.is_calm && random().chance(0.7))
      world_.disk.steps_to_crash = random().between(1, random().one_of<std::size_t>({20, 200}));
    const WireType type{"bytes", "bytes"};
    try {
      store_.emplace(
          world_.disk.open(),
          store::Opening{"jobs", type, world_.options.store_bytes, world_.options.budget_bytes,
                         world_.options.keep_last, random().next(), random().next()});
    } catch (const Disk::Crash&) {
      return die();
    } catch (const Exception& thrown) {
      require(thrown.code() == Errc::io_error, "the store does not open: {}", thrown.what());
      return die();
    }
    protocol::Restored restored = store_->take_restored();
    check(restored);
    builder_ = protocol::BatchBuilder{restored.end};
    publisher_.emplace(table_, static_cast<Observer&>(*this), restored.id, "jobs",
                       process_.node().types().intern(type).value(), world_.options, &restored,
                       calendar());
    if (!world_.is_calm && random().chance(0.2)) {
      process_.post(random().up_to(milliseconds(1000)), [this] { close(); });
    }
    work();
  }

  void check(const protocol::Restored& restored) {
    const std::uint64_t count = restored.end - 1;
    world_.network.trace("life {} finds {} of {}, from {}", restored.life, count,
                         world_.sent.size(), restored.bookmarks.first);
    require(count >= world_.safe, "the store has {} messages, and had taken {}", count,
            world_.safe);
    require(count >= world_.seen, "message {} was seen, and the store has {}", world_.seen, count);
    require(count <= world_.sent.size(), "the store has more than was sent");
    require(world_.id == 0 || world_.id == restored.id, "the id has changed");
    world_.id = restored.id;
    world_.sent.resize(count);
    world_.safe = world_.confirmed = count;
    if (!restored.last_values) return;

    std::map<std::string, std::uint64_t> newest;
    for (std::size_t i = 0; i < count; ++i) newest[world_.sent[i].key] = i + 1;
    const protocol::Batches values = restored.last_values->before(restored.end);
    require(values.size() == newest.size() || restored.last_values->evicted > 0,
            "a last value is gone");
    for (const auto& value : values) {
      const StoreWorld::Message& message = world_.sent.at(value->first - 1);
      require(newest.at(message.key) == value->first &&
                  std::ranges::equal(value->payload(0), message.payload()),
              "message {} is not the last value of its key", value->first);
    }
  }

  void work() {
    if (is_dead_ || publisher_->is_closed()) return;
    const protocol::StoreResult& state = publisher_->store()->state();
    if (state.failure) {
      require(state.failure->code() == Errc::io_error &&
                  !state.failure->message().starts_with("no descriptor"),
              "the store fails: {}", state.failure->message());
      if (random().chance(0.2)) return world_.is_calm || random().chance(0.5) ? die() : close();
    }
    for (std::size_t burst = random().one_of<std::size_t>({1, 1, 4, 30}); burst > 0 && send();
         --burst) {
    }
    const bool has_sent_all = world_.sent.size() == world_.total;
    if (world_.is_calm || random().chance(0.02)) static_cast<void>(publisher_->redrive(""));
    if (has_sent_all && world_.is_calm && builder_.is_empty() && publisher_->is_drained() &&
        publisher_->store()->dead_letters("") == 0) {
      publisher_->finish();
    }
    on_progress();
    process_.post(random().up_to(milliseconds(has_sent_all ? 200 : 40)), [this] { work(); });
  }

  bool send() {
    const protocol::StoreResult& state = publisher_->store()->state();
    if (world_.sent.size() == world_.total || state.is_full || state.no_space || state.failure)
      return false;
    StoreWorld::Message message{
        .tag = random().next(), .size = random().between(8, 300), .key = {}};
    if (random().chance(0.01)) message.size = random().one_of<std::size_t>({1500, 3000, 33'000});
    if (random().chance(0.6)) message.key = std::to_string(random().below(6));
    const Headers headers{.key = message.key};
    const std::size_t header_bytes = protocol::header_block_size(headers).value();
    store::Intake& intake = store_->intake();
    if (!intake.has_room(message.size, header_bytes)) return false;

    const Bytes payload = message.payload();
    const std::uint64_t sequence = builder_.next_sequence();
    if (message.size >= protocol::BatchBuilder::smallest_detached) {
      seal();
      auto detached = protocol::BatchBuilder::detach(SharedBytes{payload}, headers, header_bytes);
      builder_.number(detached);
      intake.append(sequence, true, calendar(), payload, detached.batch->header_block(0));
      publisher_->add(std::move(detached));
    } else {
      const bool starts_batch = builder_.is_empty();
      require(builder_.grow(protocol::record_size(message.size, header_bytes)),
              "the batch is full");
      builder_.append(payload, headers, header_bytes);
      intake.append(sequence, starts_batch, calendar(), payload,
                    builder_.last_header_block(header_bytes));
    }
    if (intake.takes(message.size, header_bytes)) world_.safe = sequence;
    world_.sent.push_back(std::move(message));
    return true;
  }

  void seal() {
    if (!builder_.is_empty()) publisher_->add(builder_.seal());
  }

  void close() {
    if (is_dead_ || world_.is_calm || publisher_->is_closed()) return;
    world_.network.trace("the publisher closes");
    seal();
    publisher_->close();
    on_progress();
  }

  void run_job() {
    if (is_dead_) return;
    seal();
    if (!publisher_->store()->has_job()) {
      is_busy_ = false;
      return;
    }
    const bool is_last = publisher_->is_closed();
    protocol::StoreJob job = publisher_->store()->take_job();
    process_.post(random().up_to(milliseconds(5)), [this, is_last, job = std::move(job)]() mutable {
      if (is_dead_) return;
      protocol::StoreResult result;
      try {
        result = store_->run(std::move(job));
      } catch (const Disk::Crash&) {
        return die();
      }
      world_.network.trace("the store has synced {} in {} bytes{}{}{}, and read {}",
                           result.synced - 1, result.stats.bytes, result.has_saved ? ", saved" : "",
                           result.is_full ? ", full" : "", result.no_space ? ", no space" : "",
                           result.reads.size());
      world_.confirmed = result.synced - 1;
      world_.safe = std::max(world_.safe, world_.confirmed);
      if (is_last) return die();
      store_->intake().on_synced(result.synced);
      publisher_->store()->on_result(std::move(result), calendar());
      run_job();
    });
  }

  void on_budget_freed(std::size_t /*cost*/) override {}
  void on_charged(std::size_t /*cost*/) override {}
  void on_undelivered(const protocol::Slice& /*slice*/, const std::string& /*destination*/,
                      const Error& /*why*/) override {}
  void on_progress() override {
    world_.has_finished = publisher_->has_finished();
    if (is_busy_ || (builder_.is_empty() && !publisher_->store()->has_job())) return;
    is_busy_ = true;
    process_.post(random().up_to(std::chrono::microseconds{100}), [this] { run_job(); });
  }

  StoreWorld& world_;
  Process& process_;
  protocol::PublisherTable table_;
  std::optional<store::Store> store_;
  std::optional<protocol::PublisherState> publisher_;
  protocol::BatchBuilder builder_;
  bool is_busy_ = false;
  bool is_dead_ = false;
};

}  // namespace

std::unique_ptr<Application> make_stored_producer(StoreWorld& world, Process& process) {
  return std::make_unique<StoredProducer>(world, process);
}

}  // namespace towpath::simulation
