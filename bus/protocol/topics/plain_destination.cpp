#include "protocol/topics/plain_destination.hpp"

#include <fmt/core.h>

#include "protocol/topics/publisher_state.hpp"

namespace towpath::protocol {

PlainDestination::PlainDestination(PublisherState& publisher, const SendFlow& flow,
                                   std::uint64_t place_id)
    : ReliableDestination{publisher, flow.name()},
      identity_{flow.identity()},
      place_id_{place_id},
      absence_{publisher.timers(), [this] { stop_waiting(); }} {}

void PlainDestination::stop_waiting() { publisher_.retire(*this, Error{loss_}, false); }

Destination::Opening PlainDestination::opening() const {
  return {.place = place_id_,
          .start = pending() > 0 ? cursor_.oldest().sequence : publisher_.log().released(),
          .missed = untold_missed_};
}

void PlainDestination::add(SendFlow& member) {
  Destination::add(member);
  absence_.cancel();
  is_resuming_ = std::exchange(can_resume_, false) && member.has_delivery_feature();
  from_ = 0;
}

void PlainDestination::dispatch() {
  publisher_.expire_due();
  if (members_.empty() || is_resuming_) return;
  SendFlow& member = *members_[0];
  while (cursor_.unsent() > 0) {
    const std::size_t room = room_of(member, false);
    if (room == 0) break;
    Cursor::Page& page = *cursor_.seek_unsent(from_);
    const Log::Entry& entry = page.entry();
    if (Parcel parcel = fitting_part(member, entry, page.alike(from_, room)); parcel.count() > 0) {
      from_ += parcel.count();
      send_unsent(member, page, std::move(parcel), {.is_last_resort = true});
    } else {
      report({from_, 1}, too_large(member, entry.batch->payload(entry.index_of(from_)).size()));
    }
  }
  tell_members();
}

Status PlainDestination::on_settle(SendFlow& member, const wire::Settle& settle) {
  if (Status accepted = accept_terms(member, settle); !accepted) return accepted;
  had_stop_ = had_stop_ || member.has_stopped();
  if (!std::exchange(is_resuming_, false)) return apply_outcomes(member, settle, false);

  resume(member, settle.resumed_below());
  Status applied = apply_outcomes(member, settle, true);
  member.restart_count();
  return applied;
}

// It got its messages in order, so it has had all before `received_below` and none of the rest.
void PlainDestination::resume(SendFlow& member, std::uint64_t received_below) {
  std::uint64_t from = 0;
  while (Cursor::Page* page = cursor_.seek_unsent(from)) {
    if ((*page)[from].losses == 0) break;
    const bool has_it = from < received_below;
    const Parcel parcel = page->alike(from, has_it ? received_below - from : cursor_.unsent());
    from += parcel.count();
    if (has_it) {
      parcel.for_each([&](std::uint64_t sequence) { (*page)[sequence].losses = 0; });
      cursor_.move(*page, parcel, Note::State::sent);
      member.adopt(parcel, publisher_.timers().now());
    } else {
      publisher_.check_expiry(page->entry());
    }
  }
}

void PlainDestination::remove(SendFlow& member, const Error* lost) {
  members_.clear();
  take_back_all(member, lost != nullptr);
  const bool is_orderly = lost == nullptr || lost->code() == Errc::closed || member.is_leaving();
  can_resume_ = !is_orderly;
  is_resuming_ = false;
  loss_ = lost != nullptr ? *lost : Error{Errc::closed, fmt::format("{} has left", name_)};
  if (can_resume_ && member.may_return()) {
    absence_.after(longest_silence);
    publisher_.keep_place(*this);
  } else {
    publisher_.retire(*this, Error{loss_}, is_orderly);
  }
}

bool PlainDestination::awaits_stop() const noexcept {
  return members_.empty() ? absence_.is_set() && !had_stop_ : members_[0]->awaits_stop();
}

std::string PlainDestination::why_unsent(std::uint64_t /*sequence*/) const {
  if (!members_.empty()) {
    return members_[0]->session().is_connected() ? "the subscription has no room for it yet"
                                                 : "the subscription's connection is down";
  }
  if (absence_.is_set()) return fmt::format("its place is kept for a minute ({})", loss_.message());
  return "the subscription has gone, so it is held for the next; start one";
}

}  // namespace towpath::protocol
