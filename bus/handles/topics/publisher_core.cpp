#include "handles/topics/publisher_core.hpp"

#include <fmt/core.h>

#include <functional>

#include "protocol/wire/header_block.hpp"
#include "transport/shm/pool.hpp"

namespace towpath::detail {
namespace {

/// With fewer batches than this unsettled, the link is not behind, and a batch is not held.
constexpr std::size_t eager_batches = 4;
/// A sender that was late sends a few at once to catch up. Fewer than this are not yet a flood.
constexpr std::size_t catching_up_sends = 4;
/// A sender that gathers this much within the usual hold fills a block within the longer one.
constexpr std::size_t smallest_flood_batch = protocol::block_bytes / 8;

/// The publisher whose hook this thread is running. The hook may send on it past the budget, which
/// only the hook's return would free.
thread_local const PublisherCore* reporting_publisher = nullptr;

protocol::BatchBuilder::SharedBlocks blocks_of(std::weak_ptr<transport::shm::Pool> pool) {
  return [pool = std::move(pool)] {
    const auto alive = pool.lock();
    return alive ? alive->allocate(protocol::block_bytes) : nullptr;
  };
}

using Reported = protocol::PublisherState::Reported;

}  // namespace

/// A sender's place in the line for room.
class PublisherCore::Sending final : public SendAttempt {
 public:
  Sending(std::shared_ptr<PublisherCore> core, Outgoing message)
      : core_{std::move(core)}, message_{std::move(message)}, turn_{core_->staging_.join_line()} {
    const Engine::Step step{*core_->engine_};
    core_->collect_unless_behind();
  }
  ~Sending() override {
    core_->staging_.release_waiting(message_.reserved);
    core_->staging_.leave_line(turn_);
  }
  Sending(const Sending&) = delete;
  Sending& operator=(const Sending&) = delete;

  [[nodiscard]] std::shared_ptr<Signal> signal() const override { return *turn_; }
  std::optional<Status> ask() override {
    core_->engine_->expect();
    return core_->try_send(message_, &turn_);
  }
  [[nodiscard]] Function<Error()> explainer() const override {
    return core_->explainer("for room in the budget of", false);
  }

 private:
  std::shared_ptr<PublisherCore> core_;
  Outgoing message_;
  Staging::PlaceInLine turn_;
};

/// A wait on the publisher. Its answer is given once the hook has seen all that was reported by
/// then.
class PublisherCore::Watching final : public SendAttempt {
 public:
  Watching(std::shared_ptr<PublisherCore> core, Purpose purpose,
           Function<std::optional<Status>()> answer)
      : core_{std::move(core)},
        is_for_subscribers_{purpose == Purpose::subscribers},
        flushes_{purpose == Purpose::settlement || purpose == Purpose::flush},
        tells_{purpose == Purpose::flush},
        answer_{std::move(answer)} {
    const Engine::Step step{*core_->engine_};
    ++core_->watchers_;
    if (!flushes_) return;
    ++core_->flushers_;
    core_->collect(Staging::Sealing::always);
  }
  ~Watching() override {
    const Engine::Step step{*core_->engine_};
    --core_->watchers_;
    if (!flushes_) return;
    --core_->flushers_;
    // A wait that ran out while the hook was busy has told nobody, and leaves that to the next.
    if (tells_ && has_answered_) core_->flushing_.on_told(reported_);
    core_->collect(Staging::Sealing::never);
  }
  Watching(const Watching&) = delete;
  Watching& operator=(const Watching&) = delete;

  [[nodiscard]] std::shared_ptr<Signal> signal() const override { return core_->progress_; }
  std::optional<Status> ask() override {
    core_->engine_->expect();
    if (!outcome_) {
      const auto held = core_->engine_->lock();
      outcome_ = answer_();
      reported_ = core_->publisher_.reported();
      hooks_due_ = flushes_ && !is_in_hook_ ? core_->hooks_posted_ : 0;
    }
    has_answered_ = outcome_ && core_->hooks_run_ >= hooks_due_;
    return has_answered_ ? outcome_ : std::nullopt;
  }
  [[nodiscard]] Function<Error()> explainer() const override {
    return core_->explainer(is_for_subscribers_ ? "for subscribers to" : "for the messages of",
                            is_for_subscribers_);
  }

