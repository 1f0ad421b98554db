#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <towpath/core/function.hpp>
#include <towpath/core/wait.hpp>

namespace towpath::simulation {

/// SplitMix64. Unlike the standard distributions it draws the same on every library, so a seed
/// replays anywhere. Keep to one draw an expression: compilers order arguments differently.
class Random {
 public:
  explicit Random(std::uint64_t seed) noexcept : state_{seed} {}

  std::uint64_t next() noexcept;
  /// From 0 to `bound` - 1.
  std::size_t below(std::size_t bound) noexcept { return next() % bound; }
  /// Both ends included.
  std::size_t between(std::size_t least, std::size_t most) noexcept {
    return least + below(most - least + 1);
  }
  bool chance(double probability) noexcept {
    return static_cast<double>(next() >> 11) < probability * 0x1p53;
  }
  Duration up_to(Duration most) noexcept {
    return Duration{static_cast<Duration::rep>(below(static_cast<std::size_t>(most.count()) + 1))};
  }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::uint64_t state_;
};

/// Ends the seed, which `run_seeds` then reports, unless `holds`.
template <typename... Args>
void require(bool holds, fmt::format_string<const Args&...> complaint, const Args&... args) {
  if (!holds) throw std::runtime_error{fmt::format(complaint, args...)};
}

/// Runs seeds 1 to `count`, or those that TOWPATH_SEEDS names ("17", or "1-100000"). Returns a line
/// for each of the first few that threw, and so nothing if all is well.
[[nodiscard]] std::string run_seeds(std::uint64_t count, Function<void(std::uint64_t)> run);

}  // namespace towpath::simulation
