#pragma once

#include <chrono>
#include <cstdint>

namespace towpath {

/// Where a new destination starts: `Start::earliest`, `Start::now`, or a time. A group that its
/// publisher knows goes on where it was, whatever this says.
class Start {
 public:
  /// The numbers cross the wire and never change.
  enum class Kind : std::uint8_t { usual, earliest, now, time };

  /// The oldest message that the publisher has kept.
  static const Start earliest;
  /// The next that it sends. Without a store, also those that it holds for a first subscriber.
  static const Start now;

  /// `earliest` for a group, and `now` without one or with `keep_last`. What is held for a first
  /// subscriber comes either way.
  constexpr Start() noexcept = default;
  /// The first kept message whose `sent_at` is `time` or later; `now` if there is none.
  constexpr Start(std::chrono::system_clock::time_point time) noexcept
      : kind_{Kind::time}, time_{time} {}

  [[nodiscard]] constexpr Kind kind() const noexcept { return kind_; }
  [[nodiscard]] constexpr std::chrono::system_clock::time_point time() const noexcept {
    return time_;
  }

 private:
  constexpr explicit Start(Kind kind) noexcept : kind_{kind} {}

  Kind kind_ = Kind::usual;
  std::chrono::system_clock::time_point time_ = {};
};

inline constexpr Start Start::earliest{Kind::earliest};
inline constexpr Start Start::now{Kind::now};

}  // namespace towpath
