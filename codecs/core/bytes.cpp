#include <cstring>
#include <towpath/core/bytes.hpp>

namespace towpath {

SharedBytes::SharedBytes(Bytes bytes) {
  auto held = std::make_shared<const Bytes>(std::move(bytes));
  view_ = *held;
  owner_ = std::move(held);
}

SharedBytes::SharedBytes(std::string text) {
  auto held = std::make_shared<const std::string>(std::move(text));
  view_ = as_bytes(*held);
  owner_ = std::move(held);
}

SharedBytes SharedBytes::copy_of(ByteView bytes) {
  if (bytes.empty()) return {};
  struct alignas(16) Block {
    std::byte bytes[16];
  };
  auto blocks = std::make_shared_for_overwrite<Block[]>((bytes.size() + 15) / 16);
  auto* start = reinterpret_cast<std::byte*>(blocks.get());
  std::memcpy(start, bytes.data(), bytes.size());
  return {std::move(blocks), {start, bytes.size()}};
}

}  // namespace towpath
