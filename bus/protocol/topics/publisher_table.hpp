#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>

#include "protocol/session/beyond.hpp"
#include "protocol/session/node.hpp"
#include "protocol/topics/known_groups.hpp"
#include "protocol/topics/publisher_state.hpp"

namespace towpath::protocol {

/// The sending side of topics. It learns every peer's subscriptions, and opens a flow wherever one
/// matches a publisher. Both are indexed by name, so a match costs no more with many topics.
class PublisherTable final : public Service {
 public:
  explicit PublisherTable(Node& node) : node_{node} { node.add(*this); }

  [[nodiscard]] Node& node() const noexcept { return node_; }
  [[nodiscard]] std::size_t count() const noexcept { return publishers_.size(); }
  [[nodiscard]] std::vector<PublisherStats> stats() const;
  /// Has every publisher whose topic matches, and that knows the group, forget it.
  std::vector<Forgotten> forget_group(std::string_view pattern, const std::string& group);
  /// Null once it has closed.
  [[nodiscard]] PublisherState* find(const std::string& topic, std::uint64_t publisher) const;
  /// Adds to `groups` each group that has subscribed or will, and has it forget as publishers do.
  void start_noting(KnownGroups& groups);
  void stop_noting(KnownGroups& groups) { std::erase(noting_, &groups); }
  /// Has that publisher, if it is still there, wait for those of `groups` that would match it.
  void expect_groups(const std::string& topic, std::uint64_t publisher, KnownGroups& groups);

  // For publishers.

  void add(PublisherState& publisher);
  void remove(PublisherState& publisher);
  /// Tells the subscriber, and destroys the flow.
  void close(SendFlow& flow, std::uint64_t missed);
  void wake_on_room(SendFlow& flow);
  /// Names a few subscriptions whose patterns nearly match the publisher's topic; empty if none
  /// does.
  [[nodiscard]] std::string near_misses(const PublisherState& publisher) const;
  /// Tells those subscriptions of the topic.
  void hint_near_misses(const PublisherState& publisher);

  void on_start(Session& session) override;
  Status on_op(Session& session, const wire::Op& op) override;
  void on_room(Session& session) override;
  void on_key(Session& session) override;
  void on_connection(Session& /*session*/) override {
    if (has_met_relay_) reroute_.at_end_of_step();
  }
  void on_roll_call() override;
  void on_end(Session& session, const Error& why) override;

 private:
  /// A peer's subscription.
  struct Interest;
  using InterestIndex = std::multimap<std::string, Interest*, std::less<>>;
  /// The ways to each subscription that is not leaving, by its bus, number, mode, pattern and
  /// group.
  using Routes =
      std::map<std::tuple<std::uint64_t, std::uint32_t, wire::Mode, std::string, std::string>,
               std::vector<Interest*>>;
  struct Interest {
    Session* session = nullptr;
    std::uint32_t id = 0;
    std::string pattern;
    std::string group;
    wire::Mode mode = wire::Mode::reliable;
    TypeRef type;
    std::set<std::uint32_t> flows = {};
    Start start = {};
    /// Its place in `interests_`, until it leaves.
    std::optional<InterestIndex::iterator> place = {};
    bool was_denied = false;

    /// Its bus, if that lies beyond a relay, and its number there.
    std::shared_ptr<const Peer> beyond = {};
    std::uint32_t own_number = 0;
    /// If there are any, it takes only the topics that match one of these too.
    std::vector<std::string> within = {};
    /// It stands for a group that has no member.
    bool is_vacancy = false;
    std::optional<Routes::iterator> routes = {};
    /// Greater than that of any route to it that was matched before.
    std::uint64_t route = 0;

    [[nodiscard]] const Peer& peer() const { return beyond ? *beyond : session->peer(); }
    [[nodiscard]] Right right() const {
      return mode == wire::Mode::tap ? Right::watch : Right::subscribe;
    }
  };
  /// What a peer's subscriptions have cost at one time, and so in one step.
  struct Effort {
    Time at;
    std::size_t work = 0;
    std::size_t refusals = 0;
  };
  struct Subscriber {
    std::map<std::uint32_t, Interest> interests;
    std::unordered_map<std::uint32_t, SendFlow> flows;
    std::uint32_t last_flow = 0;
    std::set<std::uint32_t> awaiting_room;
    Effort effort;
    /// By the writer's type and the reader's, both of which outlast the session.
    std::map<std::pair<const WireType*, const WireType*>, Status> verdicts;
  };

  Status on_subscribe(Session& session, const wire::Subscribe& subscribe);
  void on_leave(Subscriber& subscriber, Interest& interest);
  void forget(Subscriber& subscriber, Interest& interest, const Loss* loss);
  /// With `is_metered`, it fails if that takes too long.
  Status match_all(Interest& interest, bool is_metered);
  void unlist(Interest& interest);
  [[nodiscard]] Effort& effort_of(Subscriber& subscriber) const noexcept;
  static Status check_types(Subscriber& subscriber, const WireType& writer, const WireType& reader);
  bool is_permitted(PublisherState& publisher, Interest& interest);
  void match(PublisherState& publisher, Interest& interest);
  [[nodiscard]] std::vector<const Interest*> find_near_misses(
      const PublisherState& publisher) const;
  void refuse(PublisherState& publisher, const Interest& interest, const Error& why);

  // In publisher_known_groups.cpp.

  /// False if there is no room for it.
  bool note_group(const Interest& interest);
  /// Whether the group was known, and has no live member for `pattern`.
  bool forget_known_group(std::string_view pattern, const std::string& group);

  // In publisher_routes.cpp.

  /// Whether it is the one to match.
  bool add_route(Interest& interest);
  /// Returns the route to match in its place, if there is one and the subscription is not over.
  Interest* remove_route(Interest& interest, bool is_over);
  static Interest* choose_route(std::vector<Interest*>& routes);
  void lose(Subscriber& subscriber, Interest& interest, Loss loss);
  static void close_flows(Interest& interest, const Loss& loss);
  void reroute();
  /// A subscription beyond a relay has broken the protocol.
  void refuse_beyond(Subscriber& subscriber, Interest& interest, const Error& why);

  Node& node_;
  std::map<std::pair<std::string, std::uint64_t>, PublisherState*> publishers_;  // by topic and id
  InterestIndex interests_;  // by the pattern's stem
  std::unordered_map<const Session*, Subscriber> subscribers_;
  std::vector<KnownGroups*> noting_;
  Routes routes_;
  std::uint64_t last_route_ = 0;
  bool has_met_relay_ = false;
  Timer reroute_{node_.timers(), [this] { reroute(); }};
};

}  // namespace towpath::protocol
