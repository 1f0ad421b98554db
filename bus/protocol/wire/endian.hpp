#pragma once

#include <flatbuffers/base.h>

#include <algorithm>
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

/// Returns the end of the copy. With g++ 12, `std::ranges::copy` goes byte by byte.
inline std::byte* put(ByteView bytes, std::byte* to) noexcept {
  return std::copy(bytes.begin(), bytes.end(), to);
}

}  // namespace towpath::protocol
