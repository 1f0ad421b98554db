#pragma once

#include <algorithm>
#include <cstdint>
#include <towpath/core/wait.hpp>

namespace towpath::protocol {

/// Tells a subscription that fails everything from one that has met a bad message.
class Health {
 public:
  void on_success() noexcept {
    streak_ = 0;
    rest_ = shortest_rest;
    sick_until_ = {};
  }
  void on_failure(bool is_first_of_message, Time now) noexcept {
    if (is_first_of_message && streak_ < longest_streak) ++streak_;
    if (!is_failing() || now < sick_until_) return;
    sick_until_ = now + rest_;
    rest_ = std::min(2 * rest_, longest_rest);
  }

  /// Several messages in a row have failed, and none has succeeded since. It tries one at a time.
  [[nodiscard]] bool is_failing() const noexcept { return streak_ == longest_streak; }
  /// Until then its groups prefer other members. Afterwards it is given work again, to find out.
  [[nodiscard]] Time sick_until() const noexcept { return sick_until_; }

 private:
  static constexpr std::uint32_t longest_streak = 8;
  static constexpr Duration shortest_rest = std::chrono::seconds{1};
  static constexpr Duration longest_rest = std::chrono::seconds{16};

  std::uint32_t streak_ = 0;
  Duration rest_ = shortest_rest;
  Time sick_until_;
};

}  // namespace towpath::protocol
