#pragma once

#include "interop/relay/flows.hpp"
#include "interop/relay/methods.hpp"
#include "interop/relay/surveys.hpp"
#include "protocol/inspection.hpp"

namespace towpath::relaying {

/// Makes a node a relay: it takes what each session brings to the part that passes that on. Like
/// the protocol it has no socket, thread or clock. Add it after the node's other services, and
/// before the node has a link.
class Router final : public protocol::Service {
 public:
  /// With `has_store`, it leaves the messages of its own publishing peers to a `Depot`.
  Router(Node& node, protocol::Inspection& inspection, bool has_store = false);

  /// Passes nothing more on, so that no peer takes the relay's leaving for another's.
  void stop();
  [[nodiscard]] Subscriptions& subscriptions() noexcept { return subscriptions_; }
  void add_stats(Stats& stats) const {
    if (!is_stopped_) subscriptions_.add_stats(stats);  // later, mirrors outlive their sessions
  }

  Status admit(std::uint64_t identity, std::string_view name) const override {
    return is_stopped_ ? Status{} : neighbours_.admit(identity, name);
  }
  void on_start(Session& session) override;
  Status on_op(Session& session, const wire::Op& op) override;
  Status on_message(Session& session, const protocol::Incoming& message) override;
  void on_room(Session& session) override {
    if (!is_stopped_) flows_.on_room(session);
  }
  void on_roll_call() override;
  void on_end(Session& session, const Error& why) override;

 private:
  [[nodiscard]] bool hears(const Session& session) const {
    return !is_stopped_ && neighbours_.is_heard(session);
  }
  Status on_topic_op(Session& session, const wire::Op& op);
  void remove(const Mirror& mirror, const Loss* loss);
  void serve_newcomers();
  void end_sessions();

  Node& node_;
  protocol::Inspection& inspection_;
  Neighbours neighbours_{node_};
  Subscriptions subscriptions_;
  Flows flows_{node_, subscriptions_};
  Methods methods_{node_, neighbours_};
  Surveys surveys_{node_, inspection_, neighbours_, subscriptions_};
  bool is_stopped_ = false;
  /// A session cannot be ended while another's frame is being applied.
  protocol::Timer ending_{node_.timers(), [this] { end_sessions(); }};
};

}  // namespace towpath::relaying