 private:
  std::shared_ptr<PublisherCore> core_;
  bool is_for_subscribers_;
  bool flushes_;
  bool tells_;
  bool is_in_hook_ = Callbacks::is_inside();
  Function<std::optional<Status>()> answer_;
  std::optional<Status> outcome_;
  Reported reported_;
  std::uint64_t hooks_due_ = 0;
  bool has_answered_ = false;
};

Status complete(std::unique_ptr<PublisherCore::SendAttempt> attempt, const Wait& wait) {
  Status outcome = await(*attempt->signal(), wait, [&] { return attempt->ask(); });
  return outcome.code() == Errc::timed_out ? Status{attempt->explainer()()} : outcome;
}

Future<void> complete_async(std::unique_ptr<PublisherCore::SendAttempt> attempt, const Wait& wait) {
  std::shared_ptr<Signal> signal = attempt->signal();
  Function<Error()> explain = wait.deadline() != Time::max() ? attempt->explainer() : nullptr;
  Future<void> done =
      await_async(std::move(signal), wait, [attempt = std::move(attempt)]() mutable {
        std::optional<Status> answer = attempt->ask();
        if (answer) attempt.reset();  // gives up its place before anyone hears the answer
        return answer;
      });
  if (!explain) return done;

  Promise<void> promise;
  Future<void> explained = promise.future();
  on_cancel(promise, [done] { done.cancel(); });
  on_ready(done, [promise = std::move(promise),
                  explain = std::move(explain)](const Status& outcome) mutable {
    promise.set_result(outcome.code() == Errc::timed_out ? Status{explain()} : outcome);
  });
  return explained;
}

PublisherCore::PublisherCore(std::shared_ptr<Engine> engine, std::string topic,
                             protocol::TypeRef type, PublisherOptions options,
                             std::unique_ptr<store::Store> store,
                             std::optional<protocol::Restored> restored)
    : engine_{std::move(engine)},
      store_{store
                 ? std::make_unique<StoreThread>(
                       std::move(store), [this](auto& exchange) { exchange_with_store(exchange); })
                 : nullptr},
      staging_{options, engine_->max_message_bytes(), store_ ? &store_->store().intake() : nullptr,
               restored ? restored->end : 1, blocks_of(engine_->sockets().pool())},
      batcher_{engine_->timers(),
               std::bind_front(&PublisherCore::send_batch, this, Staging::Sealing::always)},
      publisher_{engine_->publishers(),
                 *this,
                 restored ? restored->id : engine_->random_id(),
                 std::move(topic),
                 std::move(type),
                 std::move(options),
                 restored ? &*restored : nullptr,
                 std::chrono::system_clock::now()},
      follow_up_{engine_->timers(), std::bind_front(&PublisherCore::follow_up, this)} {
  engine_->assert_locked();
  if (!store_) return;
  staging_.on_synced(publisher_.store()->state().synced);
  on_stored();
}

// Sending

std::optional<Status> PublisherCore::try_send(Outgoing& message, const Staging::PlaceInLine* turn) {
  const Time calm_from = store_ ? Time::max() : batcher_.calm_from();
  switch (staging_.admit(message, turn, reporting_publisher == this, calm_from)) {
    case Staging::Admission::no_room:
      return std::nullopt;
    case Staging::Admission::refused:
      return message.refusal;
    case Staging::Admission::added_at_edge:
      if (store_) {
        store_->wake();
        break;
      }
      engine_->in_step([&]() TOWPATH_BUS_LOCKED { on_batch_edge(); });
      batcher_.on_sender_resumed(Clock::now());
      break;
    case Staging::Admission::added:
      break;
  }
  return Status{};
}

std::unique_ptr<PublisherCore::SendAttempt> PublisherCore::sending(Outgoing message) {
  return std::make_unique<Sending>(shared_from_this(), std::move(message));
}

void PublisherCore::on_batch_edge() {
  hurried_edges_ = batcher_.is_hurried() ? hurried_edges_ + 1 : 0;
  if (hurried_edges_ == 0 || (hurried_edges_ < catching_up_sends && batcher_.last_count() == 1)) {
    send_batch(Staging::Sealing::if_alone);
  } else if (publisher_.keeps_messages()) {
    collect_unless_behind();
  } else {
    // Lossy destinations leave no batch unsettled, so batch by the rate of sending alone.
    collect(Staging::Sealing::never);
  }
}

void PublisherCore::collect_unless_behind() {
  const bool is_behind = store_ || publisher_.unsettled_batches() >= eager_batches;
  is_behind ? collect(Staging::Sealing::never) : send_batch(Staging::Sealing::if_alone);
}

void PublisherCore::send_batch(Staging::Sealing sealing) {
  if (!staging_.would_compress() || publisher_.is_closed()) return collect(sealing);
  const std::uint64_t end = publisher_.log().end();
  collect(Staging::Sealing::never);
  const bool is_alone = publisher_.log().end() == end;
  if ((sealing == Staging::Sealing::if_alone && !is_alone) || std::exchange(is_sealing_, true)) {
    return;
  }
  engine_->defer([self = shared_from_this()] {
    self->staging_.seal_open_batch();
    const Engine::Step step{*self->engine_};
    self->collect(Staging::Sealing::never);
    self->engine_->node().poll();  // while the flag is set, or these steps could nest without end
    self->is_sealing_ = false;
  });
}

void PublisherCore::collect(Staging::Sealing sealing) {
  if (publisher_.is_closed()) return;
  staging_.collect(sealing, collected_);
  for (auto& [sequence, tracker] : collected_.trackers) {
    publisher_.track(sequence, [this, promise = std::move(tracker)](Status outcome) mutable {
      engine_->defer([promise = std::move(promise), outcome = std::move(outcome)] {
        promise.set_result(outcome);
      });
    });
  }
  for (auto& unsynced : collected_.unsynced) unsynced_.push_back(std::move(unsynced));
  collected_.unsynced.clear();
  if (!store_ && !collected_.batches.empty()) {
    const Batch& last = *collected_.batches.back().batch;
    batcher_.on_sent(last.count(), last.records.size() >= smallest_flood_batch);
  }
  for (protocol::Sealed& batch : collected_.batches) publisher_.add(std::move(batch));
  collected_.trackers.clear();
  collected_.batches.clear();
  if (!store_ && collected_.has_open_batch) batcher_.hold();
  publisher_.set_waiting(refuses_sends_ || flushers_ > 0 || staging_.is_blocked());
}

// What the publisher says

void PublisherCore::on_budget_freed(std::size_t cost) {
  if (std::shared_ptr<Signal> sender = staging_.release(cost)) engine_->notify(std::move(sender));
}

void PublisherCore::follow_up() {
  collect_unless_behind();
  raise_tallies();
  if (store_ && publisher_.store()->has_job()) store_->wake();
  if (watchers_ > 0) engine_->notify(progress_);
}

void PublisherCore::on_undelivered(const Slice& slice, const std::string& destination,
                                   const Error& why) {
  if (!publisher_.options().on_undelivered) {
    Reported& tally =
        tallies_.try_emplace({destination, why.code()}, Tally{{}, why}).first->second.reported;
    tally.count += slice.count();
    tally.in_doubt += slice.redelivered ? slice.count() : 0;
    follow_up_.request();
    return;
  }
  // The messages count against the budget until the hook has seen them, which bounds its queue.
  const std::size_t cost = slice.bytes() + protocol::batch_overhead;
  staging_.charge(cost);
  ++hooks_posted_;
  engine_->callbacks().post([self = shared_from_this(), slice, destination, why, cost] {
    const std::exception_ptr thrown = self->run_hook(slice, destination, why);
    if (const std::shared_ptr<Signal> sender = self->staging_.release(cost)) sender->notify_all();
    ++self->hooks_run_;
    self->progress_->notify_all();
    if (thrown) std::rethrow_exception(thrown);
  });
}

// A hook that throws for one message still gets the others.
std::exception_ptr PublisherCore::run_hook(const Slice& slice, const std::string& destination,
                                           const Error& why) {
  const Batch& batch = *slice.batch;
  std::exception_ptr thrown;
  reporting_publisher = this;
  for (std::uint32_t index = slice.begin; index < slice.end; ++index) {
    try {
      Headers headers = protocol::read_header_block(batch.header_block(index));
      const MessageId id = headers.id.value_or(MessageId{constants().id(), batch.sequence(index)});
      constants().options().on_undelivered({.topic = constants().topic(),
                                            .id = id,
                                            .destination = destination,
                                            .reason = why,
                                            .payload = {batch.body().owner(), batch.payload(index)},
                                            .headers = std::move(headers),
                                            .may_have_been_handled = slice.redelivered});
    } catch (...) {
      thrown = std::current_exception();
    }
  }
  reporting_publisher = nullptr;
  return thrown;
}

void PublisherCore::raise_tallies() {
  for (const auto& [kind, tally] : tallies_) {
    const std::string& destination = kind.first;
    engine_->node().raise(
        {.kind = Event::Kind::undelivered,
         .peer = destination,
         .topic = publisher_.topic(),
         .cause = tally.why.code(),
         .message = fmt::format(
             "{}: {}",
             protocol::describe_reported(tally.reported, publisher_.topic(),
                                         destination.empty() ? "" : " by " + destination),
             tally.why.message())});
  }
  tallies_.clear();
}

// Waiting

std::unique_ptr<PublisherCore::SendAttempt> PublisherCore::watch(
    Purpose purpose, Function<std::optional<Status>()> answer) {
  return std::make_unique<Watching>(shared_from_this(), purpose, std::move(answer));
}

Function<Error()> PublisherCore::explainer(std::string_view wait, bool is_for_subscribers) {
  return [self = shared_from_this(), wait, is_for_subscribers] {
    const auto held = self->engine_->lock();
    const protocol::PublisherState& publisher = self->publisher_;
    std::string why;
    if (is_for_subscribers) {
      why = publisher.is_closed() ? "" : publisher.explain_subscribers();
      why = fmt::format("it has {}{}{}", publisher.subscribers(), why.empty() ? "" : "; ", why);
    } else if (why = publisher.is_closed() ? "" : publisher.explain(); why.empty()) {
      why = self->hooks_run_ < self->hooks_posted_ ? "on_undelivered has yet to return"
                                                   : "it has only just caught up";
    }
    return Error{Errc::timed_out,
                 fmt::format("timed out waiting {} {}: {}", wait, publisher.topic(), why)};
  };
}

Status PublisherCore::forget_group(const std::string& group) {
  const Engine::Step step{*engine_};
  collect(Staging::Sealing::always);
  engine_->node().poll();  // so that all that was sent is the group's backlog
  return publisher_.forget_group(group).status();
}

std::unique_ptr<PublisherCore::SendAttempt> PublisherCore::awaiting_subscribers(std::size_t count) {
  return watch(Purpose::subscribers, [this, count]() -> std::optional<Status> {
    engine_->assert_locked();
    if (publisher_.is_closed()) return Errc::closed;
    return publisher_.subscribers() >= count ? std::optional{Status{}} : std::nullopt;
  });
}

std::unique_ptr<PublisherCore::SendAttempt> PublisherCore::flushing() {
  const std::uint64_t end = staging_.next_sequence();
  const auto request = engine_->look([&]() TOWPATH_BUS_LOCKED { return flushing_.request(end); });
  return watch(Purpose::flush, [this, request] {
    engine_->assert_locked();
    return flushing_.flush_outcome(request);
  });
}

std::unique_ptr<PublisherCore::SendAttempt> PublisherCore::finishing() {
  engine_->in_step([&]() TOWPATH_BUS_LOCKED {
    refuse_sends();
    publisher_.finish();
  });
  return watch(Purpose::flush, [this] {
    engine_->assert_locked();
    return flushing_.finish_outcome();
  });
}

// Closing

void PublisherCore::unblock() {
  // The publisher is waiting also for a tracked message, whose future a handler may be blocked on.
  if (staging_.is_blocked() || watchers_ > 0 || publisher_.is_waiting()) give_up_output();
}

void PublisherCore::stop_output() {
  flushing_.begin_closing(engine_->linger());
  refuse_sends();
}

void PublisherCore::refuse_sends() {
  if (std::shared_ptr<Signal> sender = staging_.close()) engine_->notify(std::move(sender));
  refuses_sends_ = true;
  collect(Staging::Sealing::always);
}

std::uint64_t PublisherCore::give_up_output() {
  if (publisher_.is_closed()) return 0;
  stop_output();
  const std::uint64_t left = flushing_.close();
  batcher_.cancel();
  follow_up_.cancel();
  raise_tallies();
  engine_->notify(progress_);
  if (store_) {
    engine_->defer([self = shared_from_this()] {
      self->store_->finish(self);
      self->is_store_closed_ = true;
      self->progress_->notify_all();
    });
  }
  engine_->discharge(*this);
  return left;
}

Status PublisherCore::why_undelivered() const {
  const Status trouble = flushing_.store_trouble();
  return trouble ? flushing_.close_outcome() : trouble;
}

Status PublisherCore::close(const Wait& wait) {
  engine_->in_step([&]() TOWPATH_BUS_LOCKED { stop_output(); });
  const auto flushed = [this] {
    engine_->assert_locked();
    return is_flushed() ? std::optional{Status{}} : std::nullopt;
  };
  Status waited = complete(watch(Purpose::settlement, flushed), wait);
  Status left = engine_->in_step([&]() TOWPATH_BUS_LOCKED {
    return give_up_output() > 0 ? flushing_.close_outcome() : Status{};
  });
  // Wait for the hook to have seen what was left, however long that takes.
  Status told = complete(watch(Purpose::settlement, flushed), {});
  if (store_) {
    const auto closed = [this] {
      engine_->assert_locked();
      return is_store_closed_ ? std::optional{flushing_.store_trouble()} : std::nullopt;
    };
    const Status saved = complete(watch(Purpose::store, closed), {});
    return saved ? left : saved;
  }
  if (left) return waited ? told : waited;
  if (waited.code() != Errc::timed_out) return left;
  return Error{left.code(),
               fmt::format("{} ({})", left.error().message(), waited.error().message()),
               left.error().details()};
}

void PublisherCore::close_lingering() {
  const Time deadline = engine_->in_step([&]() TOWPATH_BUS_LOCKED {
    const bool has_peers = store_ || (publisher_.is_flowing() && publisher_.subscribers() > 0);
    return has_peers ? later(engine_->node().now(), engine_->linger())
                     : engine_->absence_deadline();
  });
  // The hook or an event has been told of what was left.
  if (!close(deadline) && Clock::now() >= deadline) {
    engine_->in_step([&]() TOWPATH_BUS_LOCKED { engine_->note_absence_ended(); });
  }
}

PublisherStats PublisherCore::stats() {
  const Engine::Step step{*engine_};
  collect(Staging::Sealing::always);
  engine_->node().poll();
  return publisher_.stats();
}

}  // namespace towpath::detail
