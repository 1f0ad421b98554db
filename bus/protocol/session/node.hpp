#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "protocol/driver.hpp"
#include "protocol/session/roll_call.hpp"
#include "protocol/session/service.hpp"
#include "protocol/session/session.hpp"

namespace towpath::protocol {

struct NodeConfig {
  /// Random, and never 0.
  std::uint64_t id = 0;
  std::string name = {};
  Duration peer_timeout = std::chrono::seconds{5};
  std::size_t max_message_bytes = std::size_t{64} << 20;
  std::size_t max_peers = 4096;
  /// Every flow may go past its share of a budget by one message, and a peer chooses how many flows
  /// there are. This bounds the sum for one peer and one subscription, unless 32 messages are more.
  std::size_t max_overdraft_bytes = std::size_t{2} << 30;
  /// Buses rely on having the same; only tests lower it.
  std::size_t max_flows = protocol::max_flows;
  bool has_roll_call = true;
  /// Only tests leave some out.
  std::uint64_t features = all_features;
  /// By key, for those that have any.
  std::map<std::string, Limits> limits = {};
};

/// One bus's side of the protocol: it greets links, and keeps one session for each peer and one
/// with itself. Single-threaded, with no socket or clock. A step is `advance`, any inputs to the
/// node and its services, and then `poll`; the next step is due at `wake_at`.
class Node {
 public:
  Node(NodeConfig config, Driver& driver, Time now);

  /// Services last as long as the node, and are all added before `start`.
  void add(Service& service) { services_.push_back(&service); }
  void start();

  void advance(Time now);
  void on_link_up(LinkId id, bool is_dialled, std::string address, std::string key);
  /// Takes what `parse_frame` made of a packet.
  void on_frame(LinkId id, const Result<Frame>& frame);
  void on_link_down(LinkId id);
  void poll();
  [[nodiscard]] Time wake_at() const noexcept { return timers_.next(); }

  /// Says goodbye to each peer that has no link but these, and returns their sessions' epochs.
  std::vector<std::uint32_t> part_from(const std::vector<LinkId>& links);
  /// Says goodbye to every peer, and takes no new ones.
  std::vector<std::uint32_t> part_from_all();
  /// Whether any of these sessions goes on.
  [[nodiscard]] bool has_any(const std::vector<std::uint32_t>& epochs) const;
  /// Ends these sessions, confirmed or not.
  void abandon(const std::vector<std::uint32_t>& epochs);
  /// Ends every session, the one with itself too.
  void stop();

  /// Sets what a key may do. Sessions are affected at `review_keys`.
  void limit(const std::string& key, Limits limits);
  /// Ends the sessions of keys that the driver no longer accepts, and starts those anew whose
  /// limits have changed.
  void review_keys();
  /// Whether the session could go on with this key. If so, it may from now on.
  bool expect_key(Session& session, std::string key);
  /// Their sessions go on when they have been made again.
  void hang_up_encrypted_links();

  [[nodiscard]] std::size_t open_peers() const noexcept { return open_peers_; }
  [[nodiscard]] std::vector<PeerStats> peer_stats() const;

  [[nodiscard]] RollCall& roll_call() noexcept { return roll_call_; }
  /// Whether some peer has begun to open a session, or has yet to show that it still has one.
  [[nodiscard]] bool is_meeting_a_peer() const;
  /// Whether a link that was dialled to `address` has a session beyond doubt.
  [[nodiscard]] bool has_answer_from(const std::string& address) const;

  // For sessions and services.

  [[nodiscard]] const NodeConfig& config() const noexcept { return config_; }
  /// Before it has a link.
  void add_feature(std::uint64_t feature) noexcept { config_.features |= feature; }
  /// The largest body of a message: a batch, or one payload.
  [[nodiscard]] std::size_t max_body_bytes() const noexcept;
  [[nodiscard]] Time now() const noexcept { return timers_.now(); }
  [[nodiscard]] Timers& timers() noexcept { return timers_; }
  [[nodiscard]] TypeCatalogue& types() noexcept { return types_; }
  [[nodiscard]] const std::vector<Service*>& services() const noexcept { return services_; }
  void raise(Event event) { driver_.raise(std::move(event)); }

  // For sessions.

  void transmit(LinkId link, const Packet& packet);
  [[nodiscard]] std::uint64_t bytes_received(LinkId link) { return driver_.bytes_received(link); }
  [[nodiscard]] bool has_unread_input() { return driver_.has_unread_input(); }
  [[nodiscard]] Buffers& buffers() noexcept { return buffers_; }
  void schedule_flush(Session& session) { dirty_.push_back(&session); }
  void announce_open(const Session& session);
  /// Gives up a link and tells the other end, whose dialler then makes a new one.
  void reset(LinkId id, const Error& why, const Session* ended = nullptr);
  /// Ends a session for good, and resets its links.
  void end(Session& session, const Error& why);

 private:
  struct Link {
    enum class State { greeting, bound, ignored, to_self };
    State state = State::greeting;
    bool is_dialled = false;
    std::string address;
    std::string key;
    std::uint64_t peer = 0;  // while bound
    /// When it came up, or lost its session.
    Time since;
  };

  void send_hello(LinkId id);
  void route(LinkId id, Link& link, const Result<Frame>& frame);
  void on_hello(LinkId id, Link& link, const Frame& frame);
  Result<Peer> admit(const Link& link, const Frame& frame) const;
  void on_reset(LinkId id, Link& link, const Frame& frame);
  void on_session_frame(LinkId id, Session& known, const Frame& frame);
  void on_bad_frame(LinkId id, Link& link, const Error& error);
  void unbind(LinkId id, Link& link);
  void hang_up(LinkId id, Link& link);
  void watch_strangers();
  void sweep_strangers();

  // In node_keys.cpp.
  [[nodiscard]] static Error key_revoked(const std::string& key);
  [[nodiscard]] Limits limits_for(const std::string& key) const;
  [[nodiscard]] bool would_take(const Session& session, const std::string& key) const;
  /// For a hello that was admitted: if it comes with the next key of its session, changes to that.
  void follow_key(const Peer& peer);
  void rekey(Session& session, const std::string& key);

  Session& create_session(Peer peer);
  Session& replace(Session& session, const FrameHeader& news);
  void retire(Session& session, const Error& why);
  std::vector<std::uint32_t> part(const std::vector<Session*>& sessions);

  NodeConfig config_;
  Driver& driver_;
  Timers timers_;
  Buffers buffers_{timers_};
  TypeCatalogue types_;
  std::vector<Service*> services_;

  std::unordered_map<LinkId, Link> links_;
  std::size_t bound_links_ = 0;
  Timer sweep_;
  Time sweep_due_;
  RollCall roll_call_{*this};

  std::map<std::uint64_t, std::unique_ptr<Session>> sessions_;  // by the peer's id
  std::vector<std::unique_ptr<Session>> retired_;               // until the step ends
  std::deque<Session*> dirty_;
  std::deque<Packet> to_self_;
  std::uint32_t last_epoch_ = 0;
  std::size_t open_peers_ = 0;
  bool is_leaving_ = false;
};

}  // namespace towpath::protocol
