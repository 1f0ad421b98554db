#pragma once

#include <list>
#include <map>
#include <set>
#include <unordered_map>

#include "interop/relay/subscriptions.hpp"
#include "protocol/topics/records.hpp"

namespace towpath::relaying {

/// Joins each flow from a publisher to one to its subscription. Data goes down and settlements go
/// up with only the flow's number changed, so the relay never has the only copy of a message, and
/// the subscription's credit bounds what waits here.
class Flows {
 public:
  Flows(Node& node, const Subscriptions& subscriptions)
      : node_{node}, subscriptions_{subscriptions} {}

  Status on_open(Session& from, const wire::Open& open);
  Status on_data(const Session& from, const protocol::Incoming& message);
  /// Passes on whatever else a publisher says of a flow.
  void on_publisher_op(const Session& from, const wire::Op& op);
  Status on_settle(const Session& from, const wire::Settle& settle);
  void on_room(const Session& session);

  /// The subscription is about to go.
  void end_all_to(const Mirror& mirror, bool is_lost);
  void end_all_from(const Session& from, const Error& why);
  /// The epochs of subscribers that have lost a publisher, and whose release can be told so only by
  /// the end of their session.
  [[nodiscard]] std::set<std::uint32_t> take_untold() { return std::exchange(untold_, {}); }
  [[nodiscard]] bool has_untold() const noexcept { return !untold_.empty(); }

 private:
  struct Waiting {
    protocol::Message message;
    std::uint32_t count = 0;

    [[nodiscard]] std::size_t cost() const noexcept {
      return message.size() + protocol::batch_overhead;
    }
  };
  struct Flow {
    std::uint32_t number = 0;
    Session* from = nullptr;
    std::uint32_t their_number = 0;
    std::uint64_t publisher = 0;
    bool is_from_relay = false;
    const Mirror* mirror = nullptr;
    protocol::LaneId lane = protocol::control_lane;

    std::uint64_t credit = 1;
    /// Never more than its publisher has counted.
    std::uint64_t charged = 0;
    bool has_stopped = false;
    /// Only from a publisher that cannot be told of a loss: the sequence number after the last
    /// sent.
    std::uint64_t sent_below = 0;

    /// Of a flow that may drop: what its lane has no room for.
    std::list<Waiting> waiting = {};
    std::uint64_t untold_drops = 0;

    [[nodiscard]] Session& to() const noexcept { return *mirror->from; }
  };
  /// The flows to one subscription.
  struct Bundle {
    std::set<std::uint32_t> flows;
    std::size_t waiting_bytes = 0;
  };
  /// A publisher's session, its id, and a group.
  using RepeatKey = std::tuple<std::uint32_t, std::uint64_t, std::string>;

  [[nodiscard]] Flow* find(const Session& from, std::uint32_t their_number) const;
  Status mark_repeats(Flow& flow, const protocol::Incoming& message, protocol::Message& copy);
  Status wait_or_drop(Flow& flow, const protocol::Incoming& message, protocol::Message copy);
  /// With `is_forced` it sends all that waits, as before Stop or Close.
  void send_waiting(Flow& flow, bool is_forced);
  void close(Flow& flow, std::uint64_t missed, const Loss* loss);
  void erase(Flow& flow);

  Node& node_;
  const Subscriptions& subscriptions_;
  Numbering numbering_;
  std::unordered_map<std::uint32_t, Flow> flows_;
  std::map<Theirs, Flow*> theirs_;
  std::unordered_map<const Mirror*, Bundle> bundles_;
  std::unordered_map<const Session*, std::size_t> count_to_;
  /// Those that have messages waiting, by their subscriber's epoch and their number.
  std::set<Theirs> behind_;
  /// Messages before this number may have been with a member that was lost.
  std::map<RepeatKey, std::uint64_t> repeats_below_;
  std::set<std::uint32_t> untold_;
};

}  // namespace towpath::relaying
