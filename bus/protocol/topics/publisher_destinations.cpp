// How a publisher's destinations come, where in the log they start, and how they go.
#include <fmt/core.h>

#include "protocol/topics/publisher_state.hpp"
#include "protocol/topics/publisher_table.hpp"

namespace towpath::protocol {
namespace {

/// How long after its first destination a publisher keeps handled messages for late groups.
constexpr Duration history_span = std::chrono::minutes{1};
constexpr std::size_t most_departures = 1024;

/// With a space, which no group's name has.
std::string departure_name(const SendFlow::Identity& identity) {
  return fmt::format("{} {}", identity.first, identity.second);
}

}  // namespace

void PublisherState::attach(SendFlow& flow, const std::string& group) {
  Destination& destination = destination_for(flow, group);
  destination.add(flow);
  if (!destination.is_tap()) {
    set_counted(destination, true);
    ++subscribers_;
  }
  review();
}

void PublisherState::on_refusal(const std::string& group, const std::string& why) {
  ++past_.mismatches;
  last_refusal_ = why;
  if (group.empty()) return;
  const auto known = groups_.find(group);
  (known != groups_.end() ? *known->second : add_group(group)).on_refusal(why);
  review();
}

void PublisherState::expect_group(const std::string& name) {
  if (groups_.contains(name) || departures_.contains(name)) return;
  add_group(name).on_refusal("");
  review();
}

template <typename Kind, typename... Args>
Kind& PublisherState::add_destination(Args&&... args) {
  auto made = std::make_unique<Kind>(*this, std::forward<Args>(args)...);
  Kind& destination = *made;
  destination.place = destinations_.insert(destinations_.end(), std::move(made));
  if (!history_until_ && !destination.is_tap()) {
    history_until_ = timers_.now() + history_span;
    history_.at(*history_until_);
  }
  return destination;
}

Destination& PublisherState::destination_for(SendFlow& flow, const std::string& group) {
  if (!group.empty()) {
    const auto known = groups_.find(group);
    return known != groups_.end() ? *known->second : add_group(group, flow.start);
  }
  if (auto away = away_.extract(flow.identity())) {
    if (away.mapped() == vacant_) vacant_ = nullptr;
    return *away.mapped();
  }
  // One that comes during the roll call may have been running all along.
  std::uint64_t start =
      flow.mode() == wire::Mode::reliable ? start_for(flow.start, false) : log_.pinned_from();
  const auto left = departures_.find(departure_name(flow.identity()));
  const bool is_back = left != departures_.end();
  if (is_back) start = std::max(start, left->second.next);
  if (flow.mode() != wire::Mode::reliable) {
    auto& lossy = *lossy_.emplace_back(&add_destination<LossyDestination>(flow, start));
    if (!lossy.is_tap()) tell_evictions(lossy);
    return lossy;
  }
  auto& destination = add_destination<PlainDestination>(flow, ++last_place_);
  if (store_) {
    start_stored(destination, departure_name(flow.identity()), std::max(start, store_->first()),
                 flow.start, !is_back);
    return destination;
  }
  start_reliable(destination, start,
                 !is_back || (vacant_ != nullptr && vacant_->identity() == flow.identity()));
  return destination;
}

Group& PublisherState::make_group(const std::string& name) {
  Group& group = add_destination<Group>(name);
  groups_.emplace(name, &group);
  return group;
}

Group& PublisherState::add_group(const std::string& name, const Start& wanted) {
  const auto left = departures_.find(name);
  const Departure before = left != departures_.end() ? left->second : Departure{.next = 1};
  const std::uint64_t start = std::max(start_for(wanted, true), before.next);
  Group& group = make_group(name);
  if (store_) {
    start_stored(group, name, start, wanted, before.next == 1);
  } else {
    start_reliable(group, start, before.next == 1);
  }

  // One that has chosen its start, or is given the last values, does not want what came before.
  const bool wants_all = wanted.kind() == Start::Kind::usual && !last_values_;
  std::uint64_t missed = before.given_up + (wants_all ? start - before.next : 0);
  missed -= std::min(missed, group.pending_below(start));
  if (missed > 0) {
    group.miss(missed,
               left != departures_.end() ? "it was given up while it was away"
               : store_ ? "it came after they were handled and the store needed their room"
                        : "it came after they were handled and their room was needed; name it in "
                          "required_groups to have it waited for");
  }
  return group;
}

// One that comes back inherits nothing of another's, since it has had an outcome for all of that.
void PublisherState::start_reliable(ReliableDestination& destination, std::uint64_t start,
                                    bool inherits) {
  if (vacant_ != nullptr && inherits) {
    destination.inherit(*vacant_);
    erase(*vacant_);
  }
  destination.reach_back(start);
  reliable_.push_back(&destination);
  on_start_found(destination, start);
  if (vacant_ != nullptr) std::exchange(vacant_, nullptr)->stop_waiting();
}

void PublisherState::set_counted(Destination& destination, bool is_counted) {
  if (std::exchange(destination.is_counted, is_counted) == is_counted) return;
  counted_ = is_counted ? counted_ + 1 : counted_ - 1;
}

// Going

void PublisherState::on_leave(SendFlow& flow) {
  if (flow.is_leaving()) return;
  if (!flow.destination->is_tap()) --subscribers_;
  flow.start_leaving();
  flow.destination->on_leave(flow);
  review();
}

void PublisherState::detach(SendFlow& flow, const Error* lost) {
  if (!flow.is_leaving() && !flow.destination->is_tap()) --subscribers_;
  if (lost != nullptr && !flow.destination->is_group()) {
    remember(departure_name(flow.identity()), {.next = log_.released()});
  }
  flow.destination->remove(flow, lost);
  review();
}

void PublisherState::keep_place(PlainDestination& destination) {
  away_[destination.identity()] = &destination;
}

Result<std::uint64_t> PublisherState::forget_group(const std::string& name) {
  if (is_closed_) return Errc::closed;
  const auto group = groups_.find(name);
  const std::uint64_t pending = group != groups_.end() ? group->second->pending() : 0;
  if (group != groups_.end()) {
    if (Status forgotten = group->second->forget(); !forgotten) return forgotten.error();
  } else if (!requires_group(name)) {
    return Error{Errc::not_found,
                 fmt::format("the publisher of {} waits for no group {}", topic_, name)};
  }
  std::erase(required_groups_, name);
  review();
  return pending;
}

void PublisherState::retire(Destination& destination, const Error& why, bool is_orderly) {
  const bool was_flowing = is_flowing();
  set_counted(destination, false);
  if (was_flowing) was_left_ = is_orderly && !is_flowing();
  review();

  auto* plain = dynamic_cast<PlainDestination*>(&destination);
  const bool is_last = reliable_.size() == 1 && counted_ == 0 && options_.min_destinations > 0;
  if (plain != nullptr && is_last && plain->pending() > 0) {
    if (store_) {
      store_->vacate(*plain);
      return erase(destination);
    }
    plain->vacate();
    vacant_ = plain;
    if (plain->can_resume()) keep_place(*plain);
    return;
  }
  const std::uint64_t reported = reported_.count;
  destination.give_up(why);
  if (destination.is_group()) {
    remember(destination.name(), {log_.released(), reported_.count - reported});
  } else if (plain != nullptr && plain->can_resume()) {
    remember(departure_name(plain->identity()), {.next = log_.released()});
  }
  erase(destination);
}

void PublisherState::remember(std::string name, Departure departure) {
  if (departures_.insert_or_assign(name, departure).second) {
    departure_order_.push_back(std::move(name));
  }
  if (departure_order_.size() <= most_departures) return;
  departures_.erase(departure_order_.front());
  departure_order_.pop_front();
}

void PublisherState::erase(Destination& destination) {
  fold_into_past(destination);
  const auto is_it = [&](const Destination* any) { return any == &destination; };
  if (const auto gone = std::ranges::find_if(reliable_, is_it); store_ && gone != reliable_.end()) {
    store_->detach(**gone);
  }
  std::erase_if(reliable_, is_it);
  std::erase_if(lossy_, is_it);
  std::erase_if(away_, [&](const auto& entry) { return is_it(entry.second); });
  if (destination.is_group()) groups_.erase(destination.name());
  if (is_it(vacant_)) vacant_ = nullptr;
  destinations_.erase(destination.place);
}

}  // namespace towpath::protocol
