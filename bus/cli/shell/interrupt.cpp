#include "interrupt.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <towpath/core/error.hpp>
#include <utility>

#include "console.hpp"
#include "runtime/thread.hpp"

namespace towpath::cli {
namespace {

int opened(int descriptor) {
  if (descriptor < 0) throw Exception{Errc::io_error, "cannot start: " + system_reason(errno)};
  return descriptor;
}

void watch(const StopEvent& ended, std::stop_source source, int signals, bool watch_output) {
  std::array<pollfd, 3> watched{{{ended.descriptor(), POLLIN, 0},
                                 {signals, POLLIN, 0},
                                 {watch_output ? STDOUT_FILENO : -1, 0, 0}}};
  std::optional<Time> first_came;
  while (TEMP_FAILURE_RETRY(::poll(watched.data(), watched.size(), -1)) > 0 &&
         !ended.is_requested()) {
    if (watched[1].revents != 0) {
      std::array<signalfd_siginfo, 3> pending{};  // those that came together count as one
      if (::read(signals, pending.data(), sizeof pending) < 0) std::_Exit(EXIT_FAILURE);
      const Time now = Clock::now();
      if (!first_came) first_came = now;
      if (now - *first_came >= detail::repeated_signal_window) std::_Exit(EXIT_FAILURE);
    }
    watched[2].fd = -1;
    source.request_stop();
  }
  ::close(signals);
}

}  // namespace

StopEvent::StopEvent(std::stop_token stop)
    : stop_{std::move(stop)}, descriptor_{opened(::eventfd(0, EFD_CLOEXEC))} {
  callback_.emplace(stop_, Wake{descriptor_});
}

StopEvent::~StopEvent() {
  callback_.reset();
  ::close(descriptor_);
}

void StopEvent::Wake::operator()() const { ::eventfd_write(descriptor, 1); }

bool StopEvent::await(int descriptor, short events) const {
  std::array<pollfd, 2> watched{{{descriptor, events, 0}, {descriptor_, POLLIN, 0}}};
  TEMP_FAILURE_RETRY(::poll(watched.data(), watched.size(), -1));
  return watched[0].revents != 0 || !is_requested();
}

Interrupt::Interrupt(bool watch_output, bool leaves_hangup) {
  // Both show as the error of the write that causes them.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // Under nohup it is ignored, and blocking it would undo that.
  if (struct sigaction hangup{}; leaves_hangup || (::sigaction(SIGHUP, nullptr, &hangup) == 0 &&
                                                   hangup.sa_handler != SIG_IGN)) {
    sigaddset(&signals, SIGHUP);
  }
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  if (leaves_hangup) sigdelset(&signals, SIGHUP);
  watcher_ = std::jthread{watch, std::cref(ended_), source_,
                          opened(::signalfd(-1, &signals, SFD_CLOEXEC)), watch_output};
}

Interrupt::~Interrupt() { end_.request_stop(); }

}  // namespace towpath::cli
