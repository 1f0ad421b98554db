#include "watcher.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <towpath/runtime/thread_pool.hpp>
#include <vector>

#include "../runtime/per_process.hpp"

namespace towpath::detail {

Watcher::Watcher() : changed_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
  if (changed_ < 0) {
    throw Exception{Errc::io_error,
                    "cannot wait for streams: " + std::system_category().message(errno)};
  }
}

Watcher::~Watcher() { ::close(changed_); }

Watcher& Watcher::instance() {
  static constinit PerProcess<Watcher> watcher;
  return watcher.get([] { return Watcher{}; });
}

void Watcher::watch(std::shared_ptr<Strand> strand) {
  {
    const std::lock_guard lock{mutex_};
    strands_.insert(std::move(strand));
    if (std::exchange(is_running_, true)) {
      ::eventfd_write(changed_, 1);
      return;
    }
  }
  post_unbounded(io_pool(), [this] { run(); }).or_throw();
}

void Watcher::forget(const std::shared_ptr<Strand>& strand) {
  const std::lock_guard lock{mutex_};
  // The poll must let go of it too, or its descriptor would stay open.
  if (strands_.erase(strand) != 0) ::eventfd_write(changed_, 1);
}

void Watcher::run() {
  std::vector<std::shared_ptr<Strand>> watched;
  std::vector<pollfd> descriptors;
  for (;; watched.clear(), descriptors.clear()) {
    {
      const std::lock_guard lock{mutex_};
      is_running_ = !strands_.empty();
      if (!is_running_) return;
      watched.assign(strands_.begin(), strands_.end());
    }
    for (const auto& strand : watched) {
      const short event = strand->direction() == Strand::Direction::read ? POLLIN : POLLOUT;
      descriptors.push_back({strand->descriptor(), event, 0});
    }
    descriptors.push_back({changed_, POLLIN, 0});
    if (::poll(descriptors.data(), descriptors.size(), -1) < 0) continue;
    if (eventfd_t count = 0; descriptors.back().revents != 0) ::eventfd_read(changed_, &count);
    for (std::size_t index = 0; index < watched.size(); ++index) {
      if (descriptors[index].revents == 0) continue;
      {
        const std::lock_guard lock{mutex_};
        strands_.erase(watched[index]);
      }
      watched[index]->wake();
    }
  }
}

}  // namespace towpath::detail
