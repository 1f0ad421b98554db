// Simulated time, and the lives of processes. Their connections are in connections.cpp.
#include <algorithm>
#include <cstdlib>

#include "simulation/connection.hpp"

namespace towpath::simulation {
namespace {

/// Not the clock's zero, which the protocol would take for "just now" in a time never set.
constexpr Time dawn{std::chrono::hours{1}};
/// More than this at one instant is a loop.
constexpr std::uint64_t most_steps_at_once = 100'000;

}  // namespace

Faults Faults::drawn(Random& random, Duration longest) {
  const auto per_frame = [&] { return random.one_of({0.0, 0.0, 0.002, 0.01, 0.04}); };
  const auto every = [&] { return random.one_of<Duration>({{}, {}, 2 * longest, longest / 3}); };
  return {.cut = per_frame(),
          .one_sided_cut = per_frame(),
          .damage = per_frame() / 2,
          .link_stall = per_frame(),
          .process_stall_every = every(),
          .restart_every = every(),
          .partition_every = every(),
          .longest = longest};
}

// Process

Process::Process(Network& network, HostId host, protocol::NodeConfig config)
    : network_{network}, host_{host}, node_{std::move(config), *this, network.now()} {}

void Process::post(Duration delay, Function<void()> action) {
  if (!is_alive_) return;
  const std::weak_ptr self = network_.hosts_[host_].process;
  network_.after(delay, [self, posted = posted_.insert(posted_.end(), std::move(action))] {
    const auto process = self.lock();
    if (!process) return;
    process->give(std::move(*posted));
    process->posted_.erase(posted);
  });
}

void Process::raise(Event event) {
  if (!is_alive_) return;
  network_.trace("{} raises: {}", node_.config().name, event.message);
  require(event.kind != Event::Kind::peer_lost || event.cause != Errc::protocol_error,
          "{} took an honest peer for a violator: {}", node_.config().name, event.message);
  if (application_) application_->on_event(event);
}

void Process::give(Function<void()> input) {
  // A short wait now and then, so that some steps have several inputs.
  if (inputs_.empty()) {
    const bool dawdles = network_.random_.chance(0.2);
    inputs_due_ = network_.now_ + std::chrono::microseconds{dawdles ? 100 : 0};
  }
  inputs_.push_back(std::move(input));
}

Time Process::next_step() const noexcept {
  return std::max(std::min(inputs_due_, wake_at_), stalled_until_);
}

void Process::step() {
  node_.advance(network_.now_);
  // Timers may run before the inputs that came first, as when another thread takes the lock.
  std::size_t count = inputs_.size();
  if (count > 0 && network_.random_.chance(0.2)) count = network_.random_.below(count + 1);
  for (; count > 0 && is_alive_; --count) {
    Function<void()> input = std::move(inputs_.front());
    inputs_.pop_front();
    input();
  }
  if (inputs_.empty()) inputs_due_ = Time::max();
  if (is_alive_) node_.poll();
  wake_at_ = node_.wake_at();
  if (is_alive_) application_->after_step();
}

// Network

Network::Network(std::uint64_t seed)
    : random_{seed}, now_{dawn}, is_tracing_{std::getenv("TOWPATH_TRACE") != nullptr} {}

Network::~Network() = default;

HostId Network::add_host(protocol::NodeConfig config, Launch launch) {
  hosts_.push_back({std::move(config), std::move(launch)});
  start(hosts_.size() - 1);
  return hosts_.size() - 1;
}

Process* Network::process(HostId host) const noexcept { return hosts_[host].process.get(); }

void Network::start(HostId id) {
  Host& host = hosts_[id];
  if (host.process) return;
  trace("{} starts", host.config.name);
  host.config.id = random_.next() | 1;
  host.process = std::make_shared<Process>(*this, id, host.config);
  Process& process = *host.process;
  process.application_ = host.launch(process);
  process.node_.start();
  process.node_.poll();
  process.wake_at_ = process.node_.wake_at();
  for (std::size_t route = 0; route < routes_.size(); ++route) {
    if (routes_[route].from != id) continue;
    routes_[route].backoff = {};
    dial_later(route);
  }
}

void Network::crash(HostId host) { end_process(host, false); }

void Network::exit(HostId host) { end_process(host, true); }

void Network::end_process(HostId host, bool is_orderly) {
  std::shared_ptr<Process> process = std::move(hosts_[host].process);
  if (!process) return;
  trace("{} {}", hosts_[host].config.name, is_orderly ? "exits" : "crashes");
  process->is_alive_ = false;
  // When the whole machine goes, nobody closes its connections.
  const bool is_silent = !is_orderly && random_.chance(0.3);
  for (const auto& [link, connection] : process->links_) {
    hang_up(connection, connection->side_of(*process, link), !is_orderly,
            is_silent ? Duration::max() : Duration{});
  }
  dead_.push_back(std::move(process));
}

void Network::restart(HostId host, Duration delay) {
  after(delay, [this, host] { start(host); });
}

void Network::stall(HostId host, Duration span) {
  Process* stalled = process(host);
  if (stalled == nullptr) return;
  trace("{} stalls for {} us", hosts_[host].config.name, span / std::chrono::microseconds{1});
  stalled->stalled_until_ = std::max(stalled->stalled_until_, now_ + span);
}

void Network::partition(HostId host, Duration span) {
  trace("{} is cut off for {} us", hosts_[host].config.name, span / std::chrono::microseconds{1});
  hosts_[host].partitioned_until = std::max(hosts_[host].partitioned_until, now_ + span);
}

Duration Network::fault_span() {
  return random_.up_to(faults_->longest / random_.one_of({1, 4, 16, 64}));
}

void Network::start_faults(const Faults& faults) {
  faults_ = faults;
  repeat_fault(&Faults::process_stall_every, [this](HostId host) { stall(host, fault_span()); });
  repeat_fault(&Faults::partition_every, [this](HostId host) { partition(host, fault_span()); });
  repeat_fault(&Faults::restart_every, [this](HostId host) {
    if (hosts_[host].is_spared || !hosts_[host].process) return;
    crash(host);
    restart(host, fault_span());
  });
}

void Network::repeat_fault(Duration Faults::* every, Function<void(HostId)> fault) {
  const Duration mean = *faults_.*every;
  if (mean == Duration{}) return;
  after(random_.up_to(2 * mean), [this, every, fault = std::move(fault)]() mutable {
    if (!faults_) return;
    ++fault_count_;
    fault(random_.below(hosts_.size()));
    repeat_fault(every, std::move(fault));
  });
}

void Network::after(Duration delay, Function<void()> action) {
  agenda_.emplace(now_ + delay, std::move(action));
}

void Network::run_for(Duration span) {
  static_cast<void>(run_until([] { return false; }, span));
}

bool Network::run_until(Function<bool()> holds, Duration limit) {
  const Time end = now_ + limit;
  if (holds()) return true;
  for (std::uint64_t at_once = 0;; ++at_once) {
    dead_.clear();
    Time next = agenda_.empty() ? Time::max() : agenda_.begin()->first;
    Process* stepping = nullptr;
    for (const Host& host : hosts_) {
      if (!host.process || host.process->next_step() >= next) continue;
      stepping = host.process.get();
      next = stepping->next_step();
    }
    if (next > end) break;
    if (next > now_) at_once = 0;
    require(at_once < most_steps_at_once, "steps go on while no time passes");
    now_ = std::max(now_, next);
    if (stepping == nullptr) {
      agenda_.extract(agenda_.begin()).mapped()();
    } else {
      stepping->step();
      if (holds()) return true;
    }
  }
  now_ = end;
  return holds();
}

void Network::print_trace(const std::string& line) const {
  fmt::print(stderr, "{:10.3f} ms  {}\n",
             std::chrono::duration<double, std::milli>{now_ - dawn}.count(), line);
}

}  // namespace towpath::simulation
