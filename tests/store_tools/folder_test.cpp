#include <csignal>

#include "damaged.hpp"
#include "support.hpp"

namespace towpath::testing {

namespace shrunk {
struct Order {
  std::string customer;
};
}  // namespace shrunk

namespace regrown {
struct Order {
  std::string customer;
  double weight = 0;
};
}  // namespace regrown

namespace {

using second_life::Order;
using test::patience;

Publisher<Order> open_orders(Bus& bus, const std::string& folder) {
  return bus.publisher<Order>("orders",
                              {.store = folder, .store_bytes = 1 << 20, .keep_last = true});
}

/// The cents of the next orders, which are also their sequence numbers.
Sequences next_cents(const Subscription<Order>& orders, std::size_t count) {
  Sequences cents;
  while (cents.size() < count) {
    cents.push_back(static_cast<std::uint64_t>(orders.receive(patience).value()->cents));
  }
  return cents;
}

void expect_the_sample(const std::string& folder) {
  const StoreInfo info = StoreFolder{folder}.info().value();
  EXPECT_EQ(info.topic, "orders");
  EXPECT_EQ(info.first, 4U);
  EXPECT_EQ(info.stored, 11U);
  EXPECT_GE(info.unsynced, 2U);
  EXPECT_FALSE(info.was_closed);
  EXPECT_TRUE(info.options.keep_last);
  EXPECT_EQ(info.options.budget_bytes, 16U << 10);
  ASSERT_EQ(info.types.size(), 2U);
  EXPECT_EQ(info.types[1].first, 7U);
  ASSERT_EQ(info.destinations.size(), 1U);
  EXPECT_EQ(info.destinations[0].backlog, 7U);
  EXPECT_EQ(info.destinations[0].dead_letters, 1U);
  EXPECT_EQ(StoreFolder{folder}.verify().value().size(), 0U);

  Bus bus{quiet()};
  const auto orders = open_orders(bus, folder);
  EXPECT_EQ(orders.stored(), 11U);
  const auto billing = bus.subscribe<Order>("orders", {.group = "billing"});
  {
    const auto first = billing.receive(patience).value();
    EXPECT_EQ(first->customer, "Dee");
    EXPECT_EQ(first.info().id(), (MessageId{info.id, 5}));
  }
  EXPECT_EQ(next_cents(billing, 6), (Sequences{6, 7, 8, 9, 10, 11}));
  EXPECT_EQ(orders.redrive().value(), 1U);
  EXPECT_EQ(billing.receive(patience).value()->customer, "Bob");
  EXPECT_EQ(next_cents(bus.subscribe<Order>("orders"), 6), (Sequences{1, 2, 5, 6, 10, 11}));
}

TEST(StoreFolder, TheStoreOfTheFirstReleaseOpens) {
  const Scratch scratch;
  expect_the_sample(copy_of_kept_store(scratch));
}

TEST(StoreFolder, SoDoesTheSameFromThisRelease) {
  const Scratch scratch;
  ASSERT_TRUE(ended(run_program({STORE_PEER, "sample", scratch.path("s")}), -SIGKILL));
  expect_the_sample(scratch.path("s"));
}

TEST(StoreFolder, OldMessagesKeepTheirTypeAndEveryReaderIsCheckedAgainstIt) {
  const Scratch scratch;
  const PublisherOptions options{.store = copy_of_kept_store(scratch)};
  const test::Events events;
  Bus bus{events.attach(quiet())};
  {
    const auto orders = bus.publisher<shrunk::Order>("orders", options);
    orders.send_stored(shrunk::Order{"Gus"}).get();
    // It could read what is sent now, but would take the old messages' cents for a weight.
    const auto misreader = bus.subscribe<regrown::Order>("orders");
    EXPECT_TRUE(has(events.next(Event::Kind::type_mismatch).message, "weight"));
    EXPECT_EQ(next_cents(bus.subscribe<Order>("orders", {.group = "billing"}), 8),
              (Sequences{5, 6, 7, 8, 9, 10, 11, 0}));
  }
  EXPECT_THROW(static_cast<void>(bus.publisher<regrown::Order>("orders", options)), Exception);
  const StoreInfo info = StoreFolder{scratch.path("kept")}.info().value();
  ASSERT_EQ(info.types.size(), 3U);
  EXPECT_EQ(info.types[2].first, 12U);
}

TEST(StoreFolder, ReadsByNumberAndByTimeAndStopsWhenAsked) {
  EXPECT_EQ(sequences_in(KEPT_STORE, {.first = 6, .last = 10}), (Sequences{6, 7, 8, 9, 10}));
  EXPECT_EQ(sequences_in(KEPT_STORE, {.first = 11}), Sequences{11});
  EXPECT_EQ(sequences_in(KEPT_STORE, {.first = 12}), Sequences{});
  EXPECT_EQ(sequences_in(KEPT_STORE, {.last = 3}), Sequences{});
  std::chrono::system_clock::time_point seventh;
  const StoreFolder folder{KEPT_STORE};
  ASSERT_TRUE(folder.read({}, [&](const StoredMessage& message) {
    seventh = message.sent_at;
    return message.sequence < 7;
  }));
  EXPECT_EQ(sequences_in(KEPT_STORE, {.since = seventh}), (Sequences{7, 8, 9, 10, 11}));
  EXPECT_EQ(sequences_in(KEPT_STORE, {.until = seventh - std::chrono::microseconds{1}}),
            (Sequences{4, 5, 6}));

  int visits = 0;
  const auto fail = [&](const StoredMessage&) -> bool {
    ++visits;
    throw Exception{Errc::corrupt, "mine"};
  };
  EXPECT_EQ(folder.read({}, fail).error().message(), "mine");
  EXPECT_EQ(visits, 1);
}

TEST(StoreFolder, ChangingNeedsTheLockAndLookingDoesNot) {
  const Scratch scratch;
  const StoreFolder folder{copy_of_kept_store(scratch)};
  Bus bus{quiet()};
  const auto orders = open_orders(bus, scratch.path("kept"));
  EXPECT_EQ(folder.repair().code(), Errc::already_exists);
  EXPECT_EQ(folder.redrive().code(), Errc::already_exists);
  EXPECT_EQ(folder.purge().code(), Errc::already_exists);
  EXPECT_EQ(folder.info().value().stored, 11U);
}

TEST(StoreFolder, AFolderThatIsNoStoreIsLeftAlone) {
  const Scratch scratch;
  scratch.write("notes.txt", "mine");
  const Files before = files_in(scratch.path(""));
  EXPECT_EQ(StoreFolder{scratch.path("")}.info().code(), Errc::not_found);
  EXPECT_EQ(StoreFolder{scratch.path("")}.repair().code(), Errc::not_found);
  EXPECT_EQ(StoreFolder{scratch.path("absent")}.purge().code(), Errc::not_found);
  EXPECT_EQ(files_in(scratch.path("")), before);
}

TEST(StoreFolder, RedrivingWithoutThePublisherKeepsWhatItsIntakeHas) {
  const Scratch scratch;
  const StoreFolder folder{copy_of_kept_store(scratch)};
  EXPECT_EQ(folder.redrive("nobody").code(), Errc::not_found);
  EXPECT_EQ(folder.redrive("billing").value(), 1U);
  EXPECT_EQ(folder.purge().value(), 0U);
  Bus bus{quiet()};
  const auto orders = open_orders(bus, scratch.path("kept"));
  EXPECT_EQ(next_cents(bus.subscribe<Order>("orders", {.group = "billing"}), 8),
            (Sequences{2, 5, 6, 7, 8, 9, 10, 11}));
}

TEST(StoreFolder, PurgingRemovesTheLettersFromTheDisk) {
  const Scratch scratch;
  const StoreFolder folder{copy_of_kept_store(scratch)};
  EXPECT_EQ(folder.purge("nobody").value(), 0U);
  EXPECT_EQ(folder.purge("billing").value(), 1U);
  for (const auto& [name, bytes] : files_in(scratch.path("kept"))) {
    EXPECT_EQ(as_text(bytes).find("no such customer"), std::string::npos) << name;
  }
  Bus bus{quiet()};
  EXPECT_EQ(open_orders(bus, scratch.path("kept")).redrive().value(), 0U);
}

TEST(StoreFolder, ADamagedLetterIsMadeAgainFromItsSegment) {
  const Scratch scratch;
  {
    Bus bus{quiet()};
    const auto out = bus.publisher<std::string>("t", {.store = scratch.path("s")});
    out.send("refused").or_throw();
    const auto in = bus.subscribe<std::string>("t", {.group = "g"});
    in.receive(patience).value().reject("no");
    ASSERT_EQ(out.flush().code(), Errc::undelivered);
  }
  ASSERT_TRUE(std::filesystem::remove(scratch.path("s/dead-0")));
  const StoreFolder folder{scratch.path("s")};
  const StoreDamage damage = folder.repair().value().at(0);
  EXPECT_EQ(damage.what, "it is missing; group g keeps message 1 without the reason");
  EXPECT_TRUE(damage.lost.empty());
  std::string text;
  ASSERT_TRUE(folder.read_dead_letters("g", [&](const DeadLetter& letter) {
    text += as_text(letter.message.payload);
    return true;
  }));
  EXPECT_EQ(text, "refused");
}

TEST(StoreFolder, AReadGoesOnWhenItsSegmentsAreRemoved) {
  const Scratch scratch;
  Bus bus{quiet()};
  const auto out = bus.publisher<std::string>(
      "t", {.min_destinations = 0, .store = scratch.path("s"), .store_bytes = 1 << 20});
  const auto send = [&](int count) {
    for (int i = 0; i < count; ++i) out.send_stored(std::string(50'000, 'x')).get();
  };
  send(10);
  std::uint64_t seen = 0;
  const Result<StoreGaps> gaps = StoreFolder{scratch.path("s")}.read({}, [&](const StoredMessage&) {
    if (++seen == 1) send(40);
    return true;
  });
  EXPECT_GT(gaps.value().removed, 0U);
  EXPECT_EQ(seen + gaps->removed, 10U);
}

TEST(StoreFolder, LookingBesideABusyPublisherFindsNoDamage) {
  const Scratch scratch;
  Bus bus{quiet()};
  const auto out = bus.publisher<std::string>(
      "t", {.min_destinations = 0, .store = scratch.path("s"), .store_bytes = 1 << 20});
  const std::jthread sender{[&](const std::stop_token& stop) {
    for (std::uint64_t next = 1; out.send(numbered(next), stop) && !stop.stop_requested();) ++next;
  }};
  const StoreFolder folder{scratch.path("s")};
  for (int round = 0; round < 20 || folder.info().value().first < 20'000; ++round) {
    const std::uint64_t taken = out.stats().store->synced;
    ASSERT_GE(folder.info().value().stored, taken);
    const std::vector<StoreDamage> damage = folder.verify().value();
    ASSERT_TRUE(damage.empty()) << damage[0].file << ": " << damage[0].what;
    const Result<StoreGaps> read = folder.read({}, [&](const StoredMessage& message) {
      EXPECT_EQ(as_text(message.payload), numbered(message.sequence));
      return true;
    });
    ASSERT_TRUE(read) << read.error().message();
  }
}

}  // namespace
}  // namespace towpath::testing
