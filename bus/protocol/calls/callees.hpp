#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "protocol/calls/callee.hpp"
#include "protocol/session/node.hpp"

namespace towpath::protocol {

/// Large replies have a lane of their own, so that small ones pass them. This picks between the
/// two.
[[nodiscard]] inline std::size_t reply_class(ByteView reply) noexcept {
  return reply.size() > (std::size_t{64} << 10) ? 1 : 0;
}

/// A peer, as a maker of calls.
struct Visitor {
  Session* session;
  std::shared_ptr<const Peer> peer;
  std::array<LaneId, 2> reply_lanes;
  LaneId refusal_lane;
  /// Those that await a reply.
  CallTable<Incall> calls = {};
  /// The last request read, by the method's number.
  std::map<std::uint32_t, CallId> last_calls = {};
  /// The methods that hold replies for it.
  std::vector<Callee*> awaiting_room = {};
};

/// The serving side of a bus: it announces methods, and takes each message to its call.
class Callees final : public Service {
 public:
  explicit Callees(Node& node)
      : Service{MessageKind::request, MessageKind::call_note}, node_{node} {
    node.add(*this);
  }

  [[nodiscard]] Node& node() const noexcept { return node_; }
  [[nodiscard]] std::size_t count() const noexcept { return callees_.size(); }

  void on_start(Session& session) override;
  Status on_op(Session& session, const wire::Op& op) override;
  Status on_message(Session& session, const Incoming& message) override;
  void on_room(Session& session) override;
  void on_key(Session& session) override;
  void on_end(Session& session, const Error& why) override;

  // For callees.

  [[nodiscard]] std::uint32_t next_number();
  void add(std::uint32_t number, Callee& callee);
  void remove(std::uint32_t number);
  [[nodiscard]] std::vector<std::shared_ptr<Incall>> calls_of(const Callee& callee) const;
  /// Has `Callee::on_room` called once, when the visitor's session may take more.
  static void await_room(Visitor& visitor, Callee& callee);
  void forget_waits(Callee& callee);

 private:
  Status on_request(Visitor& visitor, const Incoming& message);
  Status on_note(Visitor& visitor, const Incoming& message);

  Node& node_;
  std::map<std::uint32_t, Visitor> visitors_;  // by epoch
  std::map<std::uint32_t, Callee*> callees_;
  std::uint32_t last_number_ = 0;
};

}  // namespace towpath::protocol
