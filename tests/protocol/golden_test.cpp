// One conversation in literal bytes, laid out from docs/protocol.md and not by the code under test.
// FlatBuffers may be built in more than one way, so frames that hold one are only ever read here.
#include <gtest/gtest.h>

#include <charconv>

#include "protocol/rig.hpp"

namespace towpath::protocol::testing {
namespace {

constexpr std::string_view hello_frame =
    "5457500100000000 95873342ba4a1d64 0000000000000000 0000000000000000 0000000000000000 "
    "1c00000000000000 0000120020000400 0600000014000800 0c00100012000000 0100010018000000 "
    "8813000000000004 0700000000000000 0000000004000000 676f6c6400000000";
constexpr std::string_view offer_frame =
    "5457500300000000 eefc53beed79719d 0200000000000000 0000000000000000 0000000000000000";
constexpr std::string_view opening_frame =
    "5457500301000000 f0ffdc335f48152a 0100000002000000 0100000000000000 0000000000000000 "
    "020000009c000000 0c00000000000600 0800040006000000 0400000002000000 4400000004000000 "
    "ccffffff00000003 1400000000000e00 1000040008000000 00000c000e000000 0100000008000000 "
    "0100000003000000 612e2a0008000e00 0700080008000000 0000000110000000 00000a0010000400 "
    "08000c000a000000 0100000014000000 0400000005000000 6279746573000000 0500000062797465 "
    "7300000000000000";
constexpr std::string_view data_frame =
    "5457500300000000 061388b3554eca47 0200000001000000 0200000000000000 0100000000000000 "
    "0300100030000000 0100000000000000 0100000000000000 0200000000000500 6869000000000000 "
    "010001006b000000 0200000000000500 6869000000000000 010001006b000000";
constexpr std::string_view settle_frame =
    "5457500300000000 b66ff836bf0f3194 0100000002000000 0200000000000000 0200000000000000 "
    "0200000078000000 1000000000000000 0000060008000400 0600000004000000 010000000c000000 "
    "08000e0007000800 0800000000000006 1800000000001200 1c00040008000000 0000000010000c00 "
    "1200000001000000 1400000001000000 40420f0000000000 0000000001000000 0100000000000000 "
    "0200000000000000";
constexpr std::string_view detached_frame =
    "5457500300000000 57b2cd790f923816 0200000001000000 0300000000000000 0200000000000000 "
    "03011800409c0000 0100000002000000 0300000000000000 409c000000000000";
constexpr std::string_view stop_frame =
    "5457500300000000 d1dee5d19e73dfe6 0200000001000000 0200000000000000 0100000000000000 "
    "0300100008000000 0100000000000000 0100000000000000 0000000001000000";
constexpr std::string_view goodbye_frame =
    "5457500301000000 ec71f97d492a7cac 0100000002000000 0200000000000000 0100000000000000 "
    "0200000038000000 0c00000000000600 0800040006000000 0400000001000000 0c00000008000c00 "
    "0700080008000000 0000000208000000 0400040004000000";
constexpr std::string_view ack_frame =
    "5457500300000000 4b521b3d9a974b0b 0200000001000000 0000000000000000 0200000000000000";
constexpr std::string_view fragment_frame =
    "5457500300000000 67d4306c96c9c267 0200000001000000 0200000000000000 0100000000000000 "
    "0101080000000400 03010000804f1200";

Bytes from_hex(std::string_view text) {
  Bytes bytes;
  for (std::size_t at = 0; at < text.size(); at += text[at] == ' ' ? 1 : 2) {
    std::uint8_t byte = 0;
    if (std::from_chars(&text[at], &text[at] + 2, byte, 16).ec == std::errc{}) {
      bytes.push_back(std::byte{byte});
    }
  }
  return bytes;
}

/// The rig publishes "a.b" in its epoch 2. Its peer, in epoch 1, has subscribed to "a.*".
class Golden : public ::testing::Test {
 protected:
  Golden() {
    rig.step([&] { rig.node.on_link_up(1, false, "tcp://gold", ""); });
    give(hello_frame);
    give(opening_frame);
  }

  void give(std::string_view frame) {
    rig.step([&] { rig.node.on_frame(1, parse_frame({SharedBytes{from_hex(frame)}})); });
  }
  [[nodiscard]] Bytes head(std::size_t index) {
    const SharedBytes& bytes = rig.sent[1].at(index).head;
    return {bytes.begin(), bytes.end()};
  }

  Rig rig;
  PublisherState& publisher = rig.publish("a.b");
};

TEST_F(Golden, ASessionOpens) {
  ASSERT_EQ(rig.sent[1].size(), 3U);  // a hello, an offer and an opening
  EXPECT_EQ(head(1), from_hex(offer_frame));
  EXPECT_EQ(rig.node.peer_stats().at(0).name, "gold");
  EXPECT_EQ(rig.node.peer_stats().at(0).id, 7U);
  EXPECT_EQ(publisher.subscribers(), 1U);
}

TEST_F(Golden, ABatchIsSettledAndALargeMessageIsASecondPart) {
  rig.send(publisher, "hi", 2, {.key = "k"});
  EXPECT_EQ(head(3), from_hex(data_frame));
  give(settle_frame);
  EXPECT_EQ(publisher.stats().total.handled, 2U);

  const std::string large(40'000, 'x');
  rig.send(publisher, large);
  EXPECT_EQ(head(4), from_hex(detached_frame));
  EXPECT_TRUE(as_text(rig.sent[1][4].body) == large);
}

TEST_F(Golden, ALargerMessageIsFragments) {
  rig.send(publisher, std::string(1'200'000, 'x'));
  EXPECT_EQ(rig.sent[1].size(), 3U + 5);
  EXPECT_EQ(head(3), from_hex(fragment_frame));
}

TEST_F(Golden, StopIsARecordOfItsOwn) {
  rig.step([&] { publisher.finish(); });
  EXPECT_EQ(head(3), from_hex(stop_frame));
}

TEST_F(Golden, AGoodbyeIsAcknowledged) {
  give(goodbye_frame);
  EXPECT_EQ(head(3), from_hex(ack_frame));
  EXPECT_EQ(rig.events.back().kind, Event::Kind::peer_left);
}

TEST(Frames, NoFlippedBitOrShortenedFramePasses) {
  const Bytes good = from_hex(data_frame);
  ASSERT_TRUE(parse_frame({SharedBytes{good}}));
  for (std::size_t bit = 0; bit < 8 * good.size(); ++bit) {
    Bytes bad = good;
    bad[bit / 8] ^= std::byte{1} << bit % 8;
    EXPECT_EQ(parse_frame({SharedBytes{bad}}).code(),
              bit < 24 ? Errc::protocol_error : Errc::corrupt);
    EXPECT_FALSE(parse_frame({SharedBytes{good}.slice(0, bit / 8)}));
  }
}

}  // namespace
}  // namespace towpath::protocol::testing
