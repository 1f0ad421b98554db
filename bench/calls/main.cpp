// Calls of 64 bytes between two processes on loopback TCP, and then over ipc.
#include <sched.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <exception>
#include <vector>

#include "calls/contenders.hpp"
#include "support/compare.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t calls_in_flight = 256;
constexpr Clock::duration measured_span = 150ms;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>{Clock::now() - start}.count();
}

/// Runs `measure` in a process of its own against the contender's server, beside `busy_loops`.
double run_against(const CallContender& contender, Link link, int busy_loops,
                   const std::function<double(EchoCaller&, Board&)>& measure) {
  Trial trial{link};
  trial.start([&](Board& board) { contender.serve(board); });
  trial.start([&](Board& board) {
    const std::unique_ptr<EchoCaller> caller = contender.connect(board.address());
    caller->pipeline(2 * calls_in_flight, calls_in_flight);
    board.figures[0] = measure(*caller, board);
    board.sent = 1;
    board.done.post();
  });
  for (int loop = 0; loop < busy_loops; ++loop) {
    trial.start([](Board& board) {
      const Clock::time_point start = Clock::now();
      while (board.sent == 0 && Clock::now() - start < 30s) {
      }
    });
  }
  trial.join();
  return trial.board().figures[0];
}

double thousands_a_second(EchoCaller& caller, Board& /*board*/) {
  // Doubles the count until a run is long enough to trust.
  for (std::size_t count = 8 * calls_in_flight;; count *= 2) {
    const Clock::time_point start = Clock::now();
    caller.pipeline(count, calls_in_flight);
    if (Clock::now() - start >= measured_span * 2 / 3) {
      return static_cast<double>(count) / seconds_since(start) / 1e3;
    }
  }
}

double median_microseconds(EchoCaller& caller, Board& /*board*/) {
  std::vector<double> times;
  for (const Clock::time_point first = Clock::now(); Clock::now() - first < measured_span;) {
    const Clock::time_point start = Clock::now();
    caller.call();
    times.push_back(seconds_since(start) * 1e6);
  }
  return quantile(std::move(times), 0.5);
}

/// Of both processes, from their CPU clocks.
double cpu_microseconds(const CallContender& contender, Link link) {
  constexpr int count = 1000;
  const auto seconds_on = [](clockid_t clock) {
    timespec time{};
    require(clock_gettime(clock, &time) == 0, "a CPU clock can be read");
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  };
  CallContender timed = contender;
  timed.serve = [&](Board& board) {
    board.received = static_cast<std::uint64_t>(getpid());
    contender.serve(board);
  };
  return run_against(timed, link, 0, [&](EchoCaller& caller, Board& board) {
    clockid_t server{};
    require(clock_getcpuclockid(static_cast<pid_t>(board.received), &server) == 0,
            "the server has a CPU clock");
    const double before = seconds_on(server) + seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    for (int call = 0; call < count; ++call) caller.call();
    return (seconds_on(server) + seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before) * 1e6 / count;
  });
}

double on_one_core(const CallContender& contender, Link link) {
  cpu_set_t all;
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
  require(
      sched_getaffinity(0, sizeof all, &all) == 0 && sched_setaffinity(0, sizeof one, &one) == 0,
      "the processes can be kept to one core");
  const double figure = run_against(contender, link, 0, median_microseconds);
  sched_setaffinity(0, sizeof all, &all);
  return figure;
}

void compare_calls(const Suite& suite, Link link, const std::string& work, std::string_view unit,
                   const std::function<double(const CallContender&, Link)>& figure) {
  const auto side = [&](const CallContender& contender) {
    return Side{contender.name, [=] { return figure(contender, link); }};
  };
  std::vector peers{side(zeromq_calls())};
#ifdef WITH_GRPC
  if (link == Link::tcp) peers.push_back(side(grpc_calls()));
#endif
  const std::string name = (link == Link::tcp ? "tcp, " : "ipc, ") + work;
  suite.compare(name + ", pool", unit, side(towpath_calls(false)), peers);
  suite.compare(name + ", inline", unit, side(towpath_calls(true)), peers);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  using namespace bench;
  const Suite suite{argc, argv};
  const auto beside = [](int busy_loops, double (*measure)(EchoCaller&, Board&)) {
    return [=](const CallContender& one, Link link) {
      return run_against(one, link, busy_loops, measure);
    };
  };
  for (const Link link : {Link::tcp, Link::ipc}) {
    compare_calls(suite, link, "256 calls in flight", "k/s", beside(0, thousands_a_second));
    compare_calls(suite, link, "one call's median", "us", beside(0, median_microseconds));
    compare_calls(suite, link, "one call's CPU", "us", cpu_microseconds);
    compare_calls(suite, link, "one call beside two busy loops", "us",
                  beside(2, median_microseconds));
    compare_calls(suite, link, "one call on one core", "us", on_one_core);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_calls: %s\n", error.what());
  return 1;
}
