#include <gtest/gtest.h>

#include <fstream>
#include <future>
#include <limits>
#include <random>
#include <towpath/bus/bus.hpp>
#include <towpath/interop/recording.hpp>

#include "mcap/reader.hpp"
#include "mcap/writer.hpp"
#include "reference.hpp"
#include "schema/compile.hpp"

namespace towpath {
namespace {

using namespace std::chrono_literals;
using Texts = std::vector<std::string>;

constexpr double flat_out = std::numeric_limits<double>::infinity();

class Recording : public ::testing::Test {
 protected:
  template <typename Runner>
  static std::future<Status> start(Runner& runner, const std::stop_token& stop = {}) {
    return std::async(std::launch::async, [&runner, stop] { return runner.run(stop); });
  }

  /// One message on each of `topics` in turn, `gap` apart, that says its number.
  void write_file(const Texts& topics, std::uint32_t count, std::chrono::nanoseconds gap) const {
    mcap::Writer writer{file, true};
    for (const std::string& topic : topics) writer.add(mcap::Channel{topic, "text"});
    for (std::uint32_t i = 0; i < count; ++i) {
      writer.add(mcap::Message{static_cast<std::uint16_t>(i % topics.size() + 1), i,
                               static_cast<std::uint64_t>((1h + gap * i).count()),
                               std::to_string(i)});
      writer.commit();
    }
    writer.close();
  }

  Texts replayed(const ReplayerOptions& options, std::size_t producers = 1) {
    const auto subscription = bus.subscribe<std::string>(">", {.producers = producers});
    Replayer replayer{bus, file, options};
    std::future<Status> outcome = start(replayer);
    Texts texts;
    for (const auto& message : subscription) texts.push_back(*message);
    EXPECT_TRUE(outcome.get());
    EXPECT_EQ(replayer.messages(), texts.size());
    return texts;
  }

