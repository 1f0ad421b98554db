// What a publisher says of itself: its statistics, and what it waits for.
#include <fmt/core.h>

#include "protocol/topics/publisher_state.hpp"
#include "protocol/topics/publisher_table.hpp"
#include "protocol/topics/wording.hpp"

namespace towpath::protocol {
namespace {

void add_destination_to(PublisherStats& sum, const DestinationStats& one) {
  sum.total.accepted += one.ledger.accepted;
  sum.total.handled += one.ledger.handled;
  sum.total.reported += one.ledger.reported;
  sum.total.dropped += one.ledger.dropped;
  sum.total.pending += one.ledger.pending;
  sum.retries += one.retries;
  sum.expired += one.expired;
  sum.missed += one.missed;
  sum.oldest_pending = std::max(sum.oldest_pending, one.oldest_pending);
}

void add_clause(std::string& text, const std::string& clause) {
  if (!text.empty() && !clause.empty()) text += "; ";
  text += clause;
}

/// Whether a wait that began at `since` has lasted for `interval`, which then doubles. Either way
/// it has `timer` run when it next may have.
bool is_event_due(Time since, Duration& interval, Timer& timer, Time now) {
  if (since == Time::max() || now - since < first_stall) interval = first_stall;
  if (since == Time::max()) return false;
  interval = std::max(interval, first_stall);
  const bool is_due = now - since >= interval;
  if (is_due) interval = now - since + std::min(now - since, longest_between_events);
  timer.at(since + interval);
  return is_due;
}

}  // namespace

void PublisherState::fold_into_past(const Destination& destination) {
  if (!destination.is_tap()) add_destination_to(past_, destination.stats());
}

PublisherStats PublisherState::stats() const {
  PublisherStats stats = past_;
  stats.topic = topic_;
  stats.type = type_->name;
  stats.wire_type = type_;
  stats.id = id_;
  stats.sent = log_.end() - 1;
  stats.held = log_.held();
  stats.unsettled_bytes = log_.owed_bytes();
  stats.waiting_for = explain_hold();
  if (store_) {
    stats.store = store_->stats();
    stats.sent = store_->end() - store_->opened_at();
    stats.held += store_->vacant();
    stats.unsettled_bytes = store_->unsynced_bytes();
    for (const auto* destination : reliable_) stats.unsettled_bytes += destination->loaded_bytes();
  }
  if (!store_ && log_.held() > 0) stats.oldest_pending = timers_.now() - log_.oldest()->batch->born;
  for (const auto& destination : destinations_) {
    if (destination->is_tap()) continue;
    add_destination_to(stats, stats.destinations.emplace_back(destination->stats()));
  }
  return stats;
}

std::string PublisherState::explain_subscribers() const {
  std::string text = publishers_.node().open_peers() == 0 ? "the bus has no peer" : "";
  if (!last_refusal_.empty()) add_clause(text, "a type was refused (" + last_refusal_ + ")");
  if (const std::string near = publishers_.near_misses(*this); !near.empty()) {
    add_clause(text, near + ", which does not match " + topic_);
  }
  return text;
}

std::string PublisherState::explain_hold() const {
  std::string text;
  if (held_since_ != Time::max()) {
    std::string wanted;
    for (const std::string& name : required_groups_) {
      const auto group = groups_.find(name);
      if (group != groups_.end() && group->second->is_counted) continue;
      wanted += fmt::format("{}the required group {}", wanted.empty() ? "" : " and ", name);
    }
    if (wanted.empty() && counted_ == 0) wanted = "a first subscriber";
    if (wanted.empty()) {
      wanted = fmt::format("{} destinations, and has {}", options_.min_destinations, counted_);
    }
    text = fmt::format("it has held {} for {}, waiting for {}",
                       log_.held() > 0 ? messages(log_.held()) : "Stop",
                       in_seconds(timers_.now() - held_since_), wanted);
    add_clause(text, explain_subscribers());
  }
  if (store_ && store_->vacant() > 0) {
    add_clause(text, fmt::format("a subscription has gone and left {} for the next; start one",
                                 messages(store_->vacant())));
  }
  if (store_) add_clause(text, store_->explain());
  if (log_.is_pinned()) {
    add_clause(text, "the roll call waits for " + publishers_.node().roll_call().waiting_for());
  }
  return text;
}

std::string PublisherState::explain() const {
  constexpr std::size_t most_named = 4;
  std::string text = explain_hold();
  std::size_t behind = 0;
  for (const ReliableDestination* destination : reliable_) {
    if (destination->stuck_since() == Time::max() || ++behind > most_named) continue;
    add_clause(text, destination->explain());
  }
  if (behind > most_named) {
    add_clause(text, fmt::format("{} more destinations are behind", behind - most_named));
  }
  return text;
}

void PublisherState::check_stalls() {
  const Time now = timers_.now();
  if (is_event_due(held_since_, hold_interval_, stalls_, now)) {
    raise(Event::Kind::stalled, "", Errc::timed_out,
          fmt::format("{} is stalled: {}", topic_, explain_hold()));
    publishers_.hint_near_misses(*this);
  }
  for (ReliableDestination* destination : reliable_) {
    if (!is_event_due(destination->stuck_since(), destination->stall_interval, stalls_, now)) {
      continue;
    }
    raise(Event::Kind::stalled, destination->name(), Errc::timed_out,
          fmt::format("{} is stalled: {}", topic_, destination->explain()));
  }
}

}  // namespace towpath::protocol
