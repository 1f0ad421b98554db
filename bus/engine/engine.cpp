// Steps and connections. Reading is in reading.cpp, and closing in shutdown.cpp.
#include "engine/engine.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include "protocol/wire/names.hpp"
#include "transport/address/address.hpp"
#include "transport/resources.hpp"

namespace towpath::detail {
namespace {

/// Starting before one's peer is normal, so stderr hears of it only when it lasts.
constexpr Duration quiet_outage = std::chrono::seconds{3};
constexpr std::size_t most_outages = 1024;

std::mt19937_64 seeded_generator() {
  std::random_device device;
  std::seed_seq seed{device(), device(), device(), device()};
  return std::mt19937_64{seed};
}

protocol::NodeConfig node_config(const BusOptions& options, std::uint64_t random) {
  const auto require = [](bool holds, std::string_view rule) {
    if (!holds) throw Exception{Errc::invalid_argument, fmt::format("BusOptions::{}", rule)};
  };
  require(options.name.size() <= protocol::max_name_bytes, "name may have at most 255 bytes");
  require(options.peer_timeout >= protocol::shortest_timeout,
          "peer_timeout must be at least 20 ms");
  require(options.linger >= Duration::zero(), "linger cannot be negative");
  require(
      options.max_message_bytes > 0 && options.max_message_bytes <= protocol::largest_message_limit,
      "max_message_bytes must be from 1 byte to 1 GiB");
  require(options.max_peers > 0, "max_peers must be at least 1");
  require(options.security.limited.empty() || options.security.keys,
          "security.limited needs security.keys, without which nobody proves a key");
  std::map<std::string, protocol::Limits> limits;
  for (const auto& [key, rights] : options.security.limited) {
    require(limits.emplace(key.text(), protocol::limits_of(rights)).second,
            fmt::format("security.limited has the key {} twice", key.text()));
  }
  return {.id = random | 1,
          .name = options.name.empty()
                      ? fmt::format("{:.200}:{}", program_invocation_short_name, ::getpid())
                      : options.name,
          .peer_timeout = std::min<Duration>(options.peer_timeout, std::chrono::hours{1000}),
          .max_message_bytes = options.max_message_bytes,
          .max_peers = options.max_peers,
          .has_roll_call = options.roll_call,
          .limits = std::move(limits)};
}

/// The transport admits keys, and knows nothing of their rights.
Security with_limited_keys_allowed(Security security) {
  for (const LimitedKey& one : std::exchange(security.limited, {})) {
    std::erase(security.allowed, one.key);
    security.allowed.push_back(one.key);
  }
  return security;
}

}  // namespace

Engine::Step::Step(Engine& engine) : engine_{engine}, held_{engine} {
  engine_.node_.advance(Clock::now());
}

Engine::Step::~Step() {
  engine_.node_.poll();
  Deferred jobs;
  engine_.deferred_.move_to(jobs);
  const Time due = engine_.node_.wake_at();
  const bool moves_alarm = std::exchange(engine_.next_timer_, due) != due;
  if (engine_.transport_ && (moves_alarm || !engine_.outbox_.is_empty())) {
    // Made before the unlock, so that the frames of one step leave before those of the next.
    transport::Transport::Sender sender{*engine_.transport_};
    std::swap(engine_.outbox_, engine_.leaving_);
    held_.unlock();
    engine_.leaving_.send(sender);
    if (moves_alarm) sender.set_deadline(due);
  } else {
    held_.unlock();
  }
  if (engine_.watchers_ > 0) engine_.stepped_.notify_all();
  jobs.run();
}

Engine::Engine(BusOptions options)
    : linger_{options.linger},
      max_message_bytes_{options.max_message_bytes},
      random_{seeded_generator()},
      transport_{std::make_shared<transport::Transport>(with_limited_keys_allowed(options.security),
                                                        transport::resolve_host,
                                                        reader_role_->reader_poller())},
      node_{node_config(options, random_()), *this, Clock::now()},
      callbacks_{std::move(options.on_event)} {
  const Step step{*this};
  node_.start();
  start_io();
}

void Engine::start_io() {
  try {
    std::thread started = start_thread("towpath-io", [this] { run_io(); });
    if (io_.joinable()) io_.detach();
    io_ = std::move(started);
  } catch (const std::system_error&) {
    transport::thread_shortage().raise();
  }
  io_id_ = io_.get_id();
}

Engine::~Engine() = default;

std::shared_ptr<Engine> Engine::make(BusOptions options) {
  auto engine = std::make_shared<Engine>(std::move(options));
  engine->reader_role_->open(engine);
  return engine;
}

void Engine::send_held_batches() {
  if (held_batches_.has_any()) in_step([&]() TOWPATH_BUS_LOCKED { held_batches_.send_all(); });
}

// These check for a transport, since a handle that outlives its bus still takes steps, in which a
// last timer may run.

void Engine::send(protocol::LinkId link, const protocol::Packet& packet) {
  if (transport_) outbox_.add(link, packet);
}

void Engine::drop(protocol::LinkId link) {
  if (!transport_) return;
  {
    transport::Transport::Sender sender{*transport_};
    outbox_.send(sender);
  }
  transport_->drop(link);
}

void Engine::confirm(protocol::LinkId link) {
  if (transport_) transport_->confirm(link);
}

std::uint64_t Engine::bytes_received(protocol::LinkId link) {
  return transport_ ? transport_->bytes_received(link) : 0;
}

bool Engine::accepts(const std::string& key, bool is_dialled) {
  return transport_ && transport_->accepts(key, is_dialled);
}

void Engine::expect_key(const std::string& key) {
  if (transport_) transport_->prefer(key);
}

void Engine::raise(Event event) {
  if (event.kind == Event::Kind::refused) node_.roll_call().on_refusal(event.peer);
  if (is_news(event)) callbacks_.raise(std::move(event), node_.now());
}

// Attempts to connect repeat, and their failures should not.
bool Engine::is_news(const Event& event) {
  if (event.kind == Event::Kind::peer_up) {
    outages_.clear();
    last_trouble_.reset();
  }
  if (event.cause != Errc::unreachable && event.cause != Errc::refused) return true;
  if (event.kind != Event::Kind::unreachable && event.kind != Event::Kind::refused) return true;

  last_trouble_ = Error{event.cause, event.message};
  if (outages_.size() >= most_outages) outages_.clear();
  Outage& outage = outages_.try_emplace(event.peer, Outage{node_.now()}).first->second;
  if (event.cause == Errc::unreachable && !callbacks_.has_event_hook() &&
      node_.now() - outage.since < quiet_outage) {
    return false;
  }
  return std::exchange(outage.raised, event.cause) != event.cause;
}

void Engine::defer(Job job) {
  assert_locked();
  deferred_.add(std::move(job));
}

void Engine::notify(std::shared_ptr<Signal> signal) {
  defer([signal = std::move(signal)] { signal->notify_all(); });
}

Error Engine::inherited_error() {
  return {Errc::closed, "this bus was inherited through fork; make a new one in the child"};
}

void Engine::require_own_process() const {
  if (is_inherited()) inherited_error().raise();
}

void Engine::require_open() const {
  if (state_ != State::open) throw Exception{Errc::closed, "the bus is closed"};
}

void Engine::require_room(std::string_view kind, std::size_t count) const {
  assert_locked();
  require_open();
  if (count >= protocol::max_handles) {
    throw Exception{Errc::limit_exceeded,
                    fmt::format("a bus may have at most {} {}; close some, or use another bus",
                                protocol::max_handles, kind)};
  }
}

std::shared_ptr<transport::Transport> Engine::open_transport() const {
  require_own_process();
  const auto held = lock();
  require_open();
  return transport_;
}

transport::Transport& Engine::sockets() {
  assert_locked();
  require_open();
  return *transport_;
}

std::string Engine::listen(std::string_view address) {
  std::string actual = open_transport()->listen(address);
  in_step([&]() TOWPATH_BUS_LOCKED { node_.roll_call().on_listen(); });
  return actual;
}

void Engine::connect(std::string_view address, const ConnectOptions& options, bool all) {
  std::vector<PublicKey> server_keys = options.server_keys;
  if (options.server_key) server_keys.insert(server_keys.begin(), *options.server_key);
  open_transport()->connect(address, server_keys, all);
  const transport::Address target = transport::Address::parse_target(address);
  in_step([&]() TOWPATH_BUS_LOCKED {
    // A name with replicas is waited for until it is resolved, which it may be already.
    if (!all || !target.has_host_name() || replicas_.try_emplace(target.text()).second) {
      node_.roll_call().on_connect(target.text());
    }
  });
}

Status Engine::disconnect(std::string_view address, const Wait& wait) {
  const std::shared_ptr<transport::Transport> sockets = open_transport();
  const std::vector<protocol::LinkId> links = sockets->links_of(address);
  catch_up();
  const std::vector<std::uint32_t> parting =
      in_step([&]() TOWPATH_BUS_LOCKED { return node_.part_from(links); });
  Status confirmed = await_that(wait, [&] { return !node().has_any(parting); });
  in_step([&]() TOWPATH_BUS_LOCKED { node_.abandon(parting); });
  sockets->disconnect(address);
  const std::string dialled = transport::Address::parse(address).text();
  in_step([&]() TOWPATH_BUS_LOCKED {
    follow_replicas(dialled, {});
    replicas_.erase(dialled);
  });
  return confirmed;
}

void Engine::follow_replicas(const std::string& name, std::vector<std::string> addresses) {
  protocol::RollCall& roll_call = node_.roll_call();
  std::vector<std::string>& known = replicas_[name];
  for (const std::string& address : addresses) {
    if (std::erase(known, address) == 0) roll_call.on_connect(address);
  }
  for (const std::string& gone : known) roll_call.on_disconnect(gone);
  known = std::move(addresses);
  roll_call.on_disconnect(name);
}

Status Engine::await_that(const Wait& wait, Function<bool()> holds) {
  if (is_inherited()) return inherited_error();
  ++watchers_;
  Status outcome = await(stepped_, wait, [&]() -> std::optional<Status> {
    const auto held = lock();
    return holds() ? std::optional{Status{}} : std::nullopt;
  });
  --watchers_;
  return outcome;
}

Status Engine::wait_for_peers(std::size_t count, const Wait& wait) {
  bool has_them = false;
  Status waited = await_that(wait, [&] {
    assert_locked();
    has_them = node_.open_peers() >= count;
    return has_them || state_ == State::closed;
  });
  if (waited) return has_them ? Errc::ok : Errc::closed;
  if (waited.code() != Errc::timed_out) return waited;
  const auto held = lock();
  return last_trouble_.value_or(Errc::timed_out);
}

void Engine::catch_up() {
  protocol::Closing::Participants all;  // the last references must go after the unlock
  const Step step{*this};
  all = participants();
  for (const auto& participant : all) participant->catch_up();
}

Stats Engine::stats() {
  require_own_process();
  catch_up();
  const auto held = lock();
  return gather_stats();
}

Stats Engine::gather_stats() const {
  Stats stats{.name = node_.config().name,
              .id = node_.config().id,
              .publishers = publishers_.stats(),
              .subscriptions = subscribers_.stats(),
              .peers = node_.peer_stats(),
              .events_dropped = callbacks_.events_dropped()};
  for (const auto& [address, participant] : participants_) participant->add_stats(stats);
  return stats;
}

Result<protocol::Inspection::Survey> Engine::survey(const Wait& wait,
                                                    Function<std::uint64_t()> ask) {
  const Wait limit = wait.started();
  if (const Status linked = wait_for_peers(1, limit); !linked) return linked.error();
  const std::uint64_t id = in_step(std::move(ask));
  const Status answered = await_that(limit, [&] { return inspection_.is_complete(id); });
  protocol::Inspection::Survey taken =
      look([&]() TOWPATH_BUS_LOCKED { return inspection_.take(id); });
  if (!answered) return answered.error();
  return taken;
}

Result<std::vector<Stats>> Engine::peer_stats(const Wait& wait) {
  auto taken = survey(wait, [&] { return inspection_.ask(); });
  if (!taken) return taken.error();
  if (taken->answers.empty() && taken->refusal) return *taken->refusal;
  return std::move(taken->answers);
}

Result<std::vector<Forgotten>> Engine::forget_group(std::string_view pattern,
                                                    std::string_view group, const Wait& wait) {
  protocol::check_pattern(pattern).or_throw();
  protocol::check_name("group", group).or_throw();
  auto taken = survey(wait, [&] { return inspection_.ask_to_forget(pattern, group); });
  if (!taken) return taken.error();
  return std::move(taken->forgotten);
}

}  // namespace towpath::detail
