#include "protocol/topics/publisher_table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/topics/keeper.hpp"
#include "protocol/wire/header_block.hpp"
#include "protocol/wire/names.hpp"

namespace towpath::protocol {
namespace {

/// A kind that this release does not know counts as none.
Start start_of(const wire::Subscribe& subscribe) {
  if (subscribe.from() == wire::From::earliest) return Start::earliest;
  if (subscribe.from() == wire::From::now) return Start::now;
  if (subscribe.from() != wire::From::time) return {};
  return CalendarTime{} + from_microseconds(subscribe.from_us());
}

flatbuffers::Offset<wire::Keeping> write_keeping(ControlWriter& control,
                                                 const PublisherState& publisher) {
  const auto groups = control.builder().CreateVectorOfStrings(publisher.required_groups());
  return wire::CreateKeeping(control.builder(), publisher.options().min_destinations, groups,
                             publisher.options().keep_last);
}

}  // namespace

std::vector<PublisherStats> PublisherTable::stats() const {
  std::vector<PublisherStats> all;
  all.reserve(publishers_.size());
  for (const auto& [key, publisher] : publishers_) all.push_back(publisher->stats());
  return all;
}

std::vector<Forgotten> PublisherTable::forget_group(std::string_view pattern,
                                                    const std::string& group) {
  std::vector<Forgotten> answers;
  for (const auto& [key, publisher] : publishers_) {
    if (!matches(pattern, publisher->topic())) continue;
    Result<std::uint64_t> pending = publisher->forget_group(group);
    if (pending.code() == Errc::not_found) continue;
    answers.push_back({node_.config().name, publisher->topic(), std::move(pending)});
  }
  if (forget_known_group(pattern, group) && answers.empty()) {
    answers.push_back({node_.config().name, std::string{pattern}});
  }
  return answers;
}

PublisherState* PublisherTable::find(const std::string& topic, std::uint64_t publisher) const {
  const auto found = publishers_.find({topic, publisher});
  return found != publishers_.end() ? found->second : nullptr;
}

void PublisherTable::add(PublisherState& publisher) {
  node_.roll_call().heed();
  publishers_.emplace(std::pair{publisher.topic(), publisher.id()}, &publisher);
  for (const std::string_view candidate : stems_for(publisher.topic())) {
    for (auto [interest, end] = interests_.equal_range(candidate); interest != end; ++interest) {
      match(publisher, *interest->second);
    }
  }
}

void PublisherTable::remove(PublisherState& publisher) {
  publishers_.erase({publisher.topic(), publisher.id()});
}

void PublisherTable::close(SendFlow& flow, std::uint64_t missed) {
  flow.say_close(missed);
  Subscriber& subscriber = subscribers_.at(&flow.session());
  const std::uint32_t id = flow.id();
  subscriber.interests.at(flow.subscription()).flows.erase(id);
  subscriber.awaiting_room.erase(id);
  subscriber.flows.erase(id);
}

void PublisherTable::wake_on_room(SendFlow& flow) {
  subscribers_.at(&flow.session()).awaiting_room.insert(flow.id());
}

std::vector<const PublisherTable::Interest*> PublisherTable::find_near_misses(
    const PublisherState& publisher) const {
  constexpr std::size_t most_found = 3;
  // Thousands of topics may stall at once, so each looks only at its neighbours by name.
  constexpr std::size_t most_compared = 256;
  auto next = interests_.lower_bound(publisher.topic());
  for (std::size_t i = 0; i < most_compared / 2 && next != interests_.begin(); ++i) --next;
  std::vector<const Interest*> found;
  for (std::size_t i = 0; i < most_compared && next != interests_.end(); ++i, ++next) {
    const Interest& interest = *next->second;
    if (interest.mode == wire::Mode::tap || !is_near_miss(interest.pattern, publisher.topic()))
      continue;
    found.push_back(&interest);
    if (found.size() == most_found) break;
  }
  return found;
}

std::string PublisherTable::near_misses(const PublisherState& publisher) const {
  std::string text;
  for (const Interest* interest : find_near_misses(publisher)) {
    text += fmt::format("{}{} subscribes to {}", text.empty() ? "" : ", ", interest->peer().name,
                        interest->pattern);
  }
  return text;
}

void PublisherTable::hint_near_misses(const PublisherState& publisher) {
  for (const Interest* interest : find_near_misses(publisher)) {
    Session& session = *interest->session;
    if (session.is_self() || !session.has(feature_delivery)) continue;
    if (!permits(session.peer().limits, interest->right(), publisher.topic())) continue;
    ControlWriter& control = session.control();
    const auto topic = control.text(publisher.topic());
    control.add(wire::CreateMismatch(control.builder(), interest->id, topic, 0, true));
  }
}

void PublisherTable::on_roll_call() {
  for (const auto& [key, publisher] : publishers_) publisher->on_roll_call();
}

void PublisherTable::on_start(Session& session) { subscribers_[&session]; }

void PublisherTable::on_room(Session& session) {
  Subscriber& subscriber = subscribers_.at(&session);
  std::erase_if(subscriber.awaiting_room, [&](std::uint32_t id) {
    const SendFlow& flow = subscriber.flows.at(id);
    if (!flow.has_lane_room()) return false;
    flow.destination->wake();
    return true;
  });
}

// What it may no longer have is let go now. The session's end would keep a place for it.
void PublisherTable::on_key(Session& session) {
  const Error why{Errc::refused, fmt::format("{} has lost its right", session.peer().name)};
  Subscriber& subscriber = subscribers_.at(&session);
  for (auto& [number, interest] : subscriber.interests) {
    note_group(interest);
    for (const std::uint32_t id : std::set{interest.flows}) {
      SendFlow& flow = subscriber.flows.at(id);
      PublisherState& publisher = flow.destination->publisher();
      if (permits(session.peer().limits, interest.right(), publisher.topic())) continue;
      publisher.detach(flow, &why);
      flow.discard_unsent();
      interest.flows.erase(id);
      subscriber.awaiting_room.erase(id);
      subscriber.flows.erase(id);
    }
  }
}

Status PublisherTable::on_op(Session& session, const wire::Op& op) {
  Subscriber& subscriber = subscribers_.at(&session);
  if (const wire::Settle* settle = op.body_as_Settle()) {
    const auto flow = subscriber.flows.find(settle->flow());
    if (flow == subscriber.flows.end()) return {};  // it crossed our Close
    Interest& interest = subscriber.interests.at(flow->second.subscription());
    Status applied = flow->second.destination->on_settle(flow->second, *settle);
    if (applied || !interest.beyond) return applied;
    refuse_beyond(subscriber, interest, applied.error());
    return {};
  }
  if (const wire::Subscribe* subscribe = op.body_as_Subscribe()) {
    return on_subscribe(session, *subscribe);
  }
  if (const wire::Leave* leave = op.body_as_Leave()) {
    const auto interest = subscriber.interests.find(leave->subscription());
    if (interest != subscriber.interests.end()) on_leave(subscriber, interest->second);
  } else if (const wire::Unsubscribe* unsubscribe = op.body_as_Unsubscribe()) {
    const auto interest = subscriber.interests.find(unsubscribe->subscription());
    if (interest == subscriber.interests.end()) return {};
    if (std::optional<Loss> loss = loss_of(unsubscribe->loss())) {
      lose(subscriber, interest->second, std::move(*loss));
    } else {
      remove_route(interest->second, true);
      forget(subscriber, interest->second, nullptr);
    }
    subscriber.interests.erase(interest);
  } else if (const wire::Relaying* relaying = op.body_as_Relaying()) {
    has_met_relay_ = true;
    node_.roll_call().on_relay(session, is_calling(session, *relaying));
  }
  return {};
}

void PublisherTable::on_end(Session& session, const Error& why) {
  Subscriber& subscriber = subscribers_.at(&session);
  // First those that stand by, so that none of them takes over.
  for (auto& [id, interest] : subscriber.interests) {
    if (!interest.place) remove_route(interest, false);
  }
  for (auto& [id, interest] : subscriber.interests) {
    lose(subscriber, interest, loss_at_end(session, why, interest.beyond != nullptr));
  }
  subscribers_.erase(&session);
  node_.roll_call().on_relay(session, false);
}

Status PublisherTable::on_subscribe(Session& session, const wire::Subscribe& subscribe) {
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

  if (subscribe.vacancy() && group.empty()) return violation("a vacancy has no group");

  auto& interests = subscribers_.at(&session).interests;
  if (interests.size() >= max_handles) {
    return violation(fmt::format("it has over {} subscriptions", max_handles));
  }
  const auto [entry, is_new] = interests.emplace(
      subscribe.subscription(), Interest{&session, subscribe.subscription(), std::string{pattern},
                                         std::string{group}, subscribe.mode(), *type});
  if (!is_new) return violation("it used a subscription's number twice");
  Interest& interest = entry->second;
  const wire::Beyond* beyond = subscribe.beyond();
  if (beyond != nullptr) interest.beyond = std::make_shared<const Peer>(far_end(session, beyond));
  interest.own_number = beyond != nullptr ? beyond->number() : interest.id;
  interest.within = narrowing_of(subscribe);
  interest.start = start_of(subscribe);
  interest.is_vacancy = subscribe.vacancy();
  if (!note_group(interest) && !session.is_self()) {
    return violation(
        fmt::format("a bridge keeps track of at most {} groups; forget some", max_handles));
  }
  return add_route(interest) ? match_all(interest, !session.is_self()) : Status{};
}

Status PublisherTable::match_all(Interest& interest, bool is_metered) {
  const Session& session = *interest.session;
  const std::string start{stem(interest.pattern)};
  interest.place = interests_.emplace(start, &interest);
  interest.route = ++last_route_;

  const bool is_exact = start.size() == interest.pattern.size();
  Effort& effort = effort_of(subscribers_.at(&session));
  for (auto next = publishers_.lower_bound({start, 0}); next != publishers_.end(); ++next) {
    const std::string& topic = next->first.first;
    if (is_exact ? topic != start : !topic.starts_with(start)) break;
    if (++effort.work > max_matching_work && is_metered) {
      return violation("its subscriptions take too long to match; start patterns with a name");
    }
    match(*next->second, interest);
  }
  return {};
}

void PublisherTable::on_leave(Subscriber& subscriber, Interest& interest) {
  remove_route(interest, true);
  if (!interest.place) return;  // it stood by, or has said so before
  unlist(interest);
  for (const std::uint32_t id : interest.flows) {
    SendFlow& flow = subscriber.flows.at(id);
    flow.destination->publisher().on_leave(flow);
  }
}

void PublisherTable::forget(Subscriber& subscriber, Interest& interest, const Loss* loss) {
  unlist(interest);
  for (const std::uint32_t id : std::exchange(interest.flows, {})) {
    SendFlow& flow = subscriber.flows.at(id);
    if (loss != nullptr && loss->may_return) flow.expect_return();
    flow.destination->publisher().detach(flow, loss != nullptr ? &loss->why : nullptr);
    flow.discard_unsent();
    subscriber.awaiting_room.erase(id);
    subscriber.flows.erase(id);
  }
}

void PublisherTable::unlist(Interest& interest) {
  if (const auto place = std::exchange(interest.place, std::nullopt)) interests_.erase(*place);
}

PublisherTable::Effort& PublisherTable::effort_of(Subscriber& subscriber) const noexcept {
  if (subscriber.effort.at != node_.now()) subscriber.effort = {node_.now()};
  return subscriber.effort;
}

// Comparing schemas is slow, and thousands of topics may share one.
Status PublisherTable::check_types(Subscriber& subscriber, const WireType& writer,
                                   const WireType& reader) {
  constexpr std::size_t most_verdicts = 4096;
  if (subscriber.verdicts.size() >= most_verdicts) subscriber.verdicts.clear();
  const auto [verdict, is_new] = subscriber.verdicts.try_emplace({&writer, &reader});
  if (is_new) verdict->second = check_readable(writer, reader);
  return verdict->second;
}

bool PublisherTable::is_permitted(PublisherState& publisher, Interest& interest) {
  Session& session = *interest.session;
  Status permitted;
  if (permits(session.peer().limits, interest.right(), publisher.topic())) {
    permitted = check_self(node_, session, Right::publish, publisher.topic());
  } else {
    // It is told its own pattern, and not the names of topics that it has no right to.
    permitted = deny_peer(node_, session, interest.right(), interest.pattern);
    if (!session.has(feature_rights) && !std::exchange(interest.was_denied, true)) {
      ControlWriter& control = session.control();
      const auto pattern = control.text(interest.pattern);
      const auto reason = control.reason(permitted.error());
      control.add(wire::CreateMismatch(control.builder(), interest.id, pattern, reason));
    }
  }
  // With no group's name, so that nobody waits for it.
  if (!permitted) publisher.on_refusal("", permitted.error().message());
  return permitted.code() == Errc::ok;
}

void PublisherTable::match(PublisherState& publisher, Interest& interest) {
  const auto fits = [&](const std::string& pattern) { return matches(pattern, publisher.topic()); };
  if (!fits(interest.pattern)) return;
  if (!interest.within.empty() && std::ranges::none_of(interest.within, fits)) return;
  Session& session = *interest.session;
  Subscriber& subscriber = subscribers_.at(&session);
  effort_of(subscriber).work += work_per_match;
  if (!is_permitted(publisher, interest)) return;
  Status readable = check_types(subscriber, *publisher.type(), *interest.type);
  for (const TypeRef& older : publisher.older_types()) {
    if (readable) readable = check_types(subscriber, *older, *interest.type);
  }
  if (interest.is_vacancy) {
    if (readable || interest.pattern == publisher.topic()) publisher.expect_group(interest.group);
    return;
  }
  if (!readable) {
    refuse(publisher, interest, readable.error());
    return;
  }
  if (const std::size_t limit = node_.config().max_flows; subscriber.flows.size() >= limit) {
    refuse(publisher, interest,
           {Errc::limit_exceeded, fmt::format("two buses may have at most {} matches", limit)});
    return;
  }
  do {  // numbers come round again only after billions of publishers
    ++subscriber.last_flow;
  } while (subscriber.flows.contains(subscriber.last_flow));
  const std::uint32_t id = subscriber.last_flow;

  interest.flows.insert(id);
  SendFlow& flow =
      subscriber.flows.try_emplace(id, session, id, interest.id, interest.mode).first->second;
  if (interest.beyond) flow.set_far_end(interest.beyond, interest.own_number);
  flow.start = interest.start;
  publisher.attach(flow, interest.group);

  const std::uint32_t type = session.announce(publisher.type());
  ControlWriter& control = session.control();
  const auto topic = control.text(publisher.topic());
  const Destination::Opening opening = flow.destination->opening();
  const Duration lifetime = publisher.options().expire_after;
  const auto keeping = interest.group == keepers_group ? write_keeping(control, publisher) : 0;
  control.add(wire::CreateOpen(
      control.builder(), id, interest.id, publisher.id(), topic, type, opening.place, opening.start,
      opening.missed,
      lifetime == Duration::max() ? 0 : std::max<std::uint64_t>(to_microseconds(lifetime), 1),
      to_wire_time(node_.now()), session.has(feature_relay) ? interest.route : 0, /*beyond=*/0,
      publisher.store() != nullptr ? publisher.store()->life() : 0, keeping));
}

void PublisherTable::refuse(PublisherState& publisher, const Interest& interest, const Error& why) {
  Session& session = *interest.session;
  if (++effort_of(subscribers_.at(&session)).refusals > max_refusals_told) return;
  const std::string& name = interest.peer().name;
  // A group that names this very topic wants it, and has only its type to mend.
  publisher.on_refusal(interest.pattern == publisher.topic() ? interest.group : "",
                       fmt::format("{}: {}", name, why.message()));
  node_.raise(
      {.kind = Event::Kind::type_mismatch,
       .peer = name,
       .topic = publisher.topic(),
       .cause = why.code(),
       .message = fmt::format("{} is not sent {}: {}", name, publisher.topic(), why.message())});
  if (session.is_self()) return;
  ControlWriter& control = session.control();
  const auto topic = control.text(publisher.topic());
  const auto reason = control.reason(why);
  control.add(wire::CreateMismatch(control.builder(), interest.id, topic, reason));
}

}  // namespace towpath::protocol
