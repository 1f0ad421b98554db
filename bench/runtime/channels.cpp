#include <blockingconcurrentqueue.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <tbb/concurrent_queue.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <thread>
#include <towpath/runtime.hpp>

#include "measure.hpp"

namespace bench {
namespace {

using Value = std::int64_t;
constexpr std::size_t capacity = 1024;
constexpr Value values = 2'000'000;

struct TowpathQueue {
  towpath::Channel<Value> channel{capacity};
  void send(Value value) const { channel.send(value).or_throw(); }
  Value receive() const { return channel.receive().value(); }
};

struct TbbQueue {
  TbbQueue() { queue.set_capacity(capacity); }
  tbb::concurrent_bounded_queue<Value> queue;
  void send(Value value) { queue.push(value); }
  Value receive() {
    Value value = 0;
    queue.pop(value);
    return value;
  }
};

/// It cannot block a sender, so its own semaphore counts the room, if it is to be bounded.
template <bool bounded>
struct MoodycamelQueue {
  moodycamel::BlockingConcurrentQueue<Value> queue{capacity};
  moodycamel::LightweightSemaphore room{capacity};
  void send(Value value) {
    if constexpr (bounded) room.wait();
    queue.enqueue(value);
  }
  Value receive() {
    Value value = 0;
    queue.wait_dequeue(value);
    if constexpr (bounded) room.signal();
    return value;
  }
};

template <typename Queue>
double pass(Value threads, Value count) {
  const Value each = count / threads;
  return checked_rate(count, threads * sum_below(each), [&] {
    Queue queue;
    std::atomic<Value> sum{0};
    std::vector<std::jthread> all;
    for (Value id = 0; id < threads; ++id) {
      all.emplace_back([&queue, each] {
        for (Value i = 0; i < each; ++i) queue.send(i);
      });
      all.emplace_back([&queue, &sum, each] {
        Value mine = 0;
        for (Value i = 0; i < each; ++i) mine += queue.receive();
        sum += mine;
      });
    }
    all.clear();
    return sum.load();
  });
}

double select_two() {
  return checked_rate(values, 2 * sum_below(values / 2), [] {
    const TowpathQueue a;
    const TowpathQueue b;
    const auto send = [](const TowpathQueue* queue) {
      for (Value i = 0; i < values / 2; ++i) queue->send(i);
    };
    const std::jthread first{send, &a};
    const std::jthread second{send, &b};
    Value sum = 0;
    const auto add = [&](towpath::Result<Value> value) { sum += *value; };
    for (Value i = 0; i < values; ++i) {
      towpath::select(towpath::on_receive(a.channel, add), towpath::on_receive(b.channel, add));
    }
    return sum;
  });
}

double run_go(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), GO_PEER);
  std::vector<char*> argv(arguments.size() + 1);
  std::ranges::transform(arguments, argv.begin(), [](std::string& text) { return text.data(); });
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) throw std::runtime_error{"no pipe for the Go peer"};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t child = 0;
  int status = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (status == 0) waitpid(child, &status, 0);
  std::array<char, 64> figure{};
  const bool has_figure = read(ends[0], figure.data(), figure.size() - 1) > 0;
  close(ends[0]);
  if (status != 0 || !has_figure) throw std::runtime_error{"the Go peer failed: " GO_PEER};
  return std::stod(figure.data());
}

Side go_side(Value threads) {
  return {"Go", [=] { return run_go({"pass", std::to_string(threads), std::to_string(values)}); }};
}

template <typename Queue>
Side queue_side(const char* name, Value threads, Value count = values) {
  return {name, [=] { return pass<Queue>(threads, count); }};
}

void report_idle_cost() {
  using namespace std::chrono_literals;
  const towpath::ThreadPool pool{4};
  const towpath::Channel<Value> channel{capacity};
  const auto drained = pool.drain(channel, [](Value) {});
  const std::jthread receiver{[&] { static_cast<void>(channel.receive()); }};
  const std::jthread waiter{[&] { drained.get(); }};
  const std::clock_t start = std::clock();
  towpath::select(towpath::on_receive(channel, [](const towpath::Result<Value>&) {}),
                  towpath::after(1s, [] {}));
  fmt::print("idle: a pool, a drain, a receive, a get and a select\n  {:.2f} ms of CPU in 1 s\n",
             1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  channel.close();
}

}  // namespace

void compare_channels(const Suite& suite) {
  for (const Value threads : {1, 4}) {
    // The slower peers pass fewer values, so that a round takes each about as long.
    suite.compare(fmt::format("channel {0}:{0}, capacity {1}", threads, capacity), "M/s",
                  queue_side<TowpathQueue>("Towpath", threads),
                  {go_side(threads), queue_side<TbbQueue>("oneTBB", threads, values / 4),
                   queue_side<MoodycamelQueue<true>>("moodycamel", threads, values / 4),
                   queue_side<MoodycamelQueue<false>>("moodycamel, unbounded", threads)});
  }
  for (const Value threads : {1, 4}) {
    const std::string name = fmt::format("loaded channel {0}:{0}, beside two busy loops", threads);
    if (!suite.wants(name)) continue;
    const auto spin = [](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    };
    const std::array busy{std::jthread{spin}, std::jthread{spin}};
    suite.compare(name, "M/s", queue_side<TowpathQueue>("Towpath", threads), {go_side(threads)});
  }
  suite.compare("select over two channels", "M/s", {"Towpath", select_two},
                {{"Go", [] { return run_go({"select", std::to_string(values)}); }}});
  if (suite.wants("idle")) report_idle_cost();
}

}  // namespace bench
