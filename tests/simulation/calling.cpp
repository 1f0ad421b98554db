#include "simulation/calling.hpp"

#include <algorithm>
#include <list>

#include "protocol/calls/callees.hpp"
#include "protocol/calls/callers.hpp"
#include "protocol/wire/endian.hpp"
#include "simulation/network.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;
using protocol::Incall;
using protocol::Outcall;

constexpr std::uint32_t streamed_items = 20;
constexpr std::uint32_t call_window = 300;

struct CallRecord {
  std::uint32_t attempts = 1;
  std::uint32_t runs = 0;
  std::optional<Errc> outcome = {};
  bool was_cancelled = false;
  bool has_lost_caller = false;
};

/// What truly happened, across all hosts.
struct CallWorld {
  std::vector<CallRecord> calls;
  bool is_calm = false;
};

SharedBytes numbered(std::uint64_t number, std::size_t size = 8) {
  Bytes bytes(size);
  protocol::store<std::uint64_t>(bytes.data(), number);
  return SharedBytes{std::move(bytes)};
}

std::uint64_t number_in(ByteView bytes) { return protocol::load<std::uint64_t>(bytes.data()); }

protocol::Signature signature_on(protocol::Node& node, bool streams) {
  const protocol::TypeRef type = node.types().intern({"bytes", "bytes"}).value();
  return {type, type, false, streams};
}

const char* method_named(bool streams) { return streams ? "count" : "echo"; }

/// One life of a method: it answers after a while, and now and then closes for its successor.
class SimulatedServer final : private protocol::Callee::Owner {
 public:
  SimulatedServer(Process& process, protocol::Callees& service, CallWorld& world, bool streams)
      : process_{process},
        world_{world},
        streams_{streams},
        callee_{
            service,          *this, method_named(streams), signature_on(process.node(), streams),
            {.max_calls = 6}, 1} {
    callee_.open();
  }

  void close(bool is_abrupt) {
    declines_ = random().chance(0.5);
    is_abrupt ? callee_.close() : callee_.withdraw();
  }
  [[nodiscard]] std::size_t pending() const { return callee_.pending(); }

 private:
  Random& random() { return process_.network().random(); }

  std::shared_ptr<Incall> make_call() override {
    auto call = std::make_shared<Incall>();
    if (streams_) call->pipe = std::make_shared<protocol::Pipe>(process_.node().timers(), 0, [] {});
    return call;
  }
  void on_call(std::shared_ptr<Incall> call) override {
    process_.post(random().up_to(20ms), [this, call] { start(call); });
  }
  void on_dropped(const std::shared_ptr<Incall>& /*call*/) override {}
  protocol::Callee::Calls take_back(const protocol::Peer& /*caller*/) override { return {}; }

  void start(const std::shared_ptr<Incall>& call) {
    if (call->dropped != Errc::ok || declines_) {
      call->ending = protocol::Ending::declined;
      return callee_.finish(call);
    }
    const std::uint64_t number = number_in(call->request.view());
    CallRecord& record = world_.calls.at(number);
    ++record.runs;
    require(record.runs <= record.attempts, "call {} ran {} times", number, record.runs);
    require(record.outcome != Errc::overloaded || record.attempts > 1,
            "call {} ran after it was overloaded", number);
    proceed(call, 0);
  }

  void proceed(const std::shared_ptr<Incall>& call, std::uint32_t item) {
    for (; streams_ && item < streamed_items; ++item) {
      const SharedBytes bytes = numbered(item);
      if (random().chance(0.5) && call->pipe->try_append(bytes)) continue;
      const std::optional<Status> sent = call->pipe->send(bytes);
      if (!sent) return process_.post(2ms, [this, call, item] { proceed(call, item); });
      if (!*sent) break;
    }
    const std::uint64_t number = number_in(call->request.view());
    const bool fails = number % 7 == 0 && !world_.is_calm;
    const SharedBytes reply = fails ? protocol::error_body(Errc::rejected) : numbered(~number);
    call->ending = fails ? protocol::Ending::failed : protocol::Ending::replied;
    call->reply.assign(reply, &reply);
    process_.post(random().up_to(30ms), [this, call] { callee_.finish(call); });
  }

