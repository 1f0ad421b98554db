#include "protocol/calls/deadlines.hpp"

namespace towpath::protocol {

void Deadlines::set(Timed& entry, Time due) {
  remove(entry);
  if (due == Time::max()) return;
  heap_.emplace_back();
  settle(heap_.size() - 1, {due, &entry});
  timer_.at(due);
}

void Deadlines::remove(Timed& entry) noexcept {
  const std::size_t place = std::exchange(entry.place_, Timed::nowhere);
  if (place == Timed::nowhere) return;
  const Slot last = heap_.back();
  heap_.pop_back();
  if (place < heap_.size()) settle(place, last);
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
  while (!heap_.empty() && heap_.front().due <= timers_.now()) {
    Timed& entry = *heap_.front().entry;
    remove(entry);
    on_due_(entry);
  }
  if (!heap_.empty()) timer_.at(heap_.front().due);
}

}  // namespace towpath::protocol
