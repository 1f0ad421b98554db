#include "transport/zeromq/connections.hpp"

#include <fcntl.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <thread>

namespace towpath::transport {
namespace {

constexpr std::size_t most_repeats_read = 256;

/// `queue` is `SIOCINQ` or `SIOCOUTQ`.
std::size_t bytes_queued(const Descriptor& connection, unsigned long queue) {
  int bytes = 0;
  return ::ioctl(connection.get(), queue, &bytes) == 0 ? static_cast<std::size_t>(bytes) : 0;
}

bool was_reset(const Descriptor& connection) {
  int error = 0;
  socklen_t size = sizeof error;
  return ::getsockopt(connection.get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 && error != 0;
}

}  // namespace

std::uint64_t bytes_received_on(int descriptor) noexcept {
  tcp_info info{};
  socklen_t size = sizeof info;
  const bool is_tcp = ::getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) == 0;
  return is_tcp ? info.tcpi_bytes_received : 0;
}

void Connections::update() {
  std::vector<int> unproven;
  std::size_t repeats = 0;
  is_behind_ = false;
  for (;;) {
    while (const std::optional<MonitorEvent> event = monitor_.next()) {
      // A listener out of descriptors repeats itself as fast as it can be read.
      if (event->kind == ZMQ_EVENT_ACCEPT_FAILED && has_events() &&
          events_.back().kind == event->kind) {
        if (++repeats < most_repeats_read) continue;
        is_behind_ = true;
        for (const int number : unproven) fresh_.push_back(number);
        return;
      }
      if (event->kind == ZMQ_EVENT_DISCONNECTED) std::erase(unproven, event->value);
      note(*event);
    }
    for (const int number : unproven) open_.at(number).is_proven = true;
    if (fresh_.empty()) return;
    unproven = std::exchange(fresh_, {});
    for (const int number : unproven) {
      open_.at(number).duplicate = Descriptor{::fcntl(number, F_DUPFD_CLOEXEC, 0)};
    }
  }
}

void Connections::note(const MonitorEvent& event) {
  events_.push_back(event);
  if (event.kind == ZMQ_EVENT_ACCEPTED || event.kind == ZMQ_EVENT_CONNECTED) {
    open_[event.value] = {};
    if (keeps_duplicates_) fresh_.push_back(event.value);
  } else if (event.kind == ZMQ_EVENT_DISCONNECTED) {
    std::erase(fresh_, event.value);
    if (const auto ended = open_.extract(event.value); ended && ended.mapped().is_proven) {
      unread_bytes_ += bytes_queued(ended.mapped().duplicate, SIOCINQ);
    }
  }
}

std::optional<MonitorEvent> Connections::next_event() {
  if (events_.empty()) return std::nullopt;
  const MonitorEvent event = events_.front();
  events_.pop_front();
  return event;
}

std::vector<Descriptor> Connections::take_duplicates() {
  update();
  std::vector<Descriptor> duplicates;
  for (auto& [number, open] : open_) {
    if (open.is_proven && open.duplicate) duplicates.push_back(std::move(open.duplicate));
  }
  return duplicates;
}

bool await_readers(const std::vector<Descriptor>& connections, Time deadline) {
  // The kernel has no signal for an empty queue.
  Duration pause = std::chrono::microseconds{100};
  bool has_read_all = true;
  for (const Descriptor& connection : connections) {
    while (bytes_queued(connection, SIOCOUTQ) > 0) {
      if (Clock::now() >= deadline) return false;
      std::this_thread::sleep_for(pause);
      pause = std::min<Duration>(2 * pause, std::chrono::milliseconds{10});
    }
    has_read_all = has_read_all && !was_reset(connection);
  }
  return has_read_all;
}

}  // namespace towpath::transport