  Process& process_;
  CallWorld& world_;
  bool streams_;
  bool declines_ = false;
  protocol::Callee callee_;
};

struct NumberedCall : Outcall {
  std::uint64_t number = 0;
  std::uint32_t items = 0;
};

class SimulatedClient final : private protocol::Caller::Owner {
 public:
  SimulatedClient(Process& process, protocol::Callers& service, CallWorld& world, bool streams,
                  std::uint32_t attempts)
      : process_{process},
        world_{world},
        streams_{streams},
        attempts_{attempts},
        caller_{service,
                *this,
                method_named(streams),
                signature_on(process.node(), streams),
                {.max_calls = 12, .attempts = attempts, .retry_delay = 5ms}} {
    caller_.open();
  }
  ~SimulatedClient() {
    for (const auto& [number, call] : open_) {
      world_.calls[number].has_lost_caller = true;
      if (call->pipe) call->pipe->detach();
    }
  }
  SimulatedClient(const SimulatedClient&) = delete;
  SimulatedClient& operator=(const SimulatedClient&) = delete;

  void call() {
    Random& random = process_.network().random();
    const auto call = std::make_shared<NumberedCall>();
    call->number = world_.calls.size();
    world_.calls.push_back({.attempts = attempts_});
    const SharedBytes request =
        numbered(call->number, random.chance(0.003) ? 1'200'000 : random.between(8, 200));
    call->payload.assign(request, &request);
    if (streams_) {
      call->pipe = std::make_shared<protocol::Pipe>(process_.node().timers(), call_window, [] {});
    }
    if (!world_.is_calm && random.chance(0.7)) {
      call->deadline = process_.node().now() + random.up_to(400ms);
    }
    if (!world_.is_calm && random.chance(0.15)) {
      process_.post(random.up_to(50ms), [this, call] {
        world_.calls[call->number].was_cancelled = true;
        caller_.cancel(*call);
      });
    }
    open_.emplace(call->number, call);
    caller_.start(call);
    if (streams_) keep_reading(call);
  }

 private:
  void keep_reading(const std::shared_ptr<NumberedCall>& call) {
    if (!open_.contains(call->number)) return;
    read(*call);
    if (call->pipe->owes_credit()) call->pipe->grant();
    process_.post(3ms, [this, call] { keep_reading(call); });
  }

  static void read(NumberedCall& call) {
    for (auto item = call.pipe->take(); item && *item; item = call.pipe->take()) {
      require(number_in(**item) == call.items++, "call {} got an item out of turn", call.number);
    }
  }

  void on_finished(std::shared_ptr<Outcall> finished) override {
    auto& call = static_cast<NumberedCall&>(*finished);
    CallRecord& record = world_.calls[call.number];
    require(!record.outcome, "call {} has a second outcome", call.number);
    record.outcome = call.outcome.code();
    open_.erase(call.number);
    if (streams_) read(call);
    require(is_true_of(call, record), "call {} ended in {} after {} runs", call.number,
            to_string(*record.outcome), record.runs);
  }

  [[nodiscard]] bool is_true_of(const NumberedCall& call, const CallRecord& record) const {
    switch (call.outcome.code()) {
      case Errc::ok:
        return record.runs > 0 && number_in(call.payload.view()) == ~call.number &&
               (!streams_ || call.items == streamed_items);
      case Errc::rejected:
        return record.runs > 0 && call.number % 7 == 0;
      case Errc::timed_out:
        return process_.node().now() >= call.deadline;
      case Errc::cancelled:
        return record.was_cancelled;
      case Errc::overloaded:
        return record.runs == 0;
      default:
        return call.outcome.code() == Errc::peer_lost;
    }
  }

  Process& process_;
  CallWorld& world_;
  bool streams_;
  std::uint32_t attempts_;
  protocol::Caller caller_;
  std::map<std::uint64_t, std::shared_ptr<NumberedCall>> open_;
};

