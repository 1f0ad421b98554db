// soak_bridge [MESSAGES]: a million messages go through `towpath bridge to-nats`, a cluster of
// three JetStream servers and `from-nats`, while the stream's leader and both bridges are killed,
// twice each. All must arrive, repeats under their first ids, and the stream must hold each once.
#include <array>
#include <condition_variable>
#include <csignal>
#include <iostream>
#include <thread>
#include <towpath/towpath.hpp>

#include "nats/servers.hpp"

namespace {

using namespace std::chrono_literals;
using towpath::testing::NatsClient;
using towpath::testing::Program;

constexpr std::chrono::minutes patience{3};
constexpr std::uint64_t faults = 6;
constexpr std::uint64_t keys = 100;

void require(bool holds, const std::string& complaint) {
  if (!holds) throw std::runtime_error{complaint};
}

class Soak {
 public:
  explicit Soak(std::uint64_t count) : count_{count}, first_ids_(count) {}

  void run() {
    start_bridges();
    const std::jthread sender{[this](const std::stop_token& stop) { send_all(stop); }};
    std::uint64_t done = 0;
    while (arrived_ < count_) {
      receive_some();
      if (done < faults && arrived_ > (done + 1) * count_ / (faults + 2)) cause_fault(done++);
    }
    require(done == faults, "the messages had all arrived before the last fault");
    numbers_.flush(patience).or_throw();
    const std::uint64_t stored = whole_stream().messages;
    std::cout << count_ << " sent, " << arrived_ << " arrived, " << repeats_
              << " repeats under their first ids, " << out_of_order_
              << " out of their key's order, " << stored << " in the stream\n";
    require(stored == count_, "the stream does not hold each message once");
  }

  /// What the bridges said.
  void show_logs() {
    stop(to_);
    stop(from_);
  }

 private:
  void start_bridges() {
    const auto start = [&](std::unique_ptr<Program>& bridge, const char* way,
                           const std::string& address) {
      if (bridge) return;
      bridge = std::make_unique<Program>(
          std::vector<std::string>{TOWPATH_COMMAND, "bridge", way, "numbers", "--nats",
                                   cluster_.urls(), "--stream", "SOAK", "--connect", address});
    };
    start(to_, "to-nats", producer_address_);
    start(from_, "from-nats", consumer_address_);
  }

  static void stop(std::unique_ptr<Program>& bridge) {
    if (!bridge) return;
    bridge->signal(SIGKILL);
    const towpath::testing::Exit exit = bridge->wait();
    bridge.reset();
    std::cerr << exit.err;
    require(exit.code == -SIGKILL, "a bridge had ended by itself");
  }

  /// It keeps only a little ahead of what has arrived, so that each fault finds both bridges busy.
  void send_all(const std::stop_token& stop) {
    for (std::uint64_t number = 0; number < count_; ++number) {
      if (number % 1024 == 0) {
        std::unique_lock lock{mutex_};
        progress_.wait(lock, stop, [&] { return number <= arrived_ + count_ / 10; });
      }
      if (!numbers_.send(number, {.key = std::to_string(number % keys)}, stop)) return;
    }
  }

  void receive_some() {
    auto batch = arrivals_.receive_batch(1024, 100ms);
    if (!batch)
      return require(towpath::Clock::now() - last_arrival_ < patience, "nothing arrives any more");
    last_arrival_ = towpath::Clock::now();
    const std::lock_guard lock{mutex_};
    for (const auto& delivery : *batch) {
      std::optional<towpath::MessageId>& first = first_ids_.at(*delivery);
      require(delivery.info().key() == std::to_string(*delivery % keys), "a key has changed");
      if (first) {
        require(*first == delivery.info().id(), "a repeat has a new id");
        ++repeats_;
        continue;
      }
      first = delivery.info().id();
      require(first->sequence == *delivery + 1, "an id is not its publisher's");
      std::uint64_t& highest = highest_.at(*delivery % keys);
      out_of_order_ += *delivery < highest ? 1 : 0;
      highest = std::max(highest, *delivery);
      ++arrived_;
    }
    progress_.notify_one();
  }

  void cause_fault(std::uint64_t index) {
    std::cerr << "-- at " << arrived_ << ": killing ";
    if (index % 3 == 0) {
      const std::string leader = whole_stream().leader;
      std::cerr << "the leader, " << leader << '\n';
      cluster_.node(leader).kill();
      dead_ = leader;
    } else {
      std::cerr << (index % 3 == 1 ? "to-nats\n" : "from-nats\n");
      stop(index % 3 == 1 ? to_ : from_);
      if (!dead_.empty()) cluster_.node(std::exchange(dead_, "")).start();
      start_bridges();
    }
  }

  NatsClient::StreamFacts whole_stream() { return NatsClient{cluster_.urls()}.stream("SOAK", 3); }

  const std::uint64_t count_;
  towpath::testing::NatsCluster cluster_;
  std::string dead_;
  towpath::Bus producer_{{.name = "producer", .linger = 0s}};
  towpath::Bus consumer_{{.name = "consumer", .linger = 0s}};
  std::string producer_address_ = producer_.listen("tcp://127.0.0.1:0");
  std::string consumer_address_ = consumer_.listen("tcp://127.0.0.1:0");
  towpath::Publisher<std::uint64_t> numbers_ = producer_.publisher<std::uint64_t>("numbers");
  towpath::Subscription<std::uint64_t> arrivals_ = consumer_.subscribe<std::uint64_t>(
      "numbers", {.group = "checker", .producers = 0, .prefetch = 4096});
  std::unique_ptr<Program> to_;
  std::unique_ptr<Program> from_;

  std::mutex mutex_;  // guards changes to `arrived_`
  std::condition_variable_any progress_;
  std::uint64_t arrived_ = 0;
  std::uint64_t repeats_ = 0;
  std::array<std::uint64_t, keys> highest_{};
  std::uint64_t out_of_order_ = 0;
  towpath::Time last_arrival_ = towpath::Clock::now();
  std::vector<std::optional<towpath::MessageId>> first_ids_;
};

}  // namespace

int main(int argc, char** argv) try {
  Soak soak{argc > 1 ? std::stoull(argv[1]) : 1'000'000};
  try {
    soak.run();
  } catch (...) {
    soak.show_logs();
    throw;
  }
  soak.show_logs();
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "soak_bridge: FAILED: " << failure.what() << '\n';
  return 1;
}
