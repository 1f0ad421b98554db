// Which member of a group is sent which messages, and when they are taken back.
#include "protocol/topics/group.hpp"
#include "protocol/topics/publisher_state.hpp"

namespace towpath::protocol {

void Group::dispatch() {
  publisher_.expire_due();
  if (replan_at_ <= publisher_.timers().now()) find_diversions();
  end_trials();
  share_out();
  end_trials();
  take_work_back();
  tell_members();
  if (replan_at_ != Time::max()) dispatch_.at(replan_at_);
}

// Keys

void Group::replan() {
  replan_at_ = Time::min();
  wake();
}

void Group::find_diversions() {
  replan_at_ = Time::max();
  diverted_.clear();
  for (auto& [member, state] : states_) state.from = 0;

  for (const auto& [sequence, history] : histories_) {
    const Cursor::Page& page = cursor_.page_of(sequence);
    const std::uint64_t key = page.entry().batch->key(page.entry().index_of(sequence));
    if (key != 0 && page[sequence].state == Note::State::unsent) diverted_[key].next = sequence;
  }
  if (!diverted_.empty()) {
    cursor_.for_each_unsent_page([&](const Cursor::Page& page) {
      const Log::Entry& entry = page.entry();
      for (std::uint64_t sequence = page.first(); sequence < page.end(); ++sequence) {
        if (page[sequence].state != Note::State::unsent) continue;
        const auto known = diverted_.find(entry.batch->key(entry.index_of(sequence)));
        if (known != diverted_.end()) known->second.next = std::min(known->second.next, sequence);
      }
    });
  }

  const auto for_each_key_in_flight = [&](auto visit) {
    for (const SendFlow* member : members_) {
      member->for_each_in_flight([&](const Parcel& parcel) {
        const Log::Entry& entry = cursor_.page_of(parcel.front()).entry();
        if (entry.batch->keys.empty()) return;
        parcel.for_each([&](std::uint64_t sequence) {
          if (const std::uint64_t key = entry.batch->key(entry.index_of(sequence))) {
            visit(member, key);
          }
        });
      });
    }
  };
  for_each_key_in_flight([&](const SendFlow* member, std::uint64_t key) {
    if (owners_.owner_of(key) == member) return;
    diverted_[key];
    states_.at(member).holds_movable = true;
  });
  if (diverted_.empty()) return;
  for_each_key_in_flight([&](const SendFlow*, std::uint64_t key) {
    if (const auto known = diverted_.find(key); known != diverted_.end()) ++known->second.in_flight;
  });
}

void Group::on_back(SendFlow& /*member*/, const Parcel& parcel) {
  if (diverted_.empty() || replan_at_ == Time::min()) return;
  const Log::Entry& entry = cursor_.page_of(parcel.front()).entry();
  if (entry.batch->keys.empty()) return;
  parcel.for_each([&](std::uint64_t sequence) {
    const auto known = diverted_.find(entry.batch->key(entry.index_of(sequence)));
    if (known != diverted_.end() && --known->second.in_flight == 0) replan();
  });
}

void Group::on_unsent(const Parcel& parcel) {
  for (auto& [member, state] : states_) state.from = std::min(state.from, parcel.front());
  if (!histories_.empty()) replan();
}

// Sending

void Group::share_out() {
  if (cursor_.unsent() == 0) return;
  takers_.clear();
  const bool are_all_sick = !owners_.members().empty() && owners_.members()[0]->is_sick();
  for (SendFlow* member : members_) {
    if ((are_all_sick || !member->is_sick()) && room_of(*member, true) > 0) {
      takers_.push_back(member);
    }
  }
  std::ranges::sort(takers_, {}, [](const SendFlow* member) {
    return std::pair{member->load(), member->identity()};
  });
  // Each pass gives every member one parcel, so that the least busy are served first.
  while (!takers_.empty() && cursor_.unsent() > 0) {
    const std::size_t share = (cursor_.unsent() + takers_.size() - 1) / takers_.size();
    std::size_t kept = 0;
    for (SendFlow* member : takers_) {
      if (serve(*member, share)) takers_[kept++] = member;
    }
    takers_.resize(kept);
  }
}

bool Group::serve(SendFlow& member, std::size_t share) {
  Member& state = states_.at(&member);
  const std::size_t room = room_of(member, true);
  if (room == 0 || state.trial.stage == Trial::Stage::asked) return false;
  // Nothing is sent on a plan that is out of date; the next dispatch makes a new one.
  while (replan_at_ != Time::min()) {
    Cursor::Page* page = cursor_.seek_unsent(state.from);
    if (page == nullptr) {
      state.trial.room = 0;
      state.trial.log2 = state.trial.log2.value_or(0);
      return false;
    }
    const Log::Entry& entry = page->entry();
    const bool is_shared = entry.batch->keys.empty();
    const std::size_t most =
        is_shared ? std::min(room, std::max(share, member.worth_a_trip())) : room;
    const std::uint64_t first = state.from;
    const Note note = (*page)[first];

    Parcel parcel;
    if (!note.has_history) {
      parcel = pick(member, *page, state.from, most);
    } else if (may_take_with_history(member, entry, state.from++)) {
      parcel = {first, 1};
    }
    if (parcel.count() == 0) continue;

    state.from = parcel.front();
    if (Parcel fitting = fitting_part(member, entry, parcel); fitting.count() > 0) {
      parcel = std::move(fitting);
    } else {
      history_of(parcel.front());  // so that it goes to a member that can take it
      replan();
      break;
    }
    if (!fit_into_trial(member, note, parcel)) break;
    state.from = parcel.back() + 1;

    const std::uint32_t index = entry.index_of(parcel.front());
    const History* history = note.has_history ? &histories_.at(parcel.front()) : nullptr;
    if (const auto known = diverted_.find(entry.batch->key(index)); known != diverted_.end()) {
      known->second.in_flight += parcel.count();
    }
    state.holds_movable = (state.holds_movable && member.in_flight() > 0) || entry.has_unkeyed;
    const DataHead head{
        .is_last_resort = is_last_resort(member, history, entry.batch->payload(index).size()),
        .strikes = history != nullptr ? history->strikes : 0};
    send_unsent(member, *page, std::move(parcel), head);
    return true;
  }
  return false;
}

// What it picks all has the note of the message at `from`. If that is nothing, it moves `from` on.
Parcel Group::pick(const SendFlow& member, const Cursor::Page& page, std::uint64_t& from,
                   std::size_t most) {
  const Log::Entry& entry = page.entry();
  const std::vector<std::uint64_t>& keys = entry.batch->keys;
  if (keys.empty() || (owners_.members().size() == 1 && diverted_.empty())) {
    return page.alike(from, most);
  }
  const Note note = page[from];
  const bool is_whole = entry.batch->sequences.empty();
  if (is_whole && diverted_.empty() && member.has_delivery_feature() && !owners_.members().empty())
    return pick_own(member, page, from, most);
  picked_.clear();
  for (; from < page.end() && picked_.size() < most; ++from) {
    if (page[from] != note) {
      if (page[from].state == Note::State::unsent) break;
    } else if (const std::uint64_t key = keys[entry.index_of(from)];
               key == 0 || owners_.owner_of(key) == &member) {
      const auto known = diverted_.empty() ? diverted_.end() : diverted_.find(key);
      if (known == diverted_.end()) {
        picked_.push_back(from);
        continue;
      }
      if (known->second.in_flight == 0 && known->second.next == from) {
        if (picked_.empty()) picked_.push_back(from);
        break;
      }
    }
    if (!picked_.empty() && !member.has_delivery_feature()) break;  // it knows no gaps
  }
  return picked_.empty() ? Parcel{} : Parcel{picked_};
}

// The same in the usual case, with no branch on whose key it is, which could not be predicted.
Parcel Group::pick_own(const SendFlow& member, const Cursor::Page& page, std::uint64_t& from,
                       std::size_t most) {
  const Note note = page[from];
  const std::uint64_t first = from;
  const Note* const notes = &page[first];
  const std::uint64_t* const keys = &page.entry().batch->keys[first - page.entry().first];
  const std::size_t size = page.end() - first;
  const KeyOwners::Lookup owner_of{owners_};
  picked_.resize(std::max(picked_.size(), size));
  std::uint64_t* const picked = picked_.data();
  std::size_t count = 0;
  std::size_t next = 0;
  for (; next < size && count < most; ++next) {
    const std::uint64_t key = keys[next];
    const unsigned is_alike = notes[next] == note ? 1 : 0;
    const unsigned is_unsent = notes[next].state == Note::State::unsent ? 1 : 0;
    if (is_unsent > is_alike) break;
    const unsigned is_own = (key == 0 ? 1U : 0U) | (owner_of(key) == &member ? 1U : 0U);
    picked[count] = first + next;
    count += is_alike & is_own;
  }
  from = first + next;
  return count == 0 ? Parcel{} : Parcel{std::span{picked, count}};
}

bool Group::can_read(const SendFlow& member, const History& history, std::size_t size) const {
  return size <= member.peer().max_message_bytes &&
         std::ranges::count(history.unreadable_at, member.identity()) == 0;
}

bool Group::is_last_resort(const SendFlow& member, const History* history, std::size_t size) const {
  return !publisher_.log().is_pinned() &&
         std::ranges::none_of(members_, [&](const SendFlow* other) {
           return other != &member && !other->is_leaving() &&
                  (history == nullptr || can_read(*other, *history, size));
         });
}

// Gives the message up if no member can read it.
bool Group::may_take_with_history(const SendFlow& member, const Log::Entry& entry,
                                  std::uint64_t sequence) {
  const History& history = histories_.at(sequence);
  const std::uint32_t index = entry.index_of(sequence);
  const std::size_t size = entry.batch->payload(index).size();
  if (!can_read(member, history, size)) {
    if (is_last_resort(member, &history, size)) {
      report({sequence, 1}, history.unreadable.value_or(too_large(member, size)));
    }
    return false;
  }
  if (history.parked_until > publisher_.timers().now()) {
    replan_at_ = std::min(replan_at_, history.parked_until);
    return false;
  }
  const auto is_able = [&](const SendFlow* any) { return can_read(*any, history, size); };
  const auto is_fresh = [&](const SendFlow* any) {
    return is_able(any) && std::ranges::count(history.failed_at, any->identity()) == 0;
  };
  const bool has_fresh = std::ranges::any_of(owners_.members(), is_fresh);
  const auto is_allowed = [&](const SendFlow* any) {
    return has_fresh ? is_fresh(any) : is_able(any);
  };

  const std::uint64_t key = entry.batch->key(index);
  if (key == 0) return is_allowed(&member);
  const Diversion& diversion = diverted_.at(key);
  if (diversion.in_flight > 0 || diversion.next != sequence) return false;
  const SendFlow* owner = owners_.owner_of(key);
  return is_allowed(owner) ? owner == &member : is_allowed(&member);
}

// Trials

// False if the parcel has to wait for a trial to begin or to end.
bool Group::fit_into_trial(SendFlow& member, const Note& note, Parcel& parcel) {
  Trial& trial = states_.at(&member).trial;
  const bool is_suspect = note.losses == Note::suspect;
  if (trial.stage == Trial::Stage::none) {
    if (!is_suspect) return true;
    if (member.has_delivery_feature()) {
      trial.stage = Trial::Stage::asked;
      member.say_trial(false);
      return false;
    }
    trial = {.stage = Trial::Stage::granted, .until = publisher_.timers().now() + longest_trial};
  }
  if (!trial.log2) {
    trial.log2 = note.trial_log2;
    trial.room = std::uint64_t{1} << note.trial_log2;
  }
  if (!is_suspect || note.trial_log2 != *trial.log2) trial.room = 0;
  parcel = parcel.split_front(trial.room);
  trial.room -= parcel.count();
  return parcel.count() > 0;
}

void Group::end_trials() {
  for (SendFlow* member : members_) {
    Trial& trial = states_.at(member).trial;
    if (trial.stage != Trial::Stage::granted) continue;
    const bool has_sent_all = (trial.log2 && trial.room == 0) || cursor_.unsent() == 0;
    if ((has_sent_all && member->busy() == 0) || trial.until <= publisher_.timers().now()) {
      trial = {};
      if (member->has_delivery_feature()) member->say_trial(true);
      wake();
    } else {
      dispatch_.at(trial.until);
    }
  }
}

// Taking back

void Group::take_work_back() {
  const Time now = publisher_.timers().now();
  const auto is_idle = [this](SendFlow* member) {
    return member->has_free_worker() && !member->is_sick() && room_of(*member, true) > 0;
  };
  const auto idle = members_.size() > 1 ? std::ranges::count_if(members_, is_idle) : 0;
  for (SendFlow* member : members_) {
    Member& state = states_.at(member);
    if (state.holds_stuck && !member->is_recalling()) {
      state.holds_stuck = false;
      if (member->in_flight() > 0 && !member->is_leaving()) member->recall(now, true);
    }
    // Is there anyone else to do its work?
    if (idle == 0 || !state.holds_movable || idle == (is_idle(member) ? 1 : 0)) continue;
    if (const Time due = member->recall_due(); due <= now) {
      state.holds_movable = false;
      member->recall(now, false);
    } else {
      dispatch_.at(due);
    }
  }
}

}  // namespace towpath::protocol
