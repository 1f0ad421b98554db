#pragma once

// Wrappers that enclose a value. Since each gives the extent of what is inside it, a string, bytes
// or a table directly inside goes without its own length: `zstd(string)` inflates to just the text.

#include <cstddef>
#include <cstdint>
#include <towpath/codecs/compression.hpp>
#include <towpath/codecs/detail/checksum.hpp>
#include <towpath/codecs/detail/damage.hpp>
#include <towpath/codecs/numbers.hpp>
#include <utility>

namespace towpath::detail {

/// Moves the length at the end of `out` to the front of the body at `body`, where `room` was left.
void move_length_forward(Writer& out, std::size_t body, std::size_t body_size, std::size_t room);

/// Writes a length, then what `write_body` writes.
template <IntegerCodec Length, typename F>
Status write_frame(const Length& length, Writer& out, const F& write_body) {
  constexpr std::size_t room = min_size<Length>;
  out.commit(out.reserve(room) + room);
  const std::size_t body = out.size();
  if (Status status = write_body(); !status) return status;
  const std::size_t size = out.size() - body;
  if (Status status = write_count(length, size, out); !status) return status;
  if (out.size() == body + size + room) {
    copy_bytes(out.view().last(room), out.data() + body - room);
    out.truncate(body + size);
  } else {
    move_length_forward(out, body, size, room);
  }
  return {};
}

template <typename Inner>
class ChecksummedCodec;
template <typename C>
inline constexpr bool is_checksummed = false;
template <typename Inner>
inline constexpr bool is_checksummed<ChecksummedCodec<Inner>> = true;

template <bool has_checksum = false, IntegerCodec Length, typename F>
Status read_frame(const Length& length, Reader& in, const F& read_body) {
  std::uint64_t size = 0;
  if (Status status = read_count(length, in, size); !status) return status;
  if (!has_claimed(in, size, 1)) {
    return has_checksum ? bad_checksummed_claim(in, size) : bad_claim(in, size, 1);
  }
  return inside(in, window_on(in, advance(in, static_cast<std::size_t>(size))), read_body);
}

template <typename Inner, typename Length>
class FramedCodec {
 public:
  using value_type = ValueOf<Inner>;
  static constexpr std::size_t min_size = detail::min_size<Length>;

  constexpr FramedCodec(Inner inner, Length length)
      : inner_{std::move(inner)}, length_{std::move(length)} {}

  template <typename V = value_type>
    requires Encodable<Inner, V>
  Status encode(V&& value, Writer& out) const {
    return write_frame(length_, out,
                       [&] { return write_bare(inner_, std::forward<V>(value), out); });
  }
  Status decode_into(Reader& in, Slot<value_type>& into) const {
    return read_frame<is_checksummed<Inner>>(length_, in,
                                             [&] { return read_bare(inner_, in, into); });
  }
  Result<value_type> decode(Reader& in) const { return decode_fresh(*this, in); }
  WireType describe() const {
    return wrapped_type("framed", detail::describe(inner_), count_shape(length_));
  }

 private:
  [[no_unique_address]] Inner inner_;
  [[no_unique_address]] Length length_;
};

/// Consumes the rest of `in`, which ends in the checksum of the `body` before it.
Status take_checksummed(Reader& in, ByteView& body);

template <typename Inner>
class ChecksummedCodec {
 public:
  using value_type = ValueOf<Inner>;
  static constexpr std::size_t min_size = 1 + sizeof(std::uint64_t);

  constexpr explicit ChecksummedCodec(Inner inner) : inner_{std::move(inner)} {}

  template <typename V = value_type>
    requires Encodable<Inner, V>
  Status encode(V&& value, Writer& out) const {
    return write_frame(DefaultCount{}, out,
                       [&] { return encode_bare(std::forward<V>(value), out); });
  }
  template <typename V>
  Status encode_bare(V&& value, Writer& out) const {
    const std::size_t body = out.size();
    if (Status status = write_bare(inner_, std::forward<V>(value), out); !status) return status;
    return codecs::u64.encode(xxh3(out.view().subspan(body)), out);
  }

