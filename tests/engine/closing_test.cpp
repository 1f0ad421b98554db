// A bus closes among peers, under seeded faults, with handles that take their time.
#include "protocol/closing.hpp"

#include <gtest/gtest.h>

#include <regex>

#include "simulation/network.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;
using protocol::Closing;

constexpr Duration closing_limit = 400ms;

/// Has a running handler, work in hand and unsettled messages, each until a time of its own.
class SlowHandle final : public detail::Participant {
 public:
  SlowHandle(Process& process, std::string& stages) : node_{process.node()}, stages_{stages} {
    Random& random = process.network().random();
    const auto some_time = [&] {
      const Time time = node_.now() + random.up_to(closing_limit);
      process.post(time - node_.now(), [] {});  // a step, as its end would take
      return random.chance(0.1) ? Time::max() : time;
    };
    handler_ends = some_time();
    work_ends = some_time();
    output_ends = some_time();
  }

  void stop_intake() override { stages_ += 'i'; }
  [[nodiscard]] bool is_running(std::thread::id /*closer*/) const override {
    return node_.now() < handler_ends;
  }
  [[nodiscard]] bool holds_work(std::thread::id /*closer*/) const override {
    return node_.now() < work_ends;
  }
  void unblock() override {
    stages_ += 'u';
    if (handler_ends == Time::max()) handler_ends = node_.now();
  }
  void stop_output() override {
    stages_ += 's';
    output_stopped_at = node_.now();
  }
  [[nodiscard]] bool is_flushed() const override { return node_.now() >= output_ends; }
  std::uint64_t give_up_output() override {
    stages_ += 'g';
    given_up_at = node_.now();
    return is_flushed() ? 0 : 1;
  }
  void withdraw() override { stages_ += 'w'; }

  Time handler_ends;
  Time work_ends;
  Time output_ends;
  Time output_stopped_at;
  Time given_up_at;

 private:
  protocol::Node& node_;
  std::string& stages_;
};

/// Drives a `Closing` as the engine does.
class ClosingHost final : public Application {
 public:
  explicit ClosingHost(Process& process) : process_{process} {}

  void close(bool is_destructor) {
    for (std::size_t count = 0; count < 3; ++count) {
      handles.push_back(std::make_shared<SlowHandle>(process_, stages));
    }
    began = process_.node().now();
    closing.emplace(
        process_.node(), Closing::Participants{handles.begin(), handles.end()},
        Closing::Terms{.closer = {},
                       .is_destructor = is_destructor,
                       .linger = closing_limit,
                       .deadline = is_destructor ? Time::max() : began + closing_limit});
    wake_at_deadline();
  }

  std::string stages;
  std::vector<std::shared_ptr<SlowHandle>> handles;
  std::optional<Closing> closing;
  Time began;

 private:
  void wake_at_deadline() {
    if (closing->is_done()) return;
    process_.post(std::max(closing->deadline() - process_.node().now(), Duration{}), [] {});
  }
  void after_step() override {
    if (!closing || closing->is_done() || is_advancing_) return;
    const bool is_ready = closing->is_ready();
    if (!is_ready && process_.node().now() < closing->deadline()) return;
    is_advancing_ = true;
    process_.post({}, [this, is_ready] {
      is_advancing_ = false;
      closing->advance(is_ready ? Errc::ok : Errc::timed_out);
      wake_at_deadline();
    });
  }

  Process& process_;
  bool is_advancing_ = false;
};

Errc simulate_closing(std::uint64_t seed) {
  Network network{seed};
  const auto launch = [](Process& process) { return std::make_unique<ClosingHost>(process); };
  for (HostId host = 0; host < 3; ++host) {
    network.add_host({.name = fmt::format("host{}", host), .peer_timeout = 300ms}, launch);
    if (host > 0) network.connect(host, 0);
  }
  network.spare(0);
  network.run_for(200ms);
  network.start_faults(Faults::drawn(network.random(), 300ms));

  Process& process = *network.process(0);
  auto& host = static_cast<ClosingHost&>(process.application());
  const bool is_destructor = network.random().chance(0.5);
  process.post({}, [&] { host.close(is_destructor); });
  require(network.run_until([&] { return host.closing && host.closing->is_done(); }, 30s),
          "the close never ended");

  static const std::regex in_order{"iii(uuu)*sssgggwww"};
  require(std::regex_match(host.stages, in_order), "the stages were {}", host.stages);
  const Status outcome = host.closing->outcome();
  std::size_t unsettled = 0;
  for (const auto& handle : host.handles) {
    const auto was_cut_short = [&](Time cut, Time end) {
      return cut < std::min(end, host.began + closing_limit);
    };
    require(!was_cut_short(handle->output_stopped_at, handle->work_ends), "work was cut short");
    require(!was_cut_short(handle->given_up_at, handle->output_ends), "output was cut short");
    require(!is_destructor || handle->output_stopped_at >= handle->handler_ends,
            "a destructor left a handler running");
    require(!outcome || handle->output_stopped_at >= handle->work_ends, "it hid unfinished work");
    unsettled += handle->given_up_at < handle->output_ends ? 1 : 0;
  }
  const std::string told = outcome ? "0" : outcome.error().detail("count").value_or("0");
  require(told == std::to_string(unsettled), "{} were unsettled, but it told of {}", unsettled,
          told);
  require(!outcome || process.node().open_peers() == 0, "it succeeded with a peer still linked");
  return outcome.code();
}

TEST(ClosingSimulation, TakesEveryHandleThroughEveryStageAndTellsWhatWasLeft) {
  std::map<Errc, int> outcomes;
  int seeds = 0;
  const std::string failures = run_seeds(100, [&](std::uint64_t seed) {
    ++outcomes[simulate_closing(seed)];
    ++seeds;
  });
  EXPECT_TRUE(failures.empty()) << failures;
  if (seeds < 100) return;  // a replay
  for (const Errc code : {Errc::ok, Errc::timed_out, Errc::undelivered}) {
    EXPECT_GT(outcomes[code], 0) << "no close ended in " << to_string(code);
  }
}

}  // namespace
}  // namespace towpath::simulation
