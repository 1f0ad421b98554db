#pragma once

#include <tuple>
#include <vector>

#include "protocol/topics/receive_flow.hpp"
#include "runtime/slots.hpp"

namespace towpath::protocol {

/// Orders runs as they came.
[[nodiscard]] inline std::pair<std::uint64_t, std::uint64_t> arrival_order(
    const Run& run) noexcept {
  return {run.arrival, run.first()};
}

/// Whether two parts of one arrival have fared alike, so that they can be one run.
[[nodiscard]] inline bool has_same_past(const Run& left, const Run& right) noexcept {
  const auto past = [](const Run& run) {
    return std::tie(run.failures, run.strikes, run.strikes_here, run.is_stuck, run.is_isolated,
                    run.was_unread);
  };
  return past(left) == past(right);
}

/// Unstarted messages, in the order they came.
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
  [[nodiscard]] const Run& front() const noexcept { return runs_.front(); }
  /// Has the runs at the front that lie in batch `from` lie in `to`, which has the same records.
  void replace_batch(const Batch* from, const std::shared_ptr<const Batch>& to);
  /// The fewest of the oldest run's messages whose removal frees `bytes`, or all of them.
  [[nodiscard]] std::size_t oldest_worth(std::size_t bytes) const;

  [[nodiscard]] bool is_empty() const noexcept { return count_ == 0; }
  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

 private:
  void subtract(const Run& run) noexcept;

  detail::SlotDeque<Run> runs_;
  std::uint64_t count_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace towpath::protocol
