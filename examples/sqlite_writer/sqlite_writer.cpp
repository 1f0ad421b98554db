// A writer that can be killed and restarted at any time, and still stores every line exactly once.
//
//   sqlite_writer write ipc://lines lines.db &
//   sqlite_writer send ipc://lines < some.txt
//
// A batch is settled only after its commit, so a crash loses nothing. One that was committed but
// not yet settled comes again with the same ids, and the table's primary key ignores it.
#include <iostream>
#include <span>
#include <string>
#include <towpath/towpath.hpp>
#include <vector>

#include "database.hpp"

namespace {

void send_lines(const std::string& address) {
  towpath::Bus bus;
  bus.listen(address);
  // A required group's backlog is kept however long its writer is away.
  auto lines = bus.publisher<std::string>("lines", {.required_groups = {"database"}});
  for (std::string line; std::getline(std::cin, line);) lines.send(line).or_throw();
  lines.finish().or_throw();  // by now every line is committed
}

void write_lines(const std::string& address, const std::string& file) {
  const std::stop_token terminated = towpath::termination_token();
  Database database{file};
  database.run(
      "CREATE TABLE IF NOT EXISTS lines (publisher INTEGER, sequence INTEGER, text TEXT, "
      "PRIMARY KEY (publisher, sequence))");
  const auto insert = database.prepare("INSERT OR IGNORE INTO lines VALUES (?, ?, ?)");

  // Returning settles the whole batch. After a throw it is tried again, and at last reported.
  const auto commit = [&](std::span<towpath::Delivery<std::string>> batch) {
    database.transaction([&] {
      for (const auto& line : batch) {
        const towpath::MessageId id = line.info().id();
        database.run(insert, id.publisher, id.sequence, *line);
      }
    });
  };

  towpath::Bus bus;
  bus.connect(address);
  const towpath::ThreadPool pool{1};
  auto lines = bus.subscribe<std::string>("lines", {.group = "database", .attempts = 10});
  auto drained = pool.drain_batches(lines, 5000, commit);
  if (drained.wait(terminated)) drained.get();
  bus.close().or_throw();  // lets a commit that is under way end, and be settled
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words{argv + 1, argv + argc};
  if (words.size() == 2 && words[0] == "send") {
    send_lines(words[1]);
  } else if (words.size() == 3 && words[0] == "write") {
    write_lines(words[1], words[2]);
  } else {
    std::cerr << "usage: sqlite_writer send ADDRESS | write ADDRESS DATABASE\n";
    return 2;
  }
} catch (const std::exception& error) {
  std::cerr << "sqlite_writer: " << error.what() << '\n';
  return 1;
}