/// Every host calls; some serve too.
class CallingHost final : public Application {
 public:
  CallingHost(Process& process, CallWorld& world, bool serves)
      : process_{process}, world_{world}, callers_{process.node()}, callees_{process.node()} {
    process.post({}, [this, serves] {
      clients_.emplace_back(process_, callers_, world_, false, 1);
      clients_.emplace_back(process_, callers_, world_, false, 3);
      clients_.emplace_back(process_, callers_, world_, true, 1);
      keep_calling();
      if (serves) replace_servers();
    });
  }

  void call_once(std::size_t client) {
    std::next(clients_.begin(), static_cast<std::ptrdiff_t>(client))->call();
  }
  [[nodiscard]] bool is_idle() const {
    return std::ranges::all_of(servers_, [](const auto& server) { return server.pending() == 0; });
  }

 private:
  void keep_calling() {
    if (world_.is_calm) return;
    Random& random = process_.network().random();
    for (std::size_t left = random.between(1, 4); left > 0; --left) call_once(random.below(3));
    process_.post(random.up_to(60ms), [this] { keep_calling(); });
  }

  void replace_servers() {
    if (world_.is_calm && !servers_.empty()) return;
    Random& random = process_.network().random();
    for (SimulatedServer* old : current_) old->close(random.chance(0.3));
    current_ = {&servers_.emplace_back(process_, callees_, world_, false),
                &servers_.emplace_back(process_, callees_, world_, true)};
    process_.post(random.up_to(1s), [this] { replace_servers(); });
  }

  Process& process_;
  CallWorld& world_;
  protocol::Callers callers_;
  protocol::Callees callees_;
  std::list<SimulatedServer> servers_;
  std::vector<SimulatedServer*> current_;
  std::list<SimulatedClient> clients_;
};

}  // namespace

void simulate_calls(std::uint64_t seed, CallTally& tally) {
  constexpr Duration longest_fault = 600ms;
  constexpr HostId hosts = 3;
  CallWorld world;
  Network network{seed};
  for (HostId host = 0; host < hosts; ++host) {
    // The last host is of a release that takes a stream's items singly.
    const std::uint64_t lacks = host == hosts - 1 ? protocol::feature_item_batches : 0;
    network.add_host({.name = fmt::format("host{}", host),
                      .peer_timeout = 300ms,
                      .features = protocol::all_features & ~lacks},
                     [&world, host](Process& process) {
                       return std::make_unique<CallingHost>(process, world, host != 0);
                     });
    for (HostId other = 0; other < host; ++other) network.connect(host, other);
  }
  const auto host_at = [&](HostId host) -> CallingHost& {
    return static_cast<CallingHost&>(network.process(host)->application());
  };
  const auto is_settled = [&] {
    return std::ranges::all_of(
        world.calls, [](const CallRecord& call) { return call.outcome || call.has_lost_caller; });
  };

  network.start_faults(Faults::drawn(network.random(), longest_fault));
  network.run_for(2s);
  network.heal();
  world.is_calm = true;
  network.run_for(5s);
  require(network.run_until(is_settled, 60s), "a call has no outcome");

  for (HostId host = 0; host < hosts; ++host) {
    for (std::size_t client = 0; client < 3; ++client) {
      const std::size_t probe = world.calls.size();
      network.process(host)->post({}, [&] { host_at(host).call_once(client); });
      require(network.run_until([&] { return world.calls.size() > probe && is_settled(); }, 60s) &&
                  world.calls[probe].outcome == Errc::ok,
              "host {} makes no progress after the faults", host);
    }
  }
  for (HostId host = 0; host < hosts; ++host) {
    require(host_at(host).is_idle(), "host {} still holds a call", host);
  }
  ++tally.seeds;
  for (const CallRecord& call : world.calls) {
    if (call.outcome) ++tally.outcomes[*call.outcome];
  }
}

}  // namespace towpath::simulation
