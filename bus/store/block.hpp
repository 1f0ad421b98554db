#pragma once

#include <optional>
#include <string_view>
#include <towpath/codecs/codec.hpp>
#include <towpath/codecs/defaults.hpp>

#include "store/disk.hpp"

// A block is a checksummed struct at the start of a file. docs/store-format.md has the layout.

namespace towpath::store {

inline constexpr std::uint32_t format_version = 1;

/// The error for damage: what is wrong with the file, and what to do.
[[nodiscard]] Exception damage(const std::string& path, std::string_view what);

/// `body` with a head, padded to 8.
[[nodiscard]] Bytes seal_block(ByteView body);
/// The body of the block that starts `file`, and where the block ends. Throws `corrupt`, or
/// `type_mismatch` for a whole block of a newer version.
[[nodiscard]] std::pair<Bytes, std::uint64_t> unseal_block(const File& file);

template <typename T>
[[nodiscard]] Bytes make_block(const T& value) {
  return seal_block(encode(codec_for<T>(), value).value());
}

/// Returns where the block ends.
template <typename T>
std::uint64_t read_block(const File& file, T& value) {
  const auto [body, end] = unseal_block(file);
  Result<T> read = decode(codec_for<T>(), body,
                          {.max_bytes = body.size(), .max_memory_bytes = 64 * body.size()});
  if (!read) throw damage(file.path(), read.error().message());
  value = std::move(*read);
  return end;
}

/// The suffix of a file that is still being written.
inline constexpr std::string_view unfinished_suffix = ".new";

/// Makes a file of these parts, which after a power cut is there whole or not at all.
void write_whole(Folder& folder, const std::string& name, std::span<const ByteView> parts);

}  // namespace towpath::store
