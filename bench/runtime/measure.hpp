#pragma once

#include <chrono>
#include <cstdint>
#include <stdexcept>

#include "support/compare.hpp"

namespace bench {

/// Millions of items a second, for a `work` that does `count` and returns the sum of its values.
template <typename Work>
double checked_rate(std::int64_t count, std::int64_t expected_sum, Work work) {
  const auto start = std::chrono::steady_clock::now();
  const std::int64_t sum = work();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  if (sum != expected_sum) throw std::logic_error{"values were lost"};
  return static_cast<double>(count) / elapsed.count() / 1e6;
}

constexpr std::int64_t sum_below(std::int64_t count) { return count * (count - 1) / 2; }

void compare_channels(const Suite& suite);
void compare_pools(const Suite& suite);

}  // namespace bench
