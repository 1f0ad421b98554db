#include "transport/poller.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <towpath/core/error.hpp>

namespace towpath::transport {

Poller::Poller() : epoll_{::epoll_create1(EPOLL_CLOEXEC)} {
  if (!epoll_) throw Exception{Errc::io_error, "cannot make an epoll set: " + errno_text(errno)};
}

void Poller::add(int descriptor, std::uint64_t token, Trigger trigger) {
  epoll_event event{};
  event.events = trigger == Trigger::edge ? EPOLLIN | EPOLLET : EPOLLIN;
  event.data.u64 = token;
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
    throw Exception{Errc::io_error, "cannot watch a socket: " + errno_text(errno)};
  }
}

void Poller::remove(int descriptor) noexcept {
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

void Poller::wait(Time deadline, std::vector<std::uint64_t>& tokens) {
  using std::chrono::milliseconds;
  tokens.clear();
  int timeout = -1;
  if (deadline != Time::max()) {
    const Time now = Clock::now();
    const Duration left =
        deadline > now ? std::min<Duration>(deadline - now, std::chrono::hours{1}) : Duration{};
    timeout = static_cast<int>(std::chrono::floor<milliseconds>(left).count());
    // epoll counts in milliseconds, and its finer call needs Linux 5.11.
    if (timeout == 0 && left > Duration{}) {
      pollfd set{epoll_.get(), POLLIN, 0};
      const timespec span{0, std::chrono::nanoseconds{left}.count()};
      if (::ppoll(&set, 1, &span, nullptr) <= 0) return;
    }
  }
  std::array<epoll_event, 64> events;
  const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), timeout);
  for (int index = 0; index < count; ++index) {
    const std::uint64_t token = events[static_cast<std::size_t>(index)].data.u64;
    tokens.push_back(token);
  }
}

}  // namespace towpath::transport
