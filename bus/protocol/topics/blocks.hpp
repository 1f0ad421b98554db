#pragma once

#include <cstddef>
#include <memory>

namespace towpath::protocol {

inline constexpr std::size_t block_bytes = std::size_t{248} << 10;

/// Memory for a batch, which is recycled for the whole process. Any thread may take or drop one.
/// `will_fill` makes a fresh block cheaper to write, at the price of all its pages.
[[nodiscard]] std::shared_ptr<std::byte[]> take_block(bool will_fill);

/// A recycled block has left the cache. For plain x86-64 the builtin fetches only to read, which
/// leaves the last reader its copy.
[[gnu::always_inline]] inline void prefetch_to_write(const std::byte* at) noexcept {
#ifdef __x86_64__
  asm("prefetchw (%0)" : : "r"(at));
#else
  __builtin_prefetch(at, 1);
#endif
}

}  // namespace towpath::protocol
