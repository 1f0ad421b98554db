#pragma once

#include <cstdint>
#include <deque>
#include <vector>

namespace towpath::protocol {

/// The sequence numbers [first, end).
struct Range {
  std::uint64_t first = 0;
  std::uint64_t end = 0;

  [[nodiscard]] std::uint64_t count() const noexcept { return end - first; }
  bool operator==(const Range&) const = default;
};

/// A set of sequence numbers, as ascending ranges that do not touch. Its ends are cheap to change.
class Ranges {
 public:
  void add(Range range);
  void add(const Ranges& other);
  /// Removes the numbers that lie in `range`, and returns them.
  std::vector<Range> take(Range range);

  /// The first of its ranges with a number from `sequence` on; null if there is none.
  [[nodiscard]] const Range* from(std::uint64_t sequence) const noexcept;
  [[nodiscard]] bool contains(std::uint64_t sequence) const noexcept {
    const Range* range = from(sequence);
    return range != nullptr && range->first <= sequence;
  }
  /// Its lowest number, or `limit` if that is lower.
  [[nodiscard]] std::uint64_t lowest(std::uint64_t limit) const noexcept {
    return is_empty() || limit < ranges_.front().first ? limit : ranges_.front().first;
  }
  [[nodiscard]] bool is_empty() const noexcept { return count_ == 0; }
  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }
  [[nodiscard]] std::size_t pieces() const noexcept { return ranges_.size(); }
  [[nodiscard]] auto begin() const noexcept { return ranges_.begin(); }
  [[nodiscard]] auto end() const noexcept { return ranges_.end(); }

 private:
  std::deque<Range> ranges_;
  std::uint64_t count_ = 0;
};

}  // namespace towpath::protocol
