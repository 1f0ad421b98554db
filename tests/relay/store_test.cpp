#include <filesystem>
#include <fstream>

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
