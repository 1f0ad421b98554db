// Sessions on links that are slow, late or keep breaking.
#include <gtest/gtest.h>

#include "protocol/wire/endian.hpp"
#include "simulation/network.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t record_bytes = 64;
constexpr double modem = 64'000.0 / 8;

/// Sends numbered records in batches, as a publisher would, and checks those that it gets. Beside
/// that it answers pings, as a server would.
class Hauler final : public Application, private protocol::Service {
 public:
  explicit Hauler(Process& process) : Service{load_kind, ping_kind}, process_{process} {
    process.node().add(*this);
  }

  /// On a lane of its own.
  void haul(std::size_t records, std::size_t per_batch) {
    process_.post({}, [this, records, per_batch] {
      loads_.push_back({session_->new_lane(), records, per_batch});
      on_room(*session_);
    });
  }
  /// How long a small message takes there and back.
  Duration ping() {
    const Time start = process_.network().now();
    has_pong_ = false;
    process_.post({}, [this] { session_->send(ping_lane_, {.kind = ping_kind, .fixed_size = 8}); });
    EXPECT_TRUE(process_.network().run_until([&] { return has_pong_; }, 1h));
    return process_.network().now() - start;
  }
  [[nodiscard]] Duration round_trip() const { return session_->round_trip(); }

  std::size_t received = 0;

 private:
  static constexpr auto load_kind = static_cast<protocol::MessageKind>(200);
  static constexpr auto ping_kind = static_cast<protocol::MessageKind>(201);

  struct Load {
    protocol::LaneId lane;
    std::size_t left;
    std::size_t per_batch;
    std::uint64_t sent = 0;
  };

  void on_room(protocol::Session& session) override {
    if (session.is_self()) return;
    for (Load& load : loads_) {
      while (load.left > 0 && session.has_room(load.lane)) {
        const std::size_t count = std::min(load.left, load.per_batch);
        Bytes batch(count * record_bytes);
        for (std::size_t at = 0; at < batch.size(); at += record_bytes) {
          protocol::store<std::uint64_t>(&batch[at], ++load.sent);
        }
        load.left -= count;
        protocol::Message message{
            .kind = load_kind, .fixed_size = 8, .body = SharedBytes{std::move(batch)}};
        protocol::store<std::uint64_t>(message.fixed.data(), load.lane);
        session.send(load.lane, std::move(message));
      }
    }
  }
  Status on_message(protocol::Session& session, const protocol::Incoming& message) override {
    if (message.kind == ping_kind) {
      has_pong_ = message.head.empty();
      if (!has_pong_) session.send(ping_lane_, {.kind = ping_kind});
      return {};
    }
    std::uint64_t& last = last_numbers_[protocol::load<std::uint64_t>(message.head.data())];
    for (std::size_t at = 0; at < message.body.size(); at += record_bytes, ++received) {
      if (protocol::load<std::uint64_t>(&message.body[at]) == ++last) continue;
      return protocol::violation("a record came out of turn");
    }
    return {};
  }
  void on_start(protocol::Session& session) override {
    if (session.is_self()) return;
    session_ = &session;
    ping_lane_ = session.new_lane();
  }
  Status on_op(protocol::Session& /*session*/, const wire::Op& /*op*/) override { return {}; }
  void on_end(protocol::Session& /*session*/, const Error& why) override {
    require(false, "the session ended: {}", why.message());
  }

  Process& process_;
  protocol::Session* session_ = nullptr;
  protocol::LaneId ping_lane_ = 0;
  std::vector<Load> loads_;
  std::map<std::uint64_t, std::uint64_t> last_numbers_;
  bool has_pong_ = false;
};

/// Two hosts with default options. The parameter says whether the sender dials.
class BadLink : public testing::TestWithParam<bool> {
 protected:
  void open(const Shape& shape) {
    network.shape(shape);
    for (const char* name : {"sender", "receiver"}) {
      network.add_host({.name = name},
                       [](Process& process) { return std::make_unique<Hauler>(process); });
    }
    GetParam() ? network.connect(0, 1) : network.connect(1, 0);
    network.run_for(3s);
  }
  Hauler& sender() { return static_cast<Hauler&>(network.process(0)->application()); }
  Hauler& receiver() { return static_cast<Hauler&>(network.process(1)->application()); }

