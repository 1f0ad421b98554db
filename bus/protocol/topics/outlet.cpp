#include "protocol/topics/outlet.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/topics/publishers.hpp"

namespace towpath::protocol {
namespace {

void add_ledger(Ledger& sum, const Ledger& ledger) {
  sum.accepted += ledger.accepted;
  sum.handled += ledger.handled;
  sum.reported += ledger.reported;
  sum.dropped += ledger.dropped;
  sum.pending += ledger.pending;
}

}  // namespace

Outlet::Outlet(Publishers& publishers, Observer& observer, std::uint64_t id, std::string topic,
               TypeRef type, PublisherOptions options)
    : publishers_{publishers},
      timers_{publishers.node().timers()},
      observer_{observer},
      id_{id},
      topic_{std::move(topic)},
      type_{std::move(type)},
      options_{std::move(options)},
      review_{timers_, [this] { on_review(); }} {
  publishers_.add(*this);
}

void Outlet::add(Sealed sealed) {
  const std::uint32_t count = sealed.batch->count();
  Slice slice{std::move(sealed.batch), 0, count};
  next_sequence_ = slice.first() + count;
  sent_bytes_ += slice.bytes();
  largest_payload_ = std::max(largest_payload_, slice.batch->largest_payload);
  kept_.emplace_hint(kept_.end(), slice.first(), Kept{sealed.cost, count});
  held_.push_back(std::move(slice));
  review();
}

void Outlet::track(std::uint64_t sequence, Function<void(Status)> done) {
  tracked_.emplace_hint(tracked_.end(), sequence, Tracked{std::move(done)});
}

void Outlet::set_waiting(bool is_waiting) {
  if (!std::exchange(is_user_waiting_, is_waiting) && is_waiting) wake_destinations();
}

bool Outlet::is_waiting() const noexcept {
  return is_user_waiting_ || is_finishing_ || !tracked_.empty();
}

void Outlet::finish() {
  if (is_closed_) return;
  is_finishing_ = true;
  review();
  wake_destinations();
}

void Outlet::wake_destinations() {
  for (Destination& destination : destinations_) destination.wake();
}

void Outlet::close() {
  if (std::exchange(is_closed_, true)) return;
  const Error unmatched{Errc::closed, "the publisher closed while it waited for subscribers"};
  for (const Slice& slice : std::exchange(held_, {})) report(slice, "", unmatched);
  for (Destination& destination : destinations_) {
    destination.give_up({Errc::closed, "the publisher closed before it was settled"});
    fold_into_past(destination);
    for (Outflow* member : destination.members()) publishers_.close(*member);
  }
  destinations_.clear();
  groups_.clear();
  counted_ = reliable_ = subscribers_ = 0;
  publishers_.remove(*this);
  review_.cancel();
}

std::uint64_t Outlet::settled_below() const noexcept {
  return kept_.empty() ? next_sequence_ : kept_.begin()->first;
}

bool Outlet::is_flowing() const noexcept {
  return counted_ >= options_.min_destinations &&
         std::ranges::all_of(options_.required_groups,
                             [&](const std::string& group) { return groups_.contains(group); });
}

bool Outlet::requires_group(const std::string& group) const {
  return std::ranges::find(options_.required_groups, group) != options_.required_groups.end();
}

PublisherStats Outlet::stats() const {
  PublisherStats stats{.topic = topic_,
                       .type = type_->name,
                       .id = id_,
                       .sent = next_sequence_ - 1,
                       .sent_bytes = sent_bytes_,
                       .unrouted = unrouted_,
                       .total = past_,
                       .wire_type = type_};
  for (const Slice& slice : held_) stats.held += slice.count();
  for (const auto& [first, kept] : kept_) stats.unsettled_bytes += kept.cost;
  for (const Destination& destination : destinations_) {
    if (destination.is_tap()) continue;
    add_ledger(stats.total, stats.destinations.emplace_back(destination.stats()).ledger);
  }
  return stats;
}

// Destinations

void Outlet::attach(Outflow& flow, const std::string& group) {
  const auto known = groups_.find(group);
  Destination* destination = known != groups_.end() ? known->second : nullptr;
  if (destination == nullptr) {
    const std::string name =
        group.empty() ? fmt::format("{}/{}", flow.session().peer().name, flow.subscription())
                      : group;
    destination = &destinations_.emplace_back(*this, name, !group.empty(), flow.mode());
    destination->place = std::prev(destinations_.end());
    if (!group.empty()) groups_.emplace(group, destination);
    if (!destination->is_tap()) ++counted_;
    if (destination->is_reliable()) ++reliable_;
  }
  destination->add(flow);
  if (!destination->is_tap()) ++subscribers_;
  review();
}

void Outlet::on_leave(Outflow& flow) {
  if (flow.is_leaving()) return;
  if (!flow.destination->is_tap()) --subscribers_;
  flow.destination->on_leave(flow);
  review();
}

void Outlet::detach(Outflow& flow, const Error* lost) {
  if (!flow.is_leaving() && !flow.destination->is_tap()) --subscribers_;
  flow.destination->remove(flow, lost);
  review();
}

void Outlet::retire(Destination& destination, const Error& why, bool is_orderly) {
  const bool was_flowing = is_flowing();
  destination.give_up(why);
  fold_into_past(destination);
  if (destination.is_group()) groups_.erase(destination.name());
  if (!destination.is_tap()) --counted_;
  if (destination.is_reliable()) --reliable_;
  if (was_flowing) was_left_ = (is_orderly || !destination.is_reliable()) && !is_flowing();
  destinations_.erase(destination.place);
  review();
}

void Outlet::fold_into_past(const Destination& destination) {
  if (!destination.is_tap()) add_ledger(past_, destination.stats().ledger);
}

void Outlet::wake_on_room(Outflow& flow) { publishers_.wake_on_room(flow); }

// Messages

void Outlet::on_review() {
  if (is_flowing()) {
    for (; !held_.empty(); held_.pop_front()) release(held_.front());
  }
  if (is_finishing_ && kept_.empty()) advance_stop();
  observer_.on_progress();
}

void Outlet::release(const Slice& slice) {
  for (Destination& destination : destinations_) destination.accept(slice);
  if (reliable_ > 0) {
    kept_.at(slice.first()).due = reliable_ * slice.count();
    const auto end = tracked_.lower_bound(slice.first() + slice.count());
    for (auto it = tracked_.lower_bound(slice.first()); it != end; ++it) it->second.due = reliable_;
  } else if (counted_ > 0) {
    resolve(slice, {});
  } else {
    unrouted_ += slice.count();
    resolve(slice, Errc::undelivered);
  }
}

void Outlet::resolve(const Slice& slice, const Status& outcome) {
  auto tracked = tracked_.lower_bound(slice.first());
  while (tracked != tracked_.end() && tracked->first < slice.first() + slice.count()) {
    Tracked& message = tracked->second;
    if (message.outcome) message.outcome = outcome;
    if (--message.due > 0) {
      ++tracked;
      continue;
    }
    message.done(std::move(message.outcome));
    tracked = tracked_.erase(tracked);
  }

  const auto kept = kept_.find(slice.batch->first);
  kept->second.due -= slice.count();
  if (kept->second.due > 0) return;
  observer_.on_released(kept->second.cost);
  kept_.erase(kept);
  review();
}

void Outlet::report(const Slice& slice, const std::string& destination, const Error& why) {
  reported_ += slice.count();
  last_failure_ = why;
  observer_.on_undelivered(slice, destination, why);
  resolve(slice, why);
}

// Stop waits for destinations as messages do, unless they have been here and left of their own
// accord: a consumer may well exit on the last message.
void Outlet::advance_stop() {
  is_stop_released_ = is_stop_released_ || is_flowing() || was_left_;
  if (!is_stop_released_) return;
  for (Destination& destination : destinations_) destination.send_stop(next_sequence_);
  has_finished_ = has_finished_ || std::ranges::none_of(destinations_, &Destination::awaits_stop);
}

}  // namespace towpath::protocol
