#pragma once

#include <atomic>
#include <cstddef>

#if defined(__SANITIZE_THREAD__)
#define TOWPATH_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define TOWPATH_THREAD_SANITIZER
#endif
#endif

namespace towpath::transport {

/// A packet is received after it was sent, so between two buses of one process it orders memory.
/// ThreadSanitizer sees that neither through a packaged libzmq nor through two mappings of one
/// file, and is told here.
inline void note_passage([[maybe_unused]] std::memory_order order) noexcept {
#ifdef TOWPATH_THREAD_SANITIZER
  static std::atomic<std::size_t> passages{0};
  passages.fetch_add(1, order);
#endif
}

}  // namespace towpath::transport
