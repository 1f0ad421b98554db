#include "transport/resources.hpp"

#include <linux/close_range.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <csignal>
#include <future>
#include <towpath/runtime/future.hpp>
#include <vector>

#include "runtime/thread.hpp"
#include "transport/loop/descriptor.hpp"

namespace towpath::transport {
namespace {

/// Returns 0 or an `errno` value.
int try_descriptors(std::size_t count) {
  std::vector<Descriptor> taken;
  taken.reserve(count);
  while (taken.size() < count) {
    if (!taken.emplace_back(::eventfd(0, EFD_CLOEXEC))) return errno;
  }
  return 0;
}

/// Gives this thread a table of descriptors of its own, with room in it, and accepts into that.
/// The calls are raw, since sanitizers take a descriptor's number to mean the same in all threads.
void accept_and_close(int listener) {
  const auto kept = static_cast<unsigned>(listener);
  if (::syscall(SYS_close_range, kept + 1, ~0U, CLOSE_RANGE_UNSHARE) != 0) return;
  if (kept > 0) ::syscall(SYS_close_range, 0U, kept - 1, 0U);
  for (int count = 0; count < SOMAXCONN; ++count) {
    const long connection = ::syscall(SYS_accept4, listener, nullptr, nullptr, 0);
    if (connection < 0) return;
    ::syscall(SYS_close, connection);
  }
}

}  // namespace

void require_descriptors(std::size_t count) {
  if (const int failure = try_descriptors(count); failure != 0) {
    throw Exception{Errc::io_error, "cannot set up a ZeroMQ socket: " + errno_text(failure)};
  }
}

void require_threads(std::size_t count) {
  std::promise<void> all_started;
  const std::shared_future<void> release = all_started.get_future().share();
  std::vector<std::thread> threads;
  threads.reserve(count);
  std::vector<pid_t> ids(count);
  const Status started = detail::capture([&] {
    for (pid_t& id : ids) {
      threads.push_back(detail::start_thread("towpath-probe", [&id, release] {
        id = ::gettid();
        release.wait();
      }));
    }
  });
  all_started.set_value();
  for (std::size_t index = 0; index < threads.size(); ++index) {
    threads[index].join();
    // A thread counts against the limit for a moment after it can be joined. Under a debugger it
    // does until that has noticed, so the wait is bounded.
    for (int tries = 0; tries < 10'000 && ::tgkill(::getpid(), ids[index], 0) == 0; ++tries) {
      std::this_thread::yield();
    }
  }
  if (!started) thread_shortage().raise();
}

Error thread_shortage() {
  return {Errc::limit_exceeded,
          "cannot start a thread; raise the limit on threads (`ulimit -u`, or a container's pids) "
          "or on address space (`ulimit -v`)"};
}

void turn_away_waiting(int listener) {
  if (try_descriptors(1) != EMFILE) return;
  // Without a thread either, this is tried again at libzmq's next complaint.
  static_cast<void>(detail::capture([listener] {
    detail::start_thread("towpath-refuse", [listener] { accept_and_close(listener); }).join();
  }));
}

}  // namespace towpath::transport