  Status decode_into(Reader& in, Slot<value_type>& into) const {
    return read_frame<true>(DefaultCount{}, in, [&] { return decode_bare(in, into); });
  }
  Status decode_bare(Reader& in, Slot<value_type>& into) const {
    ByteView body;
    if (Status status = take_checksummed(in, body); !status) return status;
    return inside(in, window_on(in, body), [&] { return read_bare(inner_, in, into); });
  }
  Result<value_type> decode(Reader& in) const { return decode_fresh(*this, in); }
  WireType describe() const { return wrapped_type("checksummed", detail::describe(inner_)); }

 private:
  [[no_unique_address]] Inner inner_;
};

/// Finds from its headers how long the frame that comes next is, and brings all of it to hand.
Status measure_frame(Compression method, Reader& in, std::size_t& size);
/// Consumes `size` bytes, inflates them into `out`, and gives the `window` on the result.
Status inflate(Compression method, Reader& in, std::size_t size, Writer& out, Window& window);

template <Compression method, typename Inner>
class CompressedCodec {
 public:
  using value_type = ValueOf<Inner>;
  static constexpr std::size_t min_size = 9;

  constexpr CompressedCodec(Inner inner, int level) : inner_{std::move(inner)}, level_{level} {}

  template <typename V = value_type>
    requires Encodable<Inner, V>
  Status encode(V&& value, Writer& out) const {
    const Borrowed<ScratchWriter> scratch;
    Status status = write_bare(inner_, std::forward<V>(value), scratch->writer);
    if (status) compress(method, scratch->writer.view(), out, level_);
    return status;
  }

  Status decode_into(Reader& in, Slot<value_type>& into) const {
    std::size_t size = 0;
    if (Status status = measure_frame(method, in, size); !status) return status;
    return decode_frames(in, size, into);
  }
  Status decode_bare(Reader& in, Slot<value_type>& into) const {
    return decode_frames(in, in.unread().size(), into);
  }
  Result<value_type> decode(Reader& in) const { return decode_fresh(*this, in); }
  WireType describe() const {
    return wrapped_type(method == Compression::lz4 ? "lz4" : "zstd", detail::describe(inner_));
  }

 private:
  Status decode_frames(Reader& in, std::size_t size, Slot<value_type>& into) const {
    const Borrowed<ScratchWriter> scratch;
    Window window;
    if (Status status = inflate(method, in, size, scratch->writer, window); !status) return status;
    return inside(in, window, [&] { return read_bare(inner_, in, into); });
  }

  [[no_unique_address]] Inner inner_;
  int level_;
};

}  // namespace towpath::detail

namespace towpath::codecs {

/// The length in bytes, then the value, which must fill it. The length is a varint, or `u32` or any
/// other codec of integers. Nothing is decoded until the whole frame is there.
template <Codec Inner, detail::IntegerCodec Length = detail::DefaultCount>
[[nodiscard]] constexpr detail::FramedCodec<Inner, Length> framed(Inner inner, Length length = {}) {
  return {std::move(inner), std::move(length)};
}

/// The value, then the 64-bit XXH3 of its bytes, which is checked before anything is decoded. It
/// catches accidents, not forgery. Where nothing else gives its extent, it is `framed` as well.
template <Codec Inner>
[[nodiscard]] constexpr detail::ChecksummedCodec<Inner> checksummed(Inner inner) {
  return detail::ChecksummedCodec<Inner>{std::move(inner)};
}

/// Each value as one standard LZ4 frame. Level 0 is the fast default; 3 to 12 are smaller and
/// slower.
template <Codec Inner>
[[nodiscard]] constexpr detail::CompressedCodec<Compression::lz4, Inner> lz4(Inner inner,
                                                                             int level = 0) {
  return {std::move(inner), level};
}

/// Each value as one standard zstd frame. Level 0 is zstd's default; 19 is about the smallest.
template <Codec Inner>
[[nodiscard]] constexpr detail::CompressedCodec<Compression::zstd, Inner> zstd(Inner inner,
                                                                               int level = 0) {
  return {std::move(inner), level};
}

}  // namespace towpath::codecs
