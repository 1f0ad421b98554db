#include "protocol/topics/reliable_destination.hpp"

#include <fmt/format.h>

#include "protocol/topics/publisher_state.hpp"
#include "protocol/topics/wording.hpp"

namespace towpath::protocol {

ReliableDestination::ReliableDestination(PublisherState& publisher, std::string name)
    : Destination{publisher, std::move(name)},
      cursor_{publisher.log(), publisher.store() != nullptr},
      progressed_at_{publisher.timers().now()} {}

void ReliableDestination::inherit(ReliableDestination& vacant) {
  std::swap(cursor_, vacant.cursor_);
  counts_.ledger.accepted += cursor_.pending();
  vacant.counts_.ledger.accepted -= cursor_.pending();
  cursor_.for_each_unsent_page([&](Cursor::Page& page) { publisher_.check_expiry(page.entry()); });
}

void ReliableDestination::reach_back(std::uint64_t start) {
  cursor_.reach_back(start, [this](const Parcel& added) {
    counts_.ledger.accepted += added.count();
    publisher_.on_owed(added);
  });
}

void ReliableDestination::accept(std::uint64_t count) {
  if (cursor_.pending() == 0) progressed_at_ = publisher_.timers().now();
  if (publisher_.store() == nullptr) {
    cursor_.accept(count);
  } else {
    const std::uint64_t end = publisher_.log().released();
    count = std::min(count, end - std::min(start_, end));
    cursor_.backlog.add({end - count, end});
  }
  counts_.ledger.accepted += count;
  wake();
}

void ReliableDestination::add_last_value(const std::shared_ptr<const Batch>& value) {
  if (cursor_.is_pending(value->first)) return;
  if (publisher_.store() != nullptr) {
    cursor_.backlog.add({value->first, value->first + 1});
  } else {
    offer(value, false);
  }
  ++counts_.ledger.accepted;
  publisher_.on_owed({value->first, 1});
}

// Explaining

DestinationStats ReliableDestination::stats() const {
  DestinationStats stats = Destination::stats();
  stats.ledger.pending += cursor_.unsent() + backlog().count();
  if (pending() > 0 && cursor_.oldest().entry != nullptr) {
    stats.oldest_pending = publisher_.timers().now() - cursor_.oldest().entry->batch->born;
  }
  stats.waiting_for = explain();
  return stats;
}

Time ReliableDestination::stuck_since() const {
  if (pending() == 0)
    return awaits_stop() && publisher_.is_finishing() ? progressed_at_ : Time::max();
  const Cursor::Oldest oldest = cursor_.oldest();
  const bool keeps_failing =
      oldest.entry != nullptr && failure_ && failure_->sequence == oldest.sequence;
  return keeps_failing ? std::min(oldest.entry->batch->born, progressed_at_) : progressed_at_;
}

std::string ReliableDestination::explain() const {
  const std::string who = counts_.is_group ? "group " + name_ : name_;
  if (pending() == 0) {
    if (!awaits_stop() || !publisher_.is_finishing()) return {};
    return fmt::format("{} has yet to confirm Stop{}", who,
                       members_.empty() ? ": " + why_unsent(0) : "");
  }
  const auto [sequence, entry] = cursor_.oldest();
  if (entry == nullptr)
    return fmt::format("{} has {} pending in the store", who, messages(pending()));
  const auto holder = std::ranges::find_if(
      members_, [at = sequence](const SendFlow* member) { return member->holds(at); });
  std::string text = fmt::format(
      "{} has {} pending; the oldest, {}, is {} old and {}", who, messages(pending()),
      name_of_message(*entry->batch, entry->index_of(sequence)),
      in_seconds(publisher_.timers().now() - entry->batch->born),
      holder != members_.end() ? "is with " + (*holder)->name() : "waits: " + why_unsent(sequence));
  if (failure_ && cursor_.is_pending(failure_->sequence)) {
    text += fmt::format(
        "; {} last failed with: {}",
        failure_->sequence == sequence ? "it" : fmt::format("message {}", failure_->sequence),
        failure_->why.message());
  }
  return text;
}

// Sending

void ReliableDestination::send_unsent(SendFlow& member, Cursor::Page& page, Parcel parcel,
                                      DataHead head) {
  head.is_redelivered = page[parcel.front()].losses > 0;
  cursor_.move(page, parcel, Note::State::sent);
  member.send(page.entry(), std::move(parcel), head, publisher_.timers().now());
}

Error ReliableDestination::too_large(const SendFlow& member, std::size_t size) {
  const Peer& peer = member.peer();
  return {Errc::limit_exceeded,
          fmt::format("it has {} bytes and {} takes {}; raise its max_message_bytes", size,
                      peer.name, peer.max_message_bytes)};
}

void ReliableDestination::tell_members() {
  if (untold_expiries_ > 0 && !members_.empty() && has_lane_room(*members_[0])) {
    members_[0]->say_dropped(std::exchange(untold_expiries_, 0), true);
  }
  if (cursor_.unsent() == 0 && !is_out_of_room_ && !publisher_.is_waiting()) return;
  for (SendFlow* member : members_) {
    if (cursor_.unsent() == 0 || has_lane_room(*member)) member->say_waiting();
  }
}

void ReliableDestination::send_stop() {
  if (pending() > 0) return;
  // Its members may exit at Stop, so a restart must not find anything pending for them.
  if (publisher_.store() != nullptr && !publisher_.store()->is_saved(this)) return;
  for (SendFlow* member : members_) {
    if (untold_expiries_ > 0) member->say_dropped(std::exchange(untold_expiries_, 0), true);
    member->send_stop(publisher_.log().end(), publisher_.sources());
  }
}

// Outcomes

Status ReliableDestination::on_settle(SendFlow& member, const wire::Settle& settle) {
  const Status accepted = accept_terms(member, settle);
  return accepted ? apply_outcomes(member, settle, false) : accepted;
}

Status ReliableDestination::apply_troubles(SendFlow& member, const wire::Settle& settle) {
  for (std::uint32_t i = 0; settle.troubles() != nullptr && i < settle.troubles()->size(); ++i) {
    const wire::Trouble& trouble = *settle.troubles()->Get(i);
    const std::uint64_t sequence = member.sequence_of(trouble.number());
    if (sequence == 0) return violation("it speaks of a message that it does not hold");
    if (!failure_ || sequence <= failure_->sequence || !cursor_.is_pending(failure_->sequence)) {
      failure_ = {sequence, error_of(trouble.code(), trouble.reason())};
    }
    on_trouble(member, sequence, trouble);
  }
  return {};
}

Status ReliableDestination::apply_outcomes(SendFlow& member, const wire::Settle& settle,
                                           bool may_repeat) {
  const auto apply = [&](const auto* ranges, auto outcome) -> Status {
    for (std::uint32_t i = 0; ranges != nullptr && i < ranges->size(); ++i) {
      const auto& range = *ranges->Get(i);
      // Each range then costs the peer a message, however many operations share one list.
      if (range.count() == 0) return violation("it settled an empty range");
      const std::uint64_t found = member.settle(range.first(), range.count(), struck_);
      for (const Parcel& parcel : struck_) {
        on_back(member, parcel);
        outcome(range, parcel);
      }
      struck_.clear();
      if (found != range.count() && !may_repeat) {
        return violation("it settled a message that it does not hold");
      }
    }
    return {};
  };
  const auto handled = [&](const wire::Range&, const Parcel& parcel) {
    counts_.ledger.handled += parcel.count();
    finish(parcel, {});
  };
  const auto failed = [&](const wire::Failure& failure, const Parcel& parcel) {
    report(parcel, error_of(failure.code(), failure.reason()));
  };
  const auto expired = [&](const wire::Range&, const Parcel& parcel) { drop_expired(parcel); };
  const auto returned = [&](const wire::Range&, const Parcel& parcel) { hand_back(parcel); };

  Status known = apply_troubles(member, settle);
  if (known) known = apply(settle.handled(), handled);
  if (known) known = apply(settle.failed(), failed);
  if (known) known = apply(settle.expired(), expired);
  if (known) known = apply(settle.returned(), returned);
  return known;
}

void ReliableDestination::finish(const Parcel& parcel, const Status& outcome) {
  Cursor::Page& page = cursor_.page_of(parcel.front());
  Log::Entry& entry = page.entry();
  on_done(page, parcel);
  cursor_.move(page, parcel, Note::State::done);
  progressed_at_ = publisher_.timers().now();
  ++changes_;
  publisher_.resolve(entry, parcel, outcome);
}

void ReliableDestination::hand_back(const Parcel& parcel) {
  Cursor::Page& page = cursor_.page_of(parcel.front());
  cursor_.move(page, parcel, Note::State::unsent);
  publisher_.check_expiry(page.entry());
  on_unsent(parcel);
}

void ReliableDestination::take_back_all(SendFlow& member, bool lost) {
  for (const Parcel& parcel : member.settle_all()) {
    Cursor::Page& page = cursor_.page_of(parcel.front());
    parcel.for_each([&](std::uint64_t sequence) {
      if (lost && page[sequence].losses == 0) page[sequence].losses = 1;
    });
    on_back(member, parcel);
    hand_back(parcel);
  }
}

void ReliableDestination::report(const Parcel& parcel, const Error& why, bool is_given_up) {
  const Cursor::Page& page = cursor_.page_of(parcel.front());
  counts_.ledger.reported += parcel.count();
  Slice slice = page.entry().slice(parcel);
  if (publisher_.store() != nullptr && is_group() && !is_given_up) {
    publisher_.store()->add_dead_letters(slice, name_, why);
  }
  publisher_.report(std::move(slice), name_, why, page[parcel.front()].losses > 0);
  finish(parcel, why);
}

void ReliableDestination::drop_expired(const Parcel& parcel) {
  counts_.ledger.dropped += parcel.count();
  counts_.expired += parcel.count();
  finish(parcel, PublisherState::expired_error());
}

void ReliableDestination::expire(const Log::Entry& entry) {
  const Cursor::Page* page = cursor_.page_for(entry);
  if (page == nullptr) return;
  const Time now = publisher_.timers().now();
  std::vector<std::uint64_t> stale;
  for (std::uint64_t sequence = page->first(); sequence < page->end(); ++sequence) {
    const Note& note = (*page)[sequence];
    if (note.state == Note::State::unsent && may_expire(note) &&
        entry.batch->deadline(entry.index_of(sequence)) <= now) {
      stale.push_back(sequence);
    }
  }
  if (stale.empty()) return;
  untold_expiries_ += stale.size();
  drop_expired(Parcel{stale});
  wake();
}

std::uint64_t ReliableDestination::give_up(const Error& why) {
  const std::uint64_t unsent = cursor_.unsent();
  for (SendFlow* member : members_) take_back_all(*member, true);
  std::uint64_t from = 0;
  while (const Cursor::Page* page = cursor_.seek_unsent(from)) {
    report(page->alike(from, cursor_.unsent()), why, true);
  }
  if (const Ranges stored = std::exchange(cursor_.backlog, {}); !stored.is_empty()) {
    counts_.ledger.reported += stored.count();
    publisher_.report_stored(stored, *this, why);
  }
  return unsent;
}

}  // namespace towpath::protocol
