#include <cstring>
#include <memory>
#include <towpath/codecs/detail/memory.hpp>

namespace towpath::detail {

SharedBytes aligned_copy(ByteView bytes, std::size_t alignment) {
  if (alignment <= 16 || bytes.empty()) return SharedBytes::copy_of(bytes);
  std::size_t room = bytes.size() + alignment;
  auto block = std::make_shared_for_overwrite<std::byte[]>(room);
  void* start = block.get();
  std::align(alignment, bytes.size(), start, room);
  std::memcpy(start, bytes.data(), bytes.size());
  return {std::move(block), {static_cast<const std::byte*>(start), bytes.size()}};
}

}  // namespace towpath::detail
