#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "protocol/session/node.hpp"
#include "simulation/seeds.hpp"

// Real `protocol::Node`s on simulated time, joined by links that behave as the transport's do.
// Everything follows from the seed.
//
//   Network network{seed};
//   const HostId server = network.add_host({.name = "server"}, make_server);
//   const HostId client = network.add_host({.name = "client"}, make_client);
//   network.connect(client, server);
//   network.start_faults({});
//   network.run_for(2s);
//   network.heal();
//   require(network.run_until(is_done, 60s), "no progress after the faults");
//
// A node that takes its peer for a violator of the protocol fails the seed, since all are honest.

namespace towpath::simulation {

class Network;
class Process;
struct Connection;
using HostId = std::size_t;

/// What a process runs. Its constructor adds services to the node, which has yet to start; anything
/// else it `post`s. A crash destroys it with no warning, before its node.
class Application {
 public:
  virtual ~Application() = default;
  /// Called during a step; it may not call into the node.
  virtual void on_event(const Event& /*event*/) {}
  /// The place to check invariants.
  virtual void after_step() {}
};

using Launch = std::function<std::unique_ptr<Application>(Process&)>;

/// One life of a host: a node with an identity of its own, and its driver.
class Process final : private protocol::Driver {
 public:
  Process(Network& network, HostId host, protocol::NodeConfig config);

  [[nodiscard]] Network& network() const noexcept { return network_; }
  [[nodiscard]] HostId host() const noexcept { return host_; }
  [[nodiscard]] protocol::Node& node() noexcept { return node_; }
  [[nodiscard]] Application& application() const noexcept { return *application_; }
  /// False from `Network::crash` to the end of the step, in which nothing more gets out.
  [[nodiscard]] bool is_alive() const noexcept { return is_alive_; }

  /// Runs `action` in a step after `delay`: later if the process is stalled, never if it has died.
  void post(Duration delay, Function<void()> action);

 private:
  friend class Network;

  void send(protocol::LinkId link, const protocol::Packet& packet) override;
  void drop(protocol::LinkId link) override;
  void confirm(protocol::LinkId link) override;
  void raise(Event event) override;
  std::uint64_t bytes_received(protocol::LinkId link) override;

  void give(Function<void()> input);
  [[nodiscard]] Time next_step() const noexcept;
  void step();

  Network& network_;
  HostId host_;
  bool is_alive_ = true;
  protocol::Node node_;
  std::unique_ptr<Application> application_;
  std::map<protocol::LinkId, std::shared_ptr<Connection>> links_;
  protocol::LinkId last_link_ = protocol::self_link;
  /// Kept here, so that what they hold dies with the process, before its node.
  std::list<Function<void()>> posted_;
  std::deque<Function<void()>> inputs_;
  Time inputs_due_ = Time::max();
  Time wake_at_ = Time::max();
  Time stalled_until_;
};

/// What goes wrong between `start_faults` and `heal`.
struct Faults {
  // The chance of each, for every frame sent.

  /// Each way loses some last part of what is in flight, and both ends are soon told.
  double cut = 0.005;
  /// One end is told; the other is told late or never, and gets what was in flight late. So stale
  /// frames arrive after the reconnect.
  double one_sided_cut = 0.005;
  /// A bit flips.
  double damage = 0.002;
  /// One way or both hold their frames for a while.
  double link_stall = 0.005;

  // How often each strikes some host, on average; zero for never.

  Duration process_stall_every = std::chrono::seconds{1};
  Duration restart_every = std::chrono::seconds{2};
  /// All of a host's connections fall silent, and it can make no new ones for a while.
  Duration partition_every = std::chrono::seconds{2};

  /// The longest stall, partition or time before a restart. Most are far shorter.
  Duration longest = std::chrono::seconds{1};

  /// A mix for one seed: each kind is off, rare or frequent, so that no kind masks the others.
  [[nodiscard]] static Faults drawn(Random& random, Duration longest);
};

/// What every connection is like, each way, from `Network::shape` on.
struct Shape {
  double bytes_per_second = 500e6;
  /// Beside the connection's own small one.
  Duration delay = {};
  /// If not 0, each connection breaks after a number of bytes between these two, both ways
  /// together, and so mostly in the middle of a packet.
  std::size_t least_bytes_to_cut = 0;
  std::size_t most_bytes_to_cut = 0;
};

class Network {
 public:
  explicit Network(std::uint64_t seed);
  ~Network();
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  [[nodiscard]] Random& random() noexcept { return random_; }
  [[nodiscard]] Time now() const noexcept { return now_; }

