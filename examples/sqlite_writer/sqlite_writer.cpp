// A writer that can be killed and restarted at any time, and still stores every line exactly once.
//
//   sqlite_writer write ipc://lines lines.db &
//   sqlite_writer send ipc://lines < some.txt
//
// A batch is settled only after its commit, so a crash loses nothing. One that was committed but
// not yet settled comes again with the same ids, and the table's primary key ignores it.
// A line that the database refuses is named on stderr and tried again, while the others go on.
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
  auto lines = bus.publisher<std::string>("lines");
  for (std::string line; std::getline(std::cin, line);) lines.send(line).or_throw();
  lines.finish().or_throw();  // by now every line is committed
}

void write_lines(const std::string& address, const std::string& file) {
  const std::stop_token terminated = towpath::termination_token();
  Database database{file};
  database.run(
      "CREATE TABLE IF NOT EXISTS lines (publisher INTEGER, sequence INTEGER, text TEXT, "
      "PRIMARY KEY (publisher, sequence))");
  // Not INSERT OR IGNORE, which would also pass over a row that breaks another constraint.
  const auto insert = database.prepare(
      "INSERT INTO lines VALUES (?, ?, ?) ON CONFLICT (publisher, sequence) DO NOTHING");

  // Returning settles the whole batch. After a throw it is tried again, in ever smaller parts,
  // until a bad row stands alone.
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
  const towpath::ThreadPool pool{1};  // so commits take turns on the one connection
  auto lines = bus.subscribe<std::string>("lines", {.group = "database"});
  // A concurrency of 1 would mean strict order, in which a bad row holds up all behind it.
  auto drained = pool.drain_batches(lines, 5000, commit, {.concurrency = 2});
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
