// The guide's recipes, as they are printed there, through an outage.
#include <atomic>
#include <map>
#include <mutex>
#include <span>
#include <stdexcept>

#include "support/buses.hpp"

namespace towpath::test {
namespace {

struct Order {
  std::string customer;
  std::int64_t cents;
};

/// Away for its first few dozen transactions, and for good for a row of -1 cents.
class Database {
 public:
  void commit(const std::vector<std::pair<MessageId, std::int64_t>>& rows) {
    const std::lock_guard lock{mutex_};
    const bool has_bad_row = std::ranges::count(rows, -1, [](auto& row) { return row.second; }) > 0;
    if (++transactions_ <= 30 || has_bad_row) throw std::runtime_error{"the commit failed"};
    rows_.insert(rows.begin(), rows.end());
    stored_ += rows.size();
    static_cast<void>(commits.send(stored_, 0s));
  }
  void await(std::size_t count) const {
    while (commits.receive(patience).value() < count) {
    }
  }
  /// Every row that was committed has an id of its own.
  [[nodiscard]] std::map<MessageId, std::int64_t> rows() {
    const std::lock_guard lock{mutex_};
    EXPECT_EQ(rows_.size(), stored_);
    return rows_;
  }

  Channel<std::size_t> commits{65'536};

 private:
  std::mutex mutex_;
  int transactions_ = 0;
  std::size_t stored_ = 0;
  std::map<MessageId, std::int64_t> rows_;
};

void run_batches(Bus& bus, Database& database) {
  const auto commit = [&](std::span<Delivery<Order>> batch) {
    std::vector<std::pair<MessageId, std::int64_t>> rows;
    for (const auto& row : batch) rows.emplace_back(row.info().id(), row->cents);
    database.commit(rows);
  };
#include "batches.inc"
}

void run_chain(Bus& bus, const ThreadPool& pool) {
#include "chain.inc"
}

BusOptions quiet() { return Events{}.attach(patient()); }

TEST(Recipes, BatchesOutlastAnOutageAndABadRowAndDoNotWaitToFill) {
  Linked buses{quiet(), quiet()};
  Database database;
  const ThreadPool service{1};
  const auto served = service.submit([&] { run_batches(buses.consumer, database); });
  const auto orders = buses.producer.publisher<Order>("orders.eu");
  for (int row = 0; row < 10'000; ++row) orders.send({"ada", row == 4321 ? -1 : row}).or_throw();
  database.await(9999);

  orders.send({"bob", 7}).or_throw();  // and nobody flushes
  database.await(10'000);
  EXPECT_EQ(database.rows().size(), 10'000U);
  // A commit shows before its rows are settled.
  for (const Time end = Clock::now() + patience; orders.stats().total.handled < 10'000;)
    ASSERT_TRUE(buses.producer.peer_stats(end));
  EXPECT_NE(orders.flush(0s).error().message().find("message 4322"), std::string::npos);
  EXPECT_EQ(orders.stats().total.reported, 0U);
  EXPECT_TRUE(succeeded(buses.consumer.close(patience)));
  served.get(patience);
  static_cast<void>(orders.close(0s));
}

TEST(Recipes, AChainOutlastsAnOutageAtItsEndAndPassesOnIds) {
  Bus source{quiet()};
  Bus middle{quiet()};
  Bus sink{quiet()};
  middle.connect(source.listen("tcp://127.0.0.1:0"));
  middle.connect(sink.listen("tcp://127.0.0.1:0"));
  Database database;
  const ThreadPool pool{3};
  const auto stored = pool.drain(
      sink.subscribe<std::int64_t>("totals", {.group = "sink"}),
      [&](std::int64_t cents, const MessageInfo& info) { database.commit({{info.id(), cents}}); });
  const auto priced = pool.submit([&] { run_chain(middle, pool); });

  const auto orders = source.publisher<Order>("orders.eu");
  std::map<MessageId, std::int64_t> expected;
  for (std::uint64_t row = 1; row <= 2000; ++row) {
    const auto cents = static_cast<std::int64_t>(row);
    orders.send({"ada", cents}, {.key = std::to_string(row % 50)}).or_throw();
    expected.emplace(MessageId{orders.stats().id, row}, cents);
  }
  EXPECT_TRUE(succeeded(orders.finish(patience)));
  priced.get(patience);
  stored.get(patience);
  EXPECT_EQ(database.rows(), expected);
}

}  // namespace
}  // namespace towpath::test