  /// Hauls the records, and returns their bytes a second.
  double haul(std::size_t records, std::size_t per_batch) {
    const Time start = network.now();
    const std::size_t all = receiver().received + records;
    sender().haul(records, per_batch);
    EXPECT_TRUE(network.run_until([&] { return receiver().received == all; }, 1h));
    return static_cast<double>(records * record_bytes) /
           std::chrono::duration<double>{network.now() - start}.count();
  }
  /// Bytes a second, of a haul that is under way.
  double rate_over(std::chrono::seconds span) {
    const std::size_t before = receiver().received;
    network.run_for(span);
    return static_cast<double>((receiver().received - before) * record_bytes) /
           static_cast<double>(span.count());
  }
  /// The bytes that hauling takes, for each of its own.
  double cost_of_hauling(std::size_t records, std::size_t per_batch) {
    const std::uint64_t before = network.bytes_carried();
    haul(records, per_batch);
    return static_cast<double>(network.bytes_carried() - before) /
           static_cast<double>(records * record_bytes);
  }

  static constexpr std::size_t mebibyte = (std::size_t{1} << 20) / record_bytes;
  static constexpr std::size_t endless = std::numeric_limits<std::size_t>::max();
  Network network{7};
};

TEST_P(BadLink, At64KilobitsCarriesAHundredThousandMessagesAndALargeOne) {
  open({.bytes_per_second = modem, .delay = 50ms});
  EXPECT_GT(haul(100'000, 500), 0.85 * modem);
  EXPECT_GT(haul(2 * mebibyte, 2 * mebibyte), 0.85 * modem);
}

TEST_P(BadLink, ThatBecomesSlowKeepsItsSessionWhileOneFrameTakesMinutes) {
  open({});
  haul(16 * mebibyte, mebibyte);
  network.shape({.bytes_per_second = modem});
  EXPECT_GT(haul(5 * mebibyte, mebibyte), 0.85 * modem);
}

TEST_P(BadLink, ThatBreaksEvery20To200KilobytesCarriesLittleTwice) {
  open({.delay = 1ms, .least_bytes_to_cut = 20'000, .most_bytes_to_cut = 200'000});
  EXPECT_LT(cost_of_hauling(100'000, 500), 2);
  EXPECT_LT(cost_of_hauling(4 * mebibyte, 4 * mebibyte), 2);
  EXPECT_GT(network.fault_count(), 80U);
}

TEST_P(BadLink, ThatStartsToBreakGetsFramesThroughThatAreLongerThanAnyConnection) {
  open({});
  haul(16 * mebibyte, mebibyte);
  network.shape({.least_bytes_to_cut = 30'000, .most_bytes_to_cut = 30'000});
  EXPECT_LT(cost_of_hauling(4 * mebibyte, mebibyte), 3);
}

TEST_P(BadLink, AtAMegabyteASecondLetsACallPassFloodsEachWay) {
  open({.bytes_per_second = 1e6, .delay = 5ms});
  for (const std::size_t per_batch : {std::size_t{500}, mebibyte, mebibyte, 4 * mebibyte}) {
    sender().haul(endless, per_batch);
  }
  for (const bool is_both_ways : {false, true}) {
    if (is_both_ways) receiver().haul(endless, mebibyte);
    for (int call = 0; call < 30; ++call) {
      network.run_for(network.random().up_to(300ms));
      EXPECT_LT(sender().ping() / 1ms, is_both_ways ? 1000 : 300) << "call " << call;
    }
  }
}

TEST_P(BadLink, ThatGainsDelayIsKeptBusyAndMeasuredAgain) {
  constexpr double rate = 2e6;
  open({.bytes_per_second = rate});
  sender().haul(endless, 500);
  EXPECT_GT(rate_over(2s), 0.9 * rate);
  for (const Duration delay : {50ms, 200ms, 0ms}) {
    network.shape({.bytes_per_second = rate, .delay = delay});
    network.run_for(delay == 0ms ? 12s : 4s);  // a queue hides a shorter path until a probe
    EXPECT_GT(rate_over(10s), 0.85 * rate) << delay / 1ms << " ms";
    EXPECT_GT(sender().round_trip(), 2 * delay);
    EXPECT_LT(sender().round_trip(), 3 * delay + 150ms);
  }
}

TEST_P(BadLink, ThatIsNearlyIdleIsMeasuredAgainToo) {
  open({});
  network.shape({.delay = 50ms});
  for (int call = 0; call < 12; ++call) sender().ping();
  EXPECT_NEAR(static_cast<double>(sender().round_trip() / 1ms), 105, 12);
}

TEST_P(BadLink, ThatIsFastSoonSendsLargeMessagesWhole) {
  open({});
  for (int message = 0; message < 3; ++message) {
    haul(mebibyte, mebibyte);
    sender().ping();
  }
  const std::uint64_t before = network.bytes_carried();
  haul(mebibyte, mebibyte);
  EXPECT_LT(network.bytes_carried() - before, mebibyte * record_bytes + 150);
}

INSTANTIATE_TEST_SUITE_P(EitherWay, BadLink, testing::Bool());

}  // namespace
}  // namespace towpath::simulation
