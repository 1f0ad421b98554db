#pragma once

#include <cstdint>
#include <string_view>

// Keys are short and every message's is hashed at both ends, so a call would cost more than the
// hash.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace towpath::protocol {

/// Never 0. A collision only makes two keys wait for each other.
[[nodiscard, gnu::flatten]] inline std::uint64_t hash_of_key(std::string_view key) noexcept {
  return XXH3_64bits(key.data(), key.size()) | std::uint64_t{1} << 63;
}

}  // namespace towpath::protocol
