#include "protocol/batcher.hpp"

namespace towpath::protocol {

void HeldBatches::send_all() {
  while (!batchers_.empty()) batchers_.back()->flush();
}

Time Batcher::calm_from() const noexcept {
  return sent_at_.load(std::memory_order_relaxed) +
         static_cast<Duration::rep>(last_count()) * time_to_send_one;
}

void Batcher::hold() {
  hold_.after(is_flooded_ ? hold_in_a_flood : usual_hold);
  if (held_ == nullptr || std::exchange(is_listed_, true)) return;
  held_->batchers_.push_back(this);
  held_->has_any_ = true;
}

void Batcher::flush() {
  cancel();
  send_();
}

void Batcher::on_sent(std::size_t count, bool was_large) noexcept {
  cancel();
  last_count_.store(count, std::memory_order_relaxed);
  is_flooded_ = was_large;
  sent_at_.store(timers_.now(), std::memory_order_relaxed);
}

void Batcher::cancel() noexcept {
  hold_.cancel();
  if (!std::exchange(is_listed_, false)) return;
  std::erase(held_->batchers_, this);
  held_->has_any_ = !held_->batchers_.empty();
}

}  // namespace towpath::protocol
