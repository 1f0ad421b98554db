// wordcount FILE...
// Starts two worker processes, shares the files' lines among them, and adds up their counts.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <set>
#include <towpath/towpath.hpp>

#include "lines.hpp"
#include "words_towpath.hpp"

namespace {

using namespace std::chrono_literals;
using Counts = towpath::Subscription<words::Count>;

constexpr int worker_count = 2;

pid_t start_worker(std::string address, std::string topic) {
  std::string program = std::filesystem::read_symlink("/proc/self/exe").string() + "_worker";
  std::array<char*, 4> arguments{program.data(), address.data(), topic.data(), nullptr};
  pid_t id = 0;
  if (const int error =
          posix_spawn(&id, program.c_str(), nullptr, nullptr, arguments.data(), environ)) {
    throw std::system_error{error, std::generic_category(), "cannot start " + program};
  }
  return id;
}

struct Totals {
  std::uint64_t words = 0;
  /// The negated count comes first, so that the commonest do.
  std::set<std::pair<std::int64_t, std::string>> commonest;
};

/// Each worker sends its words in order, so they can be merged without keeping them all.
Totals merge(const std::vector<Counts>& workers, const towpath::Wait& wait) {
  struct Head {
    std::string word;
    std::uint64_t times;
    const Counts* worker;
  };
  std::vector<Head> heads;
  const auto read_next = [&](const Counts& worker) {
    const auto next = worker.receive(wait);
    if (next.code() == towpath::Errc::closed) return;
    const words::Count& count = *next.value();
    heads.push_back({count.word()->str(), count.times(), &worker});
  };
  std::ranges::for_each(workers, read_next);

  Totals totals;
  while (!heads.empty()) {
    const std::string word = std::ranges::min_element(heads, {}, &Head::word)->word;
    std::uint64_t times = 0;
    for (Head& head : std::exchange(heads, {})) {
      if (head.word == word) {
        times += head.times;
        read_next(*head.worker);
      } else {
        heads.push_back(std::move(head));
      }
    }
    totals.words += times;
    totals.commonest.emplace(-static_cast<std::int64_t>(times), word);
    if (totals.commonest.size() > 10) totals.commonest.erase(--totals.commonest.end());
  }
  return totals;
}

void print(const Totals& totals, std::uint64_t lines, std::chrono::duration<double> took) {
  for (auto [times, word] : totals.commonest) {
    std::ranges::replace_if(
        word, [](unsigned char byte) { return byte < ' ' || byte == 127; }, '?');
    std::cout << std::setw(10) << -times << "  " << word.substr(0, 60) << '\n';
  }
  std::cout << std::fixed << std::setprecision(3) << lines << " lines in " << took.count()
            << " s: " << std::setprecision(0) << static_cast<double>(lines) / took.count()
            << " lines/s\n"
            << "total words: " << totals.words << '\n';
}

void count_words(const std::vector<std::string>& paths) {
  // A worker's counts die with it, so losing one ends the run.
  std::stop_source lost;
  const auto on_event = [lost](const towpath::Event& event) mutable {
    if (event.kind != towpath::Event::Kind::peer_lost) return;
    std::cerr << "wordcount: " << event.message << '\n';
    lost.request_stop();
  };
  // Its only consumers are the ones that it starts, so it need not wait for others to dial.
  towpath::Bus bus{{.on_event = on_event, .roll_call = false}};
  const towpath::Wait unless_lost = lost.get_token();
  const std::string address = bus.listen("tcp://localhost:0");
  auto lines = bus.publisher<words::Line>("lines");

  std::vector<Counts> counts;
  std::vector<pid_t> workers;
  for (int number = 0; number < worker_count; ++number) {
    const std::string topic = "counts." + std::to_string(number);
    counts.push_back(bus.subscribe<words::Count>(topic));
    workers.push_back(start_worker(address, topic));
  }
  lines.wait_for_subscribers(worker_count, 60s).or_throw();

  const towpath::Time start = towpath::Clock::now();
  for (const std::string& path : paths) {
    words::for_each_line(path, [&](const std::string& text) {
      const auto build = [&](flatbuffers::FlatBufferBuilder& builder) {
        return words::CreateLine(builder, builder.CreateString(text));
      };
      lines.send(build, unless_lost).or_throw();  // waits while the workers are behind
    });
  }
  lines.finish(unless_lost).or_throw();  // returns once every line has been counted
  const Totals totals = merge(counts, unless_lost);
  print(totals, lines.stats().sent, towpath::Clock::now() - start);
  for (const pid_t worker : workers) waitpid(worker, nullptr, 0);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: wordcount FILE...\n";
    return 2;
  }
  try {
    count_words({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "wordcount: " << error.what() << '\n';
    return 1;
  }
}
