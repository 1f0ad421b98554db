#pragma once

#include <algorithm>
#include <random>
#include <towpath/core/wait.hpp>

#include "protocol/session/roll_call.hpp"

namespace towpath::transport {

/// Pauses that double from about 5 ms to `longest_redial`. Jitter keeps the peers of a restarted
/// listener from all coming back at once.
class Backoff {
 public:
  [[nodiscard]] Duration next() {
    const double jitter = std::uniform_real_distribution{0.75, 1.25}(random_);
    const Duration pause = std::chrono::duration_cast<Duration>(pause_ * jitter);
    pause_ = std::min(2 * pause_, longest);
    return pause;
  }
  void reset() { pause_ = shortest; }

 private:
  static constexpr Duration shortest = std::chrono::milliseconds{5};
  static constexpr Duration longest = protocol::longest_redial * 4 / 5;

  Duration pause_ = shortest;
  std::minstd_rand random_{std::random_device{}()};
};

}  // namespace towpath::transport
