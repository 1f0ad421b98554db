#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <set>
#include <sstream>

#include "mcap/channel_type.hpp"
#include "mcap/merger.hpp"
#include "mcap/topic_names.hpp"
#include "mcap/writer.hpp"
#include "reference.hpp"

namespace towpath::mcap {
namespace {

using McapReference = testing::WithReference;

struct Contents {
  std::vector<std::string> messages;
  bool was_cut_short = false;
  Errc failure = Errc::ok;
};

Contents contents_of(const std::string& bytes, std::size_t limit = 1 << 20) {
  Contents contents;
  std::istringstream input{bytes};
  try {
    Reader reader{input, limit};
    while (const auto message = reader.next()) {
      contents.messages.push_back(reader.channel(*message).topic + " " +
                                  std::to_string(message->time) + " " + std::string{message->data} +
                                  message->headers.key);
    }
    contents.was_cut_short = reader.was_cut_short();
  } catch (const Exception& failure) {
    contents.failure = failure.code();
  }
  return contents;
}

/// Two messages in each of two chunks.
std::string sample_file(const testing::Scratch& scratch) {
  Writer writer{scratch.path("sample.mcap"), false};
  const auto a =
      writer.add(Channel{"a", "flatbuffer", writer.add(Schema{"n.T", "flatbuffer", "12345"})});
  writer.add(Message{a, 1, 10, "A"});
  writer.add(Message{a, 2, 20, "", {.key = "key"}});
  writer.commit();
  writer.add(Message{writer.add(Channel{"b", "text"}), 1, 40, "B"});
  writer.add(Message{a, 3, 30, "C"});
  writer.commit();
  writer.close();
  return scratch.read("sample.mcap");
}

const std::vector<std::string>& sample_messages() {
  static const std::vector<std::string> messages{"a 10 A", "a 20 key", "b 40 B", "a 30 C"};
  return messages;
}

TEST_F(McapReference, ReadsWhatWeWrite) {
  sample_file(scratch);
  EXPECT_EQ(reference({"read", scratch.path("sample.mcap")}),
            "4 messages in 2 chunks [zstd]\n"
            "channel a flatbuffer n.T flatbuffer 5\n"
            "channel b text\n"
            "a 10 41\na 20 \nb 40 42\na 30 43\n");
}

TEST_F(McapReference, OpensAFileWithNoMessages) {
  Writer{scratch.path("empty.mcap"), false}.close();
  EXPECT_EQ(reference({"read", scratch.path("empty.mcap")}), "0 messages in 0 chunks []\n\n");
}

TEST_F(McapReference, WritesWhatWeRead) {
  for (const char* layout : {"unchunked", "plain", "lz4", "zstd"}) {
    SCOPED_TRACE(layout);
    reference({"write", scratch.path(layout), layout});
    const Contents contents = contents_of(scratch.read(layout));
    EXPECT_EQ(contents.failure, Errc::ok);
    EXPECT_FALSE(contents.was_cut_short);
    ASSERT_EQ(contents.messages.size(), 100U);
    for (std::size_t i = 0; i < 100; ++i) {
      EXPECT_EQ(contents.messages[i],
                "/counts " + std::to_string(1000 + i) + " {\"n\":" + std::to_string(i) + "}");
    }
  }
}

TEST(McapFile, CutAtAnyByteGivesItsWholeChunks) {
  const std::string whole = sample_file(testing::Scratch{});
  std::set<std::size_t> counts;
  for (std::size_t size = magic.size(); size <= whole.size(); ++size) {
    const Contents contents = contents_of(whole.substr(0, size));
    ASSERT_EQ(contents.failure, Errc::ok) << size;
    ASSERT_TRUE(
        std::equal(contents.messages.begin(), contents.messages.end(), sample_messages().begin()));
    ASSERT_TRUE(contents.was_cut_short || contents.messages == sample_messages()) << size;
    counts.insert(contents.messages.size());
  }
  EXPECT_EQ(counts, (std::set<std::size_t>{0, 2, 4}));
  EXPECT_FALSE(contents_of(whole).was_cut_short);
}

TEST(McapFile, DamageAtAnyByteIsNoticedOrHarmless) {
  const std::string whole = sample_file(testing::Scratch{});
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] ^= 0x24;
    const Contents contents = contents_of(damaged);
    // A chunk with a damaged opcode is skipped as unknown, and only the last checksum tells.
    for (const std::string& message : contents.messages) {
      ASSERT_EQ(std::ranges::count(sample_messages(), message), 1) << at;
    }
    ASSERT_TRUE(contents.failure != Errc::ok || contents.messages == sample_messages()) << at;
    ASSERT_FALSE(contents.was_cut_short) << at;
  }
}

