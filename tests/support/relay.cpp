#include "relay.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <system_error>
#include <vector>

namespace towpath::test {
namespace {

sockaddr_in loopback(int port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<std::uint16_t>(port));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

template <typename Name>
int dial(int family, const Name& name) {
  const int socket = ::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (::connect(socket, reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0) return socket;
  ::close(socket);
  return -1;
}

void send_at_once(int socket) {
  const int on = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

}  // namespace

int dial_locally(const std::string& address) {
  if (!address.starts_with("ipc://")) {
    return dial(AF_INET, loopback(std::stoi(address.substr(address.rfind(':') + 1))));
  }
  sockaddr_un path{};
  path.sun_family = AF_UNIX;
  address.copy(path.sun_path, sizeof path.sun_path - 1, address.find("//") + 2);
  return dial(AF_UNIX, path);
}

Relay::Relay(std::string target)
    : target_{std::move(target)},
      listener_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)} {
  sockaddr_in own = loopback(0);
  socklen_t size = sizeof own;
  auto* const name = reinterpret_cast<sockaddr*>(&own);
  if (::bind(listener_, name, size) != 0 || ::listen(listener_, SOMAXCONN) != 0 ||
      ::getsockname(listener_, name, &size) != 0) {
    throw std::system_error{errno, std::generic_category(), "the relay cannot listen"};
  }
  address_ = "tcp://127.0.0.1:" + std::to_string(ntohs(own.sin_port));
  thread_ = std::jthread{[this](const std::stop_token& stop) { run(stop); }};
}

Relay::~Relay() {
  thread_ = {};
  reset_all();
  ::close(listener_);
}

void Relay::reset_after(std::size_t bytes) {
  const std::lock_guard lock{mutex_};
  until_reset_.push_back(bytes);
}

void Relay::trickle(std::size_t bytes) {
  const std::lock_guard lock{mutex_};
  rate_ = bytes;
}

std::size_t Relay::resets() const {
  const std::lock_guard lock{mutex_};
  return resets_;
}

std::size_t Relay::bytes_passed() const {
  const std::lock_guard lock{mutex_};
  return passed_;
}

void Relay::run(const std::stop_token& stop) {
  using Clock = std::chrono::steady_clock;
  while (!stop.stop_requested()) {
    const Clock::time_point before = Clock::now();
    await_traffic();
    admit();
    // By the clock, so that a busy machine does not slow a trickle further.
    const auto elapsed = (Clock::now() - before) / std::chrono::milliseconds{1};
    const std::lock_guard lock{mutex_};
    const std::size_t most = rate_ == unlimited ? rate_ : rate_ * static_cast<std::size_t>(elapsed);
    connections_.remove_if([&](Connection& connection) {
      if (pump(connection[0], most) && pump(connection[1], most)) return false;
      for (const Pipe& pipe : connection) ::close(pipe.from);
      return true;
    });
    if (!until_reset_.empty() && until_reset_.front() == 0) {
      until_reset_.pop_front();
      reset_all();
      ++resets_;
    }
  }
}

// Never for more than a millisecond, which both paces a trickle and notices new orders.
void Relay::await_traffic() {
  std::vector<pollfd> wanted;
  if (const std::lock_guard lock{mutex_}; rate_ == unlimited) {
    wanted.push_back({listener_, POLLIN, 0});
    for (const Connection& connection : connections_) {
      for (const Pipe& pipe : connection) {
        wanted.push_back(pipe.pending.empty() ? pollfd{pipe.from, POLLIN, 0}
                                              : pollfd{pipe.to, POLLOUT, 0});
      }
    }
  }
  ::poll(wanted.data(), wanted.size(), 1);
}

void Relay::admit() {
  const int near = ::accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
  if (near < 0) return;
  const int far = dial_locally(target_);
  if (far < 0) {
    ::close(near);
    return;
  }
  send_at_once(near);
  send_at_once(far);
  connections_.push_back({Pipe{near, far}, Pipe{far, near}});
}

bool Relay::pump(Pipe& pipe, std::size_t most) {
  const std::size_t allowed = std::min(most, until_reset_.empty() ? unlimited : until_reset_[0]);
  if (allowed == 0) return true;
  if (pipe.pending.empty()) {
    std::array<char, 262'144> buffer;
    const ssize_t count = ::recv(pipe.from, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count <= 0) return count < 0 && errno == EAGAIN;
    pipe.pending.assign(buffer.data(), static_cast<std::size_t>(count));
  }
  const ssize_t count = ::send(pipe.to, pipe.pending.data(), std::min(allowed, pipe.pending.size()),
                               MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0) return errno == EAGAIN;
  const auto sent = static_cast<std::size_t>(count);
  pipe.pending.erase(0, sent);
  passed_ += sent;
  if (!until_reset_.empty()) until_reset_[0] -= sent;
  return true;
}

void Relay::reset_all() {
  const linger abruptly{.l_onoff = 1, .l_linger = 0};
  for (const Connection& connection : connections_) {
    for (const Pipe& pipe : connection) {
      ::setsockopt(pipe.from, SOL_SOCKET, SO_LINGER, &abruptly, sizeof abruptly);
      ::close(pipe.from);
    }
  }
  connections_.clear();
}

}  // namespace towpath::test
