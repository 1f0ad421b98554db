// The processes of the network soak, which `run` starts:
//
//   soak_peer produce ADDRESS FOLDER COUNT SECONDS   sends COUNT numbers over that time
//   soak_peer work ADDRESS FOLDER COUNT NAME         a member of the group; until SIGTERM
//   soak_peer audit ADDRESS FOLDER COUNT             a subscriber without a group; until SIGTERM
//   soak_peer balance FOLDER COUNT NAME...           compares what they all wrote down
//
// Each writes down what it sees in a mapped file, one byte a message, which outlives a SIGKILL.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <span>
#include <string>
#include <system_error>
#include <towpath/towpath.hpp>
#include <vector>

namespace {

using namespace std::chrono_literals;
using namespace towpath;
using Arguments = std::vector<std::string>;
using Marks = std::span<std::uint8_t>;

const std::string group = "workers";
/// A worker's byte counts first deliveries in its low half, and redeliveries in its high half.
constexpr std::uint8_t one_redelivery = 16;

Marks open_marks(const std::string& folder, const std::string& name, std::size_t count) {
  const std::string path = folder + "/" + name + ".marks";
  const int file = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  void* memory = file >= 0 && ::ftruncate(file, static_cast<off_t>(count)) == 0
                     ? ::mmap(nullptr, count, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  if (memory == MAP_FAILED) throw std::system_error{errno, std::generic_category(), path};
  ::close(file);
  return {static_cast<std::uint8_t*>(memory), count};
}

BusOptions options_of(const std::string& name) {
  return {.name = name,
          .security = {.allow_plaintext = true},
          .peer_timeout = 1s,
          .on_event = [](const Event& event) {
            std::cerr << std::string{to_string(event.kind)} + ": " + event.message + "\n";
          }};
}

int produce(const Arguments& arguments) {
  const std::string& folder = arguments.at(1);
  const std::uint64_t count = std::stoull(arguments.at(2));
  const std::chrono::duration<double> span{std::stod(arguments.at(3))};
  const Marks of_group = open_marks(folder, "reported-group", count);
  const Marks of_auditor = open_marks(folder, "reported-auditor", count);
  const auto report = [&](const Undelivered& message) {
    ++(message.destination == group ? of_group : of_auditor)[message.id.sequence - 1];
  };

  Bus bus{options_of("producer")};
  bus.listen(arguments.at(0));
  const auto numbers = bus.publisher<std::uint64_t>(
      "numbers", {.min_destinations = 2, .required_groups = {group}, .on_undelivered = report});
  numbers.wait_for_subscribers(2).or_throw();
  const Time start = Clock::now();
  for (std::uint64_t n = 0; n < count; ++n) {
    if (n % 1000 == 0) {
      std::this_thread::sleep_until(start +
                                    span * (static_cast<double>(n) / static_cast<double>(count)));
    }
    numbers.send(n).or_throw();
  }
  std::ofstream{folder + "/sent"} << count << '\n';
  if (const Status finished = numbers.finish(); finished.code() != Errc::undelivered) {
    finished.or_throw();
  }

  const PublisherStats stats = numbers.stats();
  const auto shared = std::ranges::find(stats.destinations, group, &DestinationStats::name);
  std::ofstream ledgers{folder + "/ledgers"};
  for (const Ledger& ledger : {shared->ledger, stats.total}) {
    ledgers << ledger.accepted << ' ' << ledger.handled << ' ' << ledger.reported << ' '
            << ledger.dropped << ' ' << ledger.pending << '\n';
  }
  return 0;
}

int work(const Arguments& arguments) {
  const Marks seen = open_marks(arguments.at(1), arguments.at(3), std::stoull(arguments.at(2)));
  const std::stop_token terminated = termination_token();
  Bus bus{options_of(arguments.at(3))};
  bus.connect(arguments.at(0));
  const ThreadPool pool{2};
  const auto drained = pool.drain(
      bus.subscribe<std::uint64_t>("numbers", {.group = group, .producers = 0}),
      [&](std::uint64_t n, const MessageInfo& info) {
        std::atomic_ref{seen[n]} += info.redelivered() ? one_redelivery : std::uint8_t{1};
      });
  return drained.wait(terminated) ? 1 : 0;
}

int audit(const Arguments& arguments) {
  const Marks seen = open_marks(arguments.at(1), "auditor", std::stoull(arguments.at(2)));
  const std::stop_token terminated = termination_token();
  std::uint64_t next = 0;
  std::atomic<bool> is_in_order = true;
  Bus bus{options_of("auditor")};
  bus.connect(arguments.at(0));
  const ThreadPool pool{1};
  const auto drained =
      pool.drain(bus.subscribe<std::uint64_t>("numbers", {.producers = 0}), [&](std::uint64_t n) {
        if (n < std::exchange(next, n + 1)) is_in_order = false;
        ++seen[n];
      });
  if (drained.wait(terminated)) return 1;
  if (!is_in_order) std::cerr << "messages came out of order\n";
  return is_in_order ? 0 : 1;
}

/// One destination's messages, as the processes wrote them down.
struct Account {
  std::uint64_t recorded = 0;
  std::uint64_t reported = 0;
  /// Handled, but the publisher was cut off before it heard so.
  std::uint64_t both = 0;
  std::uint64_t missing = 0;
  std::uint64_t marked_repeats = 0;
  std::uint64_t unmarked_repeats = 0;
};

Account account_of(const std::vector<Marks>& consumers, Marks reports) {
  Account account;
  for (std::size_t n = 0; n < reports.size(); ++n) {
    unsigned first = 0;
    unsigned again = 0;
    for (const Marks& seen : consumers) {
      first += seen[n] % one_redelivery;
      again += seen[n] / one_redelivery;
    }
    const bool is_recorded = first + again > 0;
    account.recorded += is_recorded ? 1 : 0;
    account.reported += reports[n];
    account.both += is_recorded && reports[n] > 0 ? 1 : 0;
    account.missing += !is_recorded && reports[n] == 0 ? 1 : 0;
    account.unmarked_repeats += first > 1 ? first - 1 : 0;
    account.marked_repeats += first > 0 || again == 0 ? again : again - 1;
  }
  return account;
}

bool balances(const std::string& name, const Ledger& ledger, const Account& account,
              std::uint64_t count) {
  const bool is_balanced = ledger.accepted == count && ledger.handled + ledger.reported == count &&
                           ledger.dropped + ledger.pending == 0 &&
                           ledger.reported == account.reported &&
                           ledger.handled == account.recorded - account.both &&
                           account.missing + account.unmarked_repeats == 0;
  std::cout << name << (is_balanced ? " balances" : " DOES NOT BALANCE") << "\n  ledger: accepted "
            << ledger.accepted << ", handled " << ledger.handled << ", reported " << ledger.reported
            << ", dropped " << ledger.dropped << ", pending " << ledger.pending << "\n  recorded "
            << account.recorded << ", given to the hook " << account.reported << ", both "
            << account.both << ", neither " << account.missing << "\n  repeats: marked "
            << account.marked_repeats << ", unmarked " << account.unmarked_repeats << '\n';
  return is_balanced;
}

int balance(const Arguments& arguments) {
  const std::string& folder = arguments.at(0);
  const std::uint64_t count = std::stoull(arguments.at(1));
  const auto marks = [&](const std::string& name) { return open_marks(folder, name, count); };
  std::vector<Marks> workers;
  for (const std::string& name : std::span{arguments}.subspan(2)) workers.push_back(marks(name));

  Ledger shared;
  Ledger total;
  std::ifstream ledgers{folder + "/ledgers"};
  for (Ledger* one : {&shared, &total}) {
    ledgers >> one->accepted >> one->handled >> one->reported >> one->dropped >> one->pending;
  }
  // The auditor is a new destination each time it comes back.
  const Ledger audited{total.accepted - shared.accepted, total.handled - shared.handled,
                       total.reported - shared.reported, total.dropped - shared.dropped,
                       total.pending - shared.pending};
  const bool first =
      balances("the group", shared, account_of(workers, marks("reported-group")), count);
  const bool second = balances("the plain subscriber", audited,
                               account_of({marks("auditor")}, marks("reported-auditor")), count);
  return first && second ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, int (*)(const Arguments&)> roles{
      {"produce", produce}, {"work", work}, {"audit", audit}, {"balance", balance}};
  if (argc < 2 || !roles.contains(argv[1])) throw std::invalid_argument{"start it through run"};
  return roles.at(argv[1])({argv + 2, argv + argc});
} catch (const std::exception& error) {
  std::cerr << "soak_peer: " << error.what() << '\n';
  return 1;
}
