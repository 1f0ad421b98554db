#include <fmt/format.h>

#include <array>
#include <cstring>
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

}  // namespace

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
