#pragma once

#include <cstdint>
#include <towpath/core/wait.hpp>
#include <vector>

#include "transport/descriptor.hpp"

namespace towpath::transport {

/// Waits for descriptors to become readable, at a cost that does not grow with the idle ones.
/// Others may add and remove while one thread waits.
class Poller {
 public:
  enum class Trigger { level, edge };

  Poller();

  void add(int descriptor, std::uint64_t token, Trigger trigger = Trigger::level);
  void remove(int descriptor) noexcept;
  /// Replaces `tokens` with those that are readable. May return early with none.
  void wait(Time deadline, std::vector<std::uint64_t>& tokens);

 private:
  Descriptor epoll_;
};

}  // namespace towpath::transport
