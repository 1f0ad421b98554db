// Topics against their peers: separate processes over loopback TCP, and then over ipc.
#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <list>
#include <stdexcept>

#include "bus/contenders.hpp"
#include "support/compare.hpp"

namespace bench {
namespace {

/// A contender's runs, and what each cost beside its main figure.
struct Record {
  Contender contender;
  std::vector<double> first = {};
  std::vector<double> second = {};
};

std::vector<Usage> run_trial(Trial& trial, const Contender& contender, int consumers) try {
  if (contender.serve) trial.start(contender.serve);
  trial.start(contender.produce);
  for (int i = 0; i < consumers; ++i) trial.start(contender.consume);
  return trial.join();
} catch (const std::exception& error) {
  throw std::runtime_error{contender.name + ": " + error.what()};
}

/// Millions of messages sent in a second, until the last was read.
double run_rate(Record& record, int consumers, Link link) {
  Trial trial{link};
  Usage total;
  for (const Usage& process : run_trial(trial, record.contender, consumers)) {
    total = {total.cpu_seconds + process.cpu_seconds, total.peak_mib + process.peak_mib};
  }
  const Board& board = trial.board();
  const auto copies = static_cast<std::uint64_t>(record.contender.shares ? 1 : consumers);
  require(board.received == copies * board.sent, "every message arrives");
  require(board.received_sum == copies * board.sent_sum, "the checksums agree");
  const auto sent = static_cast<double>(board.sent);
  record.first.push_back(total.cpu_seconds / sent * 1e9);
  record.second.push_back(total.peak_mib);
  return sent / board.seconds() / 1e6;
}

double run_latency(Record& record, Link link) {
  Trial trial{link};
  run_trial(trial, record.contender, 1);
  record.first.push_back(trial.board().figures[1]);
  return trial.board().figures[0];
}

/// The first contender is ours.
std::list<Record> compare(const Suite& suite, const std::string& name, std::string_view unit,
                          const std::vector<Contender>& contenders,
                          const std::function<double(Record&)>& run) {
  if (!suite.wants(name)) return {};
  std::list<Record> records;
  std::vector<Side> sides;
  for (const Contender& contender : contenders) {
    if (!sides.empty() && !suite.wants_peer(contender.name)) continue;
    sides.push_back({contender.name, [&run, &record = records.emplace_back(Record{contender})] {
                       return run(record);
                     }});
  }
  suite.compare(name, unit, sides[0], {sides.begin() + 1, sides.end()});
  return records;
}

void compare_rates(const Suite& suite, const std::string& name,
                   const std::vector<Contender>& contenders, int consumers = 1,
                   Link link = Link::tcp) {
  const auto run = [&](Record& record) { return run_rate(record, consumers, link); };
  for (const Record& record : compare(suite, name, "M/s", contenders, run)) {
    fmt::print("  {:<28}{:>10.0f} ns of CPU a message, {:.0f} MiB at the peak\n",
               record.contender.name, quantile(record.first, 0.5), quantile(record.second, 0.5));
  }
}

void compare_latencies(const Suite& suite, const std::string& name, Link link) {
  const auto run = [&](Record& record) { return run_latency(record, link); };
  const std::list<Record> records =
      compare(suite, name, "us", {towpath_steady(), zeromq_steady()}, run);
  for (const Record& record : records) {
    std::vector<double> ratios(record.first.size());
    std::ranges::transform(records.front().first, record.first, ratios.begin(), std::divides{});
    fmt::print("  {:<28}{:>10.0f} us at the 99th percentile   ratio {:.2f}\n",
               record.contender.name, quantile(record.first, 0.5), quantile(ratios, 0.5));
  }
}

/// Gives this process and its children an empty /tmp and /dev/shm, which nobody else sees.
bool take_private_folders() {
  if (unshare(CLONE_NEWNS) != 0) {
    const uid_t user = geteuid();
    const gid_t group = getegid();
    if (unshare(CLONE_NEWNS | CLONE_NEWUSER) != 0) return false;
    std::ofstream{"/proc/self/setgroups"} << "deny";
    std::ofstream{"/proc/self/uid_map"} << fmt::format("{0} {0} 1", user);
    std::ofstream{"/proc/self/gid_map"} << fmt::format("{0} {0} 1", group);
  }
  return mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         mount("tmpfs", "/tmp", "tmpfs", 0, nullptr) == 0 &&
         mount("tmpfs", "/dev/shm", "tmpfs", 0, nullptr) == 0;
}

void compare_on_one_host(const Suite& suite) {
  const bool is_private = take_private_folders();
  if (!is_private) fmt::print("Zenoh and iceoryx are left out: they need a mount namespace\n");
  const auto with_peers = [&](std::vector<Contender> all, [[maybe_unused]] std::size_t size) {
#ifdef WITH_ZENOH
    if (is_private) all.push_back(zenoh_stream(size));
#endif
#ifdef ICEORYX_DAEMON
    if (is_private) all.push_back(iceoryx_stream(size));
#endif
    return all;
  };
  const auto compare_ipc = [&](const char* name, const std::vector<Contender>& contenders,
                               int consumers = 1) {
    compare_rates(suite, fmt::format("ipc, {}", name), contenders, consumers, Link::ipc);
  };
  constexpr std::size_t large = 1 << 20;
  compare_ipc("64 B", with_peers({towpath_stream(64), zeromq_stream(64)}, 64));
  compare_ipc("1 KiB", with_peers({towpath_stream(1024), zeromq_stream(1024)}, 1024));
  compare_ipc("1 MiB", {towpath_stream(large), zeromq_stream(large), zeromq_zero_copy(large)});
  compare_ipc("borrowed buffers of 1 MiB", with_peers({towpath_borrowed(large)}, large));
  compare_ipc("four subscribers, 1 MiB", {towpath_stream(large, 4), zeromq_fan_out(large, 4)}, 4);
  compare_latencies(suite, "ipc, one way at 10,000 a second, median", Link::ipc);
}

std::vector<Contender> stream_contenders(std::size_t size) {
  std::vector all{towpath_stream(size), zeromq_stream(size),
                  size > 1024 ? zeromq_zero_copy(size) : zeromq_with_workers(size)};
#ifdef WITH_NNG
  all.push_back(nng_stream(size));
#endif
#ifdef NATS_SERVER
  all.push_back(nats_stream(size));
#endif
#ifdef WITH_GRPC
  all.push_back(grpc_stream(size));
#endif
  all.push_back(tcp_stream(size));
  return all;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  const Suite suite{argc, argv};
  compare_rates(suite, "stream of 64 B", stream_contenders(64));
  compare_rates(suite, "stream of 1 KiB", stream_contenders(1 << 10));
  compare_rates(suite, "stream of 64 KiB", stream_contenders(64 << 10));
  compare_rates(suite, "stream of 1 MiB", stream_contenders(1 << 20));
  compare_rates(suite, "flights, built, verified and read", {towpath_flights(), zeromq_flights()});
  compare_rates(suite, "fan-out to four, 64 B", {towpath_stream(64, 4), zeromq_fan_out(64, 4)}, 4);
  for (const std::size_t keys : {1U, 1000U}) {
    compare_rates(suite,
                  fmt::format("a group of two, 64 B, {}", keys == 1 ? "one key" : "1,000 keys"),
                  {towpath_group(keys, 2), towpath_group(0, 2)}, 2);
  }
  compare_latencies(suite, "latency one way at 10,000 a second, median", Link::tcp);
  compare_on_one_host(suite);
}
