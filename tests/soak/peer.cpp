// The processes of the network soak, which `network` starts:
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
#include <filesystem>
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
constexpr std::size_t all_consumers = 4;
/// A consumer's byte counts first deliveries in its low half, and redeliveries in its high half.
constexpr std::uint8_t one_redelivery = 16;
/// A report's byte says whether the message may have been handled all the same.
enum Report : std::uint8_t { not_reported, in_doubt, not_handled };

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

void mark(std::uint8_t& seen, const MessageInfo& info) {
  std::atomic_ref{seen} += info.redelivered() ? one_redelivery : std::uint8_t{1};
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
    (message.destination == group ? of_group : of_auditor)[message.id.sequence - 1] =
        message.may_have_been_handled ? in_doubt : not_handled;
  };

  Bus bus{options_of("producer")};
  bus.listen(arguments.at(0));
  const auto numbers = bus.publisher<std::uint64_t>("numbers", {.on_undelivered = report});
  const Time start = Clock::now();
  for (std::uint64_t n = 0; n < count; ++n) {
    if (n % 1000 == 0) {
      std::this_thread::sleep_until(start +
                                    span * (static_cast<double>(n) / static_cast<double>(count)));
    }
    numbers.send(n).or_throw();
  }
  std::ofstream{folder + "/sent"} << count << '\n';
  // Only a subscriber that has come back can be told what it missed.
  while (!std::filesystem::exists(folder + "/healed")) std::this_thread::sleep_for(100ms);
  numbers.wait_for_subscribers(all_consumers).or_throw();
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
  ledgers << stats.missed << '\n';
  return 0;
}

int work(const Arguments& arguments) {
  const Marks seen = open_marks(arguments.at(1), arguments.at(3), std::stoull(arguments.at(2)));
  const std::stop_token terminated = termination_token();
  Bus bus{options_of(arguments.at(3))};
  bus.connect(arguments.at(0));
  const ThreadPool pool{2};
  const auto drained =
      pool.drain(bus.subscribe<std::uint64_t>("numbers", {.group = group, .producers = 0}),
                 [&](std::uint64_t n, const MessageInfo& info) { mark(seen[n], info); });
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
  const auto numbers = bus.subscribe<std::uint64_t>("numbers", {.producers = 0});
  const auto drained = pool.drain(numbers, [&](std::uint64_t n, const MessageInfo& info) {
    if (seen[n] == 0 && n < std::exchange(next, n + 1)) is_in_order = false;
    mark(seen[n], info);
  });
  if (drained.wait(terminated)) return 1;
  std::ofstream{arguments.at(1) + "/missed"} << numbers.stats().missed << '\n';
  if (!is_in_order) std::cerr << "messages came out of order\n";
  return is_in_order ? 0 : 1;
}

/// One destination's messages, as the processes wrote them down.
struct Account {
  std::uint64_t recorded = 0;
  std::uint64_t reported = 0;
  /// Handled, but the publisher was cut off before it heard so.
  std::uint64_t both = 0;
  /// Handled, yet reported as certainly not handled.
  std::uint64_t misreported = 0;
  /// Neither handled nor reported.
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
    account.reported += reports[n] != not_reported ? 1 : 0;
    account.both += is_recorded && reports[n] != not_reported ? 1 : 0;
    account.misreported += is_recorded && reports[n] == not_handled ? 1 : 0;
    account.missing += !is_recorded && reports[n] == not_reported ? 1 : 0;
    account.unmarked_repeats += first > 1 ? first - 1 : 0;
    account.marked_repeats += first > 0 || again == 0 ? again : again - 1;
  }
  return account;
}

/// `owed` is how many messages the destination was there for.
bool balances(const std::string& name, const Ledger& ledger, const Account& account,
              std::uint64_t owed) {
  const bool is_balanced = ledger.accepted == owed && ledger.handled + ledger.reported == owed &&
                           ledger.dropped + ledger.pending == 0 &&
                           ledger.reported == account.reported &&
                           ledger.handled == account.recorded - account.both &&
                           account.misreported + account.unmarked_repeats == 0;
  std::cout << name << (is_balanced ? " balances" : " DOES NOT BALANCE") << "\n  ledger: accepted "
            << ledger.accepted << ", handled " << ledger.handled << ", reported " << ledger.reported
            << ", dropped " << ledger.dropped << ", pending " << ledger.pending << "\n  recorded "
            << account.recorded << ", given to the hook " << account.reported << ", both "
            << account.both << " (" << account.misreported << " as not handled), neither "
            << account.missing << "\n  repeats: marked " << account.marked_repeats << ", unmarked "
            << account.unmarked_repeats << '\n';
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
  std::uint64_t missed = 0;
  std::uint64_t missed_by_auditor = 0;
  ledgers >> missed;
  std::ifstream{folder + "/missed"} >> missed_by_auditor;
  // The auditor is a new destination if it comes back after losing its place.
  const Ledger audited{total.accepted - shared.accepted, total.handled - shared.handled,
                       total.reported - shared.reported, total.dropped - shared.dropped,
                       total.pending - shared.pending};
  const Account of_group = account_of(workers, marks("reported-group"));
  const Account of_auditor = account_of({marks("auditor")}, marks("reported-auditor"));
  const bool first = balances("the group", shared, of_group, count) && shared.handled == count;
  const bool second =
      balances("the plain subscriber", audited, of_auditor, count - of_auditor.missing);
  // Whatever the auditor did not get, both ends must have counted.
  const std::uint64_t gap = count - of_auditor.recorded;
  std::cout << "  it missed " << gap << "; it counted " << missed_by_auditor << ", the producer "
            << missed << '\n';
  return first && second && missed_by_auditor == gap && missed == gap ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, int (*)(const Arguments&)> roles{
      {"produce", produce}, {"work", work}, {"audit", audit}, {"balance", balance}};
  if (argc < 2 || !roles.contains(argv[1])) throw std::invalid_argument{"start it through network"};
  return roles.at(argv[1])({argv + 2, argv + argc});
} catch (const std::exception& error) {
  std::cerr << "soak_peer: " << error.what() << '\n';
  return 1;
}
