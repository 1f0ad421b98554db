#pragma once

#include <deque>
#include <vector>

#include "protocol/topics/inflow.hpp"

namespace towpath::protocol {

/// A subscription's unstarted messages, in the order they came.
class RunQueue {
 public:
  /// Adds a new run, or puts one back in its place.
  void put(Run run);
  /// Up to `most` of the oldest, from one batch. The queue is not empty.
  [[nodiscard]] Run take(std::size_t most);
  /// Removes the runs that `chosen(run)` is true of.
  template <typename Predicate>
  [[nodiscard]] std::vector<Run> take_if(Predicate chosen) {
    std::vector<Run> taken;
    std::erase_if(runs_, [&](const Run& run) {
      if (!chosen(run)) return false;
      subtract(taken.emplace_back(run));
      return true;
    });
    return taken;
  }
  /// The fewest of the oldest run's messages whose removal frees `bytes`, or all of them.
  [[nodiscard]] std::size_t oldest_worth(std::size_t bytes) const;

  [[nodiscard]] bool is_empty() const noexcept { return count_ == 0; }
  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

 private:
  void subtract(const Run& run) noexcept;

  std::deque<Run> runs_;
  std::uint64_t count_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace towpath::protocol
