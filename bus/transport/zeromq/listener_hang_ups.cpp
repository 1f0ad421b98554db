// How a listener gets rid of connections. connections.hpp says why a duplicate makes that safe.
#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>

#include "transport/zeromq/listener.hpp"

namespace towpath::transport {
namespace {

constexpr Duration sweep_period = std::chrono::seconds{1};
/// A little more than the handshake may take.
constexpr std::size_t most_silent_sweeps = 7;
/// A sweep this late means that the process stood still. A dialler waits longer than both together.
constexpr Duration listener_standstill = std::chrono::seconds{2};
/// Ample for libzmq to work through the connections that came meanwhile.
constexpr Duration catching_up_time = std::chrono::seconds{3};

}  // namespace

void Listener::condemn(Connection& connection, std::string id) {
  if (connection.descriptor < 0 || !connection.links.empty()) return;
  connection.unwanted_id = std::move(id);
  connection.hang_up_at = Clock::now() + parting_time;
  if (connection.hang_up_at >= next_tending_) return;
  next_tending_ = connection.hang_up_at;
  call();
}

void Listener::tend(Time now) {
  if (now >= next_sweep_) sweep(now);
  next_tending_ = next_sweep_;
  std::vector<int> due;
  for (const auto& [descriptor, connection] : open_) {
    if (connection.hang_up_at <= now) {
      due.push_back(descriptor);
    } else {
      next_tending_ = std::min(next_tending_, connection.hang_up_at);
    }
  }
  for (const int descriptor : due) hang_up(descriptor, now);
}

void Listener::sweep(Time now) {
  if (now - next_sweep_ > listener_standstill) excused_until_ = now + catching_up_time;
  next_sweep_ = now + sweep_period;
  // A link whose connection is not known may be on any that seems silent.
  if (const auto unknown = open_.find(-1); unknown != open_.end()) {
    if (!unknown->second.links.empty()) return;
  }
  for (auto& [descriptor, connection] : open_) {
    if (descriptor < 0 || connection.is_explained) continue;
    if (++connection.silent_sweeps == most_silent_sweeps) connection.hang_up_at = now;
  }
}

// If the monitor is behind, the next sweep tries again.
void Listener::hang_up(int descriptor, Time now) {
  const auto is_still_due = [&] {
    is_monitor_behind_ = !read_monitor();
    const auto found = open_.find(descriptor);
    return !is_monitor_behind_ && found != open_.end() && found->second.hang_up_at <= now;
  };
  if (!is_still_due() || ::dup3(descriptor, spare_.get(), O_CLOEXEC) < 0) return;
  if (is_still_due()) {
    ::shutdown(spare_.get(), SHUT_RDWR);
    open_.at(descriptor).hang_up_at = Time::max();
  }
  ::dup3(socket_.descriptor(), spare_.get(), O_CLOEXEC);
}

}  // namespace towpath::transport
