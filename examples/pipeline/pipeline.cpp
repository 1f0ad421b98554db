// Three stages, whose middle workers can be restarted at any time without losing a line.
//
//   pipeline sink ipc://out &
//   pipeline work ipc://in ipc://out &      (as many as you like)
//   pipeline source ipc://in < some.txt
//
// After SIGTERM a worker finishes what it has started and hands back the rest, so no line is
// repeated. After a crash its lines go to another worker, and the sink may see some of them twice,
// under the same id. The sink prints each id's sequence, which is the line's number in the input.
#include <cctype>
#include <iostream>
#include <string>
#include <towpath/towpath.hpp>
#include <vector>

namespace {

void source(const std::string& address) {
  towpath::Bus bus;
  bus.listen(address);
  auto lines = bus.publisher<std::string>("lines");
  for (std::string line; std::getline(std::cin, line);) lines.send(line).or_throw();
  lines.finish().or_throw();  // by now the sink has printed every line
}

std::string in_capitals(std::string text) {
  for (char& each : text) each = static_cast<char>(std::toupper(static_cast<unsigned char>(each)));
  return text;
}

void work(const std::string& source_address, const std::string& sink_address) {
  const std::stop_token terminated = towpath::termination_token();
  towpath::Bus bus;
  auto lines = bus.subscribe<std::string>("lines", {.group = "workers"});
  auto results = bus.publisher<std::string>("results");
  bus.connect(source_address);
  bus.connect(sink_address);

  // A line is settled only when the sink has handled its result. That wait holds no thread, so many
  // lines can be under way at once.
  towpath::ThreadPool pool;
  const auto pass_on = [&](const std::string& line, const towpath::MessageInfo& info) {
    return results.send_tracked(in_capitals(line), {.id = info.id()});
  };
  auto drained = pool.drain(lines, pass_on, {.concurrency = 256});

  if (drained.wait(terminated)) {  // the stream has ended: pass that on
    drained.get();
    results.finish(terminated).or_throw();
  }
  bus.close().or_throw();
}

void sink(const std::string& address) {
  towpath::Bus bus;
  bus.listen(address);
  // The loop ends when a worker has finished and no other is still at work.
  for (const auto& result : bus.subscribe<std::string>("results", {.group = "sink"})) {
    std::cout << result.info().id().sequence << '\t' << *result << '\n' << std::flush;
    if (!std::cout) throw std::runtime_error{"cannot write"};
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words{argv + 1, argv + argc};
  if (words.size() == 2 && words[0] == "source") {
    source(words[1]);
  } else if (words.size() == 3 && words[0] == "work") {
    work(words[1], words[2]);
  } else if (words.size() == 2 && words[0] == "sink") {
    sink(words[1]);
  } else {
    std::cerr << "usage: pipeline source IN | work IN OUT | sink OUT, where those are addresses\n";
    return 2;
  }
} catch (const std::exception& error) {
  std::cerr << "pipeline: " << error.what() << '\n';
  return 1;
}
