#pragma once

#include <cstdint>
#include <towpath/core/bytes.hpp>

namespace towpath::detail {

/// The 64-bit XXH3 hash.
[[nodiscard]] std::uint64_t xxh3(ByteView bytes, std::uint64_t seed = 0) noexcept;

}  // namespace towpath::detail
