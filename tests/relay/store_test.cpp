#include <csignal>
#include <filesystem>
#include <fstream>
#include <towpath/bus/store_folder.hpp>

#include "relay/support.hpp"

namespace towpath::test {
namespace {

class StoringRelay : public Relayed {
 protected:
  StoringRelay() { restart(); }

  void restart(std::uint64_t store_bytes = 1 << 26) {
    static_cast<void>(relay.close());
    relay = Relay{};
    relay = start({.bus = quiet("relay"), .store = folder, .store_bytes = store_bytes});
  }
  /// As a producer that exits.
  void publish(const std::vector<int>& values, PublisherOptions options = {},
               bool finishes = true) const {
    Bus producer = join("producer");
    const auto jobs = producer.publisher<int>("jobs", std::move(options));
    for (const int value : values) jobs.send(value).or_throw();
    (finishes ? jobs.finish(patience) : jobs.flush(patience)).or_throw();
  }
  [[nodiscard]] std::vector<int> consume(const char* group) const {
    Bus consumer = join("consumer");
    const auto jobs = consumer.subscribe<int>("jobs", {.group = group});
    std::vector<int> values;
    for (;;) {
      const auto job = jobs.receive(patience);
      if (job.code() == Errc::closed) return values;
      values.push_back(*job.value());
    }
  }
  /// How a stream ends for a new group, with all that is in it handled.
  [[nodiscard]] Status outcome_for(const char* group) const {
    Bus consumer = join("consumer");
    const auto jobs = consumer.subscribe<int>("jobs", {.group = group});
    for (;;) {
      const auto job = jobs.receive(patience);
      if (job.code() == Errc::closed) return jobs.outcome();
      static_cast<void>(*job.value());
    }
  }
  /// What the relay waits for from a group.
  [[nodiscard]] std::string wait_of(std::string_view group) const {
    for (const PublisherStats& stream : relay.bus().stats().publishers) {
      for (const DestinationStats& destination : stream.destinations) {
        if (destination.name == group) return destination.waiting_for;
      }
    }
    return {};
  }
  /// Makes round trips from `bus` until `holds()`.
  template <typename Condition>
  [[nodiscard]] static bool comes_true(const Bus& bus, Condition holds) {
    for (const Time limit = Clock::now() + patience; !holds(); catch_up(bus)) {
      if (Clock::now() > limit) return false;
    }
    return true;
  }
  [[nodiscard]] static bool is_done(const Relay& any) {
    return any.bus().stats().publishers.empty();
  }
  /// The folder of its only stream.
  [[nodiscard]] std::string stream_folder() const {
    for (const auto& entry : std::filesystem::directory_iterator{folder}) {
      if (entry.is_directory()) return entry.path();
    }
    return {};
  }

