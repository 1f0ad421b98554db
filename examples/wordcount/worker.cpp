// wordcount_worker ADDRESS TOPIC
// Counts the words of its share of the lines on a pool, then publishes the counts on TOPIC.
#include <algorithm>
#include <iostream>
#include <list>
#include <map>
#include <mutex>
#include <towpath/towpath.hpp>
#include <unordered_map>

#include "lines.hpp"
#include "words_towpath.hpp"

namespace {

/// A table for each thread of the pool, so that counting needs no lock. One to a process.
class Tally {
 public:
  void add_words_of(std::string_view line) {
    thread_local Table& table = new_table();
    thread_local std::string word;
    for (auto end = line.begin(); end != line.end();) {
      const auto begin = std::find_if_not(end, line.end(), words::is_space);
      end = std::find_if(begin, line.end(), words::is_space);
      if (begin != end) ++table[word.assign(begin, end)];
    }
  }

  /// Only once counting has ended.
  [[nodiscard]] std::map<std::string_view, std::uint64_t> in_order() const {
    std::map<std::string_view, std::uint64_t> all;
    for (const Table& table : tables_) {
      for (const auto& [word, times] : table) all[word] += times;
    }
    return all;
  }

 private:
  using Table = std::unordered_map<std::string, std::uint64_t>;

  Table& new_table() {
    const std::lock_guard lock{mutex_};
    return tables_.emplace_back();
  }

  std::mutex mutex_;
  std::list<Table> tables_;
};

void work(const std::string& address, const std::string& topic) {
  std::stop_source gone;
  towpath::Bus bus{{.on_event = [gone](const towpath::Event& event) mutable {
    using enum towpath::Event::Kind;
    const auto kind = event.kind;
    if (kind == peer_left || kind == peer_lost || kind == unreachable) gone.request_stop();
  }}};
  const towpath::Wait unless_gone = gone.get_token();
  bus.connect(address);

  Tally tally;
  towpath::ThreadPool pool;
  auto lines = bus.subscribe<words::Line>("lines", {.group = "counters"});
  pool.drain(lines,
             [&](const words::Line& line) { tally.add_words_of(line.text()->string_view()); })
      .get(unless_gone);  // returns after Stop, once every handler has run

  auto counts = bus.publisher<words::Count>(topic);
  for (const auto& entry : tally.in_order()) {
    const auto build = [&](flatbuffers::FlatBufferBuilder& builder) {
      return words::CreateCount(builder, builder.CreateString(entry.first), entry.second);
    };
    counts.send(build, unless_gone).or_throw();
  }
  counts.finish(unless_gone).or_throw();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: wordcount_worker ADDRESS TOPIC\n";
    return 2;
  }
  try {
    work(argv[1], argv[2]);
  } catch (const towpath::Exception& error) {
    // A cancel means that the producer has gone, and has said why.
    if (error.code() != towpath::Errc::cancelled) std::cerr << "worker: " << error.what() << '\n';
    return 1;
  }
}
