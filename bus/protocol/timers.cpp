#include "protocol/timers.hpp"

namespace towpath::protocol {

// An action may destroy its timer or follow-up.
void Timers::run() {
  for (;;) {
    if (detail::TimerQueue::Entry* const due = queue_.take_due(now_)) {
      static_cast<Timer*>(due)->action_();
    } else if (Followup* const followup = first_) {
      followup->cancel();
      followup->action_();
    } else {
      return;
    }
  }
}

void Timer::at(Time time) {
  if (time == Time::max() || (is_set() && due_ <= time)) return;
  cancel();
  due_ = time;
  timers_->queue_.add(*this, time);
}

void Followup::request() noexcept {
  if (std::exchange(is_requested_, true)) return;
  previous_ = std::exchange(timers_->last_, this);
  next_ = nullptr;
  (previous_ != nullptr ? previous_->next_ : timers_->first_) = this;
}

void Followup::cancel() noexcept {
  if (!std::exchange(is_requested_, false)) return;
  (previous_ != nullptr ? previous_->next_ : timers_->first_) = next_;
  (next_ != nullptr ? next_->previous_ : timers_->last_) = previous_;
}

}  // namespace towpath::protocol
