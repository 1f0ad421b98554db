// A publisher's messages. Its destinations are in publisher_destinations.cpp, and what it says of
// its waits in publisher_waits.cpp.
#include "protocol/topics/publisher_state.hpp"

#include <algorithm>
#include <limits>

#include "protocol/topics/keeper.hpp"
#include "protocol/topics/publisher_table.hpp"

namespace towpath::protocol {
namespace {

/// Long enough for a batch that is merely on its way to be settled whole.
constexpr Duration compaction_interval = std::chrono::milliseconds{10};
constexpr Duration expiry_precision = std::chrono::milliseconds{1};

}  // namespace

PublisherState::PublisherState(PublisherTable& publishers, Observer& observer, std::uint64_t id,
                               std::string topic, TypeRef type, PublisherOptions options,
                               Restored* restored, CalendarTime calendar)
    : publishers_{publishers},
      timers_{publishers.node().timers()},
      observer_{observer},
      id_{id},
      topic_{std::move(topic)},
      type_{std::move(type)},
      options_{std::move(options)},
      required_groups_{options_.required_groups} {
  if (options_.keep_last) last_values_.emplace(options_.budget_bytes);
  if (restored != nullptr) restore(*restored, calendar);
  if (publishers_.node().roll_call().is_open()) log_.pin();
  publishers_.add(*this);
}

Node& PublisherState::node() const noexcept { return publishers_.node(); }

void PublisherState::add(Sealed sealed) {
  Batch& batch = *sealed.batch;
  if (batch.born == Time{}) batch.born = timers_.now();
  batch.lifetime = options_.expire_after;
  past_.sent_bytes += batch.records.size() + batch.detached_bytes;
  told_cost_ += sealed.cost;
  store_ ? store_->add(std::move(sealed)) : log_.append(std::move(sealed));
  review();
}

void PublisherState::track(std::uint64_t sequence, Function<void(Status)> done) {
  tracked_.emplace_hint(tracked_.end(), sequence, Tracked{std::move(done)});
}

void PublisherState::set_waiting(bool is_waiting) {
  if (!std::exchange(is_user_waiting_, is_waiting) && is_waiting) wake_destinations();
}

bool PublisherState::is_waiting() const noexcept {
  return is_user_waiting_ || is_finishing_ || !tracked_.empty();
}

void PublisherState::finish() {
  if (is_closed_) return;
  is_finishing_ = true;
  review();
  wake_destinations();
}

void PublisherState::wake_destinations() {
  for (const auto& destination : destinations_) destination->wake();
}

void PublisherState::close() {
  if (std::exchange(is_closed_, true)) return;
  expire_due();
  if (store_) store_->close();
  const std::uint64_t held = store_ ? 0 : log_.held();
  const Error unmatched{Errc::closed, "the publisher closed while it waited for subscribers"};
  while (Log::Entry* entry = log_.first_held()) {
    const Parcel parcel{entry->first, entry->batch->count()};
    report(entry->slice(parcel), "", unmatched, false);
    resolve_tracked(parcel, unmatched, true);
    log_.discard(*entry);
  }
  // The lossy ones first, while the log still has what they may yet be sent.
  std::vector<Destination*> all{lossy_.begin(), lossy_.end()};
  all.insert(all.end(), reliable_.begin(), reliable_.end());
  for (Destination* destination : all) {
    const std::uint64_t unsent =
        destination->give_up({Errc::closed, "the publisher closed before it was settled"});
    fold_into_past(*destination);
    const std::uint64_t missed = destination->is_tap() ? 0 : unsent + held;
    for (SendFlow* member : destination->members()) publishers_.close(*member, missed);
  }
  const Error early{Errc::closed,
                    store_ ? "the publisher closed before it was settled; it stays in the store"
                           : "the publisher closed before its roll call had ended"};
  for (auto& [sequence, tracked] : std::exchange(tracked_, {})) tracked.done(early);

  reliable_.clear();
  lossy_.clear();
  groups_.clear();
  away_.clear();
  vacant_ = nullptr;
  destinations_.clear();
  counted_ = subscribers_ = 0;
  log_.clear();
  tell_cost();
  publishers_.remove(*this);
  for (Timer* timer : {&review_, &trim_, &history_, &compact_, &expiry_, &stalls_}) timer->cancel();
}

bool PublisherState::is_settled_below(std::uint64_t end) const noexcept {
  if (store_) return !is_closed_ && !log_.is_pinned() && store_->first_unsettled() >= end;
  const Log::Entry* oldest = log_.oldest();
  return !log_.is_pinned() && log_.end() >= end && (oldest == nullptr || oldest->first >= end);
}

Time PublisherState::last_progress() const noexcept {
  Time last = Time::min();
  for (const ReliableDestination* destination : reliable_) {
    if (destination->members().empty() || destination->pending() == 0) continue;
    last = std::max(last, destination->progressed_at());
  }
  return last;
}

bool PublisherState::is_flowing() const noexcept {
  // During the roll call, even a publisher that needs no destination may be about to get one.
  const std::size_t needed = std::max<std::size_t>(options_.min_destinations, log_.is_pinned());
  const auto has_come = [this](const std::string& name) {
    const auto group = groups_.find(name);
    return group != groups_.end() && group->second->is_counted;
  };
  return (counted_ >= needed && std::ranges::all_of(required_groups_, has_come)) ||
         has_come(std::string{keepers_group});
}

bool PublisherState::requires_group(const std::string& group) const {
  return std::ranges::find(required_groups_, group) != required_groups_.end();
}

void PublisherState::wake_on_room(SendFlow& flow) { publishers_.wake_on_room(flow); }

void PublisherState::raise(Event::Kind kind, const std::string& peer, Errc cause,
                           std::string message) {
  publishers_.node().raise(
      {.kind = kind, .peer = peer, .topic = topic_, .cause = cause, .message = std::move(message)});
}

void PublisherState::on_roll_call() {
  if (publishers_.node().roll_call().is_open()) return log_.pin();
  log_.unpin();
  for (auto next = tracked_.begin(); next != tracked_.end();) {
    const auto place = next++;
    if (store_ ? store_->is_owed(place->first) : place->second.due > 0) continue;
    place->second.done(std::move(place->second.outcome));
    tracked_.erase(place);
  }
  for (ReliableDestination* destination : reliable_) destination->on_roll_call();
  review();
}

// Releasing and settling

void PublisherState::on_review() {
  expire_due();
  if (is_flowing()) {
    while (Log::Entry* entry = log_.first_held()) release(*entry);
    if (store_) release_stored();
  }
  if (store_) store_->review();
  if (is_finishing_) advance_stop();

  const bool is_holding = log_.held() > 0 || (is_finishing_ && !is_stop_released_);
  held_since_ = is_holding ? std::min(held_since_, timers_.now()) : Time::max();
  if (!is_drained() || is_finishing_ != has_finished_) stalls_.after(first_stall);
  const auto is_own_crowded = [this](const auto* any) { return is_crowded(any->own_log()); };
  if (store_ ? std::ranges::any_of(reliable_, is_own_crowded) : is_crowded(&log_))
    compact_.after(compaction_interval);
  // Those that may drop get their turn first.
  lossy_.empty() ? trim() : trim_at_end_of_step();
  tell_cost();
  observer_.on_progress();
}

void PublisherState::release(Log::Entry& entry) {
  const Parcel parcel{entry.first, entry.batch->count()};
  const auto end = tracked_.lower_bound(entry.end);
  for (auto it = tracked_.lower_bound(entry.first); it != end; ++it) {
    it->second.due = std::max<std::size_t>(reliable_.size(), 1);
  }
  if (last_values_) last_values_->add(entry.batch);
  log_.release(entry, reliable_.size());
  for (const auto& destination : destinations_) destination->accept(parcel.count());
  if (!reliable_.empty()) return;
  if (counted_ == 0) past_.unrouted += parcel.count();
  resolve_tracked(parcel, counted_ > 0 ? Errc::ok : Errc::undelivered, false);
}

void PublisherState::on_owed(const Parcel& parcel) {
  const auto end = tracked_.upper_bound(parcel.back());
  for (auto it = tracked_.lower_bound(parcel.front()); it != end; ++it) ++it->second.due;
}

void PublisherState::resolve(Log::Entry& entry, const Parcel& parcel, const Status& outcome) {
  resolve_tracked(parcel, outcome, false);
  entry.log->settle(entry, parcel.count());
  review();
}

// With `is_final` no other destination's outcome is waited for.
void PublisherState::resolve_tracked(const Parcel& parcel, const Status& outcome, bool is_final) {
  auto next = tracked_.lower_bound(parcel.front());
  while (next != tracked_.end() && next->first <= parcel.back()) {
    const auto place = next++;
    if (!parcel.contains(place->first)) continue;
    Tracked& tracked = place->second;
    if (tracked.outcome) tracked.outcome = outcome;
    tracked.due = is_final ? 0
                  : store_ ? std::size_t{store_->is_owed(place->first)}
                           : tracked.due - 1;
    const bool awaits_roll_call =
        tracked.outcome && log_.is_pinned() && place->first >= log_.pinned_from();
    if (tracked.due > 0 || awaits_roll_call) continue;
    tracked.done(std::move(tracked.outcome));
    tracked_.erase(place);
  }
}

void PublisherState::report(Slice slice, const std::string& destination, const Error& why,
                            bool is_in_doubt) {
  slice.redelivered = is_in_doubt;
  reported_.count += slice.count();
  reported_.in_doubt += is_in_doubt ? slice.count() : 0;
  last_failure_ = why;
  observer_.on_undelivered(slice, destination, why);
}

// Stop waits for destinations as messages do, unless they have been here and left of their own
// accord: a consumer may well exit on the last message.
void PublisherState::advance_stop() {
  const bool is_all_released = log_.held() == 0 && (!store_ || store_->end() == log_.end());
  is_stop_released_ = is_all_released && (is_stop_released_ || is_flowing() || was_left_);
  if (!is_stop_released_) return;
  for (const auto& destination : destinations_) destination->send_stop();
  // Once `finish` has returned, no restart may wait for the groups that have had Stop.
  has_finished_ = is_settled_below(log_.end()) &&
                  std::ranges::none_of(reliable_, &Destination::awaits_stop) &&
                  (!store_ || store_->has_saved_stops());
}

// Expiry

const Error& PublisherState::expired_error() {
  static const Error* const error = new Error{Errc::timed_out, "it expired before it was handled"};
  return *error;
}

void PublisherState::check_expiry(Log::Entry& entry) {
  if (!entry.batch->expires()) return;
  entry.log->check_expiry(entry, Time::min());
  expiry_.at_end_of_step();
}

void PublisherState::expire_due() {
  expire_in(log_);
  if (!store_ && !last_values_) return;
  for (const ReliableDestination* destination : reliable_) {
    if (Log* own = destination->own_log()) expire_in(*own);
  }
}

void PublisherState::expire_in(Log& log) {
  const Time now = timers_.now();
  while (Log::Entry* entry = log.take_expiring(now)) {
    const Batch& batch = *entry->batch;
    Time next = Time::max();
    bool has_expired = false;
    for (std::uint32_t i = 0; i < (batch.has_own_lifetimes ? batch.count() : 1); ++i) {
      const Time deadline = batch.deadline(i);
      has_expired = has_expired || deadline <= now;
      if (deadline > now) next = std::min(next, deadline);
    }
    log.check_expiry(*entry, std::max(next, now + expiry_precision));
    if (!has_expired) continue;
    if (entry->first >= log.released()) {
      expire_held(*entry);
      continue;
    }
    const std::uint64_t first = entry->first;
    for (ReliableDestination* destination : reliable_) {
      entry = log.find(first);  // the last may have settled it
      if (entry != nullptr && entry->first == first) destination->expire(*entry);
    }
  }
  if (log.next_expiry() != Time::max() && !is_closed_) expiry_.at(log.next_expiry());
}

// If only some have expired the batch stays, and each destination drops those in its turn.
void PublisherState::expire_held(Log::Entry& entry) {
  const Batch& batch = *entry.batch;
  std::vector<std::uint64_t> stale;
  for (std::uint32_t index = 0; index < batch.count(); ++index) {
    if (batch.deadline(index) <= timers_.now()) stale.push_back(batch.sequence(index));
  }
  resolve_tracked(Parcel{stale}, expired_error(), true);
  if (stale.size() < batch.count()) return;
  past_.expired += stale.size();
  log_.discard(entry);
  review();
}

// Memory

void PublisherState::trim() {
  std::uint64_t wanted_from = std::numeric_limits<std::uint64_t>::max();
  for (const LossyDestination* lossy : lossy_) wanted_from = std::min(wanted_from, lossy->next());
  if (store_) {
    wanted_from = std::min(wanted_from, log_.pinned_from());
    for (const auto* destination : reliable_)
      wanted_from = destination->backlog().lowest(wanted_from);
  }
  const bool keeps_history = !store_ && history_until_ && timers_.now() < *history_until_;
  const std::uint64_t whole_from = log_.whole_from();
  log_.trim(options_.budget_bytes / (store_ ? 4 : 1), keeps_history, wanted_from);
  if (log_.whole_from() == whole_from || log_.whole_from() <= wanted_from) return;
  for (LossyDestination* lossy : lossy_) lossy->wake();  // to count what it has lost
}

std::size_t PublisherState::budget_of(const Log& log) const noexcept {
  return &log == &log_ ? options_.budget_bytes : options_.budget_bytes / 2 / reliable_.size();
}

bool PublisherState::is_crowded(const Log* log) const noexcept {
  return log != nullptr && log->owed_bytes() > budget_of(*log) / 2;
}

void PublisherState::compact() {
  const auto compact_one = [this](Log* log, std::span<ReliableDestination* const> readers) {
    if (!is_crowded(log)) return;
    const std::size_t before = log->owed_bytes();
    // A sender that is blocked needs whatever room there is.
    const std::size_t worthwhile = before >= budget_of(*log) ? 1 : budget_of(*log) / 8;
    log->compact(worthwhile, [&](const Log::Entry& entry, std::vector<std::uint64_t>& owed) {
      for (ReliableDestination* destination : readers) destination->list_pending(entry, owed);
    });
    if (log->owed_bytes() != before) review();
  };
  if (!store_) return compact_one(&log_, reliable_);
  for (ReliableDestination* const& reader : reliable_) compact_one(reader->own_log(), {&reader, 1});
}

void PublisherState::tell_cost() {
  const std::size_t cost = store_ ? store_->unsynced_bytes() : log_.owed_bytes();
  if (cost < told_cost_) observer_.on_budget_freed(told_cost_ - cost);
  if (cost > told_cost_) observer_.on_charged(cost - told_cost_);
  told_cost_ = cost;
}

}  // namespace towpath::protocol
