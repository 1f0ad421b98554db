// The stages of a pipeline with default options, for `pipeline` here and for tests/pipeline:
//
//   soak_stage source ADDRESS           sends the numbers on its input, each with a key
//   soak_stage lookup ADDRESS           answers calls
//   soak_stage work ADDRESS...          looks up each number and passes on a row; dials the others
//   soak_stage store ADDRESS DATABASE   the group "sink": puts the rows into SQLite
//   soak_stage print ADDRESS [GROUP]    prints each row: its id, key, number and value
//
// Each says "ready" on stderr once SIGTERM would end it in good order, and then its bus's events.
#include <cstdint>
#include <iostream>
#include <map>
#include <span>
#include <string>
#include <towpath/towpath.hpp>
#include <vector>

#include "../../examples/sqlite_writer/database.hpp"

namespace {

using namespace towpath;
using Arguments = std::vector<std::string>;

struct Row {
  std::uint64_t number = 0;
  std::uint64_t value = 0;
};

constexpr std::uint64_t keys = 200;

void log_event(const Event& event) {
  std::cerr << std::string{to_string(event.kind)} + ": " + event.message + "\n";
}

/// Stages are killed, so `expected` is how one may end. It is logged; any other error is thrown.
void allow(Errc expected, const Status& status) {
  if (status.code() != expected) return status.or_throw();
  std::cerr << "ended: " + status.error().message() + "\n";
}

/// Whether the stream ended before SIGTERM came.
bool run(Future<void> drained) {
  const std::stop_token terminated = termination_token();
  std::cerr << "ready\n";
  if (!drained.wait(terminated)) return false;
  allow(Errc::peer_lost, std::move(drained).result());
  return true;
}

void source(Bus& bus, const ThreadPool& /*pool*/, const Arguments& arguments) {
  bus.listen(arguments.at(0));
  const auto numbers = bus.publisher<std::uint64_t>("numbers");
  std::cerr << "ready\n";
  for (std::uint64_t number = 0; std::cin >> number;) {
    numbers.send(number, {.key = std::to_string(number % keys)}).or_throw();
  }
  numbers.finish().or_throw();
}

void lookup(Bus& bus, const ThreadPool& pool, const Arguments& arguments) {
  const Server server = bus.serve<std::uint64_t, std::uint64_t>(
      "square", pool, [](std::uint64_t number) { return number * number; });
  bus.listen(arguments.at(0));
  const Promise<void> never;
  run(never.future());
  bus.close().or_throw();
}

void work(Bus& bus, const ThreadPool& pool, const Arguments& arguments) {
  for (const std::string& address : arguments) bus.connect(address);
  const auto square = bus.client<std::uint64_t, std::uint64_t>("square");
  const auto rows = bus.publisher<Row>("rows");
  const auto pass_on = [=](const std::uint64_t& number, const MessageInfo& info) -> Task<> {
    const Headers headers{.key = std::string{info.key()}, .id = info.id()};
    Future<std::uint64_t> value = square.call(number);
    const Result<std::uint64_t> squared = co_await std::move(value);
    Future<void> handled = rows.send_tracked(Row{number, squared.value()}, headers);
    (co_await std::move(handled)).or_throw();
  };
  if (run(pool.drain(bus.subscribe<std::uint64_t>("numbers", {.group = "workers"}), pass_on,
                     {.concurrency = 64}))) {
    allow(Errc::undelivered, rows.finish());
  }
  bus.close().or_throw();
}

void store(Bus& bus, const ThreadPool& pool, const Arguments& arguments) {
  // Opened for each batch, so that the stage can start while the database is away.
  const auto commit = [file = arguments.at(1)](std::span<Delivery<Row>> batch) {
    Database database{file};
    database.run("PRAGMA busy_timeout = 500");
    database.run("PRAGMA synchronous = OFF");
    const Database::Statement insert = database.prepare(
        "INSERT INTO rows VALUES (?, ?, ?, ?, ?, 1) ON CONFLICT DO UPDATE SET times = times + 1");
    database.transaction([&] {
      for (const Delivery<Row>& row : batch) {
        const MessageInfo info = row.info();
        const std::string key{info.key()};
        database.run(insert, info.id().publisher, info.id().sequence, key, row->number, row->value);
      }
    });
  };
  const auto rows = bus.subscribe<Row>("rows", {.group = "sink"});
  bus.listen(arguments.at(0));
  run(pool.drain_batches(rows, 500, commit));
}

void print(Bus& bus, const ThreadPool& pool, const Arguments& arguments) {
  const auto print_row = [](const Row& row, const MessageInfo& info) {
    std::string line = std::to_string(info.id().publisher) + " ";
    line.append(std::to_string(info.id().sequence)).append(" ").append(info.key());
    line.append(" ").append(std::to_string(row.number));
    line.append(" ").append(std::to_string(row.value)).append("\n");
    std::cout << line << std::flush;
  };
  const auto rows = bus.subscribe<Row>("rows", {.group = arguments.size() > 1 ? arguments[1] : ""});
  bus.listen(arguments.at(0));
  run(pool.drain(rows, print_row));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(Bus&, const ThreadPool&, const Arguments&)> roles{
      {"source", source}, {"lookup", lookup}, {"work", work}, {"store", store}, {"print", print}};
  if (argc < 2 || !roles.contains(argv[1])) throw std::invalid_argument{"no such stage"};
  const ThreadPool pool;
  Bus bus{{.on_event = log_event}};
  roles.at(argv[1])(bus, pool, {argv + 2, argv + argc});
  bus.close().or_throw();
} catch (const std::exception& error) {
  std::cerr << "soak_stage: " << error.what() << '\n';
  return 1;
}
