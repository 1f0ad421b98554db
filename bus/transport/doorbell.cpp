#include "transport/doorbell.hpp"

#include <sys/eventfd.h>

#include <towpath/core/error.hpp>

namespace towpath::transport {

Doorbell::Doorbell() : event_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
  if (!event_) throw Exception{Errc::io_error, "cannot make an eventfd: " + errno_text(errno)};
}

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
  const int event = event_.get();
  lock.unlock();
  ::eventfd_write(event, 1);
}

}  // namespace towpath::transport
