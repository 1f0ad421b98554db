#pragma once

#include <concepts>
#include <towpath/codecs/detail/dispatch.hpp>
#include <towpath/codecs/detail/scratch.hpp>
#include <towpath/codecs/reader.hpp>
#include <towpath/codecs/wire_type.hpp>
#include <towpath/codecs/writer.hpp>
#include <towpath/core/bytes.hpp>
#include <towpath/core/result.hpp>
#include <utility>

namespace towpath {

/// A copyable value that turns a `value_type` into bytes and back. `decode` consumes exactly what
/// `encode` wrote, so values can follow one another. Both may be called from several threads at
/// once. A codec may also have:
///
///   std::string_view name() const;                    // two ends must then give the same one
///   Status decode_into(Reader&, value_type&) const;   // to reuse the memory of an earlier value
///   auto layout() const;                              // a library codec that has the same bytes
///
/// With a `layout`, programs that lack the codec can still show and make its values.
///
/// The library's decode errors have the details "offset" and, inside a container, "path".
template <typename C>
concept Codec =
    std::copy_constructible<C> &&
    requires(const C& codec, const typename C::value_type& value, Writer& out, Reader& in) {
      { codec.encode(value, out) } -> std::same_as<Status>;
      { codec.decode(in) } -> std::same_as<Result<typename C::value_type>>;
    };

namespace detail {

template <typename C>
void require_codec() {
  constexpr bool is_codec = Codec<C>;
  static_assert(is_codec,
                "a codec is copyable and has a value_type, Status encode(const value_type&, "
                "Writer&) const and Result<value_type> decode(Reader&) const");
}

template <typename C, typename V>
Status refuse_value() {
  constexpr bool is_encodable = Encodable<C, V>;
  static_assert(
      is_encodable,
      "the codec cannot encode this value: give its value_type or, for a table, a builder "
      "callback that returns its Offset, an object-API value or a finished buffer");
  return Errc::invalid_argument;
}

/// Meant as a codec, but not one.
template <typename C>
concept FaultyCodec = !Codec<C> && (requires { &C::encode; } || requires { &C::decode; });

}  // namespace detail

/// What the codec's messages look like on the wire.
template <Codec C>
[[nodiscard]] WireType wire_type(const C& codec) {
  return detail::describe(codec);
}

/// Appends `value` to `out`. If that fails or throws, `out` holds what it held before.
template <Codec C, typename V = typename C::value_type>
[[gnu::always_inline]] inline Status encode(const C& codec, V&& value, Writer& out) {
  if constexpr (!detail::Encodable<C, V>) {
    return detail::refuse_value<C, V>();
  } else if constexpr (detail::Storable<C>) {
    return codec.encode(std::forward<V>(value), out);  // room is reserved first, so all or nothing
  } else {
    detail::Rollback rollback{out};
    Status status = codec.encode(std::forward<V>(value), out);
    if (status) rollback.keep();
    return status;
  }
}

/// The same for a vector, at the cost of a copy.
template <Codec C, typename V = typename C::value_type>
Status encode(const C& codec, V&& value, Bytes& out) {
  if constexpr (!detail::Encodable<C, V>) {
    return detail::refuse_value<C, V>();
  } else {
    const detail::Borrowed<detail::ScratchWriter> scratch;
    Status status = codec.encode(std::forward<V>(value), scratch->writer);
    const ByteView bytes = scratch->writer.view();
    if (status) out.insert(out.end(), bytes.begin(), bytes.end());
    return status;
  }
}

/// The bytes of `value`, in a new vector.
template <Codec C, typename V = typename C::value_type>
Result<Bytes> encode(const C& codec, V&& value) {
  Bytes bytes;
  Status status = towpath::encode(codec, std::forward<V>(value), bytes);
  if (!status) return std::move(status).error();
  return bytes;
}

namespace detail {

template <typename B>
concept Readable = std::convertible_to<const B&, ByteView>;

/// The outcome of decoding all of a reader's bytes.
inline Status at_end(Status status, const Reader& in) {
  if (!status) [[unlikely]] {
    return located(std::move(status), in);
  }
  return in.unread().empty() ? Status{} : trailing_bytes(in);
}

/// Decodes all of `bytes` with no `Reader`, if the codec can and nothing is wrong with them.
template <typename C, typename B>
[[gnu::always_inline]] inline bool load_whole(const C& codec, const B& bytes, ValueOf<C>& into,
                                              const DecodeLimits& limits) {
  if constexpr (Loadable<C>) {
    const ByteView view = bytes;
    ByteCursor from{view, limits};
    return codec.load(from, into) && from.at == view.data() + view.size();
  } else if constexpr (requires { codec.load_shared(bytes, limits, into); }) {
    return codec.load_shared(bytes, limits, into);
  } else {
    return false;
  }
}

template <typename C, typename B>
Status read_whole(const C& codec, const B& bytes, ValueOf<C>& into, const DecodeLimits& limits) {
  Reader in{bytes, limits};
  return at_end(read(codec, in, into), in);
}

inline constexpr DecodeLimits default_limits{};

}  // namespace detail

/// Decodes one value from the whole of `bytes`: too few are `truncated`, too many `corrupt`.
/// Given `SharedBytes`, a decoded `SharedBytes` or `Flat` shares the memory without a copy.
template <Codec C, detail::Readable B = ByteView>
Result<typename C::value_type> decode(const C& codec, const B& bytes,
                                      const DecodeLimits& limits = {}) {
  Reader in{bytes, limits};
  Result<typename C::value_type> result = codec.decode(in);
  if (!result || !in.unread().empty()) [[unlikely]] {
    detail::set_error(result, detail::at_end(result.status(), in).error());
  }
  return result;
}

/// The same, reusing the memory of `value`. After a failure `value` is valid but unspecified.
template <Codec C, detail::Readable B = ByteView>
[[gnu::always_inline]] inline Status decode_into(
    const C& codec, const B& bytes, typename C::value_type& value,
    const DecodeLimits& limits = detail::default_limits) {
  if (detail::load_whole(codec, bytes, value, limits)) return {};
  return detail::read_whole(codec, bytes, value, limits);
}

// These two only explain what a codec is.
template <detail::FaultyCodec C>
Result<Bytes> encode(const C& /*codec*/, const auto&... /*rest*/) {
  return detail::require_codec<C>(), Errc::invalid_argument;
}
template <detail::FaultyCodec C>
Result<typename C::value_type> decode(const C& /*codec*/, const auto&... /*rest*/) {
  return detail::require_codec<C>(), Errc::invalid_argument;
}

}  // namespace towpath
