#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <towpath/core/bytes.hpp>

namespace towpath::detail {

inline constexpr bool is_little_endian = std::endian::native == std::endian::little;

template <typename T>
[[nodiscard]] T load_little(const std::byte* from) noexcept {
  T value;
  if constexpr (is_little_endian) {
    std::memcpy(&value, from, sizeof(T));
  } else {
    std::reverse_copy(from, from + sizeof(T), reinterpret_cast<std::byte*>(&value));
  }
  return value;
}

/// Returns the end of what it wrote, as do all the `store` and `copy` functions.
template <typename T>
std::byte* store_little(T value, std::byte* to) noexcept {
  std::memcpy(to, &value, sizeof(T));
  if constexpr (!is_little_endian) std::reverse(to, to + sizeof(T));
  return to + sizeof(T);
}

/// Two 8-byte numbers in the host's order, as one move.
template <typename A, typename B>
[[gnu::always_inline]] inline std::byte* store_words(const A& first, const B& second,
                                                     std::byte* to) noexcept {
  using Words [[gnu::vector_size(16)]] = std::uint64_t;
  const Words both{load_little<std::uint64_t>(reinterpret_cast<const std::byte*>(&first)),
                   load_little<std::uint64_t>(reinterpret_cast<const std::byte*>(&second))};
  std::memcpy(to, &both, sizeof both);
  return to + sizeof both;
}

inline constexpr std::size_t max_varint_bytes = 10;

inline std::byte* store_varint(std::uint64_t value, std::byte* to) noexcept {
  for (; value >= 0x80; value >>= 7) [[unlikely]] {
    *to++ = static_cast<std::byte>(value | 0x80);
  }
  *to++ = static_cast<std::byte>(value);
  return to;
}

/// Copies from `width` to `2 * width` bytes as two moves that may overlap.
template <std::size_t width>
void copy_ends(const std::byte* from, std::size_t size, std::byte* to) noexcept {
  std::memcpy(to, from, width);
  std::memcpy(to + size - width, from + size - width, width);
}

/// `memcpy`, without the call for the short strings and arrays that most records are made of.
[[gnu::always_inline]] inline std::byte* copy_bytes(ByteView bytes, std::byte* to) noexcept {
  const std::byte* from = bytes.data();
  std::size_t size = bytes.size();
  if (__builtin_constant_p(size)) {
    if (size != 0) std::memcpy(to, from, size);
    return to + size;
  }
  // Hides where the bytes came from, or g++ warns of overruns in branches that cannot be taken.
  asm("" : "+r"(from), "+r"(to));
  if (size >= 16) {
    if (size <= 32) [[likely]] {
      copy_ends<16>(from, size, to);
    } else {
      std::memcpy(to, from, size);
    }
  } else if (size >= 8) {
    copy_ends<8>(from, size, to);
  } else if (size >= 4) {
    copy_ends<4>(from, size, to);
  } else if (size != 0) {
    to[0] = from[0];
    to[size / 2] = from[size / 2];
    to[size - 1] = from[size - 1];
  }
  return to + size;
}

/// Stores `bytes` behind the varint `count`, which is at most their size. From half to twice
/// `usual` bytes are two moves, with no look at the count.
template <std::size_t usual>
[[gnu::always_inline]] inline std::byte* store_counted(std::size_t count, ByteView bytes,
                                                       std::byte* to) noexcept {
  if (bytes.size() - usual <= usual) [[likely]] {
    copy_ends<usual>(bytes.data(), bytes.size(), to + 1);
  } else if (bytes.size() - usual / 2 <= usual / 2) {
    copy_ends<usual / 2>(bytes.data(), bytes.size(), to + 1);
  } else {
    return copy_bytes(bytes, store_varint(count, to));
  }
  *to = static_cast<std::byte>(count);
  return to + 1 + bytes.size();
}

[[nodiscard]] inline bool is_aligned(const void* address, std::size_t alignment) noexcept {
  return reinterpret_cast<std::uintptr_t>(address) % alignment == 0;
}

/// A copy of `bytes` at a multiple of `alignment`, which is a power of two.
[[nodiscard]] SharedBytes aligned_copy(ByteView bytes, std::size_t alignment);

}  // namespace towpath::detail