  testing::Scratch scratch;
  std::string file = scratch.path("a.mcap");
  Bus bus{{.on_event = [](const Event&) {}}};
};

TEST_F(Recording, KeepsTypesPayloadsAndHeaders) {
  const Headers headers{"key", "00-trace", {{"name", "value"}, {"name", ""}}};
  {
    Recorder recorder{bus, "n.*", file};
    std::future<Status> outcome = start(recorder);
    const auto publisher = bus.publisher<std::int32_t>("n.a");
    ASSERT_TRUE(publisher.send(7, headers) && publisher.send(8) && publisher.finish());
    ASSERT_TRUE(outcome.get());
    EXPECT_EQ(recorder.messages(), 2U);
    EXPECT_EQ(recorder.run().code(), Errc::closed);
  }
  const auto subscription = bus.subscribe<std::int32_t>("n.a");
  Replayer replayer{bus, file};
  std::future<Status> outcome = start(replayer);
  for (const auto& [number, expected] : {std::pair{7, headers}, {8, Headers{}}}) {
    const Delivery<std::int32_t> delivery = subscription.receive().value();
    EXPECT_EQ(*delivery, number);
    EXPECT_EQ(delivery.info().headers(), expected);
  }
  EXPECT_TRUE(outcome.get());
}

TEST_F(Recording, AFlushReturnsOnlyOnceTheMessagesAreInTheFile) {
  Recorder recorder{bus, "t", file, {.flush_interval = 1h}};
  const std::stop_source stop;
  std::future<Status> outcome = start(recorder, stop.get_token());
  const auto publisher = bus.publisher<std::string>("t");
  EXPECT_TRUE(publisher.send("kept") && publisher.flush());
  std::ifstream input{file, std::ios::binary};
  EXPECT_EQ(mcap::Reader(input, 1 << 20).next().value_or(mcap::Message{}).sequence, 1U);
  stop.request_stop();
  EXPECT_TRUE(outcome.get());
}

TEST_F(Recording, AMessageHasTheTimeOfItsArrivalNotOfItsChunk) {
  Recorder recorder{bus, "t", file};
  const auto publisher = bus.publisher<std::string>("t");
  const auto witness = bus.tap<std::string>("t");
  const auto never = bus.subscribe<std::string>("silent");
  ASSERT_TRUE(publisher.send("first") && witness.receive());
  ASSERT_EQ(never.receive(20ms).code(), Errc::timed_out);
  ASSERT_TRUE(publisher.send("second"));
  std::future<Status> outcome = start(recorder);
  ASSERT_TRUE(publisher.finish() && outcome.get());
  std::ifstream input{file, std::ios::binary};
  mcap::Reader reader{input, 1 << 20};
  const std::uint64_t first = reader.next().value().time;
  EXPECT_GE(reader.next().value().time - first, 19'000'000U);
}

TEST_F(Recording, AFullDiskLeavesAWholeFileAndTheRestWithThePublisher) {
  Texts sent;
  {
    const testing::FileSizeLimit limit{100'000};
    Recorder recorder{bus, "t", file};
    std::future<Status> outcome = start(recorder);
    const auto publisher = bus.publisher<std::string>("t");
    std::mt19937 random{1};
    for (bool fits = true; fits;) {
      std::string noise(7000, '\0');
      for (char& c : noise) c = static_cast<char>(random());
      fits = publisher.send(noise) && publisher.flush();
      if (fits) sent.push_back(noise);
    }
    EXPECT_EQ(outcome.get().code(), Errc::io_error);
    EXPECT_EQ(publisher.stats().total.reported, 1U);
  }
  EXPECT_GT(sent.size(), 10U);
  EXPECT_TRUE(scratch.read("a.mcap").ends_with(mcap::magic));
  EXPECT_TRUE(replayed({.rate = flat_out, .finish = true}) == sent);
}

TEST_F(Recording, AMistakeInSetUpCostsNoFile) {
  scratch.write("a.mcap", "precious");
  EXPECT_THROW((Recorder{bus, "t", file}), Exception);
  EXPECT_THROW((Recorder{bus, "a..b", file, {.overwrite = true}}), Exception);
  EXPECT_THROW((Replayer{bus, file}), Exception);
  EXPECT_EQ(scratch.read("a.mcap"), "precious");
}

TEST_F(Recording, ReplayIsNeverAheadOfThePace) {
  write_file({"t"}, 3, 100s);
  const Time start = Clock::now();
  EXPECT_EQ(replayed({.rate = 2000, .finish = true}), (Texts{"0", "1", "2"}));
  EXPECT_GE(Clock::now() - start, 100ms);
}

TEST_F(Recording, AStopEndsTheWaitForTheNextMessage) {
  write_file({"t"}, 2, 10h);
  const auto subscription = bus.subscribe<std::string>("t");
  Replayer replayer{bus, file};
  const std::stop_source stop;
  std::future<Status> outcome = start(replayer, stop.get_token());
  EXPECT_TRUE(subscription.receive());
  stop.request_stop();
  EXPECT_EQ(outcome.get().code(), Errc::cancelled);
}

TEST_F(Recording, ATimeLimitEndsTheWaitForTheNextMessage) {
  write_file({"t"}, 2, 10h);
  Replayer replayer{bus, file, {.subscribers = 0}};
  EXPECT_EQ(replayer.run(5ms).code(), Errc::timed_out);
  EXPECT_LE(replayer.messages(), 1U);
}

TEST_F(Recording, ATimeLimitEndsARecordingWithAWholeFile) {
  Recorder recorder{bus, "t", file, {.flush_interval = 10h}};
  EXPECT_TRUE(recorder.run(5ms));
  EXPECT_TRUE(scratch.read("a.mcap").ends_with(mcap::magic));
}

TEST_F(Recording, LockstepKeepsTheOrderBetweenTopics) {
  write_file({"a", "b"}, 6, 0s);
  EXPECT_EQ(replayed({.lockstep = true, .finish = true}, 2), (Texts{"0", "1", "2", "3", "4", "5"}));
}

TEST_F(Recording, TopicsCanBeChosen) {
  write_file({"a", "b"}, 4, 0s);
  EXPECT_EQ(replayed({.topics = {"b"}, .finish = true}), (Texts{"1", "3"}));
  EXPECT_EQ(Replayer(bus, file, {.topics = {"c"}}).run().code(), Errc::not_found);
}

using RecordingReference = testing::WithReference;

TEST_F(RecordingReference, FindsEveryMessageAndTheSchema) {
  const SharedBytes schema{testing::compile_schema("namespace n; table T {} root_type T;")};
  Bus bus;
  Recorder recorder{bus, ">", scratch.path("a.mcap")};
  std::future<Status> outcome = std::async(std::launch::async, [&] { return recorder.run(); });
  const auto publisher =
      bus.publisher<SharedBytes>("t", codecs::raw({"n.T", "flatbuffer", schema}));
  for (int i = 0; i < 2000; ++i) EXPECT_TRUE(publisher.send(as_bytes(std::to_string(i))));
  ASSERT_TRUE(publisher.finish() && outcome.get());
  const std::string listing = reference({"read", scratch.path("a.mcap")});
  EXPECT_TRUE(listing.starts_with("2000 messages in ")) << listing.substr(0, 100);
  EXPECT_NE(listing.find("channel t flatbuffer n.T flatbuffer " + std::to_string(schema.size())),
            std::string::npos);
}

}  // namespace
}  // namespace towpath
