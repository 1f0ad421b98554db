#include "store/block.hpp"

#include <fmt/core.h>

#include <array>
#include <towpath/codecs/detail/checksum.hpp>

#include "protocol/wire/endian.hpp"
#include "protocol/wire/frame.hpp"

namespace towpath::store {
namespace {

using protocol::load;

// The magic, the checksum of all that follows it, the version and the body's size. No version
// changes this head, so that damage can be told from a newer format.
constexpr std::string_view block_magic{"TOWPATH\x1a", 8};
constexpr std::size_t block_head_bytes = 24;

}  // namespace

Exception damage(const std::string& path, std::string_view what) {
  return {
      Errc::corrupt,
      fmt::format("{} is damaged: {}; nothing was deleted, and `towpath store repair` saves all "
                  "that is whole",
                  path, what)};
}

Bytes seal_block(ByteView body) {
  Bytes block(block_head_bytes + protocol::padded(body.size()));
  std::ranges::copy(as_bytes(block_magic), block.begin());
  protocol::store<std::uint32_t>(&block[16], format_version);
  protocol::store<std::uint32_t>(&block[20], static_cast<std::uint32_t>(body.size()));
  std::ranges::copy(body, block.begin() + block_head_bytes);
  protocol::store<std::uint64_t>(&block[8], detail::xxh3(ByteView{block}.subspan(16)));
  return block;
}

std::pair<Bytes, std::uint64_t> unseal_block(const File& file) {
  std::array<std::byte, block_head_bytes> head{};
  if (!file.read(0, head) || !as_text(head).starts_with(block_magic)) {
    throw damage(file.path(), "it does not start as a store's files do");
  }
  const auto version = load<std::uint32_t>(&head[16]);
  const std::size_t size = load<std::uint32_t>(&head[20]);
  const std::uint64_t end = block_head_bytes + protocol::padded(size);
  Bytes block(end <= file.size() ? end : 0);
  if (block.empty() || !file.read(0, block) ||
      detail::xxh3(ByteView{block}.subspan(16)) != load<std::uint64_t>(&head[8])) {
    throw damage(
        file.path(),
        version > format_version
            ? fmt::format("its head names the newer version {} and fails its checksum", version)
            : "its head fails its checksum");
  }
  if (version != format_version) {
    throw Exception{Errc::type_mismatch,
                    fmt::format("{} has the newer format version {}, and this release reads {}; "
                                "upgrade Towpath",
                                file.path(), version, format_version)};
  }
  block.erase(block.begin(), block.begin() + block_head_bytes);
  block.resize(size);
  return {std::move(block), end};
}

void write_whole(Folder& folder, const std::string& name, std::span<const ByteView> parts) {
  const std::string unfinished = name + std::string{unfinished_suffix};
  try {
    const std::unique_ptr<File> file = folder.create(unfinished);
    file->write(0, parts);
    file->sync();
    folder.rename(unfinished, name);
  } catch (const DiskFull&) {
    folder.remove(unfinished);
    throw;
  }
  folder.sync();
}

}  // namespace towpath::store
