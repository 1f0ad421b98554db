#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "thread.hpp"

namespace towpath::detail {

/// An object with threads that is made on first use, and afresh in a forked child. It is never
/// destroyed, so static destructors may use it, and it takes no lock that a fork could strand.
template <typename T>
class PerProcess {
 public:
  template <typename Make>
  T& get(Make make) {
    Instance* current = instance_.load();
    if (current != nullptr && current->generation == fork_generation()) return current->value;
    std::unique_ptr<Instance> fresh{new Instance{make(), fork_generation(), current}};
    if (instance_.compare_exchange_strong(current, fresh.get())) return fresh.release()->value;
    return current->value;
  }

 private:
  struct Instance {
    T value;
    std::uint32_t generation;
    Instance* inherited;  // kept reachable, for leak checkers
  };
  std::atomic<Instance*> instance_{nullptr};
};

}  // namespace towpath::detail
