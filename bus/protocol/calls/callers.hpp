#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "protocol/calls/caller.hpp"
#include "protocol/session/node.hpp"

namespace towpath::protocol {

/// The calling side of a bus: what its peers offer, and which call each reply belongs to.
class Callers final : public Service {
 public:
  explicit Callers(Node& node) : Service{MessageKind::reply, MessageKind::call_note}, node_{node} {
    node.add(*this);
  }

  [[nodiscard]] Node& node() const noexcept { return node_; }
  [[nodiscard]] std::size_t count() const noexcept { return callers_.size(); }

  void on_start(Session& session) override;
  Status on_op(Session& session, const wire::Op& op) override;
  Status on_message(Session& session, const Incoming& message) override;
  void on_room(Session& session) override;
  void on_end(Session& session, const Error& why) override;

  // For callers.

  void add(Caller& caller);
  void remove(Caller& caller);
  /// Tells both buses that a client does not fit `offer`, and returns the error for its calls.
  Error report_misfit(const Offer& offer, const Error& why);

  /// A few of the methods on offer that `method` may be a slip for.
  [[nodiscard]] const std::vector<std::string>& near_misses(const std::string& method);

  [[nodiscard]] CallId next_id() noexcept { return ++last_id_; }
  /// The calls that are at servers.
  [[nodiscard]] CallTable<Outcall>& sent() noexcept { return sent_; }
  /// Has `on_room` called once, when a session may take more.
  void await_room(Caller& caller);

 private:
  using Numbered = std::map<std::uint32_t, std::shared_ptr<Offer>>;

  Status on_offer(Session& session, const wire::Offer& offer);
  void on_withdraw(Session& session, const wire::Withdraw& withdraw);
  void forget(const Offer& offer);
  [[nodiscard]] Outcall* find(const Session& session, CallId id) const;

  Node& node_;
  std::map<std::uint32_t, Numbered> offers_;  // by epoch
  std::multimap<std::string, std::shared_ptr<Offer>> by_method_;
  std::multimap<std::string, Caller*> callers_;
  std::vector<Caller*> stalled_;
  /// By the method of some caller, until the offers change: many calls may time out at once.
  std::map<std::string, std::vector<std::string>> near_misses_;

  CallTable<Outcall> sent_;
  CallId last_id_ = 0;
};

}  // namespace towpath::protocol
