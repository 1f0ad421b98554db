#pragma once

#include <list>
#include <map>
#include <set>
#include <vector>

#include "protocol/inspection.hpp"
#include "protocol/topics/publisher_table.hpp"
#include "protocol/topics/subscription_table.hpp"

namespace towpath::protocol::testing {

inline const WireType bytes_type{"bytes", "bytes"};

/// One real node with its services, on time that the test moves. It keeps all that comes out.
class Rig final : private Driver,
                  private Service,
                  private PublisherState::Observer,
                  private SubscriptionState::Observer {
 public:
  static constexpr std::uint64_t id = 0xB05;
  /// Messages of up to 2 MiB, and a timeout of 5 s.
  static NodeConfig usual_config();

  explicit Rig(NodeConfig config = usual_config());

  /// Each step takes a microsecond.
  void step(Function<void()> inputs);
  /// Runs every timer that falls due.
  void pass(Duration span);
  /// The process stands still.
  void skip(Duration span) { now_ += span; }

  PublisherState& publish(std::string topic, PublisherOptions options = {},
                          const WireType& type = bytes_type);
  SubscriptionState& subscribe(std::string pattern, SubscriptionOptions options = {});
  /// One batch of `count` equal messages.
  void send(PublisherState& publisher, std::string_view payload, std::size_t count = 1,
            const Headers& headers = {});
  /// Takes and settles one message, and returns its payload.
  std::optional<std::string> handle(SubscriptionState& subscription);

  [[nodiscard]] std::vector<Event> events_of(Event::Kind kind) const;

  Node node;
  PublisherTable publishers{node};
  SubscriptionTable subscribers{node};
  Inspection inspection;

  LinkId last_link = self_link;
  std::map<LinkId, std::vector<Packet>> sent;
  std::set<LinkId> dropped;
  bool is_input_held_up = false;
  /// By epoch.
  std::map<std::uint32_t, Session*> sessions;
  std::vector<Event> events;
  /// One for each message that a publisher reported.
  std::vector<Errc> reports;
  std::size_t stats_taken = 0;

 private:
  void send(LinkId link, const Packet& packet) override {
    add_checksum(packet);
    sent[link].push_back(packet);
  }
  bool has_unread_input() override { return is_input_held_up; }
  void drop(LinkId link) override { dropped.insert(link); }
  void confirm(LinkId /*link*/) override {}
  void raise(Event event) override { events.push_back(std::move(event)); }
  void on_start(Session& session) override { sessions[session.epoch()] = &session; }
  Status on_op(Session& /*session*/, const wire::Op& /*op*/) override { return {}; }
  void on_end(Session& session, const Error& /*why*/) override { sessions.erase(session.epoch()); }
  void on_budget_freed(std::size_t /*cost*/) override {}
  void on_charged(std::size_t /*cost*/) override {}
  void on_undelivered(const Slice& slice, const std::string& destination,
                      const Error& why) override;
  void on_progress() override {}
  void on_change() override {}
  void reclaim(const ReceiveFlow* /*flow*/) override {}

  Time now_ = node.now();
  std::list<PublisherState> publishers_;
  std::list<SubscriptionState> subscriptions_;
  std::map<const PublisherState*, BatchBuilder> builders_;
};

/// A batch of `count` equal messages, numbered on from `builder`'s last.
[[nodiscard]] Sealed make_batch(BatchBuilder& builder, std::string_view payload,
                                std::size_t count = 1, const Headers& headers = {});

}  // namespace towpath::protocol::testing
