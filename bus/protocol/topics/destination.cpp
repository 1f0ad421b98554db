#include "protocol/topics/destination.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/topics/outlet.hpp"

namespace towpath::protocol {
namespace {

/// The FlatBuffers verifier does not check this.
bool is_aligned(const flatbuffers::Vector<const wire::Range*>* ranges) {
  return ranges == nullptr || ranges->size() == 0 ||
         reinterpret_cast<std::uintptr_t>(ranges->Data()) % alignof(wire::Range) == 0;
}

}  // namespace

Destination::Destination(Outlet& outlet, std::string name, bool is_group, wire::Mode mode)
    : outlet_{outlet},
      name_{std::move(name)},
      is_group_{is_group},
      mode_{mode},
      backlog_{is_group},
      dispatch_{outlet.timers(), [this] { dispatch(); }},
      expiry_{outlet.timers(), [this] {
                const Error why{Errc::timed_out,
                                fmt::format("group {} had no member for its group_timeout", name_)};
                outlet_.retire(*this, why, !expects_restart_);
              }} {}

DestinationStats Destination::stats() const {
  Ledger ledger = ledger_;
  // Counted afresh, so that the ledger's balance is a check and not a definition.
  ledger.pending = backlog_.count();
  for (const Outflow* member : members_) ledger.pending += member->in_flight();
  return {.name = name_, .is_group = is_group_, .members = members_.size(), .ledger = ledger};
}

void Destination::accept(const Slice& slice) {
  ledger_.accepted += slice.count();
  backlog_.put({slice});
  wake();
}

// Sending

void Destination::dispatch() {
  if (is_group_ && members_.size() > 1) {
    share_out();
    take_work_back();
  } else if (!members_.empty()) {
    while (backlog_.count() > 0 && serve(*members_[0], room_of(*members_[0]))) {
    }
  }
  if (!is_reliable()) {
    drop_oldest();
  } else if (backlog_.count() > 0 || outlet_.is_waiting()) {
    for (Outflow* member : members_) {
      if (backlog_.count() == 0 || has_lane_room(*member)) member->say_waiting();
    }
  }
}

// Whatever is put off for want of room in a lane is looked at again when there is some.
bool Destination::has_lane_room(Outflow& member) {
  if (member.has_lane_room()) return true;
  outlet_.wake_on_room(member);
  return false;
}

std::size_t Destination::room_of(Outflow& member) {
  const std::size_t room = member.room(is_group_);
  return room > 0 && has_lane_room(member) ? room : 0;
}

bool Destination::serve(Outflow& member, std::size_t most) {
  if (most == 0) return false;
  const std::size_t limit = member.session().peer().max_message_bytes;
  const bool may_be_too_large = outlet_.largest_payload() > limit;
  std::optional<Parcel> parcel =
      backlog_.take(member.member_id(), may_be_too_large ? 1 : most, member.in_flight() == 0);
  if (!parcel) return false;

  if (const std::size_t size = parcel->batch->payload(parcel->begin).size(); size > limit) {
    backlog_.release(*parcel);
    report(*parcel, {Errc::limit_exceeded,
                     fmt::format("it has {} bytes and {} takes {}; raise its max_message_bytes",
                                 size, member.session().peer().name, limit)});
    return true;
  }
  if (untold_drops_ > 0) member.say_dropped(std::exchange(untold_drops_, 0));
  member.send(std::move(*parcel), outlet_.timers().now());
  return true;
}

void Destination::share_out() {
  if (backlog_.count() == 0) return;
  takers_.clear();
  for (Outflow* member : members_) {
    if (room_of(*member) > 0) takers_.push_back(member);
  }
  std::ranges::sort(takers_, {}, [](const Outflow* member) {
    return std::pair{member->load(), member->member_id()};
  });
  // Each pass gives every member one parcel, so that the least busy are served first.
  while (!takers_.empty() && backlog_.count() > 0) {
    const std::size_t share = (backlog_.count() + takers_.size() - 1) / takers_.size();
    std::size_t kept = 0;
    for (Outflow* member : takers_) {
      const std::size_t most = std::min(room_of(*member), std::max(share, member->worth_a_trip()));
      if (serve(*member, most)) takers_[kept++] = member;
    }
    takers_.resize(kept);
  }
}

void Destination::take_work_back() {
  const auto is_idle = [this](Outflow* member) {
    return member->has_free_worker() && room_of(*member) > 0;
  };
  const auto idle = std::ranges::count_if(members_, is_idle);
  const Time now = outlet_.timers().now();
  for (Outflow* member : members_) {
    if (idle == (is_idle(member) ? 1 : 0)) continue;  // nobody else could do its work
    if (const Time due = member->recall_due(); due <= now) {
      member->recall(now);
    } else {
      dispatch_.at(due);
    }
  }
}

void Destination::drop_oldest() {
  while (backlog_.bytes() > outlet_.options().budget_bytes && backlog_.count() > 1) {
    Parcel oldest = *backlog_.pop();
    if (backlog_.count() == 0) {  // the newest always stays
      const std::uint32_t older = oldest.count() - 1;
      Parcel newest = oldest;
      oldest = split_front(newest, older);
      backlog_.put(std::move(newest));
    }
    ledger_.dropped += oldest.count();
    untold_drops_ += oldest.count();
  }
}

// Before Stop or Close, which must be last. The backlog is bounded, so the lane can take it.
void Destination::send_whole_backlog() {
  if (is_reliable() || members_.empty()) return;
  drop_oldest();
  while (serve(*members_[0], members_[0]->room(false))) {
  }
  if (untold_drops_ > 0) members_[0]->say_dropped(std::exchange(untold_drops_, 0));
}

void Destination::send_stop(std::uint64_t sequence) {
  send_whole_backlog();
  for (Outflow* member : members_) member->send_stop(sequence);
}

bool Destination::awaits_stop() const noexcept {
  if (members_.empty()) return expects_restart_ && !had_stop_;
  return std::ranges::any_of(members_, &Outflow::awaits_stop);
}

// Outcomes

template <typename Outcome>
Status Destination::strike(Outflow& member, std::uint64_t first, std::uint64_t count,
                           Outcome outcome) {
  Status known = member.settle(first, count, struck_);
  for (Parcel& parcel : struck_) {
    backlog_.release(parcel);
    outcome(std::move(parcel));
  }
  struck_.clear();
  return known;
}

Status Destination::on_settle(Outflow& member, const wire::Settle& settle) {
  if (!is_aligned(settle.handled()) || !is_aligned(settle.returned())) {
    return violation("a settlement's ranges are out of alignment");
  }
  wake();
  member.accept_terms(settle);
  if (member.has_stopped()) {
    had_stop_ = true;
    outlet_.review();
  }
  const std::uint64_t held = member.in_flight();
  const auto strike_all = [&](const auto* ranges, auto outcome) -> Status {
    for (std::uint32_t i = 0; ranges != nullptr && i < ranges->size(); ++i) {
      const auto& range = *ranges->Get(i);
      // Each range then costs the peer a message, however many operations share one list.
      if (range.count() == 0) return violation("it settled an empty range");
      const auto of_range = [&](Parcel parcel) { outcome(range, std::move(parcel)); };
      if (Status known = strike(member, range.first(), range.count(), of_range); !known)
        return known;
    }
    return {};
  };

  Status known = strike_all(settle.handled(), [&](const wire::Range&, const Parcel& parcel) {
    outlet_.resolve(parcel, {});
  });
  const std::uint64_t left = member.in_flight();
  ledger_.handled += held - left;
  if (known) {
    known = strike_all(settle.failed(), [&](const wire::Failure& failure, const Parcel& parcel) {
      report(parcel, error_of(failure.code(), failure.reason()));
    });
  }
  if (known) {
    known = strike_all(settle.returned(),
                       [&](const wire::Range&, Parcel parcel) { hand_back(std::move(parcel)); });
  }
  if (!is_reliable()) {
    if (known) known = member.settle(0, settle.dropped(), struck_);
    ledger_.dropped += left - member.in_flight();
  }
  if (settle.recalled() || member.is_paused()) backlog_.loosen(member.member_id());
  return known;
}

void Destination::hand_back(Parcel parcel) {
  if (is_group_) {
    backlog_.put(std::move(parcel));
  } else {
    report(parcel, {Errc::closed, fmt::format("{} has left", name_)});
  }
}

void Destination::redeliver(Parcel parcel, const Error& lost) {
  if (!is_group_) {
    report(parcel, lost);
  } else if (parcel.is_suspect()) {
    report(parcel, {Errc::peer_lost,
                    fmt::format("three members were lost while they held it, the last with nothing "
                                "else, so it may be what ends them ({})",
                                lost.message())});
  } else {
    ++parcel.losses;
    parcel.redelivered = true;
    backlog_.put(std::move(parcel));
  }
}

void Destination::report(const Slice& slice, const Error& why) {
  if (!is_reliable()) {
    ledger_.dropped += slice.count();
    untold_drops_ += slice.count();
    return;
  }
  ledger_.reported += slice.count();
  outlet_.report(slice, name_, why);
}

// Members

void Destination::add(Outflow& member) {
  member.destination = this;
  members_.push_back(&member);
  expiry_.cancel();
  expects_restart_ = false;
  wake();
}

void Destination::on_leave(Outflow& member) {
  member.start_leaving();
  backlog_.loosen(member.member_id());
  wake();
}

void Destination::remove(Outflow& member, const Error* lost) {
  std::erase(members_, &member);
  if (!is_reliable()) ledger_.dropped += member.in_flight();
  for (Parcel& parcel : member.settle_all()) {
    backlog_.release(parcel);
    if (lost != nullptr) {
      redeliver(std::move(parcel), *lost);
    } else {
      hand_back(std::move(parcel));
    }
  }
  backlog_.loosen(member.member_id());
  wake();

  const bool is_orderly = lost == nullptr || lost->code() == Errc::closed || member.is_leaving();
  if (!is_group_) {
    const Error left{Errc::closed, fmt::format("{} has left", name_)};
    outlet_.retire(*this, lost != nullptr ? *lost : left, is_orderly);
  } else if (members_.empty()) {
    expects_restart_ = !is_orderly;
    if (!outlet_.requires_group(name_)) expiry_.after(outlet_.options().group_timeout);
  }
}

void Destination::give_up(const Error& why) {
  send_whole_backlog();
  for (Outflow* member : members_) {
    if (!is_reliable()) ledger_.dropped += member->in_flight();
    for (const Parcel& parcel : member->settle_all()) report(parcel, why);
  }
  while (const std::optional<Parcel> parcel = backlog_.pop()) report(*parcel, why);
}

}  // namespace towpath::protocol
