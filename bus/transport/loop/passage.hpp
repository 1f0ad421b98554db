#pragma once

#include <atomic>
#include <cstddef>

namespace towpath::transport {

/// A packet is received after it was sent, so between two buses of one process it orders memory.
/// ThreadSanitizer sees that neither through a packaged libzmq nor through two mappings of one
/// file, and is told here.
inline void note_passage([[maybe_unused]] std::memory_order order) noexcept {
#ifdef __SANITIZE_THREAD__
  static std::atomic<std::size_t> passages{0};
  passages.fetch_add(1, order);
#endif
}

}  // namespace towpath::transport
