#include "interop/relay/subscriptions.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/wire/names.hpp"

namespace towpath::relaying {

using protocol::ControlWriter;
using protocol::text_of;
using protocol::violation;

namespace {

using Patterns = std::vector<std::string>;

/// The pattern of the topics that match both; empty if there are none.
std::string overlap(std::string_view left, std::string_view right) {
  const auto next = [](std::string_view& pattern) {
    const std::string_view segment = pattern.substr(0, pattern.find('.'));
    pattern.remove_prefix(std::min(pattern.size(), segment.size() + 1));
    return segment;
  };
  std::string both;
  while (!left.empty() && !right.empty()) {
    if (!both.empty()) both += '.';
    if (left == ">" || right == ">") return both += left == ">" ? right : left;
    const std::string_view ours = next(left);
    const std::string_view theirs = next(right);
    if (ours != theirs && ours != "*" && theirs != "*") return {};
    both += ours == "*" ? theirs : ours;
  }
  return left.empty() && right.empty() ? both : std::string{};
}

Patterns narrowed(const Patterns& patterns, const Patterns& permitted) {
  std::set<std::string> parts;
  for (const std::string& pattern : patterns) {
    for (const std::string& each : permitted) {
      std::string both = overlap(pattern, each);
      if (!both.empty() && both.size() <= protocol::max_name_bytes &&
          parts.size() < protocol::max_narrowing_patterns) {
        parts.insert(std::move(both));
      }
    }
  }
  return {parts.begin(), parts.end()};
}

}  // namespace

bool takes(std::string_view pattern, const Patterns& within, std::string_view topic) {
  const auto fits = [&](std::string_view part) { return protocol::matches(part, topic); };
  return fits(pattern) && (within.empty() || std::ranges::any_of(within, fits));
}

const Mirror* Subscriptions::find(std::uint32_t number) const {
  const auto mirror = mirrors_.find(number);
  return mirror != mirrors_.end() ? &mirror->second : nullptr;
}

const Mirror* Subscriptions::find(const Session& from, std::uint32_t their_number) const {
  const auto mirror = theirs_.find({from.epoch(), their_number});
  return mirror != theirs_.end() ? mirror->second : nullptr;
}

const Mirror* Subscriptions::first_of(const Session& from) const {
  const auto first = theirs_.lower_bound({from.epoch(), 0});
  return first != theirs_.end() && first->first.first == from.epoch() ? first->second : nullptr;
}

// Announcing

bool Subscriptions::is_for(const Mirror& mirror, const Session& to) const {
  if (to.has(protocol::feature_relay)) return true;
  // It would take the relay's limit for the subscription's.
  const std::size_t largest =
      std::min(to.peer().max_message_bytes, node_.config().max_message_bytes);
  return !mirror.is_vacancy && mirror.within.empty() && mirror.owner.max_message_bytes >= largest;
}

void Subscriptions::announce(const Mirror& mirror, Session& to) {
  const std::uint32_t type = to.announce(mirror.type);
  ControlWriter& control = to.control();
  const auto pattern = control.text(mirror.pattern);
  const auto group = control.text(mirror.group);
  const auto beyond = write_beyond(control, mirror.owner, mirror.own_number);
  const auto within =
      mirror.within.empty() ? 0 : control.builder().CreateVectorOfStrings(mirror.within);
  wire::SubscribeBuilder subscribe{control.builder()};
  subscribe.add_subscription(mirror.number);
  subscribe.add_pattern(pattern);
  subscribe.add_group(group);
  subscribe.add_mode(mirror.mode);
  subscribe.add_type(type);
  subscribe.add_from(mirror.start);
  subscribe.add_from_us(mirror.start_us);
  subscribe.add_beyond(beyond);
  subscribe.add_within(within);
  subscribe.add_vacancy(mirror.is_vacancy);
  control.add(subscribe.Finish());
}

void Subscriptions::announce_all(Session& to) const {
  if (!is_told(to)) return;
  for (const auto& [number, mirror] : mirrors_) {
    if (mirror.from != &to && !mirror.is_leaving) offer(mirror, to);
  }
}

void Subscriptions::offer(const Mirror& mirror, Session& to) const {
  if (is_for(mirror, to)) return announce(mirror, to);
  if (mirror.is_vacancy) return;
  node_.raise({.kind = Event::Kind::refused,
               .peer = to.peer().name,
               .topic = mirror.pattern,
               .cause = Errc::limit_exceeded,
               .message = fmt::format(
                   "the subscription of {} to {} is not passed on to {}, whose release cannot be "
                   "told of its {}; upgrade that",
                   mirror.owner.name, mirror.pattern, to.peer().name,
                   mirror.within.empty() ? "lower max_message_bytes" : "narrower rights")});
}

const Mirror& Subscriptions::add(Mirror mirror) {
  const std::uint32_t number = mirror.number = numbering_.next(mirrors_);
  Mirror& added = mirrors_.emplace(number, std::move(mirror)).first->second;
  if (added.from != nullptr)
    theirs_.emplace(Theirs{added.from->epoch(), added.their_number}, &added);
  for_each_told(added, [&](Session& to) { offer(added, to); });
  return added;
}

void Subscriptions::add_vacancy(Group& group) {
  const KnownGroup& known = group.known;
  group.vacancy = add({.owner = {.id = node_.config().id,
                                 .name = node_.config().name,
                                 .address = {},
                                 .key = {}},
                       .pattern = known.pattern,
                       .group = known.name,
                       .type = known.type,
                       .within = known.within,
                       .is_vacancy = true})
                      .number;
}

void Subscriptions::withdraw(std::uint32_t number, const Loss* loss) {
  const auto gone = mirrors_.extract(number);
  const Mirror& mirror = gone.mapped();
  if (mirror.from != nullptr) theirs_.erase({mirror.from->epoch(), mirror.their_number});
  for_each_told(mirror, [&](Session& to) {
    ControlWriter& control = to.control();
    const auto lost = protocol::write_loss(control.builder(), loss);
    control.add(wire::CreateUnsubscribe(control.builder(), number, lost));
  });
}

// What subscribers say. The bus's own publishers have seen each operation first, and refused a
// malformed one.

std::vector<std::string> Subscriptions::permitted_parts(Session& from,
                                                        const wire::Subscribe& subscribe) {
  using protocol::Right;
  const std::string_view pattern = text_of(subscribe.pattern());
  Patterns parts{std::string{pattern}};
  if (const Patterns within = protocol::narrowing_of(subscribe); !within.empty())
    parts = narrowed(parts, within);
  const bool is_tap = subscribe.mode() == wire::Mode::tap;
  if (!protocol::check_peer(node_, from, is_tap ? Right::watch : Right::subscribe, pattern)) {
    const Rights& rights = *from.peer().limits;
    Patterns permitted = rights.subscribe;
    if (is_tap) permitted.insert(permitted.end(), rights.watch.begin(), rights.watch.end());
    parts = narrowed(parts, permitted);
  }
  if (!protocol::check_self(node_, from, Right::publish, pattern)) {
    parts = narrowed(parts, from.standing().granted->publish);
  }
  return parts;
}

Status Subscriptions::on_subscribe(Session& from, const wire::Subscribe& subscribe) {
  const Result<protocol::TypeRef> type = shared_type(node_, from, subscribe.type());
  if (!type) return type.error();
  if (find(from, subscribe.subscription()) != nullptr) {
    return violation("it used a subscription's number twice");
  }
  // Half the limit is left for the vacancies that these may leave.
  if (mirrors_.size() >= protocol::max_handles / 2) {
    return violation(
        fmt::format("a relay passes on at most {} subscriptions", protocol::max_handles / 2));
  }
  Patterns within = permitted_parts(from, subscribe);
  if (within.empty()) return {};
  if (std::ranges::count(within, text_of(subscribe.pattern())) > 0) within.clear();
  const wire::Beyond* beyond = subscribe.beyond();
  const Mirror& mirror =
      add({.from = &from,
           .their_number = subscribe.subscription(),
           .owner = protocol::far_end(from, beyond),
           .own_number = beyond != nullptr ? beyond->number() : subscribe.subscription(),
           .pattern = std::string{text_of(subscribe.pattern())},
           .group = std::string{text_of(subscribe.group())},
           .mode = subscribe.mode(),
           .type = *type,
           .start = subscribe.from(),
           .start_us = subscribe.from_us(),
           .within = std::move(within),
           .is_vacancy = subscribe.vacancy()});
  if (mirror.group.empty()) return {};
  Group& group = groups_[{mirror.group, mirror.pattern}];
  group.known = {mirror.group, mirror.pattern, mirror.within, mirror.type};
  ++group.mirrors;
  // Another relay's vacancy does not replace ours: each might give way to the other.
  if (!mirror.is_vacancy && group.vacancy != 0) withdraw(std::exchange(group.vacancy, 0), nullptr);
  return {};
}

void Subscriptions::on_leave(const Session& from, std::uint32_t number) {
  const auto known = theirs_.find({from.epoch(), number});
  if (known == theirs_.end() || std::exchange(known->second->is_leaving, true)) return;
  for_each_told(*known->second, [&](Session& to) {
    ControlWriter& control = to.control();
    control.add(wire::CreateLeave(control.builder(), known->second->number));
  });
}

void Subscriptions::remove(const Mirror& mirror, const Loss* loss) {
  if (const auto entry = groups_.find({mirror.group, mirror.pattern}); entry != groups_.end()) {
    Group& group = entry->second;
    const bool was_last = --group.mirrors == 0 && group.vacancy == 0;
    if (was_last && mirror.is_vacancy && loss == nullptr) {
      groups_.erase(entry);  // it was forgotten
    } else if (was_last) {
      add_vacancy(group);
    }
  }
  withdraw(mirror.number, loss);
}

std::vector<std::string> Subscriptions::forget_group(std::string_view pattern,
                                                     std::string_view group) {
  std::vector<std::string> patterns;
  auto next = groups_.lower_bound({std::string{group}, ""});
  while (next != groups_.end() && next->first.first == group) {
    const auto entry = next++;
    if (entry->second.vacancy == 0 || !protocol::covers(pattern, entry->first.second)) continue;
    patterns.push_back(entry->first.second);
    withdraw(std::exchange(entry->second.vacancy, 0), nullptr);
    if (entry->second.mirrors == 0) groups_.erase(entry);
  }
  return patterns;
}

void Subscriptions::on_mismatch(const Session& from, const wire::Mismatch& mismatch) const {
  const Mirror* mirror = find(mismatch.subscription());
  if (mirror == nullptr || mirror->is_vacancy || mirror->from == &from) return;
  // A near miss names a topic outside its pattern, which it may have no right to know of.
  if (mismatch.near_miss() &&
      (!mirror->from->has(protocol::feature_delivery) || mirror->from->peer().limits))
    return;
  ControlWriter& control = mirror->from->control();
  const auto topic = control.text(text_of(mismatch.topic()).substr(0, protocol::max_name_bytes));
  const auto reason =
      control.text(text_of(mismatch.reason()).substr(0, protocol::max_reason_bytes));
  control.add(wire::CreateMismatch(control.builder(), mirror->their_number, topic, reason,
                                   mismatch.near_miss()));
}

void Subscriptions::add_stats(Stats& stats) const {
  for (const auto& [key, group] : groups_) {
    if (group.vacancy == 0) continue;
    const Mirror& vacancy = mirrors_.at(group.vacancy);
    stats.subscriptions.push_back(
        {.pattern = vacancy.pattern,
         .group = vacancy.group,
         .type = vacancy.type->name,
         .id = vacancy.number,
         .wire_type = vacancy.type,
         .last_error = "the group has no member, and publishers wait for it; start one, or let it "
                       "go with `towpath forget`"});
  }
  for (const auto& [theirs, mirror] : theirs_) {
    if (protocol::permits(mirror->from->standing().granted, protocol::Right::stats, "")) continue;
    for (const std::string& pattern :
         mirror->within.empty() ? Patterns{mirror->pattern} : mirror->within) {
      stats.subscriptions.push_back(
          {.pattern = pattern,
           .group = mirror->group,
           .type = mirror->type->name,
           .id = mirror->number,
           .wire_type = mirror->type,
           .last_error =
               fmt::format("it is {}'s, and has no figures: {} does not grant the relay the "
                           "right `stats`",
                           mirror->owner.name, mirror->from->peer().name),
           .is_tap = mirror->mode == wire::Mode::tap});
    }
  }
}

}  // namespace towpath::relaying
