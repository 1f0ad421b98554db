// What a bus costs at its extremes, with default options: slow jobs, a stalled consumer, many
// senders, peers and topics, and nothing to do.
#include <fmt/core.h>
#include <sys/resource.h>

#include <fstream>
#include <thread>
#include <towpath/towpath.hpp>

#include "bus/trial.hpp"
#include "support/compare.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

void slow_jobs() {
  constexpr int jobs = 400;
  Trial trial;
  trial.start([](Board& board) {
    towpath::Bus bus;
    board.announce(bus.listen("tcp://127.0.0.1:0"));
    auto publisher = bus.publisher<int>("jobs");
    for (int job = 0; job < jobs; ++job) publisher.send(job).or_throw();
    publisher.finish().or_throw();
  });
  for (int worker = 0; worker < 4; ++worker) {
    trial.start([worker](Board& board) {
      if (worker > 0) {
        board.ready.wait();
        std::this_thread::sleep_for(500ms);
      }
      towpath::Bus bus;
      bus.connect(board.address());
      towpath::ThreadPool pool{1};
      const auto run_job = [&](int job) {
        board.mark_start();
        if (job == 0) board.ready.post(3);
        std::this_thread::sleep_for(50ms);
        ++board.received;
        board.mark_end();
      };
      pool.drain(bus.subscribe<int>("jobs", {.group = "workers"}), run_job).get();
    });
  }
  trial.join();
  require(trial.board().received == jobs, "each job runs once");
  fmt::print("  400 of 50 ms on four workers, three 0.5 s late: {:.2f} s (5.4 is the ideal)\n",
             trial.board().seconds());
}

/// The consumer stalls until the producer can send no more, or has sent all.
void stalled_consumer(std::size_t size, std::uint64_t count, bool drops) {
  Trial trial;
  trial.start([=](Board& board) {
    towpath::Bus bus;
    board.announce(bus.listen("tcp://127.0.0.1:0"));
    auto publisher = bus.publisher<std::string>("flood");
    publisher.wait_for_subscribers().or_throw();
    publisher.flush().or_throw();  // or the roll call would pass for the consumer's stall
    const std::string payload(size, 'x');
    bool has_released = false;
    for (std::uint64_t sent = 0; sent < count; ++sent) {
      if (publisher.send(payload, 300ms)) continue;
      if (!std::exchange(has_released, true)) board.ready.post();
      publisher.send(payload).or_throw();
    }
    if (!has_released) board.ready.post();
    publisher.finish().or_throw();
  });
  trial.start([=](Board& board) {
    towpath::Bus bus;
    bus.connect(board.address());
    auto flood = bus.subscribe<std::string>("flood", {.drop_oldest = drops});
    board.ready.wait();
    towpath::ThreadPool pool{1};
    pool.drain(flood, [](const std::string& /*payload*/) {}).get();
    const towpath::SubscriptionStats stats = flood.stats();
    require(stats.handled + stats.dropped == count, "each message is handled or counted");
  });
  const std::vector<Usage> used = trial.join();
  fmt::print("  {:>8} of {:>7} B{:<14} producer {:.0f} MiB, consumer {:.0f} MiB\n", count, size,
             drops ? ", drop_oldest:" : ":", used[0].peak_mib, used[1].peak_mib);
}

/// Millions of 64 B messages a second. The consumer comes late, so every thread has had to wait.
double shared_publisher(std::uint64_t threads) {
  constexpr std::uint64_t count = std::uint64_t{8} << 20;
  Trial trial;
  trial.start([=](Board& board) {
    towpath::Bus bus;
    board.announce(bus.listen("tcp://127.0.0.1:0"));
    auto publisher = bus.publisher<std::string>("flood");
    const std::string payload(64, 'x');
    std::vector<std::jthread> senders(threads);
    for (std::jthread& sender : senders) {
      sender = std::jthread{[&] {
        for (std::uint64_t sent = 0; sent < count / threads; ++sent)
          publisher.send(payload).or_throw();
      }};
    }
    senders.clear();
    publisher.finish().or_throw();
  });
  trial.start([](Board& board) {
    std::this_thread::sleep_for(1s);
    towpath::Bus bus;
    bus.connect(board.address());
    towpath::ThreadPool pool{1};
    auto flood = bus.subscribe<std::string>("flood");
    board.mark_start();
    pool.drain(flood, [](const std::string& /*payload*/) {}).get();
    board.mark_end();
    require(flood.stats().handled == count, "every message arrives");
  });
  trial.join();
  return count / trial.board().seconds() / 1e6;
}

