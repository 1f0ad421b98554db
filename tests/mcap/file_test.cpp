#include <gtest/gtest.h>

#include <set>
#include <sstream>

#include "mcap/channel_type.hpp"
#include "mcap/reader.hpp"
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
       {WireType{"Pair", "fields(u8,f64)"},
        WireType{"n.T", "lz4(flatbuffer)", SharedBytes{std::string{"bfbs"}}}}) {
    const std::optional<Schema> schema = schema_for(type);
    EXPECT_EQ(type_of(channel_for("t", type), schema ? &*schema : nullptr), type);
    EXPECT_EQ(channel_for("t", type).encoding, "towpath");
  }
  EXPECT_EQ(type_of({"t", "json"}, nullptr).shape, "string");
  EXPECT_EQ(type_of({"t", "cdr"}, nullptr).shape, "bytes");
}

}  // namespace
}  // namespace towpath::mcap
