#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "protocol/topics/receive_flow.hpp"
#include "runtime/slots.hpp"

namespace towpath::protocol {

/// The publishers that a subscription has lost before their Stop, and that have not come back.
class LostPublishers {
 public:
  /// One that is `awaited_until` some time keeps the subscription from ending before then.
  void add(std::shared_ptr<ReceiveFlow> flow, Error why, Time now, Time awaited_until);
  /// Forgets a publisher that has come back, and returns its last flow; null if it was not lost.
  [[nodiscard]] std::shared_ptr<ReceiveFlow> take(std::uint64_t publisher);
  /// Messages are known to be missing, whoever comes back.
  void add_for_good(Error why);
  /// A relay's store has lost this publisher, which is no loss if that has finished at another.
  void add_source(std::uint64_t publisher, std::uint64_t store, Error why);
  /// It has finished, at this store or, if that is the publisher itself, here.
  void finish_source(std::uint64_t publisher, std::uint64_t store);

  [[nodiscard]] Time awaited_until() const noexcept;
  /// How many of them still have messages here, and so a share of the budget.
  [[nodiscard]] std::size_t count_holding() const noexcept;
  /// An error if messages may be missing.
  [[nodiscard]] Status outcome() const;
  /// A publisher with a store that has closed is no loss, but `take` finds it in its next life.
  void add_closed_store(std::shared_ptr<ReceiveFlow> flow);

 private:
  struct Loss {
    std::shared_ptr<ReceiveFlow> flow;
    Error why;
    Time at;
    Time awaited_until;
  };

  std::map<std::uint64_t, Loss> losses_;  // by publisher
  detail::SlotList<std::pair<Time, std::uint64_t>> order_;
  std::multiset<Time> awaited_;
  /// Those that had messages here when last counted.
  mutable std::set<const ReceiveFlow*> holding_;
  std::map<std::uint64_t, std::shared_ptr<ReceiveFlow>> closed_stores_;
  std::map<std::uint64_t, Error> sources_;
  /// Publishers, each with a store at which it has finished.
  std::set<std::pair<std::uint64_t, std::uint64_t>> finished_sources_;
  std::optional<Error> for_good_;
};

}  // namespace towpath::protocol
