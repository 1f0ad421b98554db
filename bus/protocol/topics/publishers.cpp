#include "protocol/topics/publishers.hpp"

#include <fmt/core.h>

#include "protocol/header_block.hpp"
#include "protocol/names.hpp"

namespace towpath::protocol {

std::vector<PublisherStats> Publishers::stats() const {
  std::vector<PublisherStats> all;
  all.reserve(outlets_.size());
  for (const auto& [key, outlet] : outlets_) all.push_back(outlet->stats());
  return all;
}

std::vector<Forgotten> Publishers::forget_group(std::string_view pattern,
                                                const std::string& group) {
  std::vector<Forgotten> answers;
  for (const auto& [key, outlet] : outlets_) {
    if (!matches(pattern, outlet->topic())) continue;
    Result<std::uint64_t> pending = outlet->forget_group(group);
    if (pending.code() == Errc::not_found) continue;
    answers.push_back({node_.config().name, outlet->topic(), std::move(pending)});
  }
  return answers;
}

void Publishers::add(Outlet& outlet) {
  node_.roll_call().heed();
  outlets_.emplace(std::pair{outlet.topic(), outlet.id()}, &outlet);
  for (const std::string_view candidate : stems_for(outlet.topic())) {
    for (auto [interest, end] = interests_.equal_range(candidate); interest != end; ++interest) {
      match(outlet, *interest->second);
    }
  }
}

void Publishers::remove(Outlet& outlet) { outlets_.erase({outlet.topic(), outlet.id()}); }

void Publishers::close(Outflow& flow, std::uint64_t missed) {
  flow.say_close(missed);
  Subscriber& subscriber = subscribers_.at(&flow.session());
  const std::uint32_t id = flow.id();
  subscriber.interests.at(flow.subscription()).flows.erase(id);
  subscriber.awaiting_room.erase(id);
  subscriber.flows.erase(id);
}

void Publishers::wake_on_room(Outflow& flow) {
  subscribers_.at(&flow.session()).awaiting_room.insert(flow.id());
}

std::vector<const Publishers::Interest*> Publishers::find_near_misses(const Outlet& outlet) const {
  constexpr std::size_t most_found = 3;
  // Thousands of topics may stall at once, so each looks only at its neighbours by name.
  constexpr std::size_t most_compared = 256;
  auto next = interests_.lower_bound(outlet.topic());
  for (std::size_t i = 0; i < most_compared / 2 && next != interests_.begin(); ++i) --next;
  std::vector<const Interest*> found;
  for (std::size_t i = 0; i < most_compared && next != interests_.end(); ++i, ++next) {
    const Interest& interest = *next->second;
    if (interest.mode == wire::Mode::tap || !is_near_miss(interest.pattern, outlet.topic()))
      continue;
    found.push_back(&interest);
    if (found.size() == most_found) break;
  }
  return found;
}

std::string Publishers::near_misses(const Outlet& outlet) const {
  std::string text;
  for (const Interest* interest : find_near_misses(outlet)) {
    text += fmt::format("{}{} subscribes to {}", text.empty() ? "" : ", ",
                        interest->session->peer().name, interest->pattern);
  }
  return text;
}

void Publishers::hint_near_misses(const Outlet& outlet) {
  for (const Interest* interest : find_near_misses(outlet)) {
    Session& session = *interest->session;
    if (session.is_self() || !session.has(feature_delivery)) continue;
    ControlWriter& control = session.control();
    const auto topic = control.text(outlet.topic());
    control.add(wire::CreateMismatch(control.builder(), interest->id, topic, 0, true));
  }
}

void Publishers::on_roll_call() {
  for (const auto& [key, outlet] : outlets_) outlet->on_roll_call();
}

void Publishers::on_start(Session& session) { subscribers_[&session]; }

void Publishers::on_room(Session& session) {
  Subscriber& subscriber = subscribers_.at(&session);
  std::erase_if(subscriber.awaiting_room, [&](std::uint32_t id) {
    const Outflow& flow = subscriber.flows.at(id);
    if (!flow.has_lane_room()) return false;
    flow.destination->wake();
    return true;
  });
}

Status Publishers::on_op(Session& session, const wire::Op& op) {
  Subscriber& subscriber = subscribers_.at(&session);
  if (const wire::Settle* settle = op.body_as_Settle()) {
    const auto flow = subscriber.flows.find(settle->flow());
    if (flow == subscriber.flows.end()) return {};  // it crossed our Close
    return flow->second.destination->on_settle(flow->second, *settle);
  }
  if (const wire::Subscribe* subscribe = op.body_as_Subscribe()) {
    return on_subscribe(session, *subscribe);
  }
  if (const wire::Leave* leave = op.body_as_Leave()) {
    const auto interest = subscriber.interests.find(leave->subscription());
    if (interest != subscriber.interests.end()) on_leave(subscriber, interest->second);
  } else if (const wire::Unsubscribe* unsubscribe = op.body_as_Unsubscribe()) {
    if (auto interest = subscriber.interests.extract(unsubscribe->subscription())) {
      forget(subscriber, interest.mapped(), nullptr);
    }
  }
  return {};
}

void Publishers::on_end(Session& session, const Error& why) {
  Subscriber& subscriber = subscribers_.at(&session);
  for (auto& [id, interest] : subscriber.interests) forget(subscriber, interest, &why);
  subscribers_.erase(&session);
}

Status Publishers::on_subscribe(Session& session, const wire::Subscribe& subscribe) {
  const std::string_view pattern = text_of(subscribe.pattern());
  const std::string_view group = text_of(subscribe.group());
  const Result<TypeRef> type = session.their_type(subscribe.type());
  if (!type) return type.error();
  if (Status good = check_pattern(pattern); !good) return good;
  if (!group.empty()) {
    if (Status good = check_name("group", group); !good) return good;
    if (subscribe.mode() != wire::Mode::reliable) return violation("a group may not drop messages");
  }
  if (subscribe.mode() > wire::Mode::MAX) return violation("a subscription has an unknown mode");

  auto& interests = subscribers_.at(&session).interests;
  if (interests.size() >= max_handles) {
    return violation(fmt::format("it has over {} subscriptions", max_handles));
  }
  const auto [entry, is_new] = interests.emplace(
      subscribe.subscription(), Interest{&session, subscribe.subscription(), std::string{pattern},
                                         std::string{group}, subscribe.mode(), *type});
  if (!is_new) return violation("it used a subscription's number twice");
  Interest& interest = entry->second;
  const std::string start{stem(pattern)};
  interest.place = interests_.emplace(start, &interest);

  const bool is_exact = start.size() == pattern.size();
  Effort& effort = effort_of(subscribers_.at(&session));
  for (auto next = outlets_.lower_bound({start, 0}); next != outlets_.end(); ++next) {
    const std::string& topic = next->first.first;
    if (is_exact ? topic != start : !topic.starts_with(start)) break;
    if (++effort.work > max_matching_work && !session.is_self()) {
      return violation("its subscriptions take too long to match; start patterns with a name");
    }
    match(*next->second, interest);
  }
  return {};
}

void Publishers::on_leave(Subscriber& subscriber, Interest& interest) {
  if (!interest.place) return;  // it has said so before
  unlist(interest);
  for (const std::uint32_t id : interest.flows) {
    Outflow& flow = subscriber.flows.at(id);
    flow.destination->outlet().on_leave(flow);
  }
}

void Publishers::forget(Subscriber& subscriber, Interest& interest, const Error* lost) {
  unlist(interest);
  for (const std::uint32_t id : interest.flows) {
    Outflow& flow = subscriber.flows.at(id);
    flow.destination->outlet().detach(flow, lost);
    flow.discard_unsent();
    subscriber.awaiting_room.erase(id);
    subscriber.flows.erase(id);
  }
}

void Publishers::unlist(Interest& interest) {
  if (const auto place = std::exchange(interest.place, std::nullopt)) interests_.erase(*place);
}

Publishers::Effort& Publishers::effort_of(Subscriber& subscriber) const noexcept {
  if (subscriber.effort.at != node_.now()) subscriber.effort = {node_.now()};
  return subscriber.effort;
}

// Comparing schemas is slow, and thousands of topics may share one.
Status Publishers::check_types(Subscriber& subscriber, const WireType& writer,
                               const WireType& reader) {
  constexpr std::size_t most_verdicts = 4096;
  if (subscriber.verdicts.size() >= most_verdicts) subscriber.verdicts.clear();
  const auto [verdict, is_new] = subscriber.verdicts.try_emplace({&writer, &reader});
  if (is_new) verdict->second = check_readable(writer, reader);
  return verdict->second;
}

void Publishers::match(Outlet& outlet, Interest& interest) {
  if (!matches(interest.pattern, outlet.topic())) return;
  Session& session = *interest.session;
  Subscriber& subscriber = subscribers_.at(&session);
  effort_of(subscriber).work += work_per_match;
  if (const Status readable = check_types(subscriber, *outlet.type(), *interest.type); !readable) {
    refuse(outlet, interest, readable.error());
    return;
  }
  if (const std::size_t limit = node_.config().max_flows; subscriber.flows.size() >= limit) {
    refuse(outlet, interest,
           {Errc::limit_exceeded, fmt::format("two buses may have at most {} matches", limit)});
    return;
  }
  do {  // numbers come round again only after billions of publishers
    ++subscriber.last_flow;
  } while (subscriber.flows.contains(subscriber.last_flow));
  const std::uint32_t id = subscriber.last_flow;

  interest.flows.insert(id);
  Outflow& flow =
      subscriber.flows.try_emplace(id, session, id, interest.id, interest.mode).first->second;
  outlet.attach(flow, interest.group);

  const std::uint32_t type = session.announce(outlet.type());
  ControlWriter& control = session.control();
  const auto topic = control.text(outlet.topic());
  const Destination::Opening opening = flow.destination->opening();
  const Duration lifetime = outlet.options().expire_after;
  control.add(wire::CreateOpen(
      control.builder(), id, interest.id, outlet.id(), topic, type, opening.place, opening.start,
      opening.missed,
      lifetime == Duration::max() ? 0 : std::max<std::uint64_t>(to_microseconds(lifetime), 1),
      to_wire_time(node_.now())));
}

void Publishers::refuse(Outlet& outlet, const Interest& interest, const Error& why) {
  Session& session = *interest.session;
  if (++effort_of(subscribers_.at(&session)).refusals > max_refusals_told) return;
  // A group that names this very topic wants it, and has only its type to mend.
  outlet.on_refusal(interest.pattern == outlet.topic() ? interest.group : "",
                    fmt::format("{}: {}", session.peer().name, why.message()));
  node_.raise({.kind = Event::Kind::type_mismatch,
               .peer = session.peer().name,
               .topic = outlet.topic(),
               .cause = why.code(),
               .message = fmt::format("{} is not sent {}: {}", session.peer().name, outlet.topic(),
                                      why.message())});
  if (session.is_self()) return;
  ControlWriter& control = session.control();
  const auto topic = control.text(outlet.topic());
  const auto reason = control.reason(why);
  control.add(wire::CreateMismatch(control.builder(), interest.id, topic, reason));
}

}  // namespace towpath::protocol
