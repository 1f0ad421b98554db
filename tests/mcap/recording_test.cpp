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

TEST_F(Recording, KeepsAPassedOnIdButNoExpiry) {
  const MessageId id{UINT64_MAX, (std::uint64_t{1} << 40) + 5};
  const std::vector<std::pair<Headers, Headers>> sent_and_replayed{
      {{.id = id}, {.id = id}},
      {{.key = "k", .user = {{"a", "b"}}, .id = id.derived(1), .expire_after = 1h},
       {.key = "k", .user = {{"a", "b"}}, .id = id.derived(1)}},
      {{.expire_after = 1h}, {}},
      {{.key = "k"}, {.key = "k"}}};
  {
    Recorder recorder{bus, "t", file};
    std::future<Status> outcome = start(recorder);
    const auto publisher = bus.publisher<std::string>("t");
    for (const auto& each : sent_and_replayed) ASSERT_TRUE(publisher.send("x", each.first));
    ASSERT_TRUE(publisher.finish() && outcome.get());
  }
  std::ifstream input{file, std::ios::binary};
  mcap::Reader reader{input, 1 << 20};
  for (const std::uint32_t sequence : {5U, 5U, 3U, 4U}) {
    EXPECT_EQ(reader.next().value_or(mcap::Message{}).sequence, sequence);
  }

  const auto subscription = bus.subscribe<std::string>("t");
  Replayer replayer{bus, file};
  std::future<Status> outcome = start(replayer);
  for (const auto& [sent, expected] : sent_and_replayed) {
    const Delivery<std::string> delivery = subscription.receive().value();
    EXPECT_EQ(delivery.info().headers(), expected);
    EXPECT_EQ(delivery.info().id() == sent.id, sent.id.has_value());
  }
  EXPECT_TRUE(outcome.get());
}

TEST_F(Recording, AMessageDoesNotExpireWhileItsChunkFills) {
  Recorder recorder{bus, "t", file, {.flush_interval = 1h}};
  const std::stop_source stop;
  std::future<Status> outcome = start(recorder, stop.get_token());
  const auto publisher = bus.publisher<std::string>("t", {.expire_after = 15s});
  // No flush, which would have the recorder write at once.
  EXPECT_TRUE(publisher.send("fresh"));
  while (recorder.messages() == 0 && publisher.stats().expired == 0) std::this_thread::yield();
  stop.request_stop();
  EXPECT_TRUE(outcome.get());
  EXPECT_EQ(recorder.messages(), 1U);
}

TEST_F(Recording, MessagesOfOneKeyShareAChunkAndKeepTheirOrder) {
  Texts sent;
  {
    Recorder recorder{bus, "t", file, {.group = "g", .flush_interval = 1h}};
    std::future<Status> outcome = start(recorder);
    const auto publisher = bus.publisher<std::string>("t");
    for (int i = 0; i < 1000; ++i) {
      ASSERT_TRUE(publisher.send(sent.emplace_back(std::to_string(i)), Headers{.key = "hot"}));
    }
    ASSERT_TRUE(publisher.finish() && outcome.get());
  }
  std::ifstream input{file, std::ios::binary};
  mcap::Reader reader{input, 1 << 20};
  int chunks = 0;
  while (reader.next_segment()) ++chunks;
  EXPECT_LT(chunks, 100);
  EXPECT_EQ(replayed({.rate = flat_out, .finish = true}), sent);
}

struct Transfer {
  std::string payer;
  std::int64_t cents = 0;
};

