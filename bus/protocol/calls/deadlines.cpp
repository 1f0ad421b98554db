#include "protocol/calls/deadlines.hpp"

namespace towpath::protocol {

void Deadlines::set(Timed& entry, Time due) {
  remove(entry);
  if (due == Time::max()) return;
  entry.place_ = unsorted_.size();
  entry.is_in_heap_ = false;
  unsorted_.push_back({due, &entry});
  timer_.at(due);
}

void Deadlines::remove(Timed& entry) noexcept {
  const std::size_t place = std::exchange(entry.place_, Timed::nowhere);
  if (place == Timed::nowhere) return;
  std::vector<Slot>& slots = entry.is_in_heap_ ? heap_ : unsorted_;
  const Slot last = slots.back();
  slots.pop_back();
  if (place == slots.size()) return;
  if (entry.is_in_heap_) return settle(place, last);
  slots[place] = last;
  last.entry->place_ = place;
}

void Deadlines::settle(std::size_t place, Slot slot) noexcept {
  const auto fill_from = [&](std::size_t other) {
    heap_[place] = heap_[other];
    heap_[place].entry->place_ = place;
    place = other;
  };
  while (place > 0 && slot.due < heap_[(place - 1) / 2].due) fill_from((place - 1) / 2);
  for (std::size_t child = 2 * place + 1; child < heap_.size(); child = 2 * place + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1].due < heap_[child].due) ++child;
    if (slot.due <= heap_[child].due) break;
    fill_from(child);
  }
  heap_[place] = slot;
  slot.entry->place_ = place;
}

void Deadlines::run() {
  for (const Slot slot : unsorted_) {
    slot.entry->is_in_heap_ = true;
    heap_.emplace_back();
    settle(heap_.size() - 1, slot);
  }
  unsorted_.clear();
  while (!heap_.empty() && heap_.front().due <= timers_.now()) {
    Timed& entry = *heap_.front().entry;
    remove(entry);
    on_due_(entry);
  }
  if (!heap_.empty()) timer_.at(heap_.front().due);
}

}  // namespace towpath::protocol
