#include "protocol/topics/lossy_destination.hpp"

#include "protocol/topics/publisher_state.hpp"

namespace towpath::protocol {
namespace {

template <typename Ranges>
Status settle_counts(SendFlow& member, const Ranges* ranges, std::uint64_t& total) {
  for (std::uint32_t i = 0; ranges != nullptr && i < ranges->size(); ++i) {
    const std::uint64_t count = ranges->Get(i)->count();
    if (count == 0) return violation("it settled an empty range");
    if (Status known = member.settle_count(count); !known) return known;
    total += count;
  }
  return {};
}

}  // namespace

LossyDestination::LossyDestination(PublisherState& publisher, const SendFlow& flow,
                                   std::uint64_t start)
    : Destination{publisher, flow.name()},
      is_tap_{flow.mode() == wire::Mode::tap},
      start_{start},
      next_{start},
      values_{is_tap_ ? Batches{} : publisher.last_values_before(start)},
      value_count_{values_.size()} {
  std::ranges::reverse(values_);
  counts_.ledger.accepted = value_count_ + publisher.log().released() - start;
}

DestinationStats LossyDestination::stats() const {
  DestinationStats stats = Destination::stats();
  stats.ledger.pending += publisher_.log().released() - next_ + values_.size();
  return stats;
}

// A batch that expired while it was held is among its numbers too, and is found missing.
void LossyDestination::accept(std::uint64_t /*count*/) {
  counts_.ledger.accepted = value_count_ + publisher_.log().released() - start_;
  wake();
}

void LossyDestination::dispatch() {
  if (members_.empty()) return;
  while (room_of(*members_[0], false) > 0 && send_next()) {
  }
  const Log::Entry* oldest = publisher_.log().find(next_);
  skip_to(oldest != nullptr ? oldest->first : publisher_.log().released());
}

void LossyDestination::skip_to(std::uint64_t sequence) {
  if (sequence <= next_) return;
  counts_.ledger.dropped += sequence - next_;
  untold_drops_ += sequence - next_;
  next_ = sequence;
}

bool LossyDestination::send_next() {
  SendFlow& member = *members_[0];
  if (!values_.empty()) {
    const std::uint64_t sequence = values_.back()->first;
    const Log::Entry value{std::move(values_.back()), sequence, sequence + 1};
    values_.pop_back();
    const Parcel parcel = fitting_part(member, value, {sequence, 1});
    if (parcel.count() > 0) member.send(value, parcel, {}, publisher_.timers().now());
    counts_.ledger.dropped += 1 - parcel.count();
    untold_drops_ += 1 - parcel.count();
    return true;
  }
  const Log::Entry* entry = publisher_.log().find(next_);
  if (entry == nullptr) return false;
  skip_to(entry->first);
  const bool is_whole = entry->batch->count() == entry->end - entry->first;
  Parcel parcel = is_whole ? fitting_part(member, *entry, {next_, entry->end - next_}) : Parcel{};
  if (parcel.count() == 0) {
    skip_to(is_whole ? next_ + 1 : entry->end);
    return true;
  }
  if (untold_drops_ > 0) member.say_dropped(std::exchange(untold_drops_, 0), false);
  next_ += parcel.count();
  member.send(*entry, std::move(parcel), {}, publisher_.timers().now());
  publisher_.trim_at_end_of_step();
  return true;
}

// Before Stop or Close, which must be last. What the log keeps is bounded, so the lane can take it.
void LossyDestination::send_all() {
  while (!members_.empty() && !members_[0]->is_leaving() && send_next()) {
  }
  skip_to(publisher_.log().released());
  if (untold_drops_ > 0 && !members_.empty()) {
    members_[0]->say_dropped(std::exchange(untold_drops_, 0), false);
  }
}

void LossyDestination::send_stop() {
  send_all();
  for (SendFlow* member : members_) member->send_stop(publisher_.log().end(), publisher_.sources());
}

Status LossyDestination::on_settle(SendFlow& member, const wire::Settle& settle) {
  Ledger& ledger = counts_.ledger;
  Status known = accept_terms(member, settle);
  if (known) known = settle_counts(member, settle.handled(), ledger.handled);
  if (known) known = settle_counts(member, settle.failed(), ledger.dropped);
  if (known) known = settle_counts(member, settle.returned(), ledger.dropped);
  const std::uint64_t expired_before = counts_.expired;
  if (known) known = settle_counts(member, settle.expired(), counts_.expired);
  ledger.dropped += counts_.expired - expired_before;
  if (known) known = member.settle_count(settle.dropped());
  if (known) ledger.dropped += settle.dropped();
  return known;
}

void LossyDestination::remove(SendFlow& member, const Error* /*lost*/) {
  counts_.ledger.dropped += member.in_flight();
  members_.clear();
  publisher_.retire(*this, Errc::closed, true);
}

std::uint64_t LossyDestination::give_up(const Error& /*why*/) {
  send_all();
  for (SendFlow* member : members_) {
    counts_.ledger.dropped += member->in_flight();
    static_cast<void>(member->settle_all());
  }
  return 0;
}

}  // namespace towpath::protocol
