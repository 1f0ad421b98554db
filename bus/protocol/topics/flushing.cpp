#include "protocol/topics/flushing.hpp"

#include <fmt/core.h>

#include <cassert>

#include "protocol/topics/wording.hpp"

namespace towpath::protocol {
namespace {

/// A closing publisher with a store goes on serving consumers while they settle something this
/// often.
constexpr Duration closing_patience = std::chrono::milliseconds{250};

}  // namespace

std::string describe_reported(const PublisherState::Reported& reported, const std::string& topic,
                              std::string_view by) {
  const std::string which = fmt::format("{} on {}", messages(reported.count), topic);
  if (reported.in_doubt == 0) return fmt::format("{} not handled{}", which, by);
  return fmt::format("{} not settled{}, of which {} may have been handled", which, by,
                     reported.in_doubt);
}

Flushing::Flushing(PublisherState& publisher)
    : publisher_{publisher}, tick_{publisher.timers(), [this] { tick(); }} {}

std::optional<Status> Flushing::flush_outcome(const Request& request) const {
  if (publisher_.store() != nullptr && publisher_.is_closed()) return Errc::closed;
  if (!publisher_.is_settled_below(request.end)) return store_failure();
  return undelivered(request.told);
}

std::optional<Status> Flushing::finish_outcome() const {
  // With messages lost and nobody left for Stop, the news should not wait for a new subscriber.
  const bool has_reports = publisher_.reported().count > 0;
  const bool has_failed = has_reports && publisher_.is_drained() && !publisher_.is_flowing();
  if (!publisher_.has_finished() && !publisher_.is_closed() && !has_failed) return store_failure();
  return has_reports || publisher_.has_finished() ? undelivered({}) : Status{Errc::closed};
}

std::optional<Status> Flushing::sync_outcome(std::uint64_t end) const {
  if (publisher_.store()->state().synced >= end) return Status{};
  const Status trouble = store_trouble();
  return trouble ? std::nullopt : std::optional{trouble};
}

void Flushing::on_told(const Reported& reported) noexcept {
  if (reported.count > told_.count) told_ = reported;
}

Status Flushing::undelivered(const Reported& since) const {
  const Reported& all = publisher_.reported();
  assert(since.count <= all.count);
  const Reported fresh{all.count - since.count, all.in_doubt - since.in_doubt};
  if (fresh.count == 0) return {};
  return Error{
      Errc::undelivered,
      fmt::format("{}; the last because: {}", describe_reported(fresh, publisher_.topic(), ""),
                  publisher_.last_failure()->message()),
      {{"count", std::to_string(fresh.count)}}};
}

Status Flushing::store_trouble() const {
  if (publisher_.store() == nullptr) return {};
  const StoreResult& state = publisher_.store()->state();
  if (state.failure) return *state.failure;
  return state.no_space ? Status{*state.no_space} : Status{};
}

std::optional<Status> Flushing::store_failure() const {
  if (publisher_.store() == nullptr || !publisher_.store()->state().failure) return std::nullopt;
  return store_trouble();
}

// Closing

void Flushing::begin_closing(Duration linger) {
  if (before_closing_) return;
  before_closing_ = publisher_.reported();
  closing_since_ = publisher_.timers().now();
  linger_ends_ = detail::later(closing_since_, linger);
  if (publisher_.store() != nullptr) tick_.after(std::min(closing_patience, linger));
}

// `may_close_store` depends on the time, so the driver is made to ask again.
void Flushing::tick() {
  publisher_.review();
  tick_.after(closing_patience / 5);
}

bool Flushing::may_close() const {
  if (publisher_.is_closed() || publisher_.has_finished()) return true;
  if (publisher_.store() != nullptr) return may_close_store();
  return publisher_.is_drained() && (!publisher_.is_finishing() || publisher_.reported().count > 0);
}

// Nothing would be lost by going at once. But consumers that are running should not have to wait
// for the publisher's next start, nor be sent again what they are just handling.
bool Flushing::may_close_store() const {
  if (!sync_outcome(publisher_.store()->end())) return false;
  if (publisher_.is_drained() && !publisher_.is_finishing()) return true;
  const Time now = publisher_.timers().now();
  if (now >= linger_ends_) return true;
  if (publisher_.is_calling_roll()) return false;
  const Time progress = publisher_.last_progress();
  if (progress == Time::min() && !publisher_.is_finishing()) return true;
  return now >= std::max(progress, closing_since_) + closing_patience;
}

std::uint64_t Flushing::close() {
  begin_closing({});
  tick_.cancel();
  publisher_.close();
  const StoredLog* const log = publisher_.store();
  const std::uint64_t unsynced = store_trouble() ? 0 : log->end() - log->state().synced;
  return unsynced + publisher_.reported().count - known_at_close().count;
}

Status Flushing::close_outcome() const { return undelivered(known_at_close()); }

const Flushing::Reported& Flushing::known_at_close() const noexcept {
  return told_.count > before_closing_->count ? told_ : *before_closing_;
}

}  // namespace towpath::protocol
