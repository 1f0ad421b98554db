#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>

namespace towpath::transport {

/// This process's `T`. It is never destroyed, so a global bus can use it at exit. A forked child
/// gets a new one, since the parent's has threads and locks that the child must not touch.
template <typename T>
T& per_process() {
  struct Holder {
    pid_t process;
    const Holder* inherited;  // kept reachable for leak checkers
    T value = {};
  };
  static constinit std::atomic<Holder*> current{nullptr};
  Holder* seen = current.load();
  while (seen == nullptr || seen->process != ::getpid()) {
    std::unique_ptr<Holder> fresh{new Holder{::getpid(), seen}};
    if (current.compare_exchange_strong(seen, fresh.get())) return fresh.release()->value;
  }
  return seen->value;
}

}  // namespace towpath::transport
