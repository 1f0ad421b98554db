#include "protocol/topics/destination.hpp"

#include <fmt/core.h>

#include "protocol/topics/publisher_state.hpp"
#include "protocol/topics/wording.hpp"

namespace towpath::protocol {
namespace {

/// The FlatBuffers verifier does not check this.
bool is_aligned(const flatbuffers::Vector<const wire::Range*>* ranges) {
  return ranges == nullptr || ranges->size() == 0 ||
         reinterpret_cast<std::uintptr_t>(ranges->Data()) % alignof(wire::Range) == 0;
}

}  // namespace

Destination::Destination(PublisherState& publisher, std::string name)
    : publisher_{publisher},
      name_{std::move(name)},
      dispatch_{publisher.timers(), [this] { dispatch(); }} {}

DestinationStats Destination::stats() const {
  DestinationStats stats = counts_;
  stats.name = name_;
  stats.members = members_.size();
  // Counted afresh, so that the ledger's balance is a check and not a definition.
  for (const SendFlow* member : members_) stats.ledger.pending += member->in_flight();
  return stats;
}

void Destination::add(SendFlow& member) {
  member.destination = this;
  members_.push_back(&member);
  wake();
}

bool Destination::has_lane_room(SendFlow& member) {
  if (member.has_lane_room()) return true;
  publisher_.wake_on_room(member);
  return false;
}

std::size_t Destination::room_of(SendFlow& member, bool is_paced) {
  const std::size_t room = member.room(is_paced);
  return room > 0 && has_lane_room(member) ? room : 0;
}

Parcel Destination::fitting_part(const SendFlow& member, const Log::Entry& entry, Parcel parcel) {
  const std::size_t limit = member.peer().max_message_bytes;
  if (entry.batch->largest_payload <= limit) return parcel;
  std::uint32_t count = 0;
  while (count < parcel.count() &&
         entry.batch->payload(entry.index_of(parcel[count])).size() <= limit) {
    ++count;
  }
  return parcel.split_front(count);
}

Status Destination::accept_terms(SendFlow& member, const wire::Settle& settle) {
  if (!is_aligned(settle.handled()) || !is_aligned(settle.returned()) ||
      !is_aligned(settle.expired())) {
    return violation("a settlement's ranges are out of alignment");
  }
  wake();
  member.accept_terms(settle);
  untold_missed_ = 0;
  if (member.has_stopped()) publisher_.review();
  counts_.retries += settle.retries();
  if (settle.missed() > 0 && !is_tap()) {
    count_missed(std::min(settle.missed(), publisher_.log().end()), "it was away for too long");
  }
  return {};
}

void Destination::miss(std::uint64_t count, std::string_view because) {
  untold_missed_ += count;
  count_missed(count, because);
}

void Destination::count_missed(std::uint64_t count, std::string_view because) {
  counts_.missed += count;
  publisher_.raise(Event::Kind::missed, name_, Errc::undelivered,
                   fmt::format("{}{} has missed {} on {}: {}", counts_.is_group ? "group " : "",
                               name_, messages(count), publisher_.topic(), because));
}

}  // namespace towpath::protocol
