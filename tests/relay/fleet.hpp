#pragma once

#include <deque>
#include <list>
#include <map>
#include <set>

#include "interop/relay/router.hpp"
#include "protocol/topics/batch_builder.hpp"
#include "protocol/topics/data_message.hpp"
#include "protocol/topics/subscription_table.hpp"
#include "simulation/network.hpp"

// Producers, consumers and relays on the simulated network, each in a process of its own, and a
// record of what the consumers' handlers saw.

namespace towpath::simulation::relayed {

/// Message n has the key n modulo this, unless its stream has none.
inline constexpr std::uint64_t key_count = 5;

struct StreamPlan {
  std::uint64_t messages = 0;
  bool has_keys = false;
  std::size_t size = 8;
  Duration pause = std::chrono::milliseconds{20};
  PublisherOptions options = {};
  /// Whom its Stop stands for, as in a relay's store.
  protocol::Sources sources = {};
};

struct ReaderPlan {
  SubscriptionOptions options = {};
  Duration work = std::chrono::microseconds{200};
};

struct Handling {
  std::uint64_t publisher = 0;
  std::uint64_t sequence = 0;
  bool is_marked = false;
  HostId host = 0;
};

struct Record {
  /// By group, or by the name of a host whose subscription has none.
  std::map<std::string, std::vector<Handling>> handled;
  /// Messages that their publisher reported, by destination.
  std::map<std::string, std::uint64_t> reported;
  /// Every event, after its host.
  std::vector<std::pair<HostId, Event>> events;
};

/// The services of any bus.
class Member : public Application {
 public:
  Member(Process& process, Record& record, const std::vector<std::string>& dials);
  void on_event(const Event& event) override {
    record_.events.emplace_back(process_.host(), event);
  }

 protected:
  Process& process_;
  Record& record_;
  protocol::PublisherTable publishers_{process_.node()};
  protocol::SubscriptionTable subscriptions_{process_.node()};
  protocol::Inspection inspection_{process_.node(), publishers_, [] { return Stats{}; }};
};

class RelayHost final : public Member {
 public:
  RelayHost(Process& process, Record& record, const std::vector<std::string>& dials);

 private:
  relaying::Router router_{process_.node(), inspection_};
};

/// Sends its messages on `orders`, and finishes.
class Sender final : public Member, private protocol::PublisherState::Observer {
 public:
  Sender(Process& process, Record& record, const std::vector<std::string>& dials, StreamPlan plan);
  [[nodiscard]] const protocol::PublisherState& publisher() const { return publisher_; }

 private:
  void send_some();
  void on_budget_freed(std::size_t cost) override { used_ -= cost; }
  void on_charged(std::size_t cost) override { used_ += cost; }
  void on_undelivered(const protocol::Slice& slice, const std::string& destination,
                      const Error& /*why*/) override {
    record_.reported[destination] += slice.count();
  }
  void on_progress() override {}

  StreamPlan plan_;
  protocol::BatchBuilder builder_;
  std::size_t used_ = 0;
  protocol::PublisherState publisher_;
};

/// Handles the messages of `orders` one at a time.
class Receiver final : public Member, private protocol::SubscriptionState::Observer {
 public:
  Receiver(Process& process, Record& record, const std::vector<std::string>& dials,
           ReaderPlan plan);
  [[nodiscard]] protocol::SubscriptionState& subscription() { return subscription_; }

 private:
  void work();
  void on_change() override;
  void reclaim(const protocol::ReceiveFlow* /*flow*/) override {}

  ReaderPlan plan_;
  bool is_busy_ = false;
  protocol::SubscriptionState subscription_;
};

class Fleet {
 public:
  explicit Fleet(std::uint64_t seed) : network{seed} {}

  /// Each dials the hosts in `links`, and starts at once.
  HostId add_relay(const std::vector<HostId>& links = {});
  HostId add_sender(const std::vector<HostId>& links, const StreamPlan& plan);
  HostId add_receiver(const std::vector<HostId>& links, const ReaderPlan& plan);

  [[nodiscard]] const protocol::PublisherState& publisher(HostId host) const;
  [[nodiscard]] protocol::SubscriptionState& subscription(HostId host) const;
  /// Throws, with what they wait for, unless all senders finish within `limit`.
  void run_to_finish(Duration limit = std::chrono::minutes{10});
  /// The different messages of a sender that a destination has handled.
  [[nodiscard]] std::set<std::uint64_t> handled_by(const std::string& destination, HostId sender);
  [[nodiscard]] std::size_t count_events(Event::Kind kind, std::string_view text = {}) const;
  [[nodiscard]] static std::string name_of(HostId host) { return fmt::format("bus{}", host); }

  /// For the hosts that are added next.
  protocol::NodeConfig config;
  Record record;
  Network network;

 private:
  template <typename Kind, typename... Plan>
  HostId add(const std::vector<HostId>& links, const Plan&... plan);

  std::vector<HostId> senders_;
};

}  // namespace towpath::simulation::relayed
