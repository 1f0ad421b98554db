#include <semaphore.h>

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
  std::atomic<bool> has_come{false};
  sem_t news = {};
};

std::atomic<Termination*> awaited_termination{nullptr};

void on_termination(int number) {
  const int saved = errno;
  Termination& termination = *awaited_termination.load();
  if (termination.generation == detail::fork_generation() && !termination.has_come.exchange(true)) {
    ::sem_post(&termination.news);
  } else {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
  errno = saved;
}

void await_termination(Termination& termination) {
  ::sem_init(&termination.news, 0, 0);
  detail::start_thread("towpath-signal", [&termination] {
    while (::sem_wait(&termination.news) != 0) {
    }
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
