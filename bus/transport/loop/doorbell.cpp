#include "transport/loop/doorbell.hpp"

namespace towpath::transport {

void Doorbell::ring(EndpointId endpoint) {
  std::unique_lock lock{mutex_};
  if (rung_.empty() || rung_.back() != endpoint) rung_.push_back(endpoint);
  rouse(std::move(lock));
}

void Doorbell::wake() noexcept {
  std::unique_lock lock{mutex_};
  is_woken_ = true;
  rouse(std::move(lock));
}

bool Doorbell::fall_asleep() {
  const std::lock_guard lock{mutex_};
  is_asleep_ = !is_woken_ && rung_.empty();
  return is_asleep_;
}

bool Doorbell::get_up(std::vector<EndpointId>& rung) {
  rung.clear();
  const std::lock_guard lock{mutex_};
  is_asleep_ = false;
  rung.swap(rung_);
  return std::exchange(is_woken_, false);
}

void Doorbell::rouse(std::unique_lock<std::mutex> lock) noexcept {
  if (!std::exchange(is_asleep_, false)) return;
  lock.unlock();
  flag_.raise();
}

}  // namespace towpath::transport
