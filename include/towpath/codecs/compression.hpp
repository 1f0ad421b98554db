#pragma once

#include <cstddef>
#include <cstdint>
#include <towpath/codecs/writer.hpp>
#include <towpath/core/bytes.hpp>
#include <towpath/core/result.hpp>

namespace towpath {

/// How a publisher packs its batches. The numbers cross the wire and never change.
enum class Compression : std::uint8_t { none, lz4, zstd };

namespace detail {

/// Appends `bytes` to `out` as one standard frame. Level 0 is the library's default. Each thread
/// keeps its contexts. Only a want of memory can fail, and throws.
void compress(Compression method, ByteView bytes, Bytes& out, int level = 0);
void compress(Compression method, ByteView bytes, Writer& out, int level = 0);

/// Appends what the frames in `bytes` hold to `out`, whose memory grows only as they inflate.
/// More than `limit` bytes is `limit_exceeded`, anything else `corrupt`; `out` is then as it was.
Status decompress(Compression method, ByteView bytes, std::size_t limit, Bytes& out);
Status decompress(Compression method, ByteView bytes, std::size_t limit, Writer& out);

}  // namespace detail
}  // namespace towpath
