// The part of a publisher's handle that deals with its store.
#include <fmt/core.h>

#include "handles/topics/publisher_core.hpp"

namespace towpath::detail {

void PublisherCore::exchange_with_store(StoreThread::Exchange& exchange) {
  if (exchange.result) staging_.on_synced(exchange.result->synced);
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

void PublisherCore::on_stored() {
  const protocol::StoreResult& state = publisher_.store()->state();
  const Status trouble = flushing_.store_trouble();
  if (std::shared_ptr<Signal> sender = staging_.on_stored(state.is_full, trouble)) {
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

Status PublisherCore::require_store(std::string_view call) const {
  if (store_) return {};
  return Error{Errc::invalid_argument,
               fmt::format("{} needs a store, and the publisher of {} has none; set "
                           "PublisherOptions::store",
                           call, constants().topic())};
}

std::unique_ptr<PublisherCore::SendAttempt> PublisherCore::syncing() {
  const std::uint64_t end = staging_.next_sequence();
  return watch(Purpose::store, [this, end]() -> std::optional<Status> {
    engine_->assert_locked();
    return store_ ? flushing_.sync_outcome(end) : require_store("sync");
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

}  // namespace towpath::detail
