#include "protocol/topics/backlog.hpp"

#include <algorithm>
#include <towpath/codecs/detail/checksum.hpp>

#include "protocol/header_block.hpp"

namespace towpath::protocol {
namespace {

/// Parking costs memory that the budget does not see. Past this, a busy key blocks the queue.
constexpr std::size_t most_parked = 65536;

}  // namespace

void Backlog::put(Parcel parcel) {
  count_ += parcel.count();
  bytes_ += share_of_batch(parcel);
  if (queue_.empty() || queue_.back().first() < parcel.first()) {
    queue_.push_back(std::move(parcel));
  } else {
    const auto place = std::ranges::upper_bound(queue_, parcel.first(), {}, &Parcel::first);
    queue_.insert(place, std::move(parcel));
  }
}

std::optional<Parcel> Backlog::take(MemberId member, std::size_t most, bool member_holds_nothing) {
  const auto may_have = [&](const Parcel& parcel) {
    return !parcel.is_suspect() || member_holds_nothing;
  };
  for (;;) {
    // Always the oldest: so whatever of its key came before it has been parked or sent.
    const std::optional<Ready> ready = oldest_ready(member);
    if (ready && (queue_.empty() || std::get<1>(*ready) < queue_.front().first())) {
      if (!may_have(first_parked(std::get<2>(*ready))->second)) return std::nullopt;
      return unpark(*ready, member);
    }
    if (queue_.empty() || !may_have(queue_.front())) return std::nullopt;

    const Parcel& front = queue_.front();
    const std::optional<KeyHash> hash = key_of(front);
    if (!hash) {
      const bool singly = front.is_suspect() || (follows_keys_ && front.batch->has_keys);
      return removed(take_queued(singly ? 1 : most));
    }
    Key& key = keys_[*hash];
    if ((key.owner == anyone || key.owner == member) && first_parked(*hash) == parked_.end()) {
      key = {member, key.in_flight + 1};
      return removed(take_queued(1));
    }
    const bool is_oldest_of_key =
        first_parked(*hash) != parked_.end() && front.first() < first_parked(*hash)->first.second;
    if (parked_.size() >= most_parked && !is_oldest_of_key) return std::nullopt;
    update(*hash, [&](Key& /*key*/) {
      Parcel parcel = take_queued(1);
      const std::uint64_t sequence = parcel.first();
      parked_.emplace(std::pair{*hash, sequence}, std::move(parcel));
    });
  }
}

void Backlog::release(const Slice& slice) {
  // Messages that may have keys are taken singly.
  if (const std::optional<KeyHash> hash = key_of(slice)) {
    update(*hash, [](Key& key) { --key.in_flight; });
  }
}

void Backlog::loosen(MemberId member) {
  auto next = ready_.lower_bound({member, 0, 0});
  while (next != ready_.end() && std::get<0>(*next) == member) {
    const KeyHash hash = std::get<2>(*next++);
    if (keys_[hash].in_flight == 0) update(hash, [](Key& key) { key.owner = anyone; });
  }
}

std::optional<Parcel> Backlog::pop() {
  if (!ready_.empty()) return unpark(Ready{*ready_.begin()}, anyone);
  if (queue_.empty()) return std::nullopt;
  return removed(take_queued(queue_.front().count()));
}

std::optional<Backlog::KeyHash> Backlog::key_of(const Slice& slice) const {
  if (!follows_keys_ || !slice.batch->has_keys) return std::nullopt;
  const auto key = find_header(slice.batch->header_block(slice.begin), HeaderKind::key);
  if (!key) return std::nullopt;
  return detail::xxh3(as_bytes(*key));  // a collision only ties two keys to one member
}

std::optional<Backlog::Ready> Backlog::oldest_ready(MemberId member) const {
  std::optional<Ready> oldest;
  for (const MemberId owner : {member, anyone}) {
    const auto ready = ready_.lower_bound({owner, 0, 0});
    if (ready == ready_.end() || std::get<0>(*ready) != owner) continue;
    if (!oldest || std::get<1>(*ready) < std::get<1>(*oldest)) oldest = *ready;
  }
  return oldest;
}

Backlog::Parked::iterator Backlog::first_parked(KeyHash hash) {
  const auto first = parked_.lower_bound({hash, 0});
  return first != parked_.end() && first->first.first == hash ? first : parked_.end();
}

template <typename Change>
void Backlog::update(KeyHash hash, Change change) {
  Key& key = keys_[hash];
  if (const auto first = first_parked(hash); first != parked_.end()) {
    ready_.erase({key.owner, first->first.second, hash});
  }
  change(key);
  if (const auto first = first_parked(hash); first != parked_.end()) {
    // The owner keeps the key, so that what it is sent stays in the publisher's order.
    ready_.insert({key.owner, first->first.second, hash});
  } else if (key.in_flight == 0) {
    keys_.erase(hash);
  }
}

Parcel Backlog::take_queued(std::size_t most) {
  Parcel parcel = split_front(queue_.front(), most);
  if (queue_.front().count() == 0) queue_.pop_front();
  return parcel;
}

Parcel Backlog::unpark(const Ready& ready, MemberId member) {
  Parcel parcel;
  const KeyHash hash = std::get<2>(ready);
  update(hash, [&](Key& key) {
    parcel = std::move(parked_.extract(first_parked(hash)).mapped());
    if (member != anyone) key = {member, key.in_flight + 1};
  });
  return removed(std::move(parcel));
}

Parcel Backlog::removed(Parcel parcel) noexcept {
  count_ -= parcel.count();
  bytes_ -= share_of_batch(parcel);
  return parcel;
}

}  // namespace towpath::protocol
