#pragma once

#include <deque>
#include <functional>
#include <list>

#include "protocol/topics/flushing.hpp"
#include "protocol/topics/publisher_table.hpp"
#include "protocol/topics/subscription_table.hpp"
#include "simulation/network.hpp"
#include "simulation/topic_oracle.hpp"

// The cast of the topic simulation: stations, each a bus with producers and consumers that use the
// real `PublisherState` and `SubscriptionState` as the library's handles do, and tell the oracle
// all that they see.

namespace towpath::simulation {

struct ProducerPlan {
  enum class Ending { finish, finish_and_close, finish_and_exit, flush_and_close, close_at_once };

  std::string topic;
  PublisherOptions options = {};
  std::size_t messages = 0;
  std::size_t longest_burst = 1;
  /// How many different keys; with 0, none.
  std::size_t keys = 0;
  Ending ending = Ending::finish;
  /// Between bursts; drawn anew each time if not given.
  std::optional<Duration> pause = {};
  /// Has the last word on each message.
  std::function<void(std::uint64_t sequence, Letter&)> write = {};
};

struct ConsumerPlan {
  std::string pattern;
  SubscriptionOptions options = {};
  bool is_tap = false;
  std::size_t workers = 1;
  /// How many messages a worker takes at once.
  std::size_t slice = 1;
  /// Its handler takes a whole slice, which succeeds or fails together. One worker waits for it.
  bool gathers = false;
  Duration slowest = {};
  bool leaves = false;
  /// It fails every message until then.
  Time sick_until = {};
  /// It cannot decode novel messages.
  bool is_outdated = false;
  WireType type = {"bytes", "bytes"};
  /// Only to show that the oracle notices: its workers take whatever is next.
  bool ignores_keys = false;
};

struct StationPlan {
  std::vector<ProducerPlan> producers = {};
  std::vector<ConsumerPlan> consumers = {};
  /// It closes its bus in good order at some time, and starts again.
  bool closes = false;
  /// It makes its handles as soon as it starts, and does not replace those that end.
  bool is_prompt = false;
  bool listens = false;
  std::vector<std::string> dials = {};
};

/// What all stations share.
struct World {
  /// Until then things go wrong, subscriptions leave and buses close.
  Time calm;
  /// Until then some messages fail. From `outage_from` on, all do.
  Time mended;
  Time outage_from = Time::max();
  /// The chances for each message.
  double failing = 0;
  double crashing = 0;
  double fragmented = 0;
  double novel = 0;
  double expiring = 0;
  /// How many more times a message that crashes workers does so.
  std::size_t crashes_left = 12;
  /// A test has planned every detail, so that no job takes longer than it says.
  bool is_scripted = false;
  /// No fault of any other kind is planned.
  bool has_only_crashes = false;
  /// Something has happened that may rightly cost a session.
  bool has_crashed = false;
  bool has_lost_session = false;

  /// By id, from 1.
  std::deque<Stream> streams;
  /// Subscriptions have the numbers 2, 4, 6 and so on.
  std::deque<Reader> readers;
  std::set<std::string> groups_with_leavers;
  /// Every event, after the name of the bus that raised it.
  std::vector<std::pair<std::string, Event>> events;
  std::size_t trials = 0;
  /// Called when a publisher's `finish` has succeeded.
  std::function<void(Stream&)> on_finished;
};

/// Starts a host that runs `plan`, which has to outlast it.
HostId add_station(Network& network, World& world, protocol::NodeConfig config,
                   const StationPlan& plan);
class Station;
/// Null while the host is down.
[[nodiscard]] Station* station_at(const Network& network, HostId host);

class Producer final : private protocol::PublisherState::Observer {
 public:
  Producer(World& world, Process& process, protocol::PublisherTable& publishers, ProducerPlan plan);
  ~Producer() override { stream_.on_end(); }

  [[nodiscard]] Stream& stream() const noexcept { return stream_; }
  [[nodiscard]] protocol::PublisherState& publisher() noexcept { return publisher_; }
  [[nodiscard]] bool is_closed() const noexcept { return publisher_.is_closed(); }
  [[nodiscard]] bool wants_exit() const noexcept {
    return is_closed() && plan_.ending == ProducerPlan::Ending::finish_and_exit;
  }
  /// Empty once it has done all that it set out to.
  [[nodiscard]] std::string unfinished() const;
  void close();
  void note_accepted();
  void check();

 private:
  void on_budget_freed(std::size_t cost) override { used_ -= cost; }
  void on_charged(std::size_t cost) override { used_ += cost; }
  void on_undelivered(const protocol::Slice& slice, const std::string& destination,
                      const Error& why) override;
  void on_progress() override;

  void act_after(Duration delay);
  void act();
  [[nodiscard]] std::optional<Status> flush_outcome() const;
  void require_count(const Status& outcome, std::uint64_t reported) const;
  void send_one();
  void add(protocol::Sealed sealed);
  [[nodiscard]] Letter draw_letter();

