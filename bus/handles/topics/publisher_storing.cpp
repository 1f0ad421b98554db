// The part of a publisher's handle that deals with its store.
#include <fmt/core.h>

#include "handles/topics/publisher_core.hpp"

namespace towpath::detail {
namespace {

/// A closing publisher goes on serving consumers while they settle something this often.
constexpr Duration closing_patience = std::chrono::milliseconds{250};

}  // namespace

void PublisherCore::exchange_with_store(StoreThread::Exchange& exchange) {
  const Engine::Step step{*engine_};
  protocol::StoredLog& log = *publisher_.store();
  if (exchange.result) {
    log.on_result(*std::exchange(exchange.result, std::nullopt), std::chrono::system_clock::now());
    on_stored();
  }
  collect(Staging::Sealing::always);
  engine_->node().poll();
  if (log.has_job()) exchange.job = log.take_job();
  exchange.is_over = publisher_.is_closed() && !exchange.job;
}

Status PublisherCore::store_trouble() const {
  if (!store_) return {};
  const protocol::StoreResult& state = publisher_.store()->state();
  if (state.failure) return *state.failure;
  return state.no_space ? Status{*state.no_space} : Status{};
}

std::optional<Status> PublisherCore::store_failure() const {
  if (!store_ || !publisher_.store()->state().failure) return std::nullopt;
  return store_trouble();
}

void PublisherCore::on_stored() {
  const protocol::StoreResult& state = publisher_.store()->state();
  const Status trouble = store_trouble();
  if (std::shared_ptr<Signal> sender = staging_.on_stored(state.synced, state.is_full, trouble)) {
    engine_->notify(std::move(sender));
  }
  std::vector<std::pair<Promise<void>, Status>> answers;
  for (; !unsynced_.empty(); unsynced_.pop_front()) {
    auto& [sequence, promise] = unsynced_.front();
    if (sequence >= state.synced && trouble) break;
    answers.emplace_back(std::move(promise), sequence < state.synced ? Status{} : trouble);
  }
  if (!answers.empty()) {
    engine_->defer([answers = std::move(answers)] {
      for (const auto& [promise, outcome] : answers) promise.set_result(outcome);
    });
  }
  if (watchers_ > 0) engine_->notify(progress_);
}

std::optional<Status> PublisherCore::sync_outcome(std::uint64_t end) const {
  if (publisher_.store()->state().synced >= end) return Status{};
  const Status trouble = store_trouble();
  return trouble ? std::nullopt : std::optional{trouble};
}

Status PublisherCore::require_store(std::string_view call) const {
  if (store_) return {};
  return Error{Errc::invalid_argument,
               fmt::format("{} needs a store, and the publisher of {} has none; set "
                           "PublisherOptions::store",
                           call, publisher_.topic())};
}

std::unique_ptr<PublisherCore::SendAttempt> PublisherCore::syncing() {
  const std::uint64_t end = staging_.next_sequence();
  return watch(Purpose::store, [this, end]() -> std::optional<Status> {
    return store_ ? sync_outcome(end) : require_store("sync");
  });
}

Result<std::uint64_t> PublisherCore::clear_dead_letters(const std::string& group, bool redrives) {
  if (Status has_store = require_store(redrives ? "redrive" : "purge"); !has_store) {
    return has_store.error();
  }
  const Engine::Step step{*engine_};
  if (publisher_.is_closed()) return Errc::closed;
  if (const auto& failure = publisher_.store()->state().failure) return *failure;
  return redrives ? publisher_.redrive(group) : publisher_.store()->purge(group);
}

// Closing

void PublisherCore::begin_closing_store() {
  closing_since_ = engine_->node().now();
  linger_.after(std::min(closing_patience, engine_->linger()));
}

void PublisherCore::on_closing_tick() {
  publisher_.review();
  linger_.after(closing_patience / 5);
}

// Nothing would be lost by going at once. But consumers that are running should not have to wait
// for the next life, nor be sent again what they are just handling.
bool PublisherCore::is_store_flushed() const {
  if (!sync_outcome(publisher_.store()->end())) return false;
  if (publisher_.is_drained() && !is_finishing_) return true;
  const Time now = engine_->node().now();
  if (now >= later(closing_since_, engine_->linger())) return true;
  if (publisher_.is_calling_roll()) return false;
  const Time progress = publisher_.last_progress();
  if (progress == Time::min() && !is_finishing_) return true;
  return now >= std::max(progress, closing_since_) + closing_patience;
}

}  // namespace towpath::detail
