#include <gtest/gtest.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <optional>
#include <thread>

#include "../../examples/sqlite_writer/database.hpp"
#include "cli/process.hpp"
#include "support/relay.hpp"

namespace towpath::testing {
namespace {

using namespace std::chrono_literals;

bool eventually(const std::function<bool()>& holds) {
  for (int tries = 0; tries < 12'000 && !holds(); ++tries) std::this_thread::sleep_for(5ms);
  return holds();
}

class SqliteWriter : public ::testing::Test {
 protected:
  void feed(int count) {
    std::string text;
    for (int i = 0; i < count; ++i) text += std::to_string(++fed) + std::string(100, '.') + '\n';
    sender.write(text);
  }
  void start_writer() {
    writer.emplace(std::vector<std::string>{WRITER, "write", relay.address(), file});
  }
  int query(const char* sql) {
    const Database::Statement statement = database.prepare(sql);
    EXPECT_EQ(sqlite3_step(statement.get()), SQLITE_ROW);
    return sqlite3_column_int(statement.get(), 0);
  }
  int rows() {
    const bool has_table = query("SELECT count(*) FROM sqlite_schema") > 0;
    return has_table ? query("SELECT count(*) FROM lines") : 0;
  }
  void expect_every_row_once() {
    for (const Exit& exit : {sender.wait(), writer->wait()}) EXPECT_EQ(exit.code, 0) << exit.err;
    EXPECT_EQ(rows(), fed);
    EXPECT_EQ(query("SELECT count(DISTINCT text) FROM lines WHERE sequence = 0 + text"), fed);
  }

  Scratch folder;
  std::string file = folder.path("lines.db");
  Database database{file};
  std::string address = "ipc://" + folder.path("lines");
  Program sender{{WRITER, "send", address}};
  test::Relay relay{address};
  std::optional<Program> writer;
  int fed = 0;
};

TEST_F(SqliteWriter, KilledBetweenACommitAndItsSettlementStoresEveryRowOnce) {
  start_writer();
  feed(1);
  ASSERT_TRUE(eventually([&] { return rows() == 1; }));

  // The lock keeps the writer from committing until the relay can swallow its settlement.
  database.run("BEGIN IMMEDIATE");
  const std::size_t before = relay.bytes_passed();
  feed(12'000);
  ASSERT_TRUE(eventually([&] { return relay.bytes_passed() > before + 300'000; }));
  relay.stall();
  database.run("ROLLBACK");
  ASSERT_TRUE(eventually([&] { return rows() > 1; }));
  writer->signal(SIGKILL);
  EXPECT_EQ(writer->wait().code, -SIGKILL);
  relay.reset_after(0);
  ASSERT_TRUE(eventually([&] { return relay.resets() == 1; }));
  relay.heal();

  start_writer();
  feed(5000);
  expect_every_row_once();
}

TEST_F(SqliteWriter, TerminatedUnderLoadStoresEveryRowOnce) {
  for (int round = 0; round < 3; ++round) {
    const int before = rows();
    feed(12'000);
    start_writer();
    ASSERT_TRUE(eventually([&] { return rows() > before; }));
    writer->signal(SIGTERM);
    const Exit exit = writer->wait();
    EXPECT_EQ(exit.code, 0) << exit.err;
  }
  feed(1);
  start_writer();
  expect_every_row_once();
}

TEST_F(SqliteWriter, ARefusedRowHoldsUpNoOtherAndIsStoredOnceItIsAllowed) {
  start_writer();
  feed(1);
  ASSERT_TRUE(eventually([&] { return rows() == 1; }));
  database.run(
      "CREATE TRIGGER refuse BEFORE INSERT ON lines WHEN new.sequence = 700 "
      "BEGIN SELECT raise(ABORT, 'a bad row'); END");
  feed(1999);
  writer->await_err("a bad row");
  ASSERT_TRUE(eventually([&] { return rows() == 1999; })) << rows();
  EXPECT_EQ(query("SELECT count(*) FROM lines WHERE sequence = 700"), 0);

  database.run("DROP TRIGGER refuse");
  expect_every_row_once();
}

}  // namespace
}  // namespace towpath::testing