  World& world_;
  Process& process_;
  ProducerPlan plan_;
  Stream& stream_;
  protocol::BatchBuilder builder_;
  protocol::BatchCompressor compressor_;
  protocol::PublisherState publisher_;
  protocol::Flushing flushing_{publisher_};
  std::size_t used_ = 0;
  std::uint64_t reports_ = 0;
  std::set<std::uint64_t> tracked_;
  std::size_t largest_cost_ = 0;
  bool is_blocked_ = false;
  bool was_drained_ = false;
};

class Consumer final : private protocol::SubscriptionState::Observer {
 public:
  Consumer(World& world, Process& process, protocol::SubscriptionTable& subscribers,
           ConsumerPlan plan);
  ~Consumer() override { reader_.until = std::min(reader_.until, process_.network().now()); }

  [[nodiscard]] const ConsumerPlan& plan() const noexcept { return plan_; }
  [[nodiscard]] const Reader& reader() const noexcept { return reader_; }
  [[nodiscard]] const protocol::SubscriptionState& subscription() const noexcept {
    return subscription_;
  }
  void leave();
  void abandon();
  /// A batch of this many bytes has arrived for it.
  void note_batch(std::size_t bytes) noexcept { largest_batch_ = std::max(largest_batch_, bytes); }
  void note_flow() noexcept { ++flows_; }
  void check() const;

 private:
  struct Job {
    protocol::Run run;  // of one message
    std::uint32_t epoch = 0;
  };
  struct Worker {
    std::deque<Job> jobs;
    /// How many of the first jobs have started.
    std::size_t started = 0;
    Time taken_at;
  };

  void on_change() override;
  void reclaim(const protocol::ReceiveFlow* flow) override;

  void work(Worker& worker);
  void take(Worker& worker);
  void finish(Worker& worker, Duration elapsed);
  [[nodiscard]] bool start(const Job& job);
  /// Nothing if it succeeds.
  [[nodiscard]] std::optional<protocol::Attempt> failure_of(const Job& job) const;
  void conclude(const Job& job, const std::optional<protocol::Attempt>& failure);
  void put_back_unstarted(Worker& worker);
  [[nodiscard]] Stream& stream_of(const Job& job) const;
  [[nodiscard]] std::uint32_t epoch_of(const protocol::Run& run) const;

  World& world_;
  Process& process_;
  ConsumerPlan plan_;
  Reader& reader_;
  std::vector<Worker> workers_;
  protocol::SubscriptionState subscription_;
  bool is_woken_ = false;
  std::uint64_t handled_ = 0;
  std::size_t largest_batch_ = 0;
  std::size_t flows_ = 0;
  /// The worker that runs each key, whichever publisher's it is.
  std::multimap<std::string, const Worker*> running_keys_;
};

/// It listens in on its own sessions, as one more service.
class Station final : public Application, private protocol::Service {
 public:
  Station(World& world, Process& process, const StationPlan& plan);

  [[nodiscard]] std::list<Producer>& producers() noexcept { return producers_; }
  [[nodiscard]] std::list<Consumer>& consumers() noexcept { return consumers_; }
  /// As `Bus::close` does, within a step. The process then exits, and restarts after that pause.
  void close(Duration linger, std::optional<Duration> restart);
  /// All of its plan is under way.
  [[nodiscard]] bool is_steady() const noexcept { return awaited_ == 0 && !is_closing_; }

 private:
  struct Flow {
    std::uint32_t subscription;
    std::uint64_t publisher;
  };

  void on_event(const Event& event) override;
  void after_step() override;
  void on_start(protocol::Session& session) override;
  Status on_op(protocol::Session& session, const wire::Op& op) override;
  Status on_message(protocol::Session& session, const protocol::Incoming& message) override;
  void on_end(protocol::Session& session, const Error& why) override;

  void publish_later(const ProducerPlan& plan);
  void subscribe_later(ConsumerPlan plan);
  void meet(Producer& producer, std::uint32_t subscription);
  void await(Function<bool()> holds, Duration patience, Function<void()> then);

  World& world_;
  Process& process_;
  protocol::PublisherTable publishers_;
  protocol::SubscriptionTable subscribers_;
  std::list<Producer> producers_;
  std::list<Consumer> consumers_;
  /// Jobs and wake-ups that are under way still refer to them.
  std::list<Consumer> departed_;
  const StationPlan& plan_;
  Time started_;
  std::set<std::uint32_t> sessions_;
  std::set<std::pair<std::uint32_t, std::uint32_t>> interests_;    // epochs and subscriptions
  std::map<std::pair<std::uint32_t, std::uint32_t>, Flow> flows_;  // by epoch and number
  std::size_t awaited_ = 0;
  bool is_closing_ = false;
};

}  // namespace towpath::simulation
