#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

/// One side of a comparison. `run` does the work once and returns the figure.
struct Side {
  std::string name;
  std::function<double()> run;
};

/// The value below which `share` of `values` lie.
double quantile(std::vector<double> values, double share);

/// Runs comparisons chosen by the program's argument: those whose name contains it, or all.
class Suite {
 public:
  Suite(int argc, char** argv);

  [[nodiscard]] bool wants(std::string_view name) const;
  /// With BENCH_PEERS set, only peers whose names hold it run.
  [[nodiscard]] bool wants_peer(std::string_view name) const;

  /// Runs every side once a round, in rotating order, for nine rounds or BENCH_ROUNDS. Prints each
  /// side's median, and for each peer the median and range of `ours / peer` within a round.
  void compare(std::string_view name, std::string_view unit, const Side& ours,
               std::vector<Side> peers) const;

 private:
  std::string filter_;
  std::string peer_filter_;
  std::size_t rounds_ = 9;
};

}  // namespace bench
