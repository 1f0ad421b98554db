#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstring>
#include <towpath/codecs/detail/damage.hpp>
#include <towpath/codecs/frames.hpp>

namespace towpath::detail {
namespace {

/// Steps over the headers of a compressed frame without consuming it. The libraries can measure
/// only a frame that is all there, and a stream must know how much to wait for.
class FrameWalk {
 public:
  explicit FrameWalk(Reader& in) : in_{in} {}

  /// Steps over `count` bytes.
  bool skip(std::uint64_t count) {
    size_ += count;
    return has_claimed(in_, size_, 1);
  }
  /// Steps over a little-endian number of up to four bytes.
  bool number(std::size_t width, std::uint32_t& into) {
    if (!skip(width)) return false;
    std::array<std::byte, 4> bytes{};
    std::memcpy(bytes.data(), &in_.unread()[size() - width], width);
    into = load_little<std::uint32_t>(bytes.data());
    return true;
  }

  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(size_); }
  /// Why a step returned false.
  Status failure() { return bad_claim(in_, size_, 1); }

 private:
  Reader& in_;
  std::uint64_t size_ = 0;
};

constexpr std::uint32_t lz4_magic = 0x184D2204;
constexpr std::uint32_t zstd_magic = 0xFD2FB528;
constexpr std::uint32_t skippable_magic = 0x184D2A50;  // and the fifteen after it, in both formats

// RFC 8878, section 3.1.1.
bool walk_zstd(FrameWalk& walk) {
  std::uint32_t flags = 0;
  if (!walk.number(1, flags)) return false;
  const bool is_single_segment = (flags & 0x20) != 0;
  const bool has_checksum = (flags & 0x04) != 0;
  const std::array<unsigned, 4> dictionary_id{0, 1, 2, 4};
  const std::array<unsigned, 4> content_size{is_single_segment ? 1U : 0U, 2, 4, 8};
  const unsigned window = is_single_segment ? 0 : 1;
  if (!walk.skip(window + dictionary_id[flags & 3] + content_size[flags >> 6])) return false;
  for (bool is_last = false; !is_last;) {
    std::uint32_t block = 0;
    if (!walk.number(3, block)) return false;
    is_last = (block & 1) != 0;
    const bool is_one_repeated_byte = (block >> 1 & 3) == 1;
    if (!walk.skip(is_one_repeated_byte ? 1 : block >> 3)) return false;
  }
  return walk.skip(has_checksum ? 4 : 0);
}

// LZ4 Frame Format Description, version 1.6.
bool walk_lz4(FrameWalk& walk) {
  std::uint32_t flags = 0;
  if (!walk.number(1, flags)) return false;
  const auto if_flag = [flags](std::uint32_t flag, unsigned size) {
    return (flags & flag) != 0 ? size : 0;
  };
  const unsigned block_checksum = if_flag(0x10, 4);
  const unsigned content_size = if_flag(0x08, 8);
  const unsigned content_checksum = if_flag(0x04, 4);
  const unsigned dictionary_id = if_flag(0x01, 4);
  if (!walk.skip(1 + content_size + dictionary_id + 1)) return false;
  for (;;) {
    std::uint32_t block = 0;
    if (!walk.number(4, block)) return false;
    if (block == 0) return walk.skip(content_checksum);
    if (!walk.skip((block & 0x7FFF'FFFF) + block_checksum)) return false;
  }
}

bool ends_in_its_checksum(ByteView frame) {
  constexpr std::size_t width = sizeof(std::uint64_t);
  return frame.size() >= width && xxh3(frame.first(frame.size() - width)) ==
                                      load_little<std::uint64_t>(frame.last(width).data());
}

/// Whether the frame that starts `rest` has `size` bytes, rather than those `claimed`.
bool really_ends_at(std::uint64_t size, std::uint64_t claimed, ByteView rest) {
  constexpr std::size_t width = sizeof(std::uint64_t);
  if (size > rest.size() || !ends_in_its_checksum(rest.first(size))) return false;
  // A value that has checksums of its own looks the same when it is torn inside the outer ones.
  if ((claimed - size) % width != 0) return true;
  for (std::size_t at = size; at < rest.size(); at += width) {
    std::array<std::byte, width> outer{};
    store_little(xxh3(rest.first(at)), outer.data());
    if (!as_text(outer).starts_with(as_text(rest).substr(at, width))) return true;
  }
  return false;
}

/// Whether `rest` starts with a whole frame, once one bit of the `claimed` length is put right.
bool is_one_bit_off(std::uint64_t claimed, ByteView rest) {
  for (std::uint64_t bits = claimed; bits != 0; bits &= bits - 1) {
    if (really_ends_at(claimed ^ (bits & (0 - bits)), claimed, rest)) return true;
  }
  // If it was a varint's last continuation bit, the length took the frame's first bytes too. They
  // may have ended in a zero, which adds nothing to the number.
  for (unsigned shift = 7; shift < 64 && claimed >> (shift - 7) != 0; shift += 7) {
    const std::uint64_t size = claimed & ((std::uint64_t{1} << shift) - 1);
    Bytes taken;
    for (std::uint64_t high = claimed >> shift; high != 0; high >>= 7) {
      taken.push_back(static_cast<std::byte>(high | 0x80));
    }
    for (taken.emplace_back(); !taken.empty() && taken.size() <= size;) {
      if (size - taken.size() <= rest.size()) {
        Bytes frame = taken;
        const ByteView tail = rest.first(size - taken.size());
        frame.insert(frame.end(), tail.begin(), tail.end());
        if (ends_in_its_checksum(frame)) return true;
      }
      if (taken.back() != std::byte{0} || taken.size() == 1) break;
      taken.pop_back();
      taken.back() &= std::byte{0x7F};
    }
  }
  return false;
}

/// The size of the whole frame that ends `rest`, with its varint length; 0 if there is none.
std::size_t last_frame_size(ByteView rest) {
  std::size_t tries = 16;  // chance gives about one; more would let crafted input take long
  for (std::size_t size = sizeof(std::uint64_t); size < rest.size() && tries > 0; ++size) {
    const ByteView before = rest.first(rest.size() - size);
    const std::size_t width = (static_cast<std::size_t>(std::bit_width(size)) + 6) / 7;
    bool is_its_length = width <= before.size();
    for (std::size_t i = 0; i < width && is_its_length; ++i) {
      const std::size_t digit = (size >> (7 * i) & 0x7F) | (i + 1 < width ? 0x80 : 0);
      is_its_length = before.last(width)[i] == static_cast<std::byte>(digit);
    }
    if (!is_its_length) continue;
    if (ends_in_its_checksum(rest.last(size))) return size + width;
    --tries;
  }
  return 0;
}

/// Whether `rest` is whole frames, of which the first lacks only its length.
bool is_whole_but_for_a_length(std::uint64_t claimed, ByteView rest) {
  std::size_t size = rest.size();
  while (const std::size_t last = last_frame_size(rest.first(size))) size -= last;
  return really_ends_at(size, claimed, rest);
}

}  // namespace

Status bad_checksummed_claim(Reader& in, std::uint64_t size) {
  Status failure = bad_claim(in, size, 1);
  if (failure.code() != Errc::truncated && failure.code() != Errc::limit_exceeded) return failure;
  const ByteView rest = in.unread();
  if (!is_one_bit_off(size, rest) && !is_whole_but_for_a_length(size, rest)) return failure;
  ReaderAccess::wanted(in) = 0;  // no more input can help
  return in.error(Errc::corrupt,
                  fmt::format("a length of {} bytes is damaged: the {} bytes after it hold whole "
                              "values, so do not cut them off",
                              size, rest.size()));
}

void move_length_forward(Writer& out, std::size_t body, std::size_t body_size, std::size_t room) {
  const std::size_t width = out.size() - body - body_size;
  const std::size_t start = body - room;
  // The body is about to move over the length, which steps aside first.
  std::byte* aside = out.reserve(width);
  std::byte* bytes = out.data();
  std::memcpy(aside, bytes + body + body_size, width);
  std::memmove(bytes + start + width, bytes + body, body_size);
  std::memcpy(bytes + start, aside, width);
  out.truncate(start + width + body_size);
}

Status take_checksummed(Reader& in, ByteView& body) {
  constexpr std::size_t width = sizeof(std::uint64_t);
  const ByteView all = in.unread();
  if (all.size() < width) return shortfall(in, width);
  body = all.first(all.size() - width);
  if (xxh3(body) != load_little<std::uint64_t>(all.last(width).data())) {
    return in.error(
        Errc::corrupt,
        fmt::format("the checksum of {} bytes does not match; they are damaged, or were "
                    "written by another codec",
                    body.size()));
  }
  take_rest(in);
  return {};
}

Status measure_frame(Compression method, Reader& in, std::size_t& size) {
  const bool is_lz4 = method == Compression::lz4;
  FrameWalk walk{in};
  std::uint32_t magic = 0;
  if (!walk.number(4, magic)) return walk.failure();
  while ((magic & ~0xFU) == skippable_magic) {
    std::uint32_t length = 0;
    if (!walk.number(4, length) || !walk.skip(length) || !walk.number(4, magic)) {
      return walk.failure();
    }
  }
  if (magic != (is_lz4 ? lz4_magic : zstd_magic)) {
    return in.error(Errc::corrupt,
                    fmt::format("no {} frame starts here; the input is damaged, or was written by "
                                "another codec",
                                is_lz4 ? "lz4" : "zstd"));
  }
  if (!(is_lz4 ? walk_lz4(walk) : walk_zstd(walk))) return walk.failure();
  size = walk.size();
  return {};
}

Status inflate(Compression method, Reader& in, std::size_t size, Writer& out, Window& window) {
  std::size_t& spent = ReaderAccess::inflated(in);
  const std::size_t limit = in.limits().max_bytes;
  const Status status = decompress(method, in.unread().first(size), limit - spent, out);
  if (status.code() == Errc::limit_exceeded) {
    return in.error(Errc::limit_exceeded,
                    fmt::format("the value inflates to over {} bytes; send smaller values or raise "
                                "DecodeLimits::max_bytes",
                                limit));
  }
  if (!status) return in.error(status.code(), status.error().message());
  spent += out.size();
  window = {.begin = out.data(),
            .at = out.data(),
            .end = out.data() + out.size(),
            .offset = in.offset(),
            .is_enclosed = true,
            .is_transient = true};
  advance(in, size);
  return {};
}

}  // namespace towpath::detail
