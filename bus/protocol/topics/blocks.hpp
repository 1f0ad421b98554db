#pragma once

#include <cstddef>
#include <memory>

namespace towpath::protocol {

inline constexpr std::size_t block_bytes = std::size_t{248} << 10;

/// Memory for a batch, which is recycled for the whole process. Any thread may take or drop one.
/// `will_fill` makes a fresh block cheaper to write, at the price of all its pages.
[[nodiscard]] std::shared_ptr<std::byte[]> take_block(bool will_fill);

}  // namespace towpath::protocol