  std::string folder = scratch.path("store");
};

TEST_F(StoringRelay, DeliversAfterItsRestartWhatAProducerLeftWithIt) {
  const Headers headers{.key = "ada", .user = {{"region", "eu"}}};
  const std::string large(std::size_t{3} << 20, 'x');
  std::uint64_t id = 0;
  {
    Bus producer = join("producer");
    const auto notes = producer.publisher<std::string>("notes/eu.a@b");
    id = notes.stats().id;
    for (const int i : numbers(0, 500)) {
      notes.send(i == 250 ? large : std::to_string(i), headers).or_throw();
    }
    ASSERT_TRUE(succeeded(notes.finish(patience)));
  }
  restart();

  Bus consumer = join("consumer");
  const auto notes = consumer.subscribe<std::string>("notes/eu.*", {.group = "readers"});
  for (const int i : numbers(0, 500)) {
    const auto note = notes.receive(patience).value();
    ASSERT_EQ(*note, i == 250 ? large : std::to_string(i));
    ASSERT_EQ(note.info().id(), (MessageId{id, static_cast<std::uint64_t>(i) + 1}));
    ASSERT_EQ(note.info().key(), "ada");
    ASSERT_EQ(note.info().header("region"), "eu");
    ASSERT_FALSE(note.info().redelivered());
  }
  EXPECT_EQ(notes.receive(patience).code(), Errc::closed);
  EXPECT_TRUE(succeeded(notes.outcome()));
}

TEST_F(StoringRelay, JoinsOneProducersRunsInOrder) {
  publish({1, 2});
  publish({3});
  EXPECT_EQ(consume("workers"), (std::vector{1, 2, 3}));
  publish({4});
  EXPECT_EQ(consume("workers"), std::vector{4});
}

TEST_F(StoringRelay, KeepsAStopWhileOtherPublishersComeAndGo) {
  publish({1});
  {
    Bus other = join("other");
    const auto jobs = other.publisher<int>("jobs");
    jobs.send(2).or_throw();
    jobs.flush(patience).or_throw();
    publish({3});
    restart();
    jobs.send(4).or_throw();
    jobs.close(patience).or_throw();
  }
  EXPECT_EQ(consume("workers"), (std::vector{1, 2, 3, 4}));
}

TEST_F(StoringRelay, KeepsTheStopOfAGroupThatLostItsMemberThroughRestarts) {
  publish({1}, {.required_groups = {"audit", "workers"}}, false);
  {
    Relay far{{.bus = quiet("far")}};
    far.connect(address);
    Bus member{quiet("member")};
    member.connect(far.listen("ipc://" + scratch.path("far")));
    const auto jobs = member.subscribe<int>("jobs", {.group = "workers"});
    EXPECT_EQ(*jobs.receive(patience).value(), 1);
    ASSERT_TRUE(comes_true(member, [&] { return wait_of("workers").empty(); }));
    far.close(patience).or_throw();
  }
  publish({});
  restart();
  EXPECT_EQ(consume("audit"), std::vector{1});
  ASSERT_TRUE(says(wait_of("workers"), "has yet to confirm Stop"));
  restart();
  EXPECT_EQ(consume("workers"), std::vector<int>{});
  EXPECT_TRUE(comes_true(join("watcher"), [&] { return is_done(relay); }));
}

TEST_F(StoringRelay, KeepsTheStopOfAGroupWhoseMemberWentWhileItWasDead) {
  publish({1}, {.required_groups = {"audit", "leavers", "workers"}}, false);
  for (const char* group : {"leavers", "workers"}) {
    Bus member = join("member");
    EXPECT_EQ(*member.subscribe<int>("jobs", {.group = group}).receive(patience).value(), 1);
  }
  relay.close(patience).or_throw();
  relay = Relay{};
  {
    testing::Program doomed{{TOWPATH_COMMAND, "relay", "--store", folder, "--listen", address}};
    doomed.await_err("listening on");
    Bus member = join("member");
    const auto holds_stop_back = member.publisher<int>("jobs");
    const auto jobs = member.subscribe<int>("jobs", {.group = "workers"});
    catch_up(member);
    publish({});
    doomed.signal(SIGKILL);
    doomed.wait();
    static_cast<void>(member.close(0s));
  }
  restart();
  EXPECT_EQ(consume("audit"), std::vector{1});
  ASSERT_TRUE(says(wait_of("workers"), "has yet to confirm Stop"));
  EXPECT_EQ(consume("workers"), std::vector<int>{});
  // The group that left of its own accord is owed nothing.
  EXPECT_TRUE(comes_true(join("watcher"), [&] { return is_done(relay); }));
}

TEST_F(StoringRelay, KeepsTheStopOfAGroupThatRejoinedJustBeforeItAndTheMemberDied) {
  publish({1}, {.required_groups = {"audit", "workers"}}, false);
  {
    Bus member = join("member");
    EXPECT_EQ(*member.subscribe<int>("jobs", {.group = "workers"}).receive(patience).value(), 1);
  }
  relay.close(patience).or_throw();
  relay = Relay{};
  const StoreFolder stream{stream_folder()};
  const std::string next_roster = stream_folder() + ".roster.new";
  {
    testing::Program doomed{{TOWPATH_COMMAND, "relay", "--store", folder, "--listen", address}};
    doomed.await_err("listening on");
    Bus member = join("member");
    const auto holds_stop_back = member.publisher<int>("jobs");
    holds_stop_back.wait_for_subscribers(1, patience).or_throw();
    catch_up(member);
    publish({2});
    // No further roster is written, as if the relay died before it got that far.
    std::filesystem::create_directory(next_roster);
    Bus rejoined = join("rejoined");
    const auto jobs = rejoined.subscribe<int>("jobs", {.group = "workers"});
    EXPECT_EQ(*jobs.receive(patience).value(), 2);
    ASSERT_TRUE(comes_true(rejoined, [&] {
      const Result<StoreInfo> info = stream.info();
      return info && std::ranges::any_of(info->destinations, [](const auto& group) {
               return group.name == "workers" && group.backlog == 0;
             });
    }));
    doomed.signal(SIGKILL);
    doomed.wait();
    static_cast<void>(member.close(0s));
    static_cast<void>(rejoined.close(0s));
  }
  std::filesystem::remove(next_roster);
  restart();
  EXPECT_EQ(consume("audit"), (std::vector{1, 2}));
  ASSERT_TRUE(says(wait_of("workers"), "has yet to confirm Stop"));
  EXPECT_EQ(consume("workers"), std::vector<int>{});
}

TEST_F(StoringRelay, TellsOfEachPublisherThatHasFinishedAfterARestartAndThroughOtherRelays) {
  publish({1});
  publish({2});
  restart();
  Relay far{{.bus = quiet("far")}};
  far.connect(address);
  Bus consumer{quiet("consumer")};
  consumer.connect(far.listen("ipc://" + scratch.path("far")));
  const auto jobs = consumer.subscribe<int>("jobs", {.group = "workers", .producers = 2});
  for (const int value : {1, 2}) EXPECT_EQ(*jobs.receive(patience).value(), value);
  EXPECT_EQ(jobs.receive(patience).code(), Errc::closed);
  EXPECT_TRUE(succeeded(jobs.outcome()));
}

TEST_F(StoringRelay, TellsOfHundredsOfPublishersAfterARestart) {
  constexpr std::size_t count = 600;
  {
    Bus producer = join("producer");
    std::vector<Publisher<int>> publishers;
    std::vector<Future<void>> finished;
    publishers.reserve(count);
    finished.reserve(count);
    while (publishers.size() < count - 2) {
      finished.push_back(publishers.emplace_back(producer.publisher<int>("jobs")).finish_async());
    }
    for (const Future<void>& each : finished) ASSERT_TRUE(succeeded(each.result(patience)));
  }
  publish({1});
  publish({2});
  restart();
  Bus consumer = join("consumer");
  const auto jobs = consumer.subscribe<int>("jobs", {.group = "workers", .producers = count});
  for (const int value : {1, 2}) EXPECT_EQ(*jobs.receive(patience).value(), value);
  EXPECT_EQ(jobs.receive(patience).code(), Errc::closed);
  EXPECT_TRUE(succeeded(jobs.outcome()));
}

TEST_F(StoringRelay, CountsAPublisherOnceThoughTwoOfThemPassOnItsStop) {
  Relay second{{.bus = quiet("second"), .store = scratch.path("second-store")}};
  const std::string second_address = second.listen("ipc://" + scratch.path("second"));
  Bus bus = join("both");
  bus.connect(second_address);
  const auto jobs = bus.subscribe<int>("jobs", {.group = "workers", .producers = 2});
  for (const Errc expected : {Errc::timed_out, Errc::closed}) {
    {
      Bus producer = join("producer");
      producer.connect(second_address);
      const auto publisher = producer.publisher<int>("jobs");
      publisher.wait_for_subscribers(2, patience).or_throw();
      publisher.finish(patience).or_throw();
    }
    ASSERT_TRUE(comes_true(bus, [&] { return is_done(relay) && is_done(second); }));
    ASSERT_EQ(jobs.receive(0s).code(), expected);
  }
}

TEST_F(StoringRelay, TellsOfAPublisherThatWasLostBeforeItsStop) {
  {
    Bus lost = join("lost");
    const auto jobs = lost.publisher<int>("jobs");
    jobs.send(1).or_throw();
    jobs.flush(patience).or_throw();
    lost.disconnect(address, patience).or_throw();
  }
  publish({2});
  restart();
  EXPECT_EQ(outcome_for("workers").code(), Errc::peer_lost);
  ASSERT_TRUE(comes_true(join("watcher"), [&] { return is_done(relay); }));
  publish({3}, {}, false);
  restart();
  publish({4});
  EXPECT_TRUE(succeeded(outcome_for("workers")));
}

TEST_F(StoringRelay, TellsOfAPublisherThatWentWhileItWasAway) {
  {
    Bus lost = join("lost");
    const auto jobs = lost.publisher<int>("jobs");
    jobs.send(1).or_throw();
    jobs.flush(patience).or_throw();
    publish({2});
    relay.close(patience).or_throw();
    jobs.send(3).or_throw();
    EXPECT_EQ(lost.close(0s).code(), Errc::undelivered);
  }
  restart();
  EXPECT_EQ(outcome_for("workers").code(), Errc::peer_lost);
}

TEST_F(StoringRelay, TakesBackTheLossOfAPublisherThatReturnsAndFinishes) {
  Bus consumer = join("consumer");
  const auto jobs = consumer.subscribe<int>("jobs", {.group = "workers", .producers = 2});
  Bus lost = join("lost");
  const auto publisher = lost.publisher<int>("jobs");
  publisher.send(1).or_throw();
  publisher.flush(patience).or_throw();
  lost.disconnect(address, patience).or_throw();
  publish({});
  EXPECT_EQ(*jobs.receive(patience).value(), 1);
  ASSERT_TRUE(comes_true(consumer, [&] { return is_done(relay); }));

  lost.connect(address);
  publisher.finish(patience).or_throw();
  EXPECT_EQ(jobs.receive(patience).code(), Errc::closed);
  EXPECT_TRUE(succeeded(jobs.outcome()));
}

TEST_F(StoringRelay, TellsOfNoLossOfAPublisherThatHasFinishedAtTheOneBesideIt) {
  Relay second{{.bus = quiet("second"), .store = scratch.path("second-store")}};
  const std::string second_address = second.listen("ipc://" + scratch.path("second"));
  Bus consumer = join("consumer");
  consumer.connect(second_address);
  const auto jobs = consumer.subscribe<int>("jobs", {.group = "workers", .producers = 2});
  {
    Bus producer = join("producer");
    const auto publisher = producer.publisher<int>("jobs");
    publisher.send(1).or_throw();
    publisher.flush(patience).or_throw();
    producer.connect(second_address);
    publisher.wait_for_subscribers(2, patience).or_throw();
    producer.disconnect(address, patience).or_throw();
    publisher.finish(patience).or_throw();
  }
  EXPECT_EQ(*jobs.receive(patience).value(), 1);
  ASSERT_TRUE(comes_true(consumer, [&] { return is_done(second); }));
  publish({});
  EXPECT_EQ(jobs.receive(patience).code(), Errc::closed);
  EXPECT_TRUE(succeeded(jobs.outcome()));
}

TEST_F(StoringRelay, TellsOfTheLossOfAPublisherThatHadFinishedBesideItInAnEarlierLife) {
  Relay second{{.bus = quiet("second"), .store = scratch.path("second-store")}};
  const std::string second_address = second.listen("ipc://" + scratch.path("second"));
  Bus consumer = join("consumer");
  consumer.connect(second_address);
  const auto jobs = consumer.subscribe<int>("jobs", {.group = "workers", .producers = 2});
  const PublisherOptions own_store{.store = scratch.path("own-store")};
  {
    Bus producer{quiet("producer")};
    producer.connect(second_address);
    const auto publisher = producer.publisher<int>("jobs", own_store);
    publisher.send(1).or_throw();
    publisher.finish(patience).or_throw();
  }
  EXPECT_EQ(*jobs.receive(patience).value(), 1);
  ASSERT_TRUE(comes_true(consumer, [&] { return is_done(second); }));
  {
    Bus producer = join("producer");
    const auto publisher = producer.publisher<int>("jobs", own_store);
    publisher.send(2).or_throw();
    publisher.flush(patience).or_throw();
    producer.disconnect(address, patience).or_throw();
  }
  publish({});
  EXPECT_EQ(*jobs.receive(patience).value(), 2);
  EXPECT_EQ(jobs.receive(patience).code(), Errc::closed);
  EXPECT_EQ(jobs.outcome().code(), Errc::peer_lost);
}

TEST_F(StoringRelay, LetsOnePublisherFinishWhileAnotherWaitsForRoom) {
  restart(1 << 20);
  Bus producer = join("producer");
  const auto first = producer.publisher<std::string>("bulk");
  first.send("only").or_throw();
  first.flush(patience).or_throw();
  const auto second = producer.publisher<std::string>("bulk");
  for (int i = 0; i < 2000; ++i) second.send(std::string(1024, 'x')).or_throw();
  while (second.stats().total.handled < 100) catch_up(producer);
  EXPECT_TRUE(succeeded(first.finish(patience)));
  EXPECT_EQ(second.close(0s).code(), Errc::undelivered);
}

TEST_F(StoringRelay, EndsATopicsOldFormThatOverlappedItsNewOne) {
  Bus producer = join("producer");
  const auto old_form = producer.publisher<int>("jobs", {.min_destinations = 0});
  const auto new_form = producer.publisher<int>("jobs");
  new_form.send(1).or_throw();
  new_form.flush(patience).or_throw();
  old_form.close(patience).or_throw();
  new_form.finish(patience).or_throw();
  EXPECT_EQ(consume("workers"), std::vector{1});
}

TEST_F(StoringRelay, WaitsForAPublishersRequiredGroupsInItsPlace) {
  publish({1, 2}, {.required_groups = {"audit", "billing"}});
  EXPECT_EQ(consume("billing"), (std::vector{1, 2}));
  restart();
  EXPECT_EQ(consume("audit"), (std::vector{1, 2}));
}

TEST_F(StoringRelay, KeepsLastValuesAndMarksOfRepeats) {
  {
    Bus producer = join("producer");
    const auto prices =
        producer.publisher<int>("prices", {.min_destinations = 0, .keep_last = true});
    prices.send(1, {.key = "tea"}).or_throw();
    prices.send(2, {.key = "tea", .redelivered = true}).or_throw();
    prices.flush(patience).or_throw();
  }
  restart();
  Bus consumer = join("consumer");
  const auto prices = consumer.subscribe<int>("prices");
  const auto price = prices.receive(patience).value();
  EXPECT_EQ(*price, 2);
  EXPECT_TRUE(price.info().redelivered());
}

TEST_F(StoringRelay, HoldsBackOnlyTheTopicThatHasFilledItsStore) {
  restart(1 << 20);
  Bus producer = join("producer");
  const auto bulk = producer.publisher<std::string>("bulk");
  const std::string kilobyte(1024, 'x');
  for (int i = 0; i < 3000; ++i) bulk.send(kilobyte).or_throw();
  auto finished = bulk.finish_async(patience);
  publish({1});
  EXPECT_EQ(consume("workers"), std::vector{1});
  EXPECT_FALSE(finished.ready());

  Bus consumer = join("consumer");
  const auto taken = consumer.subscribe<std::string>("bulk", {.group = "workers"});
  std::uint64_t count = 0;
  while (const auto one = taken.receive(patience)) ASSERT_EQ(one->info().id().sequence, ++count);
  EXPECT_EQ(count, 3000U);
  EXPECT_TRUE(succeeded(finished.result()));
}

TEST_F(StoringRelay, StoresAMessageOnceInATreeOfThem) {
  const std::string far_address = "ipc://" + scratch.path("far");
  Relay far{{.bus = quiet("far"), .store = scratch.path("far-store")}};
  far.listen(far_address);
  far.connect(address);
  Bus consumer{quiet("consumer")};
  consumer.connect(far_address);
  const auto jobs = consumer.subscribe<int>("jobs", {.group = "workers"});

  publish({1, 2, 3});
  for (const int value : {1, 2, 3}) EXPECT_EQ(*jobs.receive(patience).value(), value);
  EXPECT_EQ(jobs.receive(patience).code(), Errc::closed);
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path("far-store")));
}

