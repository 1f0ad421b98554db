// A group's members, and what their failures mean. Who is sent what is in group_dispatch.cpp.
#include "protocol/topics/group.hpp"

#include <fmt/core.h>

#include <bit>

#include "protocol/topics/publisher_state.hpp"
#include "protocol/topics/wording.hpp"

namespace towpath::protocol {
namespace {

/// Each crash narrows the suspects to a sixteenth, since it costs a whole peer timeout.
constexpr int narrowing_log2 = 4;
/// A message is parked once it has been alone through this many crashes.
constexpr std::uint32_t crashes_to_park = 3;
constexpr Duration first_parking = std::chrono::minutes{1};
constexpr Duration longest_parking = std::chrono::hours{1};

int log2_of(std::uint64_t count) { return static_cast<int>(std::bit_width(count - 1)); }

}  // namespace

Group::Group(PublisherState& publisher, std::string name)
    : ReliableDestination{publisher, std::move(name)},
      expiry_{publisher.timers(), [this] { expire_group(); }} {
  counts_.is_group = true;
}

void Group::on_refusal(const std::string& why) {
  refusal_ = why;
  if (members_.empty() && !publisher_.requires_group(name_)) {
    expiry_.after(publisher_.options().group_timeout);
  }
}

Status Group::forget() {
  for (const SendFlow* member : members_) {
    const Session& session = member->session();
    if (member->is_leaving() || !session.is_connected() || session.is_in_doubt()) continue;
    return Error{Errc::refused,
                 fmt::format("group {} of {} has a member, {}; stop its members first", name_,
                             publisher_.topic(), member->name())};
  }
  is_forgotten_ = true;
  if (members_.empty()) expire_group();
  return {};
}

void Group::expire_group() {
  const Error why = is_forgotten_
                        ? Error{Errc::closed, fmt::format("group {} was forgotten", name_)}
                        : Error{Errc::timed_out,
                                fmt::format("group {} had no member for its group_timeout", name_)};
  publisher_.retire(*this, why, is_forgotten_ || !expects_restart_);
}

DestinationStats Group::stats() const {
  DestinationStats stats = ReliableDestination::stats();
  if (const StoredLog* store = publisher_.store()) stats.dead_letters = store->dead_letters(name_);
  for (const auto& [sequence, history] : histories_) {
    stats.parked += history.crashes >= crashes_to_park ? 1 : 0;
  }
  return stats;
}

std::string Group::why_unsent(std::uint64_t sequence) const {
  if (members_.empty()) {
    return fmt::format(
        "the group has no member{}; start one, or let the group go with "
        "forget_group or `towpath forget`",
        refusal_.empty() ? "" : fmt::format(" whose type fits ({})", refusal_));
  }
  const auto history = histories_.find(sequence);
  const Time now = publisher_.timers().now();
  if (history != histories_.end() && history->second.parked_until > now) {
    return fmt::format("it crashes members, and is offered again in {}",
                       in_seconds(history->second.parked_until - now));
  }
  return "no member that may have it has room for it yet";
}

// Members

void Group::add(SendFlow& member) {
  Destination::add(member);
  states_.emplace(&member, Member{});
  expiry_.cancel();
  expects_restart_ = is_forgotten_ = false;
  refusal_.clear();
  choose_owners();
}

void Group::choose_owners() {
  std::vector<const SendFlow*> staying;
  std::vector<const SendFlow*> healthy;
  for (const SendFlow* member : members_) {
    if (member->is_leaving()) continue;
    staying.push_back(member);
    if (!member->is_sick()) healthy.push_back(member);
  }
  for (const SendFlow* member : staying) {
    if (member->is_sick() && !healthy.empty()) states_.at(member).holds_stuck = true;
  }
  owners_.set_members(healthy.empty() ? std::move(staying) : std::move(healthy));
  replan();
}

Status Group::on_settle(SendFlow& member, const wire::Settle& settle) {
  const bool was_sick = member.is_sick();
  Status applied = ReliableDestination::on_settle(member, settle);
  had_stop_ = had_stop_ || member.has_stopped();
  if (member.is_sick() != was_sick) choose_owners();
  if (Trial& trial = states_.at(&member).trial;
      settle.trial_granted() && trial.stage == Trial::Stage::asked) {
    trial = {.stage = Trial::Stage::granted, .until = publisher_.timers().now() + longest_trial};
  }
  return applied;
}

void Group::remove(SendFlow& member, const Error* lost) {
  const bool is_orderly = lost == nullptr || lost->code() == Errc::closed || member.is_leaving();
  std::erase(members_, &member);
  const bool has_crashed = lost != nullptr && lost->code() != Errc::closed;
  const std::vector<std::uint64_t> alone =
      has_crashed ? raise_suspicion(member) : std::vector<std::uint64_t>{};
  take_back_all(member, lost != nullptr);
  for (const std::uint64_t sequence : alone) on_crash(member, sequence, *lost);
  states_.erase(&member);
  choose_owners();
  if (!members_.empty()) return;
  expects_restart_ = !is_orderly;
  if (is_forgotten_) {
    expire_group();
  } else if (!publisher_.requires_group(name_)) {
    expiry_.after(publisher_.options().group_timeout);
  }
}

bool Group::awaits_stop() const noexcept {
  if (members_.empty()) return expects_restart_ && !had_stop_;
  return std::ranges::any_of(members_, &SendFlow::awaits_stop);
}

// Failures

Group::History& Group::history_of(std::uint64_t sequence) {
  cursor_.page_of(sequence)[sequence].has_history = true;
  return histories_[sequence];
}

void Group::on_done(Cursor::Page& page, const Parcel& parcel) {
  if (histories_.empty()) return;
  parcel.for_each([&](std::uint64_t sequence) {
    if (page[sequence].has_history) histories_.erase(sequence);
  });
  // Some key may have been waiting for these.
  if (!diverted_.empty() && page[parcel.front()].state == Note::State::unsent) replan();
}

void Group::on_trouble(SendFlow& member, std::uint64_t sequence, const wire::Trouble& trouble) {
  // Its handler has run and left the member standing, or runs still and may yet succeed.
  Note& note = cursor_.page_of(sequence)[sequence];
  if (note.losses > 0 || trouble.overdue()) note.losses = 1;
  if (trouble.failures() == 0 && !trouble.stuck()) return;

  History& history = history_of(sequence);
  history.strikes = trouble.failures();
  history.crashes = 0;
  if (!trouble.stuck()) return;
  const auto has_failed = [&](const SendFlow* any) {
    return std::ranges::count(history.failed_at, any->identity()) > 0;
  };
  if (trouble.unreadable()) {
    if (std::ranges::count(history.unreadable_at, member.identity()) == 0) {
      history.unreadable_at.push_back(member.identity());
    }
    history.unreadable = error_of(trouble.code(), trouble.reason());
  } else if (!has_failed(&member)) {
    history.failed_at.push_back(member.identity());
  }

  const Log::Entry& entry = cursor_.page_of(sequence).entry();
  const std::size_t size = entry.batch->payload(entry.index_of(sequence)).size();
  const auto could_try = [&](const SendFlow* other) {
    return other != &member && can_read(*other, history, size);
  };
  const bool has_fresh_hope = std::ranges::any_of(owners_.members(), [&](const SendFlow* other) {
    return could_try(other) && !has_failed(other);
  });
  // Once all have failed it, they take turns.
  if (!has_fresh_hope) history.failed_at = {member.identity()};
  if (trouble.unreadable() || std::ranges::any_of(owners_.members(), could_try)) {
    states_.at(&member).holds_stuck = true;
  }
}

// Any message may be in flight through one loss. After two it is a suspect, and from then on it is
// in flight only during a trial, so each further loss is evidence.
std::vector<std::uint64_t> Group::raise_suspicion(const SendFlow& member) {
  std::uint64_t suspects = 0;
  std::uint64_t new_suspects = 0;
  const auto for_each_note = [&](auto visit) {
    member.for_each_in_flight([&](const Parcel& parcel) {
      Cursor::Page& page = cursor_.page_of(parcel.front());
      parcel.for_each([&](std::uint64_t sequence) { visit(sequence, page[sequence]); });
    });
  };
  for_each_note([&](std::uint64_t, const Note& note) {
    suspects += note.losses == Note::suspect ? 1 : 0;
    new_suspects += note.losses == Note::suspect - 1 ? 1 : 0;
  });
  const auto narrowed = [](int log2) {
    return static_cast<std::uint8_t>(std::max(log2 - narrowing_log2, 0));
  };
  std::vector<std::uint64_t> alone;
  for_each_note([&](std::uint64_t sequence, Note& note) {
    if (note.losses == Note::suspect) {
      const int log2 = std::min<int>(note.trial_log2, log2_of(suspects));
      note.trial_log2 = narrowed(log2);
      if (log2 == 0) alone.push_back(sequence);
    } else if (note.losses > 0) {
      note.losses = Note::suspect;
      note.trial_log2 = narrowed(log2_of(new_suspects));
    }
  });
  return alone;
}

void Group::on_crash(const SendFlow& member, std::uint64_t sequence, const Error& lost) {
  History& history = history_of(sequence);
  if (++history.crashes < crashes_to_park) return;
  const std::uint32_t doublings = std::min(history.crashes - crashes_to_park, 6U);
  const Duration pause = std::min<Duration>(first_parking * (1 << doublings), longest_parking);
  history.parked_until = publisher_.timers().now() + pause;
  if (member.limits_attempts()) {
    report({sequence, 1},
           {Errc::peer_lost,
            fmt::format("members were lost again and again while they ran it alone, so it may be "
                        "what ends them ({})",
                        lost.message())});
    return;
  }
  const Log::Entry& entry = cursor_.page_of(sequence).entry();
  publisher_.raise(
      Event::Kind::parked, name_, Errc::peer_lost,
      fmt::format("{} on {} seems to crash the members of group {}, most recently {}; it "
                  "is kept, and offered again in {}",
                  name_of_message(*entry.batch, entry.index_of(sequence)), publisher_.topic(),
                  name_, member.name(), in_seconds(pause)));
}

}  // namespace towpath::protocol