TEST_F(Recording, KeepsAStructsDescription) {
  {
    Recorder recorder{bus, "t", file};
    std::future<Status> outcome = start(recorder);
    const auto publisher = bus.publisher<Transfer>("t");
    ASSERT_TRUE(publisher.send(Transfer{"Ada", 5}) && publisher.finish() && outcome.get());
  }
  const auto subscription = bus.subscribe<Transfer>("t");
  Replayer replayer{bus, file};
  std::future<Status> outcome = start(replayer);
  {
    const Delivery<Transfer> delivery = subscription.receive().value();
    EXPECT_EQ(delivery->payer, "Ada");
    EXPECT_NE(delivery.info().type().description.find("cents"), std::string::npos);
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
    const std::stop_source ended;
    std::future<Status> outcome = std::async(std::launch::async, [&] {
      Status recorded = recorder.run();
      ended.request_stop();
      return recorded;
    });
    const auto publisher = bus.publisher<std::string>("t");
    std::mt19937 random{1};
    for (bool fits = true; fits;) {
      std::string noise(7000, '\0');
      for (char& c : noise) c = static_cast<char>(random());
      fits = publisher.send(noise) && publisher.flush(ended.get_token());
      sent.push_back(noise);
    }
    EXPECT_EQ(outcome.get().code(), Errc::io_error);
    EXPECT_TRUE(*bus.subscribe<std::string>("t").receive().value() == sent.back());
    EXPECT_TRUE(publisher.flush());
    sent.pop_back();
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

TEST_F(Recording, AFileOfTheFirstReleaseKeepsItsHeaders) {
  const auto subscription = bus.subscribe<std::string>("notes");
  Replayer replayer{bus, MCAP_TEST_FOLDER "/release-0.1.mcap", {.rate = flat_out}};
  std::future<Status> outcome = start(replayer);
  const std::vector<std::pair<std::string, Headers>> expected{
      {"first", {"key", "00-trace", {{"name", "value"}, {"name", ""}}}},
      {"second", {}},
      {"third", {"other"}}};
  for (const auto& [text, headers] : expected) {
    const Delivery<std::string> delivery = subscription.receive().value();
    EXPECT_EQ(*delivery, text);
    EXPECT_EQ(delivery.info().headers(), headers);
  }
  EXPECT_TRUE(outcome.get());
  EXPECT_EQ(replayer.messages(), 3U);
}

/// All that a file says of each message but its time of recording, by topic.
std::map<std::string, Texts> listing_of(const std::string& file) {
  std::ifstream input{file, std::ios::binary};
  mcap::Reader reader{input, 1 << 20};
  std::map<std::string, Texts> listing;
  while (const auto message = reader.next()) {
    const mcap::Channel& channel = reader.channel(*message);
    const mcap::Schema* schema = reader.schema(channel);
    listing[channel.topic].push_back(::testing::PrintToString(std::tuple{
        channel.encoding, channel.metadata,
        schema == nullptr ? Texts{} : Texts{schema->name, schema->encoding, schema->data},
        message->sequence, message->publish_time, message->data, message->headers.key,
        message->headers.user}));
  }
  return listing;
}

TEST_F(Recording, AnotherWritersChannelsSurviveReplayAndRecording) {
  const Bytes flat = testing::compile_schema("namespace n; table T {} table U {} root_type T;");
  mcap::Writer writer{file, true};
  const auto imu = writer.add(mcap::Schema{"sensor_msgs/msg/Imu", "ros2msg", "float64 x\n# 100%"});
  const std::vector<mcap::Channel> channels{
      {"/imu", "cdr", imu, {{"callerid", "/left"}, {"qos", "a: 1\nb: 2"}}},
      {"/imu", "cdr", imu, {{"callerid", "/right"}}},
      {"/imu", "cdr", imu},
      {"pose", "protobuf", writer.add(mcap::Schema{"a.Pose", "protobuf", {"\0\xff %41", 6}})},
      {"log", "json", writer.add(mcap::Schema{"Log", "jsonschema", "{}"}), {{"", ""}}},
      {"bare", "json"},
      {"flat", "flatbuffer",
       writer.add(mcap::Schema{"n.U", "flatbuffer", std::string{as_text(flat)}})}};
  for (const mcap::Channel& channel : channels) writer.add(channel);
  for (std::uint32_t i = 0; i < 30; ++i) {
    writer.add(mcap::Message{static_cast<std::uint16_t>(i % channels.size() + 1),
                             1000 - i,
                             500 + i,
                             std::to_string(i),
                             {.key = i % 2 == 0 ? "key" : ""},
                             UINT64_MAX - i});
  }
  writer.commit();
  writer.close();

  Recorder recorder{bus, ">", scratch.path("again.mcap"), {.producers = 5}};
  std::future<Status> outcome = start(recorder);
  EXPECT_TRUE(Replayer(bus, file, {.finish = true}).run());
  EXPECT_TRUE(outcome.get());
  EXPECT_EQ(recorder.messages(), 30U);
  EXPECT_EQ(listing_of(scratch.path("again.mcap")), listing_of(file));
}

TEST_F(Recording, AFileWrittenTopicByTopicIsMergedByTime) {
  mcap::Writer writer{file, true};
  for (const std::uint64_t topic : {0U, 1U}) {
    const std::uint16_t channel = writer.add(mcap::Channel{std::to_string(topic), "text"});
    for (std::uint64_t time = topic; time < 6; time += 2) {
      // The first has no time, and the rest have dates.
      const std::uint64_t stamp = time == 0 ? 0 : 1'700'000'000'000'000'000 + time;
      writer.add(mcap::Message{channel, 0, stamp, std::to_string(time)});
      writer.commit();
    }
  }
  writer.close();
  EXPECT_EQ(replayed({.lockstep = true, .finish = true}, 2), (Texts{"0", "1", "2", "3", "4", "5"}));
}

TEST_F(Recording, ATopicThatTheBusDoesNotAllowIsRenamedWithANotice) {
  write_file({"a", "Front Camera"}, 4, 0s);
  for (const char* name : {"Front Camera", "Front_Camera"}) {
    const auto subscription = bus.subscribe<std::string>("Front_Camera");
    Texts notices;
    Replayer replayer{
        bus, file, {.topics = {name}, .finish = true, .on_notice = [&](const std::string& text) {
                      notices.push_back(text);
                    }}};
    std::future<Status> outcome = start(replayer);
    Texts texts;
    for (const auto& message : subscription) texts.push_back(*message);
    EXPECT_TRUE(outcome.get());
    EXPECT_EQ(texts, (Texts{"1", "3"}));
    EXPECT_EQ(notices, Texts{R"(the topic "Front Camera" is replayed as Front_Camera)"});
  }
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
