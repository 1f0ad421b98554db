#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <limits>
#include <string>
#include <towpath/codecs/codec.hpp>
#include <type_traits>

namespace towpath::detail {

template <typename T>
concept Number = (std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= 8) ||
                 std::same_as<T, float> || std::same_as<T, double>;

/// A codec of integers, such as can give a count.
template <typename C>
concept IntegerCodec = Codec<C> && std::integral<ValueOf<C>> && !std::same_as<ValueOf<C>, bool>;

template <Number T>
struct FixedCodec {
  using value_type = T;
  static constexpr std::size_t min_size = sizeof(T);

  std::size_t size_bound(T /*value*/) const noexcept { return sizeof(T); }
  std::byte* store(T value, std::byte* to) const noexcept { return store_little(value, to); }
  Status encode(T value, Writer& out) const { return write_stored(*this, value, out); }

  [[gnu::always_inline]] bool load(ByteCursor& from, T& into) const noexcept {
    if (from.left < sizeof(T)) return false;
    into = load_little<T>(from.advance(sizeof(T)).data());
    return true;
  }
  [[gnu::always_inline]] Status decode_into(Reader& in, T& into) const {
    if (!fill(in, sizeof(T))) [[unlikely]] {
      return shortfall(in, sizeof(T));
    }
    into = load_little<T>(advance(in, sizeof(T)).data());
    return {};
  }
  Result<T> decode(Reader& in) const { return decode_fresh(*this, in); }

  WireType describe() const {
    // Whether `char` has a sign differs between hosts, and a shape must not.
    if constexpr (std::same_as<T, char>) return leaf_type("char");
    const char* kind = std::floating_point<T> ? "f" : std::is_signed_v<T> ? "i" : "u";
    return leaf_type(std::string{kind}.append(std::to_string(8 * sizeof(T))));
  }
};

/// Whether a run of values lies in memory just as the codec writes it.
template <typename C>
inline constexpr bool is_plain = false;
template <typename T>
inline constexpr bool is_plain<FixedCodec<T>> = is_little_endian;

struct BoolCodec {
  using value_type = bool;
  static constexpr std::size_t min_size = 1;

  std::size_t size_bound(bool /*value*/) const noexcept { return 1; }
  std::byte* store(bool value, std::byte* to) const noexcept {
    return store_little(static_cast<std::uint8_t>(value), to);
  }
  Status encode(bool value, Writer& out) const { return write_stored(*this, value, out); }

  bool load(ByteCursor& from, bool& into) const noexcept {
    if (from.left == 0 || *from.at > std::byte{1}) return false;
    into = from.advance(1)[0] == std::byte{1};
    return true;
  }
  Status decode_into(Reader& in, bool& into) const {
    if (!fill(in, 1)) return shortfall(in, 1);
    const auto byte = std::to_integer<std::uint8_t>(advance(in, 1)[0]);
    if (byte > 1) return out_of_range(in.offset() - 1, "the boolean", byte, 0, 1);
    into = byte == 1;
    return {};
  }
  Result<bool> decode(Reader& in) const { return decode_fresh(*this, in); }
  WireType describe() const { return leaf_type("bool"); }
};

[[gnu::cold]] Status varint_too_wide(std::uint64_t offset, std::size_t bits);

template <std::integral T>
  requires Number<T>
struct VarintCodec {
  using value_type = T;
  using Unsigned = std::make_unsigned_t<T>;
  static constexpr std::size_t min_size = 1;

  std::size_t size_bound(T /*value*/) const noexcept { return max_varint_bytes; }
  std::byte* store(T value, std::byte* to) const noexcept {
    if constexpr (std::is_signed_v<T>) {
      const std::uint64_t doubled = static_cast<std::uint64_t>(std::int64_t{value}) << 1;
      return store_varint(value < 0 ? ~doubled : doubled, to);
    } else {
      return store_varint(value, to);
    }
  }
  Status encode(T value, Writer& out) const { return write_stored(*this, value, out); }

