#pragma once

#include <cstdint>
#include <string>

// What store_peer sends.

namespace towpath::testing {

/// Mostly small; now and then one that is a batch of its own, or too large for the intake.
inline std::string numbered(std::uint64_t sequence) {
  const std::size_t size = sequence % 1009 == 0  ? 100'000
                           : sequence % 251 == 0 ? 40'000
                                                 : sequence % 97;
  return std::to_string(sequence) + std::string(size, static_cast<char>('a' + sequence % 26));
}

inline constexpr std::uint64_t numbered_store_bytes = std::uint64_t{4} << 20;

/// In a mapped file, so that it is exact whenever its writer is killed.
struct Progress {
  /// The last message whose `send` has returned, and the last that is confirmed as synced.
  std::uint64_t sent = 0;
  std::uint64_t synced = 0;
};

namespace first_life {
struct Order {
  std::string customer;
  std::int64_t cents = 0;
};
}  // namespace first_life

namespace second_life {
struct Order {
  std::string customer;
  std::int64_t cents = 0;
  std::string note;
};
}  // namespace second_life

}  // namespace towpath::testing
