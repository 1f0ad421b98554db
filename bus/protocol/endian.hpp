#pragma once

#include <flatbuffers/base.h>

#include <concepts>
#include <cstddef>
#include <cstring>
#include <towpath/core/bytes.hpp>

namespace towpath::protocol {

template <std::unsigned_integral T>
[[nodiscard]] T load(const std::byte* at) noexcept {
  T value;
  std::memcpy(&value, at, sizeof value);
  return flatbuffers::EndianScalar(value);
}

template <std::unsigned_integral T>
void store(std::byte* at, std::type_identity_t<T> value) noexcept {
  value = flatbuffers::EndianScalar(value);
  std::memcpy(at, &value, sizeof value);
}

/// `size` rounded up to a multiple of 8.
[[nodiscard]] constexpr std::size_t padded(std::size_t size) noexcept {
  return (size + 7) & ~std::size_t{7};
}

inline void append(Bytes& out, ByteView bytes) {
  out.insert(out.end(), bytes.begin(), bytes.end());
}

/// For some tens of bytes, which g++ would copy with a slow string instruction if it saw a bound.
inline std::byte* copy_short(ByteView bytes, std::byte* to) noexcept {
  constexpr std::size_t word = 8;
  const std::size_t size = bytes.size();
  if (size < word) return std::ranges::copy(bytes, to).out;
  for (std::size_t at = 0; at + word < size; at += word) {
    store<std::uint64_t>(to + at, load<std::uint64_t>(bytes.data() + at));
  }
  store<std::uint64_t>(to + size - word, load<std::uint64_t>(bytes.data() + size - word));
  return to + size;
}

}  // namespace towpath::protocol
