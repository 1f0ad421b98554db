#pragma once

#include <string>
#include <towpath/bus/stats.hpp>

namespace towpath::cli {

/// Two views of one peer, from which its rates follow.
struct Observation {
  const Stats& before;
  const Stats& now;
  double seconds;

  /// Messages or calls a second; 0 for something that was not there before.
  [[nodiscard]] double rate(const PublisherStats& publisher) const;
  [[nodiscard]] double rate(const SubscriptionStats& subscription) const;
  [[nodiscard]] double rate(const MethodStats& method) const;
};

/// The destination with the largest backlog; null if none has any.
[[nodiscard]] const DestinationStats* slowest(const PublisherStats& publisher);

/// Tables for people.
[[nodiscard]] std::string info_text(const Observation& peer);
/// One line.
[[nodiscard]] std::string info_json(const Observation& peer);

}  // namespace towpath::cli
