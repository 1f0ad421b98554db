// What a store, `keep_last` and a subscription's `start` change in a publisher.
#include <fmt/core.h>

#include "protocol/topics/publisher_state.hpp"
#include "protocol/topics/publisher_table.hpp"
#include "protocol/topics/wording.hpp"

namespace towpath::protocol {

void PublisherState::restore(Restored& restored, CalendarTime calendar) {
  log_.start_as_cache(restored.bookmarks.released, restored.end);
  for (const TypeRef& type : restored.older_types)
    older_types_.push_back(node().types().intern(*type).value());
  if (restored.last_values) {
    last_values_->evicted = restored.last_values->evicted;
    for (const auto& value : restored.last_values->before(restored.end)) {
      auto dated = std::make_shared<Batch>(*value);
      date(*dated, calendar);
      last_values_->add(dated);
    }
  }
  // A subscription must not take a place of this life for the one that it had in another.
  last_place_ = std::uint64_t{restored.life} << 32;
  store_ = std::make_unique<StoredLog>(*this, restored);
  for (Place& place : restored.bookmarks.places) {
    if (!place.is_group) continue;
    Group& group = make_group(place.name);
    reliable_.push_back(&group);
    set_counted(group, true);
    group.on_refusal("");
    if (place.awaits_stop) group.expect_restart();
    store_->resume(group, std::move(place));
  }
  review();
}

void PublisherState::date(Batch& batch, CalendarTime calendar) const {
  batch.born = timers_.now() - std::max<Duration>(calendar - batch.sent_at, {});
  batch.lifetime = options_.expire_after;
}

void PublisherState::on_synced(Sealed sealed) {
  if (last_values_) last_values_->add(sealed.batch);
  log_.cache(std::move(sealed));
}

void PublisherState::release_stored() {
  const Range range{log_.released(), log_.end()};
  if (range.count() == 0) return;
  log_.release_cached();
  store_->on_released(range);
  for (const auto& destination : destinations_) destination->accept(range.count());
  if (counted_ == 0) past_.unrouted += range.count();
  const bool has_lossy = std::ranges::any_of(lossy_, &Destination::is_counted);
  const auto end = tracked_.lower_bound(range.end);
  for (auto next = tracked_.lower_bound(range.first); next != end; ++next) {
    if (!has_lossy && !store_->is_owed(next->first)) next->second.outcome = Errc::undelivered;
  }
  resolve_tracked(range, {});
}

// Where a destination starts

std::uint64_t PublisherState::start_for(const Start& start, bool is_group) {
  const std::uint64_t earliest = store_ ? store_->first() : log_.whole_from();
  switch (start.kind()) {
    case Start::Kind::usual:
      return is_group && !last_values_ ? earliest : log_.pinned_from();
    case Start::Kind::earliest:
      return std::min(earliest, log_.pinned_from());
    case Start::Kind::now:
      if (!store_) return log_.pinned_from();
      // One that comes during the roll call may have been running when this life began.
      return log_.is_pinned() ? std::max(log_.pinned_from(), store_->opened_at()) : log_.end();
    case Start::Kind::time:
      break;
  }
  if (store_) return earliest;  // until the store has found it
  const Log::Entry* entry = log_.find(earliest);
  while (entry != nullptr && entry->batch->sent_at < start.time()) entry = log_.find(entry->end);
  return entry != nullptr ? entry->first : log_.released();
}

void PublisherState::start_stored(ReliableDestination& destination, std::string name,
                                  std::uint64_t sequence, const Start& start, bool inherits) {
  const bool has_time = start.kind() == Start::Kind::time;
  const bool is_chosen = has_time || start.kind() == Start::Kind::now;
  sequence =
      store_->attach(destination, std::move(name), sequence,
                     has_time ? std::optional{start.time()} : std::nullopt, inherits && !is_chosen);
  reliable_.push_back(&destination);
  if (!has_time) on_start_found(destination, sequence);
}

Batches PublisherState::last_values_before(std::uint64_t sequence) const {
  return last_values_ ? last_values_->before(sequence) : Batches{};
}

void PublisherState::on_start_found(ReliableDestination& destination, std::uint64_t sequence) {
  for (const auto& value : last_values_before(sequence)) destination.add_last_value(value);
  if (sequence > 0) tell_evictions(destination);
}

void PublisherState::tell_evictions(Destination& destination) {
  if (!last_values_ || last_values_->evicted == 0) return;
  destination.miss(last_values_->evicted,
                   "the last values of all keys do not fit its publisher's budget_bytes");
}

// Dead letters

Result<std::uint64_t> PublisherState::redrive(const std::string& group) {
  if (is_closed_) return Errc::closed;
  if (!group.empty() && !groups_.contains(group)) {
    return Error{Errc::not_found,
                 fmt::format("the publisher of {} knows no group {}", topic_, group)};
  }
  return store_->redrive(group);
}

void PublisherState::report_stored(const Ranges& backlog, const Destination& destination,
                                   const Error& why) {
  reported_.count += backlog.count();
  reported_.in_doubt +=
      backlog.lowest(store_->opened_at()) < store_->opened_at() ? backlog.count() : 0;
  last_failure_ = why;
  raise(Event::Kind::undelivered, destination.name(), why.code(),
        fmt::format("{} in the store of {}, from {} on, will not go to {}: {}",
                    messages(backlog.count()), topic_, backlog.begin()->first, destination.name(),
                    why.message()));
  for (const Range& range : backlog) resolve_tracked(range, why);
  review();
}

void PublisherState::resolve_tracked(Range range, const Status& outcome) {
  std::vector<std::uint64_t> sequences;
  const auto end = tracked_.lower_bound(range.end);
  for (auto next = tracked_.lower_bound(range.first); next != end; ++next) {
    sequences.push_back(next->first);
  }
  if (!sequences.empty()) resolve_tracked(Parcel{sequences}, outcome, false);
}

}  // namespace towpath::protocol
