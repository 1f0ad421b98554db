#include "transport/loop/poller.hpp"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <towpath/core/error.hpp>

namespace towpath::transport {
namespace {

Descriptor made(int descriptor, const char* what) {
  if (descriptor >= 0) return Descriptor{descriptor};
  const std::string why = errno_text(errno);
  throw Exception{Errc::io_error, std::string{"cannot make "} + what + ": " + why};
}

int milliseconds_until(Time deadline) {
  if (deadline == Time::max()) return -1;
  if (deadline == Time::min()) return 0;
  const Duration left = std::clamp<Duration>(deadline - Clock::now(), {}, std::chrono::hours{1});
  return static_cast<int>(std::chrono::floor<std::chrono::milliseconds>(left).count());
}

}  // namespace

Poller::Poller() : epoll_{made(::epoll_create1(EPOLL_CLOEXEC), "an epoll set")} {}

void Poller::add(int descriptor, std::uint64_t token, Trigger trigger) {
  epoll_event event{};
  event.events = EPOLLIN;
  if (trigger == Trigger::edge) event.events |= EPOLLET;
  if (trigger == Trigger::first_waiter) event.events |= EPOLLEXCLUSIVE;
  event.data.u64 = token;
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
    throw Exception{Errc::io_error, "cannot watch a socket: " + errno_text(errno)};
  }
}

void Poller::remove(int descriptor) noexcept {
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

// It must leave nothing behind, since no other poller hears of a `first_waiter` that woke this one.
void Poller::wait(Time deadline, std::vector<std::uint64_t>& tokens) {
  tokens.clear();
  for (int timeout = milliseconds_until(deadline);; timeout = 0) {
    const int room = static_cast<int>(events_.size());
    const int count = ::epoll_wait(epoll_.get(), events_.data(), room, timeout);
    // Before Linux 6, a wait that runs out can miss the event that woke it.
    if ((count < 0 && errno == EINTR) || (count == 0 && timeout > 0)) continue;
    for (int index = 0; index < count; ++index) {
      tokens.push_back(std::uint64_t{events_[static_cast<std::size_t>(index)].data.u64});
    }
    if (count < room) return;
    events_.resize(2 * events_.size());
  }
}

Alarm::Alarm() : timer_{made(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "a timer")} {}

void Alarm::set(Time time) noexcept {
  // Each batch sets a timer and cancels it, and a system call for each would cost more than one
  // early ring. So the alarm is put back only when it is about to ring.
  constexpr Duration about_to_ring = std::chrono::microseconds{150};
  if (time == time_ || (time > time_ && time_ > Clock::now() + about_to_ring)) return;
  time_ = time;
  itimerspec setting{};  // zero is never
  if (time != Time::max()) {
    const Duration since = std::max(time.time_since_epoch(), Duration{1});
    const auto seconds = std::chrono::floor<std::chrono::seconds>(since);
    setting.it_value = {seconds.count(), std::chrono::nanoseconds{since - seconds}.count()};
  }
  ::timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

Flag::Flag() : event_{made(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "an eventfd")} {}

void Flag::raise() const noexcept { ::eventfd_write(event_.get(), 1); }

}  // namespace towpath::transport
