#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <towpath/runtime/termination.hpp>

#include "per_process.hpp"

namespace towpath {
namespace {

/// Carries the news from a signal handler, which may do next to nothing, to a thread.
struct Termination {
  const std::uint32_t generation = detail::fork_generation();
  std::stop_source source = {};
  std::once_flag started = {};
  std::atomic<Time> first_came{Time::min()};
  sem_t news = {};
};

std::atomic<Termination*> awaited_termination{nullptr};

[[noreturn]] void end_by_signal(int number) {
  std::signal(number, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  ::pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(number);
  ::_exit(128 + number);  // the kernel drops a signal that would kill process 1
}

void on_termination(int number) {
  const int saved = errno;
  Termination& termination = *awaited_termination.load();
  if (termination.generation != detail::fork_generation()) end_by_signal(number);
  const Time now = Clock::now();
  if (Time first = Time::min(); termination.first_came.compare_exchange_strong(first, now)) {
    ::sem_post(&termination.news);
  } else if (now - first >= detail::repeated_signal_window) {
    end_by_signal(number);
  }
  errno = saved;
}

void await_termination(Termination& termination) {
  ::sem_init(&termination.news, 0, 0);
  detail::start_thread("towpath-signal", [&termination] {
    while (::sem_wait(&termination.news) != 0) {
    }
    detail::take_host_signal_mask();
    termination.source.request_stop();
  }).detach();

  awaited_termination = &termination;
  for (const int number : {SIGTERM, SIGINT}) {
    struct sigaction action{};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action = {};
    action.sa_handler = on_termination;
#ifndef __SANITIZE_THREAD__  // which holds a handler back until the interrupted wait has returned
    action.sa_flags = SA_RESTART;
#endif
    ::sigaction(number, &action, nullptr);
  }
}

}  // namespace

std::stop_token termination_token() {
  static detail::PerProcess<Termination> instance;
  Termination& termination = instance.get([] { return Termination{}; });
  std::call_once(termination.started, [&] { await_termination(termination); });
  return termination.source.get_token();
}

}  // namespace towpath
