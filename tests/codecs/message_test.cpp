#include <towpath/codecs/detail/message.hpp>

#include "plain_towpath.hpp"
#include "route_towpath.hpp"
#include "support.hpp"

namespace {

using towpath::codec_for;
using towpath::Flat;
using towpath::detail::decode_message;
using towpath::detail::encode_message;
using towpath::detail::MessageBuffer;

auto reading_of(double value) {
  return [value](flatbuffers::FlatBufferBuilder& builder) {
    return sample::CreateReadingDirect(builder, "t", value);
  };
}

TEST(Message, TextAndBytesGoAsTheyAre) {
  MessageBuffer scratch;
  const std::string text = "hello";
  const auto sent = encode_message(codec_for<std::string>(), text, scratch).value();
  EXPECT_EQ(towpath::as_text(sent.bytes).data(), text.data());
  EXPECT_EQ(sent.bytes.size(), 5U);
  EXPECT_EQ(sent.shared, nullptr);
  EXPECT_EQ(hex(encode_message(tc::string, "hi", scratch)->bytes), "68 69");

  const SharedBytes shared{text};
  EXPECT_EQ(encode_message(tc::raw(), shared, scratch)->shared, &shared);

  std::optional<std::string> received{std::string(100, 'x')};
  const char* memory = received->data();
  ASSERT_TRUE(decode_message(tc::string, sent.bytes, nullptr, {}, received));
  EXPECT_EQ(*received, text);
  EXPECT_EQ(received->data(), memory);
}

TEST(Message, SharedBytesShareTheirOwnerOrCopy) {
  const SharedBytes frame{std::string{"abcdef"}};
  std::optional<SharedBytes> received;
  ASSERT_TRUE(decode_message(tc::shared_bytes, frame.view().last(2), frame.owner(), {}, received));
  EXPECT_EQ(received->data(), frame.data() + 4);
  EXPECT_EQ(received->owner(), frame.owner());
  ASSERT_TRUE(decode_message(tc::shared_bytes, frame.view(), nullptr, {}, received));
  EXPECT_NE(received->data(), frame.data());
  EXPECT_EQ(*received, frame);
}

TEST(Message, MustBeConsumedWhole) {
  MessageBuffer scratch;
  EXPECT_EQ(hex(encode_message(codec_for<std::int32_t>(), -2, scratch)->bytes), "FE FF FF FF");
  std::optional<std::int16_t> received;
  EXPECT_TRUE(fails(decode_message(tc::i16, unhex("01 00 00"), nullptr, {}, received),
                    Errc::corrupt, "1 bytes are left"));
  EXPECT_TRUE(fails(decode_message(tc::i16, unhex("01"), nullptr, {}, received), Errc::truncated));
}

TEST(Message, ATableIsAPlainFlatBufferReadInPlace) {
  const auto codec = codec_for<sample::Reading>();
  MessageBuffer scratch;
  const SharedBytes frame =
      SharedBytes::copy_of(encode_message(codec, reading_of(1.5), scratch)->bytes);
  EXPECT_EQ(sample::GetReading(frame.data())->value(), 1.5);

  std::optional<Flat<sample::Reading>> received;
  ASSERT_TRUE(decode_message(codec, frame.view(), frame.owner(), {}, received));
  EXPECT_EQ(received->bytes().data(), frame.data());
  EXPECT_EQ(towpath::detail::unheld<sample::Reading>(*received).value(), 1.5);

  EXPECT_EQ(encode_message(codec, *received, scratch)->shared, &received->bytes());
  EXPECT_EQ(encode_message(codec, frame, scratch)->shared, &frame);
  sample::ReadingT object;
  object.sensor = "t";
  object.value = 1.5;
  EXPECT_EQ(hex(encode_message(codec, object, scratch)->bytes), hex(frame.view()));
  EXPECT_TRUE(fails(encode_message(codec, frame.slice(0, 20), scratch), Errc::corrupt));
  static_assert(!towpath::detail::Encodable<decltype(codec), int>);
  static_assert(!towpath::detail::Encodable<decltype(codec), sample::NodeT>);
}

TEST(Message, ACallbackMayItselfEncode) {
  const auto codec = codec_for<sample::Reading>();
  const auto outer = [&](flatbuffers::FlatBufferBuilder& builder) {
    const auto sensor = builder.CreateString("outer");
    MessageBuffer inner;
    EXPECT_TRUE(encode_message(codec, reading_of(2), inner));
    return sample::CreateReading(builder, sensor, 1);
  };
  MessageBuffer scratch;
  const ByteView bytes = encode_message(codec, outer, scratch)->bytes;
  EXPECT_EQ(sample::GetReading(bytes.data())->sensor()->str(), "outer");
}

TEST(Message, ScratchMemoryIsReused) {
  const auto address = [] {
    MessageBuffer scratch;
    return encode_message(tc::f64, 1.0, scratch)->bytes.data();
  };
  const std::byte* first = address();
  const Bytes takes_freed_memory(256);
  EXPECT_EQ(address(), first);
}

TEST(Message, ATableCarriesASchemaRootedAtItself) {
  const towpath::WireType node = towpath::wire_type(codec_for<sample::Node>());
  const towpath::WireType place = towpath::wire_type(codec_for<sample::geometry::Place>());
  EXPECT_EQ(node.name, "sample.Node");
  EXPECT_EQ(node.shape, "flatbuffer");
  EXPECT_EQ(outcome(check_readable(place, place)), "ok");
  EXPECT_TRUE(fails(check_readable(node, towpath::wire_type(codec_for<sample::Reading>())),
                    Errc::type_mismatch, "sample.Node"));
}

}  // namespace
