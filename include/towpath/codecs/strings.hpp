#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <towpath/codecs/numbers.hpp>

namespace towpath::detail {

/// How many bytes at `data()` belong to any `std::string`: libstdc++ gives each room for 15
/// letters.
#if defined(__GLIBCXX__) && _GLIBCXX_USE_CXX11_ABI
inline constexpr std::size_t string_bytes = 16;
#else
inline constexpr std::size_t string_bytes = 1;
#endif

/// A run of bytes after its count, held as a `T`.
template <typename T, IntegerCodec Count = DefaultCount>
class RunCodec {
  static constexpr bool is_text = std::same_as<T, std::string> || std::same_as<T, std::string_view>;
  static constexpr bool is_view = std::same_as<T, std::string_view> || std::same_as<T, ByteView>;
  // A count that the user chose is part of their format, and stays even inside a frame.
  static constexpr bool has_default_count = std::same_as<Count, DefaultCount>;
  using View = std::conditional_t<is_text, std::string_view, ByteView>;

 public:
  using value_type = T;
  static constexpr std::size_t min_size = detail::min_size<Count>;

  constexpr RunCodec() = default;
  constexpr explicit RunCodec(Count count) : count_{std::move(count)} {}

  /// The same codec with another count in front, such as `u32`.
  template <IntegerCodec Other>
  [[nodiscard]] constexpr RunCodec<T, Other> counted_by(Other count) const {
    return RunCodec<T, Other>{std::move(count)};
  }

  std::size_t size_bound(View value) const noexcept
    requires has_default_count
  {
    return std::max(max_varint_bytes, 1 + string_bytes) + value.size();
  }
  /// A short string is one move, so that its size steers no branch.
  template <std::same_as<std::string> S>
  [[gnu::always_inline]] std::byte* store(const S& value, std::byte* to) const noexcept
    requires has_default_count && is_text
  {
    const std::size_t size = value.size();
    if (size >= string_bytes) [[unlikely]] {
      return store(View{value}, to);
    }
    std::memcpy(to + 1, value.data(), string_bytes);
    *to = static_cast<std::byte>(size);
    return to + 1 + size;
  }
  [[gnu::always_inline]] std::byte* store(View value, std::byte* to) const noexcept
    requires has_default_count
  {
    return store_counted<4>(value.size(), bytes_of(value), to);
  }
  Status encode(View value, Writer& out) const {
    if constexpr (has_default_count) return write_stored(*this, value, out);
    Status status = write_count(count_, value.size(), out);
    if (status) out.write(bytes_of(value));
    return status;
  }
  Status encode_bare(View value, Writer& out) const
    requires has_default_count
  {
    out.write(bytes_of(value));
    return {};
  }
  template <std::convertible_to<View> V>
    requires has_default_count
  Result<Encoded> encode_record(V&& value, MessageBuffer& /*scratch*/) const {
    if constexpr (std::same_as<std::remove_cvref_t<V>, SharedBytes>) {
      return Encoded{value.view(), value.owner() ? &value : nullptr};
    } else {
      return Encoded{bytes_of(value)};
    }
  }

  [[gnu::always_inline]] bool load(ByteCursor& from, T& into) const
    requires(has_default_count && !is_view && !std::same_as<T, SharedBytes>)
  {
    ByteView bytes;
    if (!from.take_counted(1, bytes)) return false;
    assign(bytes, nullptr, into);
    return true;
  }
  [[gnu::always_inline]] Status decode_into(Reader& in, T& into) const {
    std::uint64_t count = 0;
    if (Status status = read_count(count_, in, count); !status) [[unlikely]] {
      return status;
    }
    if (!has_claimed(in, count, 1)) [[unlikely]] {
      return bad_claim(in, count, 1);
    }
    return take(in, static_cast<std::size_t>(count), into);
  }
  Result<T> decode(Reader& in) const { return decode_fresh(*this, in); }
  Status decode_bare(Reader& in, T& into) const
    requires has_default_count
  {
    return take(in, in.unread().size(), into);
  }
  Status decode_record(ByteView bytes, const std::shared_ptr<const void>& owner,
                       const DecodeLimits& /*limits*/, T& into) const
    requires has_default_count
  {
    assign(bytes, owner ? &owner : nullptr, into);
    return {};
  }

  WireType describe() const {
    const char* shape = is_text ? "string" : "bytes";
    if constexpr (has_default_count) return leaf_type(shape);
    return composite_type(shape, {detail::describe(count_)});
  }

 private:
  static ByteView bytes_of(View value) noexcept {
    if constexpr (is_text) {
      return towpath::as_bytes(value);
    } else {
      return value;
    }
  }

  [[gnu::always_inline]] static Status take(Reader& in, std::size_t count, T& into) {
    const Window& window = ReaderAccess::window(in);
    if (is_view && window.is_transient) return no_views(in);
    assign(advance(in, count), window.owner, into);
    return {};
  }

  [[gnu::always_inline]] static void assign(ByteView bytes,
                                            const std::shared_ptr<const void>* owner, T& into) {
    if constexpr (std::same_as<T, SharedBytes>) {
      if (owner != nullptr) {
        into.assign(*owner, bytes);
      } else {
        into = SharedBytes::copy_of(bytes);
      }
    } else if constexpr (std::same_as<T, std::string>) {
      // `assign` is a call into the standard library that first checks for overlap.
      if (bytes.size() <= into.size()) {
        if (bytes.size() < into.size()) into.erase(bytes.size());
        copy_bytes(bytes, reinterpret_cast<std::byte*>(into.data()));
      } else {
        into.clear();
        into.append(as_text(bytes));
      }
    } else if constexpr (std::same_as<T, Bytes>) {
      into.assign(bytes.begin(), bytes.end());
    } else if constexpr (is_text) {
      into = as_text(bytes);
    } else {
      into = bytes;
    }
  }

  [[no_unique_address]] Count count_{};
};

class RawCodec : public RunCodec<SharedBytes> {
 public:
  explicit RawCodec(WireType type) : type_{std::move(type)} {}
  WireType describe() const { return type_; }

 private:
  WireType type_;
};

}  // namespace towpath::detail

namespace towpath::codecs {

/// A varint count, then the bytes; text is not checked for any encoding. Where something else gives
/// the extent (a bus message, `framed`, `checksummed`, `lz4`, `zstd`) the count is left out.
/// `string.counted_by(u32)` has another count, which is always written.
inline constexpr detail::RunCodec<std::string> string{};
inline constexpr detail::RunCodec<Bytes> bytes{};
/// Decodes without a copy from input that is itself shared, as the bus's is.
inline constexpr detail::RunCodec<SharedBytes> shared_bytes{};

/// The same on the wire, decoded as views of the input. On a stream a view is good until the next
/// read or feed. Inside `lz4` or `zstd`, or with `read_async`, there is nothing left to view, and
/// decoding fails with `invalid_argument`.
inline constexpr detail::RunCodec<std::string_view> string_view{};
inline constexpr detail::RunCodec<ByteView> bytes_view{};

/// A bus message's bytes as they are, under a type that the caller vouches for: for tools that
/// carry messages they have no C++ type for. With the empty type it receives anything.
[[nodiscard]] inline detail::RawCodec raw(WireType type = {}) {
  return detail::RawCodec{std::move(type)};
}

}  // namespace towpath::codecs
