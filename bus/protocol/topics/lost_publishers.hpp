#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "protocol/topics/data_message.hpp"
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
  /// A relay's store has lost this publisher. That is no loss if it has finished, or ever does, in
  /// that life or a later one.
  void add_source(const Source& source, Error why);
  void finish_source(const Source& source);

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
  std::map<Source, Error> sources_;
  /// The last life in which each publisher has finished.
  std::map<std::uint64_t, std::uint64_t> finished_lives_;
  std::optional<Error> for_good_;
};

}  // namespace towpath::protocol
