#include <towpath/codecs/detail/message.hpp>

#include "plain_towpath.hpp"
#include "route_towpath.hpp"
#include "support.hpp"

namespace {

using flatbuffers::FlatBufferBuilder;
using sample::Node;
using sample::geometry::Place;
using towpath::make_flat;

flatbuffers::Offset<Place> build_place(FlatBufferBuilder& builder) {
  const sample::geometry::Pair pair{1.5, -2.5};
  return sample::geometry::CreatePlace(builder, &pair, 8848.86);
}

testing::AssertionResult is_the_place(const Result<towpath::Flat<Place>>& flat) {
  if (!flat) return testing::AssertionFailure() << outcome(flat);
  const Place& place = **flat;
  return testing::AssertionResult{towpath::detail::is_aligned(place.at(), 16) &&
                                  place.at()->y() == -2.5 && place.height() == 8848.86};
}

TEST(FlatBuffer, IsStandardAndSizePrefixed) {
  const auto reading = [](FlatBufferBuilder& builder) {
    return sample::CreateReading(builder, 0, 1.5);
  };
  const std::string_view expected =
      "1C 00 00 00 10 00 00 00 00 00 00 00 08 00 0C 00 00 00 04 00 08 00 00 00 00 00 00 00 00 00 "
      "F8 3F";
  const auto codec = tc::flatbuffer<sample::Reading>;
  const Bytes bytes = towpath::encode(codec, reading).value();
  EXPECT_TRUE(pinned(codec, towpath::decode(codec, bytes).value(), expected));

  FlatBufferBuilder builder;
  sample::geometry::FinishSizePrefixedPlaceBuffer(builder, build_place(builder));
  EXPECT_EQ(hex(towpath::encode(tc::flatbuffer<Place>, build_place).value()),
            hex(std::as_bytes(std::span{builder.GetBufferPointer(), builder.GetSize()})));
}

TEST(FlatBuffer, IsPaddedAsTheBuilderWouldPadIt) {
  const auto compare = []<typename T>(flatbuffers::Offset<T> (*build)(FlatBufferBuilder&),
                                      const char* identifier) {
    for (std::size_t stray = 0; stray < 70; ++stray) {
      const auto build_unevenly = [&](FlatBufferBuilder& builder) {
        builder.Align(std::size_t{1} << stray % 6);
        const flatbuffers::Offset<T> root = build(builder);
        builder.Pad(stray);
        return root;
      };
      FlatBufferBuilder builder;
      builder.FinishSizePrefixed(build_unevenly(builder), identifier);
      towpath::Writer dirty;
      dirty.write(Bytes(256, std::byte{0xFF}));
      dirty.clear();
      towpath::encode(tc::flatbuffer<T>, build_unevenly, dirty).or_throw();
      EXPECT_EQ(hex(dirty.view()),
                hex(std::as_bytes(std::span{builder.GetBufferPointer(), builder.GetSize()})));

      builder.Clear();
      builder.Finish(build_unevenly(builder), identifier);
      towpath::detail::MessageBuffer scratch;
      EXPECT_EQ(hex(tc::flatbuffer<T>.encode_record(build_unevenly, scratch)->bytes),
                hex(std::as_bytes(std::span{builder.GetBufferPointer(), builder.GetSize()})));
    }
  };
  compare(build_place, "PLCE");
  compare(
      +[](FlatBufferBuilder& builder) { return sample::CreateReading(builder, 0, 2); }, nullptr);
}

TEST(FlatBuffer, ReadsRightAtEveryOffset) {
  const Bytes prefixed = towpath::encode(tc::flatbuffer<Place>, build_place).value();
  const SharedBytes plain = make_flat<Place>(build_place)->bytes();
  for (std::size_t offset = 0; offset < 16; ++offset) {
    const auto shifted = [offset](ByteView bytes) {
      Bytes padded(offset + bytes.size());
      std::ranges::copy(bytes, &padded[offset]);
      return SharedBytes::copy_of(padded).slice(offset);
    };
    const SharedBytes input = shifted(prefixed);
    const auto place = towpath::decode(tc::flatbuffer<Place>, input);
    EXPECT_TRUE(is_the_place(place)) << offset;
    EXPECT_EQ(place->bytes().data() == input.data(), offset == 0);
    towpath::Flat<Place> reused;
    EXPECT_FALSE(
        towpath::decode_into(tc::flatbuffer<Place>, input.slice(0, input.size() - 1), reused));
    EXPECT_TRUE(towpath::decode_into(tc::flatbuffer<Place>, input, reused) && is_the_place(reused));
    EXPECT_TRUE(is_the_place(make_flat<Place>(shifted(plain.view())))) << offset;
    EXPECT_TRUE(towpath::encode(tc::flatbuffer<Place>, shifted(plain.view()))) << offset;
  }
}

TEST(FlatBuffer, PassesBetweenStreamsAndMessages) {
  const auto streamed = tc::flatbuffer<Place>;
  const auto enclosed = tc::zstd(streamed);
  FlatBufferBuilder builder;
  sample::geometry::FinishPlaceBuffer(builder, build_place(builder));
  auto place = towpath::decode(streamed, towpath::encode(streamed, builder).value());
  for (int trip = 0; trip < 2; ++trip) {
    ASSERT_TRUE(is_the_place(place));
    EXPECT_TRUE(place->is_size_prefixed());
    place = towpath::decode(enclosed, towpath::encode(enclosed, *place).value());
    ASSERT_TRUE(is_the_place(place));
    EXPECT_FALSE(place->is_size_prefixed());
    place = towpath::decode(streamed, towpath::encode(streamed, *place).value());
  }
  EXPECT_TRUE(is_the_place(make_flat<Place>(builder.Release())));
}

TEST(FlatBuffer, SaysWhatIsWrong) {
  FlatBufferBuilder builder;
  builder.Finish(build_place(builder));
  EXPECT_TRUE(fails(make_flat<Place>(builder), Errc::corrupt, "identifier \"PLCE\""));
  EXPECT_TRUE(fails(make_flat<Node>(Bytes{}), Errc::corrupt, "not a valid sample.Node"));
  EXPECT_TRUE(fails(towpath::decode(tc::flatbuffer<Node>, unhex("00 00 00 00")), Errc::corrupt));
  EXPECT_TRUE(
      fails(towpath::decode(tc::flatbuffer<Node>, unhex("FF FF FF FF")), Errc::limit_exceeded));
  EXPECT_TRUE(
      fails(towpath::encode(tc::flatbuffer<Node>, towpath::Flat<Node>{}), Errc::invalid_argument));
  const auto nothing = [](FlatBufferBuilder&) { return flatbuffers::Offset<Node>{}; };
  EXPECT_TRUE(fails(make_flat<Node>(nothing), Errc::invalid_argument, "null offset"));
}

TEST(FlatBuffer, ACallbackThatThrowsLeavesNothingBehind) {
  const Bytes before = towpath::encode(tc::flatbuffer<Place>, build_place).value();
  const auto throws = [](FlatBufferBuilder& builder) -> flatbuffers::Offset<Place> {
    builder.ForceDefaults(true);
    sample::geometry::PlaceBuilder{builder}.add_height(1);
    throw std::range_error{"no"};
  };
  EXPECT_THROW((void)make_flat<Place>(throws), std::range_error);
  EXPECT_EQ(towpath::encode(tc::flatbuffer<Place>, build_place).value(), before);
}

TEST(FlatBuffer, Depth70NeedsARaisedLimit) {
  const auto chain = [](FlatBufferBuilder& builder) {
    auto node = sample::CreateNode(builder);
    for (int depth = 1; depth < 70; ++depth)
      node = sample::CreateNode(builder, builder.CreateVector(&node, 1));
    return node;
  };
  EXPECT_TRUE(fails(make_flat<Node>(chain), Errc::limit_exceeded, "DecodeLimits::max_depth"));
  EXPECT_TRUE(make_flat<Node>(chain, {.max_depth = 70}));
}

TEST(FlatBuffer, OverAMillionTablesNeedARaisedLimit) {
  const auto crowd = [](FlatBufferBuilder& builder) {
    const std::vector children(1'100'000, sample::CreateNode(builder));
    return sample::CreateNode(builder, builder.CreateVector(children));
  };
  const Bytes bytes = towpath::encode(tc::flatbuffer<Node>, crowd).value();
  EXPECT_TRUE(fails(towpath::decode(tc::flatbuffer<Node>, bytes), Errc::limit_exceeded,
                    "DecodeLimits::max_tables"));
  const auto node = towpath::decode(tc::flatbuffer<Node>, bytes, {.max_tables = 1'100'001});
  EXPECT_EQ(node.value()->children()->size(), 1'100'000U);
}

TEST(FlatBuffer, ThreeAndAHalfAreThreeUntilTheRestComes) {
  FlatBufferBuilder builder;
  sample::geometry::FinishSizePrefixedPlaceBuffer(builder, build_place(builder));
  const ByteView one = std::as_bytes(std::span{builder.GetBufferPointer(), builder.GetSize()});
  towpath::FrameDecoder decoder{tc::flatbuffer<Place>};
  for (const ByteView piece : {one, one, one, one.first(one.size() / 2)}) decoder.feed(piece);
  for (int count = 0; count < 3; ++count) EXPECT_TRUE(is_the_place(decoder.next()->value()));
  EXPECT_FALSE(decoder.next()->has_value());
  decoder.feed(one.subspan(one.size() / 2));
  EXPECT_TRUE(is_the_place(decoder.next()->value()));
  EXPECT_TRUE(decoder.finish());
}

TEST(FlatBuffer, KeepsItsTypeInsideOtherCodecs) {
  const auto type = [](const auto& codec) { return towpath::wire_type(codec); };
  EXPECT_FALSE(
      check_readable(type(tc::zstd(tc::flatbuffer<Node>)), type(tc::zstd(tc::flatbuffer<Place>))));
  EXPECT_EQ(type(tc::tuple(tc::optional(tc::flatbuffer<Node>), tc::u8)).shape,
            "fields(optional(flatbuffer(sample.Node)),u8)");
}

}  // namespace
