#pragma once

#include <cstdint>
#include <istream>
#include <towpath/core/wait.hpp>
#include <vector>

namespace towpath::mcap {

/// How early the messages in each remaining part of a file are. It is taken from the index, or else
/// from the fronts of the records, and is not checked: a wrong one costs only order or time.
class Outline {
 public:
  /// Knows of no message.
  Outline() = default;
  /// Leaves `input`, which can seek, where it was. Throws if `wait` ends first.
  Outline(std::istream& input, const Wait& wait);

  /// No message in the records from `position` on is earlier; the highest number if there is none.
  [[nodiscard]] std::uint64_t earliest_from(std::uint64_t position) const;

 private:
  struct Mark {
    std::uint64_t position;  ///< Of a record, or the last of several that are close together.
    std::uint64_t time;
  };

  void walk(std::istream& input, std::uint64_t position, const Wait& wait);

  std::vector<Mark> marks_;
};

/// Throws `cancelled` or `timed_out` if `wait`, which has started, has ended.
void require_time_left(const Wait& wait);

}  // namespace towpath::mcap
