#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <towpath/bus/bus.hpp>
#include <towpath/runtime.hpp>

#include "cli/process.hpp"
#include "contenders.hpp"

namespace bench {
namespace {

using towpath::testing::Program;
using towpath::testing::Scratch;

constexpr const char* this_program = "/proc/self/exe";
constexpr std::size_t backlog_message_bytes = 1000;

void say(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

/// Reads every byte, and says how many messages came whole.
void consume_all(const std::string& address) {
  towpath::Bus bus;
  bus.connect(address);
  towpath::ThreadPool pool;
  std::atomic<std::uint64_t> spoilt = 0;
  const auto texts = bus.subscribe<std::string>("bench", {.group = "bench"});
  const auto check = [&](const std::string& text) {
    static const std::string expected(1024, 'x');
    if (!expected.starts_with(text)) ++spoilt;
  };
  pool.drain(texts, check).get();
  say(fmt::format("handled {}", texts.stats().handled - spoilt));
}

void require_handled(Program& consumer, std::uint64_t count) {
  if (std::stoull(consumer.await_out("handled ")) == count && consumer.wait().code == 0) return;
  throw std::runtime_error{"messages are missing"};
}

double peak_mebibytes() {
  std::ifstream status{"/proc/self/status"};
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes / 1024;
}

towpath::PublisherOptions backlog_options(const std::string& folder) {
  return {.required_groups = {"bench"}, .store = folder, .store_bytes = std::uint64_t{16} << 30};
}

void fill_and_die(const std::string& folder, std::uint64_t count) {
  towpath::Bus bus{{.on_event = [](const towpath::Event&) {}}};
  const auto publisher = bus.publisher<std::string>("bench", backlog_options(folder));
  const std::string payload(backlog_message_bytes, 'x');
  for (std::uint64_t i = 0; i < count; ++i) publisher.send(payload).or_throw();
  say(fmt::format("filling {:.1f}", peak_mebibytes()));
  static_cast<void>(std::raise(SIGKILL));
}

void open_and_drain(const std::string& folder, std::uint64_t count) {
  towpath::Bus bus;
  const StoreClock::time_point start = StoreClock::now();
  const auto publisher = bus.publisher<std::string>("bench", backlog_options(folder));
  say(fmt::format("opening {:.3f}", seconds_since(start)));
  Program consumer{{this_program, "--consume", bus.listen("tcp://127.0.0.1:0")}};
  publisher.finish().or_throw();
  require_handled(consumer, count);
  say(fmt::format("draining {:.1f} MiB, in {:.1f} s", peak_mebibytes(), seconds_since(start)));
}

}  // namespace

double through_store(std::size_t size) {
  const Scratch scratch;
  towpath::Bus bus{{.roll_call = false}};
  const auto publisher = bus.publisher<std::string>("bench", {.store = scratch.path("store")});
  Program consumer{{this_program, "--consume", bus.listen("tcp://127.0.0.1:0")}};
  const std::string payload(size, 'x');
  publisher.send_tracked(payload).get();
  const auto send_some = [&] {
    for (int i = 0; i < 1000; ++i) publisher.send(payload).or_throw();
    return 1000U;
  };
  const double rate =
      messages_a_second(send_some, [&](std::uint64_t) { publisher.flush().or_throw(); });
  publisher.finish().or_throw();
  require_handled(consumer, publisher.stored());
  return rate;
}

double lone_send_stored() {
  const Scratch scratch;
  towpath::Bus bus{{.roll_call = false}};
  const auto publisher = bus.publisher<std::string>("bench", {.store = scratch.path("store")});
  const std::string payload(64, 'x');
  std::vector<double> times(500);
  for (double& time : times) {
    const StoreClock::time_point start = StoreClock::now();
    publisher.send_stored(payload).get();
    time = seconds_since(start) * 1e6;
  }
  return quantile(times, 0.5);
}

void report_backlog(std::uint64_t gigabytes) {
  const Scratch scratch;
  const std::string count = std::to_string(gigabytes * 1'000'000'000 / backlog_message_bytes);
  Program filler{{this_program, "--fill", scratch.path("store"), count}};
  const std::string filling = filler.await_out("filling ");
  filler.wait();
  Program heir{{this_program, "--open", scratch.path("store"), count}};
  say(
      fmt::format("backlog {} GB\n  opening after SIGKILL       {} s\n"
                  "  peak memory while filling   {} MiB\n  peak memory while draining  {}",
                  gigabytes, heir.await_out("opening "), filling, heir.await_out("draining ")));
}

void run_store_role(const std::vector<std::string>& words) {
  if (words[0] == "--consume") return consume_all(words.at(1));
  if (words[0] == "--fill") return fill_and_die(words.at(1), std::stoull(words.at(2)));
  if (words[0] == "--open") return open_and_drain(words.at(1), std::stoull(words.at(2)));
  throw std::invalid_argument{"usage: bench_store [FILTER]"};
}

}  // namespace bench
