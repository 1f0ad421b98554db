#include "transport/loop/doorbell.hpp"

namespace towpath::transport {

void Doorbell::ring(EndpointId endpoint) {
  {
    const std::lock_guard lock{mutex_};
    if (rung_.empty() || rung_.back() != endpoint) rung_.push_back(endpoint);
  }
  rouse(is_rung);
}

void Doorbell::wake() noexcept { rouse(is_woken); }

bool Doorbell::fall_asleep() {
  unsigned idle = 0;
  return state_.compare_exchange_strong(idle, is_asleep);
}

bool Doorbell::get_up(std::vector<EndpointId>& rung) {
  rung.clear();
  const unsigned state = state_.exchange(0);
  if ((state & is_rung) != 0) {
    const std::lock_guard lock{mutex_};
    rung.swap(rung_);
  }
  return (state & is_woken) != 0;
}

void Doorbell::rouse(unsigned why) noexcept {
  if (state_.fetch_or(why) == is_asleep) flag_.raise();  // only the first needs to
}

}  // namespace towpath::transport
