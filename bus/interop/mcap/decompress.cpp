#include "decompress.hpp"

#include <fmt/format.h>
#include <lz4frame.h>
#include <zstd.h>

#include <algorithm>
#include <memory>
#include <new>
#include <span>
#include <towpath/core/error.hpp>

namespace towpath::mcap {
namespace {

struct Progress {
  std::size_t read;
  std::size_t written;
  bool is_at_frame_end;
};

[[noreturn]] void fail_to_unpack(std::string_view cause) {
  throw Exception{Errc::corrupt, fmt::format("a chunk does not decompress ({})", cause)};
}

/// `step` decompresses some of its input into some of its room.
template <typename Step>
void unpack(std::string_view packed, std::size_t size, std::string& out, Step step) {
  constexpr std::size_t least_room = std::size_t{64} << 10;
  std::size_t written = 0;
  for (bool is_done = packed.empty(); !is_done && written <= size;) {
    // One byte of room past `size` shows a chunk that is longer than it says.
    if (written == out.size()) out.resize(std::min(size + 1, 2 * written + least_room));
    const Progress progress = step(packed, std::span{out}.subspan(written));
    packed.remove_prefix(progress.read);
    written += progress.written;
    is_done = packed.empty() && progress.is_at_frame_end;
    if (!is_done && progress.read + progress.written == 0) fail_to_unpack("it ends early");
  }
  out.resize(written);
}

void unpack_zstd(std::string_view packed, std::size_t size, std::string& out) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context{ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx};
  if (!context) throw std::bad_alloc{};
  unpack(packed, size, out, [&](std::string_view input, std::span<char> room) {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{room.data(), room.size(), 0};
    const std::size_t hint = ZSTD_decompressStream(context.get(), &to, &from);
    if (ZSTD_isError(hint) != 0) fail_to_unpack(ZSTD_getErrorName(hint));
    return Progress{from.pos, to.pos, hint == 0};
  });
}

void unpack_lz4(std::string_view packed, std::size_t size, std::string& out) {
  LZ4F_dctx* created = nullptr;
  if (LZ4F_isError(LZ4F_createDecompressionContext(&created, LZ4F_VERSION)) != 0) {
    throw std::bad_alloc{};
  }
  const std::unique_ptr<LZ4F_dctx, decltype(&LZ4F_freeDecompressionContext)> context{
      created, LZ4F_freeDecompressionContext};
  unpack(packed, size, out, [&](std::string_view input, std::span<char> room) {
    Progress progress{input.size(), room.size(), false};
    const std::size_t hint = LZ4F_decompress(context.get(), room.data(), &progress.written,
                                             input.data(), &progress.read, nullptr);
    if (LZ4F_isError(hint) != 0) fail_to_unpack(LZ4F_getErrorName(hint));
    progress.is_at_frame_end = hint == 0;
    return progress;
  });
}

}  // namespace

void decompress(std::string_view compression, std::string_view packed, std::size_t size,
                std::string& out) {
  out.clear();
  if (compression.empty()) {
    out = packed;
  } else if (compression == "zstd") {
    unpack_zstd(packed, size, out);
  } else if (compression == "lz4") {
    unpack_lz4(packed, size, out);
  } else {
    throw Exception{Errc::corrupt,
                    fmt::format("a chunk is compressed with {:?}, where MCAP has lz4 and zstd",
                                compression.substr(0, 16))};
  }
  if (out.size() != size) fail_to_unpack("its size is not the stated one");
}

}  // namespace towpath::mcap
