#include "thread.hpp"

#include <pthread.h>

#include <csignal>
#include <optional>

namespace towpath::detail {

std::atomic<std::uint32_t> forks{0};

namespace {

// Ahead of users' static objects, whose constructors may start threads.
[[gnu::constructor(101)]] void count_forks() {
  pthread_atfork(nullptr, nullptr, [] { forks.fetch_add(1, std::memory_order_relaxed); });
}

/// Set on a thread of ours while it blocks more than the program's thread did.
thread_local std::optional<sigset_t> host_mask;

/// A new thread inherits its maker's mask, so no signal can reach it before it runs.
class SignalsBlocked {
 public:
  SignalsBlocked() noexcept {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT}) {
      sigdelset(&blocked, fault);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  [[nodiscard]] const sigset_t& before() const noexcept { return before_; }

 private:
  sigset_t before_{};
};

}  // namespace

std::thread start_thread(std::string name, Job body) {
  constexpr std::size_t longest_name = 15;
  if (name.size() > longest_name) name.resize(longest_name);
  const SignalsBlocked blocked;
  return std::thread{[name = std::move(name), body = std::move(body),
                      mask = host_mask.value_or(blocked.before())]() mutable {
    host_mask = mask;
    pthread_setname_np(pthread_self(), name.c_str());
    body();
  }};
}

void take_host_signal_mask() noexcept {
  if (host_mask) pthread_sigmask(SIG_SETMASK, &*host_mask, nullptr);
  host_mask.reset();
}

}  // namespace towpath::detail
