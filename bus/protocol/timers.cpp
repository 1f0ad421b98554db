#include "protocol/timers.hpp"

namespace towpath::protocol {

Time Timers::next() const noexcept { return queue_.empty() ? Time::max() : queue_.begin()->first; }

void Timers::run() {
  while (next() <= now_) {
    Timer& timer = *queue_.begin()->second;
    timer.cancel();
    timer.action_();  // may destroy the timer
  }
}

void Timer::at(Time time) {
  if (time == Time::max() || (is_set_ && place_->first <= time)) return;
  cancel();
  if (spare_) {
    spare_.key() = time;
    place_ = timers_->queue_.insert(std::move(spare_));
  } else {
    place_ = timers_->queue_.emplace(time, this);
  }
  is_set_ = true;
}

void Timer::cancel() noexcept {
  if (std::exchange(is_set_, false)) spare_ = timers_->queue_.extract(place_);
}

}  // namespace towpath::protocol
