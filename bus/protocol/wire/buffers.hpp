#pragma once

#include <cstddef>
#include <memory>
#include <towpath/core/error.hpp>

#include "protocol/timers.hpp"

namespace towpath::protocol {

/// Null if there is no memory. The bytes are left untouched, so a size that a peer merely claims
/// takes only address space.
[[nodiscard]] std::shared_ptr<std::byte[]> try_allocate(std::size_t size) noexcept;
[[nodiscard]] Error out_of_memory(std::size_t size);

/// Memory for messages that come in fragments. A large buffer is kept for a moment after its last
/// use, so that a stream of them neither faults in every page nor depends on how `malloc` is tuned.
class Buffers {
 public:
  explicit Buffers(Timers& timers);

  /// As `try_allocate`. Any thread may release the result, also after this object is gone.
  [[nodiscard]] std::shared_ptr<std::byte[]> take(std::size_t size) noexcept;
  /// Keeps nothing from now on.
  void stop() noexcept;

 private:
  class Spares;
  void trim();

  std::shared_ptr<Spares> spares_;
  Timer trim_;
  bool was_used_ = false;
};

}  // namespace towpath::protocol