TEST_F(StoringRelay, NamesADamagedRosterAndGoesOnWithoutIt) {
  publish({1});
  relay.close(patience).or_throw();
  std::filesystem::path roster;
  for (const auto& entry : std::filesystem::directory_iterator{folder}) {
    if (entry.path().extension() == ".roster") roster = entry.path();
  }
  std::filesystem::resize_file(roster, 30);
  try {
    restart();
    ADD_FAILURE() << "it started";
  } catch (const Exception& exception) {
    EXPECT_TRUE(says(exception.what(), roster.string() + " is damaged; remove it"));
  }
  std::filesystem::remove(roster);
  restart();
  publish({2});
  EXPECT_EQ(consume("workers"), (std::vector{1, 2}));
}

TEST_F(StoringRelay, RefusesAFolderThatIsInUseOrHoldsSomethingElse) {
  const auto complaint = [](const std::string& path) -> std::string {
    try {
      const Relay second{{.store = path}};
    } catch (const Exception& exception) {
      return exception.what();
    }
    return "none";
  };
  EXPECT_TRUE(says(complaint(folder), "in use"));
  std::filesystem::create_directory(scratch.path("home"));
  std::ofstream{scratch.path("home/notes.txt")} << "mine";
  EXPECT_TRUE(says(complaint(scratch.path("home")), "notes.txt"));
}

}  // namespace
}  // namespace towpath::test
