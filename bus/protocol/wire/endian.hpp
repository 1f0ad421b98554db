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

/// `put`, for `Width` to twice that many bytes: two copies of a fixed size, which may overlap.
template <std::size_t Width>
[[gnu::always_inline]] inline std::byte* put_both_ends(ByteView bytes, std::byte* to) noexcept {
  const std::size_t last = bytes.size() - Width;
  std::memcpy(to, bytes.data(), Width);
  std::memcpy(to + last, bytes.data() + last, Width);
  return to + bytes.size();
}

/// `put`, with no call for as many bytes as a key or a small record has.
[[gnu::always_inline]] inline std::byte* put_short(ByteView bytes, std::byte* to) noexcept {
  const std::size_t size = bytes.size();
  if (size > 96) return put(bytes, to);
  if (size > 64) return put_both_ends<48>(bytes, to);
  if (size > 32) return put_both_ends<32>(bytes, to);
  if (size > 16) return put_both_ends<16>(bytes, to);
  if (size >= 8) return put_both_ends<8>(bytes, to);
  if (size >= 4) return put_both_ends<4>(bytes, to);
  if (size >= 2) return put_both_ends<2>(bytes, to);
  return size == 1 ? put_both_ends<1>(bytes, to) : to;
}

}  // namespace towpath::protocol