  /// Starts a host. Each of its processes gets `config`, with a new `id`.
  HostId add_host(protocol::NodeConfig config, Launch launch);
  /// `from` keeps a connection to `to`, dialling again with back-off. Call it twice, either way
  /// round, for two links.
  void connect(HostId from, HostId to);
  /// Null while the host is down.
  [[nodiscard]] Process* process(HostId host) const noexcept;
  [[nodiscard]] std::size_t host_count() const noexcept { return hosts_.size(); }

  /// Ends the host's process, even from within its own step. What it has sent may be lost.
  void crash(HostId host);
  /// The same, but what it has sent arrives, as after `Node::stop` and an orderly exit.
  void exit(HostId host);
  /// Starts a new process after `delay`, unless one is running by then.
  void restart(HostId host, Duration delay);
  void stall(HostId host, Duration span);
  void partition(HostId host, Duration span);
  /// Random restarts pass this host by.
  void spare(HostId host) { hosts_[host].is_spared = true; }

  /// A new bandwidth also applies to what is on its way.
  void shape(const Shape& shape);
  /// What connections have carried or are carrying, both ways.
  [[nodiscard]] std::uint64_t bytes_carried() const noexcept { return bytes_carried_; }

  void start_faults(const Faults& faults);
  /// No new faults. Those under way end by themselves, within `Faults::longest`.
  void heal() { faults_.reset(); }
  /// How many faults have struck.
  [[nodiscard]] std::uint64_t fault_count() const noexcept { return fault_count_; }

  /// Runs `action` outside any process.
  void after(Duration delay, Function<void()> action);
  void run_for(Duration span);
  /// Asks `holds` after every step. False if `limit` passed first.
  [[nodiscard]] bool run_until(Function<bool()> holds, Duration limit);

  /// Prints a line with the time, if TOWPATH_TRACE is set.
  template <typename... Args>
  void trace(fmt::format_string<const Args&...> line, const Args&... args) const {
    if (is_tracing_) print_trace(fmt::format(line, args...));
  }

 private:
  friend class Process;
  using Shared = std::shared_ptr<Connection>;

  struct Host {
    protocol::NodeConfig config;
    Launch launch;
    std::shared_ptr<Process> process = {};
    Time partitioned_until = {};
    bool is_spared = false;
  };
  struct Route {
    HostId from;
    HostId to;
    Duration backoff = {};
  };

  void start(HostId id);
  void end_process(HostId host, bool is_orderly);
  void repeat_fault(Duration Faults::* every, Function<void(HostId)> fault);
  [[nodiscard]] Duration fault_span();
  void print_trace(const std::string& line) const;

  // In connections.cpp. Side 0 of a connection dialled, and side 1 listens.

  void dial(std::size_t route);
  void dial_later(std::size_t route);
  void open_link(const Shared& connection, std::size_t side);
  void transmit(const Shared& connection, std::size_t side, protocol::Packet packet);
  /// Whether `size` more bytes are past the end of the connection's life, which they then end.
  bool wears_out(const Shared& connection, std::size_t size);
  void strike(const Shared& connection, std::size_t side);
  void pump(const Shared& connection, std::size_t to);
  void arrive(const Shared& connection, std::size_t to);
  /// Ends the way towards `to`, which is told after `delay` or, with `Duration::max()`, never.
  void sever(const Shared& connection, std::size_t to, bool loses_frames, Duration delay);
  void hang_up(const Shared& connection, std::size_t side, bool loses_frames, Duration delay);
  void forget_link(const Shared& connection, std::size_t side);

  Random random_;
  Time now_;
  bool is_tracing_;
  std::optional<Faults> faults_;
  std::uint64_t fault_count_ = 0;
  Shape shape_;
  std::uint64_t bytes_carried_ = 0;
  std::vector<Route> routes_;
  std::vector<Host> hosts_;
  std::vector<std::shared_ptr<Process>> dead_;  // until the step ends
  std::multimap<Time, Function<void()>> agenda_;
};

}  // namespace towpath::simulation