/// Each subscription is sent ten messages and Stop. `buses` share them out.
void many(int buses, int topics) {
  Trial trial;
  const auto topic = [](int number) { return "topic." + std::to_string(number); };
  trial.start([&](Board& board) {
    towpath::Bus bus;
    board.announce(bus.listen("tcp://127.0.0.1:0"));
    std::vector<towpath::Publisher<int>> publishers;
    publishers.reserve(static_cast<std::size_t>(topics));
    for (int i = 0; i < topics; ++i) publishers.push_back(bus.publisher<int>(topic(i)));
    for (const auto& publisher : publishers) {
      publisher.wait_for_subscribers(static_cast<std::size_t>(buses)).or_throw();
      for (int message = 0; message < 10; ++message) publisher.send(message).or_throw();
    }
    for (const auto& publisher : publishers) publisher.finish().or_throw();
  });
  trial.start([&](Board& board) {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    std::vector<towpath::Bus> peers(static_cast<std::size_t>(buses));
    towpath::ThreadPool pool;
    std::vector<towpath::Future<void>> drains;
    for (towpath::Bus& peer : peers) {
      peer.connect(board.address());
      for (int i = 0; i < topics; ++i) {
        drains.push_back(pool.drain(peer.subscribe<int>(topic(i)), [&](int) { ++board.received; }));
      }
    }
    for (const auto& drained : drains) drained.get();
  });
  const std::vector<Usage> used = trial.join();
  const int matches = buses * topics;
  require(std::cmp_equal(trial.board().received.load(), 10 * matches), "every message arrives");
  fmt::print(
      "  {:>3} peers, {:>5} topics: listener {:.0f} us of CPU a match and {:.0f} MiB; "
      "subscribers {:.0f} us and {:.0f} MiB\n",
      buses, topics, used[0].cpu_seconds / matches * 1e6, used[0].peak_mib,
      used[1].cpu_seconds / matches * 1e6, used[1].peak_mib);
}

/// Proportional, so that a page which two processes or mappings share counts once.
double resident_mib() {
  std::ifstream figures{"/proc/self/smaps_rollup"};
  double kib = 0;
  for (std::string word; figures >> word;) {
    if (word == "Pss:") figures >> kib;
  }
  return kib / 1024;
}

/// A hub and 200 peers in a second process. Every ring is filled, both ways, and each peer is sent
/// a large message; then all rest.
void idle_peers() {
  constexpr int count = 200;
  const std::string small(4000, 'x');
  const auto rest = [](Board& board, std::size_t slot) {
    std::this_thread::sleep_for(4s);
    const double before = own_usage().cpu_seconds;
    std::this_thread::sleep_for(5s);
    board.figures[slot] = (own_usage().cpu_seconds - before) / 5;
    board.figures[slot + 1] = resident_mib();
  };
  Trial trial{Link::ipc};
  trial.start([&](Board& board) {
    towpath::ThreadPool pool;
    towpath::Bus bus;
    const auto server =
        bus.serve<std::string, std::string>("echo", pool, [](std::string text) { return text; });
    board.announce(bus.listen(board.free_address()));
    auto publisher = bus.publisher<std::string>("large");
    publisher.wait_for_subscribers(count).or_throw();
    publisher.send_tracked(std::string(1 << 20, 'x')).get();
    board.ready.wait();
    rest(board, 0);
    board.done.post();
  });
  trial.start([&](Board& board) {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    towpath::ThreadPool pool;
    std::vector<towpath::Bus> peers(count);
    for (towpath::Bus& peer : peers) {
      peer.connect(board.address());
      pool.drain(peer.subscribe<std::string>("large"), [](const std::string& /*text*/) {});
      const auto client = peer.client<std::string, std::string>("echo");
      for (int call = 0; call < 70; ++call) client.call(small, 30s).get();
      require(peer.stats().peers.at(0).shared_memory, "each peer is in shared memory");
    }
    board.ready.post();
    rest(board, 2);
    board.done.wait();
  });
  trial.join();
  const auto& figures = trial.board().figures;
  fmt::print(
      "  200 peers over ipc: the hub {:.3f}% of a core and {:.0f} MiB; "
      "all its peers {:.3f}% and {:.0f} MiB\n",
      100 * figures[0], figures[1], 100 * figures[2], figures[3]);
}

void idle(Link link) {
  Trial trial{link};
  trial.start([](Board& board) {
    std::array<towpath::Bus, 2> buses;
    buses[1].connect(buses[0].listen(board.free_address()));
    towpath::ThreadPool pool;
    auto drained = pool.drain(buses[1].subscribe<int>("quiet"), [](int) {});
    auto publisher = buses[0].publisher<int>("quiet");
    publisher.send_tracked(1).get();
    const double before = own_usage().cpu_seconds;
    std::this_thread::sleep_for(3s);
    board.figures[0] = (own_usage().cpu_seconds - before) / 3;
    publisher.finish().or_throw();
    drained.get();
  });
  trial.join();
  fmt::print("  two linked buses and a drain, over {}: {:.3f}% of a core\n",
             link == Link::tcp ? "tcp" : "ipc", 100 * trial.board().figures[0]);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const bench::Suite suite{argc, argv};
  const auto section = [&](std::string_view name, void (*run)()) {
    if (!suite.wants(name)) return;
    fmt::print("{}\n", name);
    run();
  };
  section("slow jobs", bench::slow_jobs);
  section("peak memory with a stalled consumer", [] {
    for (const bool drops : {false, true}) {
      for (const std::uint64_t times : {1U, 10U}) bench::stalled_consumer(64, times << 20, drops);
      for (const std::uint64_t times : {1U, 10U})
        bench::stalled_consumer(1 << 20, times * 64, drops);
    }
  });
  suite.compare("16 threads on one publisher", "M/s",
                {"16 threads", [] { return bench::shared_publisher(16); }},
                {{"1 thread", [] { return bench::shared_publisher(1); }}});
  section("many peers and topics", [] {
    for (const int buses : {50, 250, 500}) bench::many(buses, 1);
    for (const int topics : {1000, 5000, 10'000}) bench::many(1, topics);
  });
  section("idle", [] {
    for (const bench::Link link : {bench::Link::tcp, bench::Link::ipc}) bench::idle(link);
    bench::idle_peers();
  });
}
