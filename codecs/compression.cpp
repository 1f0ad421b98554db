#include <fmt/format.h>
#include <lz4frame.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <memory>
#include <new>
#include <towpath/codecs/compression.hpp>
#include <towpath/codecs/detail/dispatch.hpp>
#include <towpath/codecs/detail/scratch.hpp>

namespace towpath::detail {
namespace {

/// One of the libraries' contexts, which cost far more to make than a small frame does.
template <typename Handle, Handle* (*create)(), std::size_t (*destroy)(Handle*)>
struct Context final : Scratch {
  Context() {
    if (handle == nullptr) throw std::bad_alloc{};
  }
  ~Context() override { destroy(handle); }
  std::size_t reset() noexcept override { return std::exchange(held, 0); }

  Handle* handle = create();
  std::size_t held = 0;  // set by a use that made it grow
};

LZ4F_cctx* make_lz4_compressor() {
  LZ4F_cctx* context = nullptr;
  LZ4F_createCompressionContext(&context, LZ4F_VERSION);
  return context;
}

LZ4F_dctx* make_lz4_decompressor() {
  LZ4F_dctx* context = nullptr;
  LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
  return context;
}

using Lz4Compressor = Context<LZ4F_cctx, make_lz4_compressor, LZ4F_freeCompressionContext>;
using Lz4Decompressor = Context<LZ4F_dctx, make_lz4_decompressor, LZ4F_freeDecompressionContext>;
using ZstdCompressor = Context<ZSTD_CCtx, ZSTD_createCCtx, ZSTD_freeCCtx>;
using ZstdDecompressor = Context<ZSTD_DCtx, ZSTD_createDCtx, ZSTD_freeDCtx>;

void compress_lz4(ByteView bytes, Writer& out, int level) {
  LZ4F_preferences_t preferences{};
  preferences.compressionLevel = level;
  preferences.autoFlush = 1;
  preferences.frameInfo.contentSize = bytes.size();
  const std::size_t room = LZ4F_compressFrameBound(bytes.size(), &preferences);
  std::byte* at = out.reserve(room);
  const std::byte* const end = at + room;
  const auto left = [&] { return static_cast<std::size_t>(end - at); };
  const auto wrote = [&](std::size_t result) {
    if (LZ4F_isError(result) != 0) throw std::bad_alloc{};
    at += result;
  };
  const Borrowed<Lz4Compressor> context;
  LZ4F_compressOptions_t options{};
  options.stableSrc = 1;
  wrote(LZ4F_compressBegin(context->handle, at, left(), &preferences));
  if (!bytes.empty()) {
    wrote(LZ4F_compressUpdate(context->handle, at, left(), bytes.data(), bytes.size(), &options));
  }
  wrote(LZ4F_compressEnd(context->handle, at, left(), &options));
  out.commit(at);
}

void compress_zstd(ByteView bytes, Writer& out, int level) {
  const std::size_t room = ZSTD_compressBound(bytes.size());
  std::byte* at = out.reserve(room);
  const Borrowed<ZstdCompressor> context;
  const std::size_t size =
      ZSTD_compressCCtx(context->handle, at, room, bytes.data(), bytes.size(), level);
  context->held = ZSTD_sizeof_CCtx(context->handle);
  if (ZSTD_isError(size) != 0) throw std::bad_alloc{};
  out.commit(at + size);
}

Error inflates_too_far(std::size_t limit) {
  return {Errc::limit_exceeded,
          fmt::format("the data inflates to over {} bytes; send smaller values or raise "
                      "DecodeLimits::max_bytes",
                      limit)};
}

Error damaged_frame(std::string_view method, std::string_view why) {
  return {Errc::corrupt, fmt::format("the {} frame is damaged ({})", method, why)};
}

/// How much room to try first. A frame's claim of its size is believed only up to a plausible
/// ratio, so that a few bytes cannot make us allocate much.
std::size_t first_room(std::size_t compressed) {
  return std::max<std::size_t>(4096, 16 * compressed);
}

Status decompress_lz4(ByteView bytes, std::size_t limit, Writer& out) {
  const Borrowed<Lz4Decompressor> context;
  LZ4F_resetDecompressionContext(context->handle);
  std::size_t total = 0;
  for (std::size_t room = first_room(bytes.size() / 4);; room = std::max(room, total)) {
    // One byte over the limit tells too much from just enough.
    std::size_t made = std::min(room - 1, limit - total) + 1;
    std::size_t used = bytes.size();
    std::byte* at = out.reserve(made);
    const std::size_t hint =
        LZ4F_decompress(context->handle, at, &made, bytes.data(), &used, nullptr);
    if (LZ4F_isError(hint) != 0) {
      // Resetting leaves the content size of an unfinished frame behind in some versions.
      context->held = SIZE_MAX;
      return damaged_frame("lz4", LZ4F_getErrorName(hint));
    }
    context->held = hint == 0 ? 0 : SIZE_MAX;
    out.commit(at + made);
    total += made;
    bytes = bytes.subspan(used);
    if (total > limit) return inflates_too_far(limit);
    if (hint == 0 && bytes.empty()) return {};
    if (made == 0 && used == 0) return damaged_frame("lz4", "it is cut short");
  }
}

// In one call, where the output is its own window: streaming would allocate whatever window the
// frame asks for. Growing fourfold keeps the repeated work to a third.
Status decompress_zstd(ByteView bytes, std::size_t limit, Writer& out) {
  if (bytes.empty()) return damaged_frame("zstd", "it is cut short");
  const unsigned long long claimed = ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  const bool has_claim = claimed != ZSTD_CONTENTSIZE_UNKNOWN && claimed != ZSTD_CONTENTSIZE_ERROR;
  if (has_claim && claimed > limit) return inflates_too_far(limit);
  std::size_t room = std::min(limit, first_room(bytes.size()));
  if (has_claim && claimed != 0) room = std::min(room, static_cast<std::size_t>(claimed));
  const Borrowed<ZstdDecompressor> context;
  for (;; room = room > limit / 4 ? limit : 4 * room) {
    std::byte* at = out.reserve(std::max<std::size_t>(room, 1));
    const std::size_t size =
        ZSTD_decompressDCtx(context->handle, at, room, bytes.data(), bytes.size());
    if (ZSTD_isError(size) == 0) {
      out.commit(at + size);
      return {};
    }
    if (ZSTD_getErrorCode(size) != ZSTD_error_dstSize_tooSmall) {
      return damaged_frame("zstd", ZSTD_getErrorName(size));
    }
    if (room == limit) return inflates_too_far(limit);
  }
}

Error unknown_method(Compression method) {
  return {Errc::invalid_argument,
          fmt::format("compression {} is none of none, lz4 and zstd", static_cast<int>(method))};
}

}  // namespace

void compress(Compression method, ByteView bytes, Writer& out, int level) {
  switch (method) {
    case Compression::none:
      return out.write(bytes);
    case Compression::lz4:
      return compress_lz4(bytes, out, level);
    case Compression::zstd:
      return compress_zstd(bytes, out, level);
  }
  unknown_method(method).raise();
}

Status decompress(Compression method, ByteView bytes, std::size_t limit, Writer& out) {
  Rollback rollback{out};
  Status status;
  if (method == Compression::lz4) {
    status = decompress_lz4(bytes, limit, out);
  } else if (method == Compression::zstd) {
    status = decompress_zstd(bytes, limit, out);
  } else if (method != Compression::none) {
    status = unknown_method(method);
  } else if (bytes.size() > limit) {
    status = inflates_too_far(limit);
  } else {
    out.write(bytes);
  }
  if (status) rollback.keep();
  return status;
}

// A vector zeroes the room it is given, which costs more than copying only what was used.
void compress(Compression method, ByteView bytes, Bytes& out, int level) {
  const Borrowed<ScratchWriter> scratch;
  compress(method, bytes, scratch->writer, level);
  const ByteView frame = scratch->writer.view();
  out.insert(out.end(), frame.begin(), frame.end());
}

Status decompress(Compression method, ByteView bytes, std::size_t limit, Bytes& out) {
  const Borrowed<ScratchWriter> scratch;
  Status status = decompress(method, bytes, limit, scratch->writer);
  const ByteView content = scratch->writer.view();
  out.insert(out.end(), content.begin(), content.end());
  return status;
}

}  // namespace towpath::detail