TEST(McapFile, AChunkThatInflatesPastTheLimitIsRefused) {
  const testing::Scratch scratch;
  Writer writer{scratch.path("big.mcap"), false};
  writer.add(Message{writer.add(Channel{"a", "text"}), 1, 1, std::string(200'000, 'x')});
  writer.commit();
  writer.close();
  EXPECT_EQ(contents_of(scratch.read("big.mcap"), 100'000).failure, Errc::limit_exceeded);
  EXPECT_EQ(contents_of(scratch.read("big.mcap")).messages.size(), 1U);
}

TEST(McapFile, OtherFilesAreRefused) {
  for (const char* bytes : {"", "\x89MCAP", "date,delay\n1,2\n"}) {
    EXPECT_EQ(contents_of(bytes).failure, Errc::corrupt);
  }
}

TEST(McapChannel, KeepsATypeAndGuessesAnotherWritersWell) {
  for (const WireType& type :
       {WireType{"Pair", "fields(u8,f64)"}, WireType{"Pair", "fields(u8,f64)", {}, "with names"},
        WireType{"n.T", "lz4(flatbuffer)", SharedBytes{std::string{"bfbs"}}}}) {
    const std::optional<Schema> schema = schema_for(type);
    EXPECT_EQ(type_of(channel_for("t", type), schema ? &*schema : nullptr), type);
    EXPECT_EQ(channel_for("t", type).encoding, "towpath");
  }
  EXPECT_EQ(type_of({"t", "json"}, nullptr).shape, "string");
  EXPECT_EQ(type_of({"t", "cdr"}, nullptr).shape, "bytes");
}

TEST(McapFile, WhatAKilledWriterOrAPowerCutLeavesIsCutShort) {
  const std::string whole = sample_file(testing::Scratch{});
  std::size_t last_chunk = 0;
  for (RecordReader records{std::string_view{whole}.substr(magic.size())};
       records.rest() != magic;) {
    const std::size_t at = whole.size() - records.rest().size();
    if (Opcode{records.number<std::uint8_t>()} == Opcode::chunk) last_chunk = at;
    records.raw(records.number<std::uint64_t>());
  }
  std::string unfinished = whole;
  unfinished.replace(last_chunk + 1, 8, 8, '\xff');
  const std::string zeros = whole.substr(0, last_chunk) + std::string(200'000, '\0');
  for (const std::string& bytes : {unfinished.substr(0, last_chunk + 60), zeros}) {
    const Contents contents = contents_of(bytes);
    EXPECT_EQ(contents.failure, Errc::ok);
    EXPECT_TRUE(contents.was_cut_short);
    EXPECT_EQ(contents.messages, (std::vector<std::string>{"a 10 A", "a 20 key"}));
  }
  // With more after them, these are damage.
  EXPECT_EQ(contents_of(unfinished).failure, Errc::corrupt);
  EXPECT_EQ(contents_of(zeros + "x").failure, Errc::corrupt);
}

TEST(McapFile, AChunkHoldsOnlyWhatTheFormatAllowsThere) {
  std::istringstream input{sample_file(testing::Scratch{})};
  const std::unique_ptr<Segment> chunk = Reader{input, 1 << 20}.next_segment();
  EXPECT_EQ(chunk->message(1).headers.key, "key");
  std::vector<Opcode> opcodes;
  for (RecordReader records{as_text(chunk->records.view())}; !records.rest().empty();) {
    opcodes.push_back(Opcode{records.number<std::uint8_t>()});
    records.raw(records.number<std::uint64_t>());
  }
  EXPECT_EQ(opcodes,
            (std::vector{Opcode::schema, Opcode::channel, Opcode::message, Opcode::message}));
}

using Stamps = std::vector<std::pair<std::uint64_t, std::uint16_t>>;  // times and channels

std::string data_of(std::uint64_t time) { return std::to_string(time) + std::string(2000, '.'); }

/// With no chunks if `per_chunk` is 0.
std::string file_of(const Stamps& stamps, std::size_t per_chunk) {
  const testing::Scratch scratch;
  std::string loose{magic};
  Writer writer{scratch.path("a.mcap"), false};
  for (const char* topic : {"a", "b", "c"}) {
    RecordWriter{loose, Opcode::channel}
        .u16(writer.add(Channel{topic, "text"}))
        .u16(0)
        .text(topic)
        .text("text")
        .u32(0);
  }
  std::size_t count = 0;
  for (const auto& [time, channel] : stamps) {
    RecordWriter{loose, Opcode::message}.u16(channel).u32(0).u64(time).u64(time).raw(data_of(time));
    writer.add(Message{channel, 0, time, data_of(time), {.key = std::to_string(time)}});
    if (per_chunk != 0 && ++count % per_chunk == 0) writer.commit();
  }
  writer.commit();
  writer.close();
  return per_chunk == 0 ? loose : scratch.read("a.mcap");
}

Stamps merged(const std::string& bytes, std::size_t budget, Errc expected = Errc::ok) {
  std::istringstream input{bytes};
  Reader reader{input, 1 << 20};
  Merger merger{reader, Outline{input, {}}, budget};
  Stamps stamps;
  Errc ended = Errc::ok;
  try {
    while (const auto message = merger.next()) {
      EXPECT_TRUE(message->data == data_of(message->time));
      EXPECT_TRUE(message->headers.key.empty() ||
                  message->headers.key == std::to_string(message->time));
      stamps.emplace_back(message->time, message->channel);
    }
  } catch (const Exception& failure) {
    ended = failure.code();
  }
  EXPECT_EQ(ended, expected);
  return stamps;
}

TEST(McapMerger, MergesByTimeHoweverTheFileIsLaidOutAndInAnyMemory) {
  Stamps by_time;
  std::mt19937 random{1};
  for (std::uint64_t time = 1; time <= 400; ++time) by_time.emplace_back(time, 1 + random() % 3);
  Stamps by_topic = by_time;
  std::ranges::sort(by_topic, {},
                    [](const auto& stamp) { return std::pair{-stamp.second, stamp.first}; });
  for (const Stamps& written : {by_time, by_topic}) {
    for (const std::size_t per_chunk : {0U, 30U, 400U}) {
      SCOPED_TRACE(per_chunk);
      const std::string file = file_of(written, per_chunk);
      EXPECT_EQ(merged(file, 1 << 20), by_time);
      EXPECT_EQ(merged(file, 0), by_time);
      if (per_chunk != 0) {
        EXPECT_EQ(merged(file.substr(0, file.size() - 1), 1 << 20), by_time);  // so with no index
      }
    }
  }
}

TEST(McapMerger, KeepsAChannelsOrderWhenItsClockGoesBackAndTheFilesOrderAtATie) {
  const Stamps stamps{{5, 2}, {5, 1}, {9, 1}, {2, 1}, {10, 2}};
  EXPECT_EQ(merged(file_of(stamps, 1), 1 << 20), stamps);
}

TEST(McapMerger, GivesAllThatStandsBeforeDamageAndThenFails) {
  std::string file = file_of({{3, 1}, {4, 1}, {1, 2}, {2, 2}}, 1);
  file[file.rfind(chunk_headers_mark) + chunk_headers_mark.size()] ^= 1;
  EXPECT_EQ(merged(file, 1 << 20, Errc::corrupt), (Stamps{{1, 2}, {3, 1}, {4, 1}}));
}

TEST(McapMerger, ReadsNoFurtherThanItMustInAFileThatIsInOrder) {
  std::istringstream input{file_of({{1, 1}, {2, 2}, {3, 1}}, 1)};
  Reader reader{input, 1 << 20};
  Merger merger{reader, Outline{input, {}}, 1 << 20};
  ASSERT_TRUE(merger.next());
  EXPECT_EQ(reader.next().value_or(Message{}).time, 2U);
}

TEST(McapTopics, GetValidNamesThatDiffer) {
  const std::map<std::uint16_t, Channel> channels{{1, {"a_b"}}};
  const std::string long_name(300, 'x');
  const std::vector<std::pair<std::string, std::string>> cases{
      {"/camera/front", "/camera/front"},
      {"Front Camera", "Front_Camera"},
      {"Front\tCamera", "Front_Camera_2"},
      {"Front Camera", "Front_Camera"},
      {"a b", "a_b_2"},
      {"a_b", "a_b"},
      {"", "_"},
      {".a..*>.", "_.a._.__._"},
      {long_name, long_name.substr(0, 255)},
      {long_name + "y", long_name.substr(0, 253) + "_2"}};
  TopicNames names;
  for (const auto& [topic, name] : cases) EXPECT_EQ(names.name_for(topic, channels), name);
}

}  // namespace
}  // namespace towpath::mcap
