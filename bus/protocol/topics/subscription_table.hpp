#pragma once

#include <deque>
#include <map>
#include <memory>
#include <tuple>

#include "protocol/session/beyond.hpp"
#include "protocol/session/node.hpp"
#include "protocol/topics/keeper.hpp"
#include "protocol/topics/subscription_state.hpp"

namespace towpath::protocol {

/// The receiving side of topics. It announces this bus's subscriptions to every peer, and routes
/// each flow's messages to its subscription.
class SubscriptionTable final : public Service {
 public:
  explicit SubscriptionTable(Node& node) : Service{MessageKind::data}, node_{node} {
    node.add(*this);
  }

  [[nodiscard]] Node& node() const noexcept { return node_; }
  [[nodiscard]] std::size_t count() const noexcept { return subscriptions_.size(); }
  [[nodiscard]] std::vector<SubscriptionStats> stats() const;
  void set_keeper(Keeper* keeper) noexcept { keeper_ = keeper; }
  /// Null unless this is a relay with a store, and that its subscription.
  [[nodiscard]] Keeper* keeper_of(const SubscriptionState& subscription) const noexcept {
    return keeper_ != nullptr && subscription.options().group == keepers_group ? keeper_ : nullptr;
  }

  // For subscriptions.

  [[nodiscard]] std::uint32_t next_id();
  void add(std::uint32_t id, SubscriptionState& subscription);
  void say_leave(std::uint32_t id);
  /// Publishers that are not told learn of it as the session ends.
  void remove(std::uint32_t id, bool tells_publishers);
  void forget(const ReceiveFlow& flow);

  void on_start(Session& session) override;
  Status on_op(Session& session, const wire::Op& op) override;
  Status on_message(Session& session, const Incoming& message) override;
  void on_trust(Session& session) override;
  void on_end(Session& session, const Error& why) override;

 private:
  struct Publisher {
    Session* session = nullptr;
    std::map<std::uint32_t, std::shared_ptr<ReceiveFlow>> flows = {};
  };
  /// A subscription, a publisher's bus and the publisher.
  using Pairing = std::tuple<const SubscriptionState*, std::uint64_t, std::uint64_t>;
  /// The flow that joins them, by the latest route that the publisher has taken.
  struct Route {
    std::uint64_t number = 0;
    std::shared_ptr<ReceiveFlow> flow;
  };

  /// Ends the flow that an `Open` replaces. False if that is itself out of date.
  bool make_way(const Pairing& pairing, const wire::Open& open);
  void forget_route(const ReceiveFlow& flow);
  void lose(const std::shared_ptr<ReceiveFlow>& flow, const Loss& loss);
  void on_trial(ReceiveFlow& flow, bool is_over);
  void end_trial(const ReceiveFlow& flow);
  void begin_next_trial();
  void on_mismatch(const Session& session, const wire::Mismatch& mismatch);
  Status on_open(Session& session, const wire::Open& open);
  /// Null for a flow whose subscription has gone, which its publisher has yet to hear.
  [[nodiscard]] std::shared_ptr<ReceiveFlow> find(const Session& session, std::uint32_t id) const;

  Node& node_;
  Keeper* keeper_ = nullptr;
  std::map<std::uint32_t, SubscriptionState*> subscriptions_;
  std::uint32_t last_id_ = 0;
  std::map<std::uint32_t, Publisher> publishers_;  // by the session's epoch
  std::map<Pairing, Route> routes_;

  /// Flows that wait to try their suspects. One does at a time, so that a crash has one cause.
  std::deque<ReceiveFlow*> trial_line_;
  ReceiveFlow* trial_ = nullptr;
  Timer next_trial_{node_.timers(), [this] { begin_next_trial(); }};
};

}  // namespace towpath::protocol
