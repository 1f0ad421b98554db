#include "simulation/counting.hpp"

#include <algorithm>

#include "protocol/wire/endian.hpp"
#include "simulation/network.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_body_bytes = 60'000;

const SharedBytes& pattern() {
  static const SharedBytes bytes = [] {
    Random random{1};
    Bytes noise(most_body_bytes + 256);
    for (std::byte& byte : noise) byte = static_cast<std::byte>(random.next());
    return SharedBytes{std::move(noise)};
  }();
  return bytes;
}

Shape drawn_shape(Random& random) {
  Shape shape;
  shape.bytes_per_second = random.one_of({500e6, 500e6, 1e6, 50e3});
  shape.delay = random.one_of<Duration>({{}, {}, 5ms, 40ms});
  shape.least_bytes_to_cut = 200;
  shape.most_bytes_to_cut = random.one_of<std::size_t>({0, 0, 5'000, 100'000});
  return shape;
}

class Counter final : public Application, private protocol::Service {
 public:
  explicit Counter(Process& process) : Service{number_kind}, process_{process} {
    process.node().add(*this);
    process.post({}, [this] { count(); });
  }

  /// How many sessions have brought a number since `time`.
  [[nodiscard]] std::size_t heard_since(Time time) const {
    return static_cast<std::size_t>(
        std::ranges::count_if(talks_, [&](const auto& talk) { return talk.second.heard > time; }));
  }
  [[nodiscard]] Time last_end() const { return last_end_; }

 private:
  static constexpr auto number_kind = static_cast<protocol::MessageKind>(200);

  struct Talk {
    protocol::Session* session;
    std::array<protocol::LaneId, 2> lanes;
    std::array<std::uint32_t, 2> sent = {};
    std::array<std::uint32_t, 2> received = {};
    Time heard = {};
  };

  void count() {
    Random& random = process_.network().random();
    for (auto& [epoch, talk] : talks_) {
      const auto lane = static_cast<std::uint32_t>(random.below(2));
      if (!talk.session->has_room(talk.lanes[lane])) continue;
      protocol::Message message{.kind = number_kind, .fixed_size = 8};
      protocol::store<std::uint32_t>(message.fixed.data(), lane);
      protocol::store<std::uint32_t>(&message.fixed[4], ++talk.sent[lane]);
      if (random.chance(0.05)) {  // large enough for fragments and pieces
        message.body = pattern().slice(talk.sent[lane] % 256, random.below(most_body_bytes));
      }
      talk.session->send(talk.lanes[lane], std::move(message));
    }
    process_.post(random.up_to(random.chance(0.5) ? 1ms : 200ms), [this] { count(); });
  }

  void on_start(protocol::Session& session) override {
    if (session.is_self()) return;
    talks_.emplace(session.epoch(), Talk{&session, {session.new_lane(), session.new_lane()}});
  }
  Status on_op(protocol::Session& /*session*/, const wire::Op& /*op*/) override { return {}; }
  Status on_message(protocol::Session& session, const protocol::Incoming& message) override {
    Talk& talk = talks_.at(session.epoch());
    const std::uint32_t due = ++talk.received.at(protocol::load<std::uint32_t>(&message.head[0]));
    const auto number = protocol::load<std::uint32_t>(&message.head[4]);
    require(number == due, "{} sent {} where {} was due", session.peer().name, number, due);
    require(message.body == pattern().slice(number % 256, message.body.size()),
            "the body of {} from {} has changed", number, session.peer().name);
    talk.heard = process_.node().now();
    return {};
  }
  void on_end(protocol::Session& session, const Error& /*why*/) override {
    talks_.erase(session.epoch());
    last_end_ = process_.node().now();
  }

  Process& process_;
  std::map<std::uint32_t, Talk> talks_;
  Time last_end_;
};

}  // namespace

void simulate_sessions(std::uint64_t seed) {
  constexpr HostId hosts = 3;
  Network network{seed};
  Random& random = network.random();
  for (HostId host = 0; host < hosts; ++host) {
    const auto timeout = random.one_of<Duration>({300ms, 500ms, 1s});
    network.add_host({.name = fmt::format("bus{}", host),
                      .peer_timeout = timeout,
                      .features = random.chance(0.15) ? 0 : protocol::all_features},
                     [](Process& process) { return std::make_unique<Counter>(process); });
  }
  for (HostId host = 0; host < hosts; ++host) {
    const HostId next = (host + 1) % hosts;
    network.connect(host, next);
    if (random.chance(0.3)) network.connect(next, host);
    if (random.chance(0.1)) network.connect(host, next);
    if (random.chance(0.1)) network.connect(host, host);
  }

  network.start_faults(Faults::drawn(random, 1500ms));
  for (int spell = 0; spell < 4; ++spell) {
    network.shape(drawn_shape(random));
    network.run_for(500ms);
  }
  network.shape({});
  network.heal();
  network.run_for(5s);
  const Time calm = network.now();
  network.run_for(1500ms);
  for (HostId host = 0; host < hosts; ++host) {
    const auto& counter = static_cast<Counter&>(network.process(host)->application());
    require(counter.last_end() < calm, "bus{} lost a session long after the faults", host);
    require(counter.heard_since(calm) == hosts - 1, "bus{} does not hear all its peers", host);
  }
}

}  // namespace towpath::simulation
