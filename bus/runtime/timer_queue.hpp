#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <towpath/core/wait.hpp>
#include <utility>
#include <vector>

namespace towpath::detail {

/// Entries in the order of their times, and then of their adding. It has no clock and no lock, owns
/// no entry, and allocates only to grow.
class TimerQueue {
 public:
  /// The base of whatever is queued. It must not move or die meanwhile.
  class Entry {
   public:
    [[nodiscard]] bool is_queued() const noexcept { return place_ != nowhere; }

   private:
    friend class TimerQueue;
    static constexpr std::size_t nowhere = std::numeric_limits<std::size_t>::max();
    std::size_t place_ = nowhere;
    bool is_in_heap_ = false;
  };

  void add(Entry& entry, Time due) { push({due, ++added_, &entry}); }
  /// For an entry that will probably be removed before its time: it is left unsorted until then.
  void add_unsorted(Entry& entry, Time due) {
    entry.place_ = unsorted_.size();
    entry.is_in_heap_ = false;
    unsorted_.push_back({due, ++added_, &entry});
    first_unsorted_ = std::min(first_unsorted_, due);
  }
  /// Harmless if it is not queued.
  void remove(Entry& entry) noexcept {
    const std::size_t place = std::exchange(entry.place_, Entry::nowhere);
    if (place == Entry::nowhere) return;
    std::vector<Slot>& slots = entry.is_in_heap_ ? heap_ : unsorted_;
    const Slot last = slots.back();
    slots.pop_back();
    if (place == slots.size()) return;
    if (entry.is_in_heap_) return sift(place, last);
    slots[place] = last;
    last.entry->place_ = place;
  }

  /// No entry is due before this; `Time::max()` for never. Exact without `add_unsorted`.
  [[nodiscard]] Time next() const noexcept {
    return heap_.empty() ? first_unsorted_ : std::min(first_unsorted_, heap_.front().due);
  }
  /// Removes the first entry if it is due by `now`, and otherwise gives null.
  [[nodiscard]] Entry* take_due(Time now) {
    if (first_unsorted_ <= now) {
      for (const Slot slot : unsorted_) push(slot);
      unsorted_.clear();
      first_unsorted_ = Time::max();
    }
    if (heap_.empty() || heap_.front().due > now) return nullptr;
    Entry* const entry = heap_.front().entry;
    remove(*entry);
    return entry;
  }

 private:
  struct Slot {
    Time due;
    std::uint64_t number = 0;
    Entry* entry = nullptr;

    [[nodiscard]] bool precedes(const Slot& other) const noexcept {
      return due != other.due ? due < other.due : number < other.number;
    }
  };

  void push(Slot slot) {
    heap_.emplace_back();
    slot.entry->is_in_heap_ = true;
    sift(heap_.size() - 1, slot);
  }
  /// Puts `slot` where it belongs in the heap, starting from the vacant `place`.
  void sift(std::size_t place, Slot slot) noexcept {
    const auto fill_from = [&](std::size_t other) {
      heap_[place] = heap_[other];
      heap_[place].entry->place_ = place;
      place = other;
    };
    while (place > 0 && slot.precedes(heap_[(place - 1) / 2])) fill_from((place - 1) / 2);
    for (std::size_t child = 2 * place + 1; child < heap_.size(); child = 2 * place + 1) {
      if (child + 1 < heap_.size() && heap_[child + 1].precedes(heap_[child])) ++child;
      if (slot.precedes(heap_[child])) break;
      fill_from(child);
    }
    heap_[place] = slot;
    slot.entry->place_ = place;
  }

  std::vector<Slot> heap_;
  std::vector<Slot> unsorted_;
  Time first_unsorted_ = Time::max();
  std::uint64_t added_ = 0;
};

}  // namespace towpath::detail
