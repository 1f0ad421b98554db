#include "protocol/topics/log.hpp"

#include <algorithm>

namespace towpath::protocol {
namespace {

/// What destinations spend on a message whose neighbours are settled: an entry in their books.
constexpr std::size_t straggler_bytes = 128;

/// About what the entry would cost with only the messages that are due.
std::size_t compacted_cost(const Log::Entry& entry) {
  const std::size_t each = entry.batch->records.size() / entry.batch->count();
  return batch_overhead + entry.due * (each + straggler_bytes);
}

}  // namespace

Slice Log::Entry::slice(const Parcel& parcel) const {
  if (!parcel.has_gaps()) {
    const std::uint32_t begin = index_of(parcel.front());
    return {batch, begin, begin + parcel.count()};
  }
  return {copy_records(*batch, indexes(parcel)), 0, parcel.count()};
}

std::vector<std::uint32_t> Log::Entry::indexes(const Parcel& parcel) const {
  std::vector<std::uint32_t> found(parcel.count());
  std::uint32_t* next = found.data();
  if (batch->sequences.empty()) {
    parcel.for_each([&, start = first](std::uint64_t sequence) {
      *next++ = static_cast<std::uint32_t>(sequence - start);
    });
  } else {
    parcel.for_each([&](std::uint64_t sequence) { *next++ = index_of(sequence); });
  }
  return found;
}

Log::Entry& Log::emplace(Entries& entries, std::shared_ptr<const Batch> batch, std::size_t cost) {
  const std::uint64_t first = batch->first;
  const std::uint64_t end = first + batch->count();
  Entry& entry =
      entries.emplace_hint(entries.end(), end, Entry{std::move(batch), first, end, cost})->second;
  entry.has_unkeyed = entry.batch->keys.empty() || std::ranges::count(entry.batch->keys, 0) > 0;
  entry.log = this;
  return entry;
}

void Log::append(Sealed sealed) {
  Entry& entry = emplace(owed_, std::move(sealed.batch), sealed.cost);
  end_ = entry.end;
  held_ += entry.batch->count();
  owed_bytes_ += entry.cost;
  ++unsettled_;
  check_expiry(entry, Time::min());
}

void Log::start_as_cache(std::uint64_t released, std::uint64_t end) noexcept {
  is_cache_ = true;
  released_ = released;
  whole_from_ = end_ = end;
}

void Log::cache(Sealed sealed) {
  end_ = emplace(spare_, std::move(sealed.batch), sealed.cost).end;
  spare_bytes_ += sealed.cost;
}

Log::Entry& Log::insert(std::shared_ptr<const Batch> run) {
  is_private_ = true;
  const std::size_t cost = held_bytes(*run);
  Entry& entry = emplace(owed_, std::move(run), cost);
  released_ = end_ = std::max(end_, entry.end);
  owed_bytes_ += cost;
  owe(entry, entry.batch->count());
  return entry;
}

void Log::restore(Entry& entry, const Batch& run) {
  if (entry.batch->sequences.empty()) return;
  entry.batch = merge_records(*entry.batch, run);
  entry.has_unkeyed = entry.batch->keys.empty() || std::ranges::count(entry.batch->keys, 0) > 0;
  entry.cost += run.records.size();
  owed_bytes_ += run.records.size();
}

Log::Entry* Log::first_held() noexcept {
  return held_ > 0 ? &owed_.upper_bound(released_)->second : nullptr;
}

void Log::release(Entry& entry, std::size_t destinations) {
  released_ = entry.end;
  held_ -= entry.batch->count();
  entry.due = destinations * entry.batch->count();
  check_expiry(entry, Time::min());
  settle(entry, 0);
}

void Log::discard(Entry& entry) {
  held_ -= entry.batch->count();
  owed_bytes_ -= entry.cost;
  --unsettled_;
  forget_expiry(entry);
  owed_.erase(std::uint64_t{entry.end});
}

void Log::owe(Entry& entry, std::uint64_t count) {
  if (count == 0) return;
  if (auto node = spare_.extract(entry.end)) {
    spare_bytes_ -= entry.cost;
    owed_bytes_ += entry.cost;
    owed_.insert(std::move(node));
  }
  if (entry.due == 0) ++unsettled_;
  entry.due += count;
  check_expiry(entry, Time::min());
}

void Log::settle(Entry& entry, std::uint64_t count) {
  entry.due -= count;
  if (entry.due > 0) return;
  --unsettled_;
  if (!pin_ || entry.first < *pin_) make_spare(entry);
}

void Log::make_spare(Entry& entry) {
  forget_expiry(entry);
  owed_bytes_ -= entry.cost;
  auto node = owed_.extract(entry.end);
  if (is_private_ || !entry.batch->sequences.empty()) return;  // nobody else could use it
  spare_bytes_ += entry.cost;
  spare_.insert(spare_.end(), std::move(node));
}

void Log::pin() noexcept {
  if (!pin_) pin_ = released_;
}

void Log::unpin() {
  if (!pin_) return;
  auto next = owed_.upper_bound(*std::exchange(pin_, std::nullopt));
  while (next != owed_.end() && next->first <= released_) {
    if (Entry& entry = (next++)->second; entry.due == 0) make_spare(entry);
  }
}

void Log::trim(std::size_t budget, bool keeps_history, std::uint64_t wanted_from) {
  while (!spare_.empty()) {
    const Entry& entry = spare_.begin()->second;
    const bool is_wanted = entry.end > wanted_from && (spare_bytes_ <= budget || entry.end == end_);
    const bool is_history =
        keeps_history && entry.first >= whole_from_ && spare_bytes_ + owed_bytes_ <= budget;
    if (is_wanted || is_history) return;
    whole_from_ = std::max(whole_from_, entry.end);
    spare_bytes_ -= entry.cost;
    spare_.erase(spare_.begin());
  }
}

void Log::compact(std::size_t worthwhile,
                  Function<void(const Entry&, std::vector<std::uint64_t>&)> list_owed) {
  std::vector<Entry*> sparse;
  std::size_t gain = 0;
  for (auto& [end, entry] : owed_) {
    if (end > pinned_from()) break;
    if (entry.due >= entry.batch->count() || compacted_cost(entry) > entry.cost / 2) continue;
    sparse.push_back(&entry);
    gain += entry.cost - compacted_cost(entry);
  }
  if (gain < worthwhile) return;

  std::vector<std::uint64_t> owed;
  std::vector<std::uint32_t> indexes;
  for (Entry* entry : sparse) {
    owed.clear();
    list_owed(*entry, owed);
    std::ranges::sort(owed);
    owed.erase(std::ranges::unique(owed).begin(), owed.end());
    indexes.clear();
    for (const std::uint64_t sequence : owed) indexes.push_back(entry->index_of(sequence));
    entry->batch = copy_records(*entry->batch, indexes);

    // A cursor keeps two bytes for each number from the first that it needs to the last.
    const std::size_t cost = entry->batch->records.size() + index_bytes(*entry->batch) +
                             entry->due * straggler_bytes + 2 * (owed.back() - owed.front());
    owed_bytes_ -= entry->cost - std::min(cost, entry->cost);
    entry->cost = std::min(cost, entry->cost);
    whole_from_ = std::max(whole_from_, entry->end);
  }
}

void Log::clear() noexcept {
  owed_.clear();
  spare_.clear();
  expiries_.clear();
  pin_.reset();
  released_ = whole_from_ = end_;
  held_ = unsettled_ = owed_bytes_ = spare_bytes_ = 0;
}

void Log::check_expiry(Entry& entry, Time time) {
  if (!entry.batch->expires() || time >= entry.check_at) return;
  forget_expiry(entry);
  entry.check_at = time;
  expiries_.emplace(time, entry.end);
}

void Log::forget_expiry(Entry& entry) {
  if (entry.check_at == Time::max()) return;
  expiries_.erase({std::exchange(entry.check_at, Time::max()), entry.end});
}

Time Log::next_expiry() const noexcept {
  return expiries_.empty() ? Time::max() : expiries_.begin()->first;
}

Log::Entry* Log::take_expiring(Time now) {
  if (next_expiry() > now) return nullptr;
  Entry& entry = owed_.at(expiries_.begin()->second);
  forget_expiry(entry);
  return &entry;
}

Log::Entry* Log::find(std::uint64_t sequence) noexcept {
  Entry* found = nullptr;
  for (Entries* entries : {&owed_, &spare_}) {
    const auto next = entries->upper_bound(sequence);
    if (next == entries->end() || next->first > released_) continue;
    if (found == nullptr || next->first < found->end) found = &next->second;
  }
  return found;
}

const Log::Entry* Log::oldest() const noexcept {
  return owed_.empty() ? nullptr : &owed_.begin()->second;
}

}  // namespace towpath::protocol
