// A store's limit, and the memory that its publisher takes.
#include <thread>

#include "store/support.hpp"

namespace towpath::test {
namespace {

using Room = WithStore;

TEST_F(Room, AnAbsentGroupSlowsNobodyUntilTheStoreIsFullAndLosesNothing) {
  constexpr std::size_t limit = 1 << 20;
  Bus bus;
  const auto out =
      bus.publisher<int>("jobs", {.budget_bytes = 64 << 10, .store = folder, .store_bytes = limit});
  static_cast<void>(bus.subscribe<int>("jobs", {.group = "away"}));
  const auto quick = bus.subscribe<int>("jobs", {.group = "quick"});
  const Headers padding{.user = {{"pad", std::string(2000, ' ')}}};
  int sent = 0;
  for (; out.send(sent, padding, 0s); ++sent) {
    ASSERT_EQ(*quick.receive(patience).value(), sent);
    ASSERT_LE(out.stats().unsettled_bytes, 64U << 10);
  }
  EXPECT_GT(sent, 400);
  const Status refused = out.send(sent, padding, 1ms);
  EXPECT_NE(refused.error().message().find("store is full"), std::string::npos)
      << refused.error().message();
  std::size_t bytes = 0;
  for (const auto& [path, contents] : files()) bytes += contents.size();
  EXPECT_LE(bytes, limit);

  const Future<void> blocked = out.send_async(sent, padding);
  EXPECT_EQ(take_numbers(bus.subscribe<int>("jobs", {.group = "away"}), sent + 1),
            numbers(0, sent + 1));
  EXPECT_TRUE(succeeded(blocked.result(patience)));
}

TEST_F(Room, AForgottenGroupsBacklogIsReportedByItsCount) {
  Bus bus{Events{}.attach()};
  const auto out = bus.publisher<int>("jobs", {.budget_bytes = 4096, .store = folder});
  static_cast<void>(bus.subscribe<int>("jobs", {.group = "away"}));
  send_numbers(out, 0, 2000);
  const Future<void> last = out.send_tracked(2000);
  out.sync(patience).or_throw();
  out.forget_group("away").or_throw();
  EXPECT_EQ(out.flush(patience).error().detail("count"), "2001");
  EXPECT_EQ(last.result(patience).code(), Errc::closed);
  EXPECT_EQ(out.stats().store->dead_letters, 0U);
}

TEST_F(Room, ATrackedSendWaitsForEveryGroupAndAStoredOneForNone) {
  Bus bus;
  const auto out = bus.publisher<int>("jobs", {.store = folder});
  const auto one = bus.subscribe<int>("jobs", {.group = "one"});
  const auto other = bus.subscribe<int>("jobs", {.group = "other"});
  const Future<void> tracked = out.send_tracked(1);
  out.send_stored(2).get(patience);
  EXPECT_EQ(out.stats().store->synced, 2U);
  EXPECT_EQ(take_numbers(one, 2), numbers(1, 3));
  EXPECT_EQ(tracked.result(0s).code(), Errc::timed_out);
  EXPECT_EQ(take_numbers(other, 1), numbers(1, 2));
  EXPECT_TRUE(succeeded(tracked.result(patience)));
}

TEST(ClosingBus, SaysWhyAMessageWasNotDelivered) {
  Bus consumer{patient({.roll_call = false})};
  Events events;
  Bus producer{events.attach(patient({.roll_call = false}))};
  producer.connect(consumer.listen("tcp://127.0.0.1:0"));
  const auto in = consumer.subscribe<std::string>("jobs");
  const auto out = producer.publisher<std::string>("jobs", {.budget_bytes = 4096});
  out.send(std::string(8192, 'x')).or_throw();
  const Future<void> blocked = out.send_async(std::string{"next"});
  const std::jthread worker{[&] {
    auto job = in.receive(patience).value();
    EXPECT_EQ(blocked.result(patience).code(), Errc::closed);  // so closing has begun
    job.reject("no good");
  }};
  const Status closed = producer.close(patience);
  ASSERT_EQ(closed.code(), Errc::undelivered);
  EXPECT_EQ(closed.error().detail("count"), "1");
  EXPECT_EQ(closed.error().message().find("unsettled"), std::string::npos);
  EXPECT_NE(closed.error().message().find("no good"), std::string::npos);
  EXPECT_EQ(events.next(Event::Kind::undelivered).cause, Errc::rejected);
}

TEST(WithoutAStore, ItsCallsSayWhatIsMissing) {
  Bus bus;
  const auto out = bus.publisher<int>("jobs");
  EXPECT_EQ(out.sync().code(), Errc::invalid_argument);
  EXPECT_EQ(out.send_stored(1).result().code(), Errc::invalid_argument);
  EXPECT_EQ(out.redrive().code(), Errc::invalid_argument);
  EXPECT_EQ(out.stats().sent, 0U);
}

}  // namespace
}  // namespace towpath::test