  [[gnu::always_inline]] Status decode_into(Reader& in, T& into) const {
    if (const ByteView bytes = in.unread(); !bytes.empty() && bytes[0] < std::byte{0x80})
        [[likely]] {
      into = from_wire(std::to_integer<std::uint64_t>(advance(in, 1)[0]));
      return {};
    }
    const std::uint64_t start = in.offset();
    std::uint64_t wire = 0;
    if (Status status = read_varint(in, wire); !status) return status;
    if (wire > std::numeric_limits<Unsigned>::max()) return varint_too_wide(start, 8 * sizeof(T));
    into = from_wire(wire);
    return {};
  }
  Result<T> decode(Reader& in) const { return decode_fresh(*this, in); }
  WireType describe() const {
    WireType type = leaf_type(std::is_signed_v<T> ? "zigzag" : "varint");
    if constexpr (sizeof(T) == 8) return type;
    return noted_type(std::move(type), "bits", std::to_string(8 * sizeof(T)));
  }

 private:
  static T from_wire(std::uint64_t wire) noexcept {
    if constexpr (std::is_signed_v<T>) wire = (wire & 1) != 0 ? ~(wire >> 1) : wire >> 1;
    return static_cast<T>(wire);
  }
};

using DefaultCount = VarintCodec<std::uint64_t>;

template <IntegerCodec Count>
Status write_count(const Count& codec, std::size_t count, Writer& out) {
  constexpr auto highest = static_cast<std::uint64_t>(std::numeric_limits<ValueOf<Count>>::max());
  if (count > highest) return count_does_not_fit(count, highest);
  return codec.encode(static_cast<ValueOf<Count>>(count), out);
}

template <IntegerCodec Count>
[[gnu::always_inline]] inline Status read_count(const Count& codec, Reader& in,
                                                std::uint64_t& into) {
  using T = ValueOf<Count>;
  if constexpr (std::same_as<T, std::uint64_t>) {
    return read(codec, in, into);
  } else {
    const std::uint64_t start = in.offset();
    T count{};
    if (Status status = read(codec, in, count); !status) return status;
    if constexpr (std::is_signed_v<T>) {
      if (count < 0)
        return out_of_range(start, "the count", count, 0, std::numeric_limits<T>::max());
    }
    into = static_cast<std::make_unsigned_t<T>>(count);
    return {};
  }
}

/// What a count adds to a shape: nothing if it is the default.
template <typename Count>
std::string count_shape(const Count& codec) {
  std::string shape = describe(codec).shape;
  return shape == "varint" ? std::string{} : shape;
}

}  // namespace towpath::detail

namespace towpath::codecs {

/// An integer, `float` or `double` in its full width, little-endian on every host.
template <detail::Number T>
inline constexpr detail::FixedCodec<T> number{};

/// `number` for each width.
inline constexpr detail::FixedCodec<std::uint8_t> u8{};
inline constexpr detail::FixedCodec<std::uint16_t> u16{};
inline constexpr detail::FixedCodec<std::uint32_t> u32{};
inline constexpr detail::FixedCodec<std::uint64_t> u64{};
inline constexpr detail::FixedCodec<std::int8_t> i8{};
inline constexpr detail::FixedCodec<std::int16_t> i16{};
inline constexpr detail::FixedCodec<std::int32_t> i32{};
inline constexpr detail::FixedCodec<std::int64_t> i64{};
inline constexpr detail::FixedCodec<float> f32{};
inline constexpr detail::FixedCodec<double> f64{};

/// One byte, 0 or 1; any other is `corrupt`.
inline constexpr detail::BoolCodec boolean{};

/// Seven bits a byte, lowest first (LEB128); a signed `T` is zigzagged first, as in Protocol
/// Buffers. A number too wide for `T` is `corrupt`.
template <std::integral T>
inline constexpr detail::VarintCodec<T> varint_of{};
inline constexpr detail::VarintCodec<std::uint64_t> varint{};
inline constexpr detail::VarintCodec<std::int64_t> zigzag{};

}  // namespace towpath::codecs
