// The other process in the tests of topics: topics_peer ROLE [ARGUMENT...]. A role that checks
// something itself says on stderr what was wrong, and exits with 1.
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <map>
#include <string>
#include <towpath/towpath.hpp>
#include <vector>

#include "order_towpath.hpp"
#include "support/loopback.hpp"

namespace {

using namespace std::chrono_literals;
using namespace towpath;
using Arguments = std::vector<std::string>;

constexpr auto patience = 60s;
const BusOptions patient{.peer_timeout = 10 * patience, .linger = patience};

// Destroyed after `main`, in every role.
ThreadPool global_pool{1};
Bus global_bus;
const Publisher<int> global_publisher = global_bus.publisher<int>("global");

void require(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error{"not so: " + what};
}

/// Unbuffered, so that a kill loses none of it.
void say(const std::string& line) { std::cout << line + '\n' << std::flush; }

bool await_line() {
  std::string line;
  return static_cast<bool>(std::getline(std::cin, line));
}

// work ADDRESS [hold|die NUMBER]: a member of a group that prints each job before it does it, and
// closes when its input ends. At job NUMBER it waits for a line of input, or kills itself.
void work(const Arguments& arguments) {
  const std::string quirk = arguments.size() > 1 ? arguments[1] : "";
  const int special = quirk.empty() ? -1 : std::stoi(arguments[2]);
  Bus bus{patient};
  bus.connect(arguments[0]);
  const ThreadPool pool{1};
  const auto drained =
      pool.drain(bus.subscribe<int>("jobs", {.group = "workers", .prefetch = 10}),
                 [&](int job, const MessageInfo& info) {
                   say("job " + std::to_string(job) + (info.redelivered() ? " again" : " first"));
                   if (job == special && quirk == "die") std::raise(SIGKILL);
                   if (job == special) await_line();
                 });
  if (quirk == "hold") {
    static_cast<void>(drained.wait(patience));
  } else {
    await_line();
  }
  bus.close(patience).or_throw();
}

// produce COUNT [hastily]: exits straight after `finish`, which a roll call would put off.
void produce(const Arguments& arguments) {
  BusOptions options = patient;
  options.roll_call = arguments.size() == 1;
  Bus bus{options};
  say("at " + bus.listen(test::any_own_port()));
  const auto numbers = bus.publisher<int>("n");
  for (int n = 1; n <= std::stoi(arguments[0]); ++n) numbers.send(n).or_throw();
  numbers.finish(patience).or_throw();
}

// consume ADDRESS COUNT GROUP: exits on the last message, without waiting for Stop.
void consume(const Arguments& arguments) {
  Bus bus{patient};
  bus.connect(arguments[0]);
  int expected = 0;
  for (const auto& number : bus.subscribe<int>("n", {.group = arguments[2]})) {
    require(*number == ++expected, "messages come in order");
    if (expected == std::stoi(arguments[1])) return;
  }
  require(false, "the last message comes");
}

// evolved ADDRESS: answers each order with one of the newer schema.
void evolved(const Arguments& arguments) {
  Bus bus{patient};
  bus.connect(arguments[0]);
  const auto newer = bus.publisher<shop::Order>("newer");
  for (const auto& order : bus.subscribe<shop::Order>("older")) {
    const auto build = [&](flatbuffers::FlatBufferBuilder& builder) {
      return shop::CreateOrderDirect(builder, order->item()->c_str(),
                                     order->count() + order->discount(), 99);
    };
    newer.send(build).or_throw();
  }
  newer.finish(patience).or_throw();
}

// globals ADDRESS: leaves a link, a drain and unsettled messages to the globals' destructors.
void globals(const Arguments& arguments) {
  global_bus.connect(arguments[0]);
  global_pool.drain(global_bus.subscribe<int>("idle"), [](int) {});
  global_publisher.wait_for_subscribers(1, patience).or_throw();
  for (int n = 0; n < 100; ++n) global_publisher.send(n).or_throw();
}

// exits: leaves a global bus to `exit`, from a signal handler that interrupts a wait on it.
void exits(const Arguments& /*arguments*/) {
  // NOLINTNEXTLINE(bugprone-signal-handler, concurrency-mt-unsafe): unsafe, but common
  require(std::signal(SIGTERM, [](int) { std::exit(0); }) != SIG_ERR, "the handler is set");
  const auto silence = global_bus.subscribe<int>("silence");
  say("waiting in " + std::to_string(::getpid()));
  require(silence.receive(patience).has_value(), "the signal comes first");
}

std::atomic<int> alarms{0};

void signals(const Arguments& /*arguments*/) {
  struct sigaction action{};  // without SA_RESTART
  action.sa_handler = [](int) { ++alarms; };
  const itimerval each_millisecond{{0, 1000}, {0, 1000}};
  require(::sigaction(SIGALRM, &action, nullptr) == 0 &&
              ::setitimer(ITIMER_REAL, &each_millisecond, nullptr) == 0,
          "the alarm is set");

  for (int round = 0; round < 5; ++round) {
    Bus producer{patient};
    Bus consumer{patient};
    consumer.connect(producer.listen("tcp://localhost:0"));
    const auto out = producer.publisher<int>("n");
    const auto in = consumer.subscribe<int>("n");
    for (int n = 0; n < 200; ++n) {
      out.send(n).or_throw();
      require(*in.receive(patience).value() == n, "each message comes");
    }
    // A limit that began again at each signal would never pass.
    const Time start = Clock::now();
    require(in.receive(40ms).code() == Errc::timed_out, "the wait runs out");
    require(Clock::now() - start >= 40ms, "it does so no sooner than asked");
    out.finish(patience).or_throw();
    consumer.close(patience).or_throw();
  }
  require(alarms > 0, "signals came");
  const itimerval never{};
  ::setitimer(ITIMER_REAL, &never, nullptr);
}

bool is_forked_child = false;

void require_success(pid_t child) {
  int status = -1;
  require(::waitpid(child, &status, 0) == child && status == 0, "the child exits with 0");
}

void forks(const Arguments& /*arguments*/) {
  Bus producer{patient};
  Bus consumer{patient};
  consumer.connect(producer.listen("tcp://127.0.0.1:0"));
  const auto out = producer.publisher<int>("n");
  const auto in = consumer.subscribe<int>("n");
  for (int n = 0; n < 2; ++n) out.send(n).or_throw();
  Delivery<int> held = in.receive(patience).value();

  const pid_t child = ::fork();
  if (child == 0) {
    is_forked_child = true;
    held.reject("the parent must not hear of this");
    require(out.send(7).code() == Errc::closed && out.flush().code() == Errc::closed &&
                out.send_tracked(7).result().code() == Errc::closed &&
                in.receive().code() == Errc::closed && in.leave().result().code() == Errc::closed &&
                producer.wait_for_peers().code() == Errc::closed &&
                producer.close().code() == Errc::closed,
            "inherited handles say closed");
    return;  // through every destructor
  }
  require_success(child);
  held.settle();
  out.send(2).or_throw();
  for (int n = 1; n <= 2; ++n) require(*in.receive(patience).value() == n, "the stream goes on");
  out.finish(patience).or_throw();
}

void descriptors(const Arguments& /*arguments*/) {
  const std::filesystem::directory_iterator open{"/proc/self/fd"};
  say(std::to_string(std::distance(begin(open), end(open))));
}

// execs IPC_ADDRESS: with links open, runs a program that counts its descriptors.
void execs(const Arguments& arguments) {
  Bus listener{patient};
  Bus by_tcp{patient};
  Bus by_ipc{patient};
  by_tcp.connect(listener.listen("tcp://127.0.0.1:0"));
  by_ipc.connect(listener.listen(arguments[0]));
  listener.wait_for_peers(2, patience).or_throw();
  const pid_t child = ::fork();
  if (child == 0) {
    ::execl("/proc/self/exe", "topics_peer", "descriptors", nullptr);
    ::_exit(127);
  }
  require_success(child);
}

}  // namespace

// In a forked child, whatever the parent's other threads held is out of reach.
// NOLINTNEXTLINE(bugprone-reserved-identifier): LeakSanitizer looks for this name
extern "C" int __lsan_is_turned_off() { return is_forked_child ? 1 : 0; }

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(const Arguments&)> roles{
      {"work", work},       {"produce", produce},
      {"consume", consume}, {"evolved", evolved},
      {"globals", globals}, {"exits", exits},
      {"signals", signals}, {"forks", forks},
      {"execs", execs},     {"descriptors", descriptors}};
  require(argc > 1, "a role is given");
  roles.at(argv[1])({argv + 2, argv + argc});
} catch (const std::exception& thrown) {
  std::cerr << thrown.what() << '\n';
  return 1;
}
