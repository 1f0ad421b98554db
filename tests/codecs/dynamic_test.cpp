#include <towpath/codecs/detail/message.hpp>
#include <towpath/codecs/dynamic.hpp>

#include "plain_structs.hpp"
#include "plain_towpath.hpp"
#include "route_towpath.hpp"
#include "stacks.hpp"
#include "support.hpp"

namespace dynamic_test {
namespace {

using towpath::DynamicCodec;
using towpath::DynamicValue;
using towpath::wire_type;
using towpath::WireType;

Result<DynamicCodec> codec_of(std::string shape) {
  return DynamicCodec::of({.shape = std::move(shape)});
}

TEST(Dynamic, ReadsAndWritesEveryStackAsItsCodecDoes) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random{seed};
    const auto codec = stacks::stack(seed < 36 ? seed : static_cast<unsigned>(random()));
    const DynamicCodec dynamic = DynamicCodec::of(wire_type(codec)).value();
    const stacks::Everything value = stacks::random_value(random);

    const Bytes bytes = towpath::encode(codec, value).value();
    ASSERT_EQ(hex(towpath::encode(dynamic, towpath::decode(dynamic, bytes).value()).value()),
              hex(bytes));
    towpath::detail::MessageBuffer scratch;
    const ByteView message = towpath::detail::encode_message(codec, value, scratch)->bytes;
    ASSERT_EQ(hex(dynamic.to_message(dynamic.from_message(message).value()).value()), hex(message));
    if (seed < 6) {
      ASSERT_EQ(outcome(check_codec(dynamic, {towpath::decode(dynamic, bytes).value()})), "ok");
    }
  }
}

TEST(Dynamic, AStructIsItsEntries) {
  const auto codec = towpath::codec_for<plain::Stop>();
  const DynamicValue value{DynamicValue::Entries{{{"lat"}, {1.5}}, {{"lon"}, {-2.0}}}};
  const Bytes bytes = towpath::encode(codec, {1.5, -2}).value();
  EXPECT_TRUE(DynamicCodec::of(wire_type(codec))->from_message(bytes).value() == value);
}

TEST(Dynamic, NumbersFitOrAreRefused) {
  const auto as = [](const char* shape, auto number) {
    return codec_of(shape)->to_message(DynamicValue{number}).transform(hex);
  };
  EXPECT_EQ(as("u8", 200.0).value(), "C8");
  EXPECT_EQ(as("f32", 0.30000000000000004).value(), hex(towpath::encode(tc::f32, 0.3F).value()));
  EXPECT_TRUE(fails(as("u8", 0.5), Errc::invalid_argument, "0.5 is not a whole number"));
  EXPECT_TRUE(fails(as("u8", std::int64_t{-1}), Errc::invalid_argument, "(0 to 255)"));
  EXPECT_TRUE(fails(as("f32", 1e39), Errc::invalid_argument, "out of range for float"));
  EXPECT_TRUE(fails(as("f64", UINT64_MAX), Errc::invalid_argument, "would become"));
}

struct Cents {
  using value_type = std::int32_t;
  [[nodiscard]] std::string_view name() const { return "shop::cents"; }
  Status encode(std::int32_t value, towpath::Writer& out) const {
    return tc::i32.encode(value, out);
  }
  Result<std::int32_t> decode(towpath::Reader& in) const { return tc::i32.decode(in); }
};
struct DescribedCents : Cents {
  [[nodiscard]] auto layout() const { return tc::i32; }
};

TEST(Dynamic, AUsersCodecNeedsALayout) {
  const WireType opaque = wire_type(tc::vector(Cents{}));
  const WireType described = wire_type(tc::vector(DescribedCents{}));
  EXPECT_TRUE(fails(DynamicCodec::of(opaque), Errc::not_found, "[shop::cents]"));
  EXPECT_TRUE(DynamicCodec::of(described)->from_message(unhex("01 FF FF FF FF")).value() ==
              DynamicValue{DynamicValue::List{{std::int64_t{-1}}}});
  EXPECT_TRUE(check_readable(opaque, described));
  EXPECT_TRUE(check_readable(described, opaque));
}

TEST(Dynamic, ATableInAStructKeepsItsSchema) {
  struct Sample {
    towpath::Flat<sample::Reading> reading;
  };
  const auto build = [](flatbuffers::FlatBufferBuilder& builder) {
    return sample::CreateReadingDirect(builder, "t", 1.5);
  };
  const auto table = tc::flatbuffer<sample::Reading>;
  const auto codec = towpath::codec_for<Sample>();
  const Sample sent{towpath::decode(table, towpath::encode(table, build).value()).value()};
  const DynamicCodec dynamic = DynamicCodec::of(wire_type(codec)).value();

  const DynamicValue value = dynamic.from_message(towpath::encode(codec, sent).value()).value();
  const auto& found =
      *value.get_if<DynamicValue::Entries>()->at(0).value.get_if<DynamicValue::Table>();
  EXPECT_EQ(found.type->schema, wire_type(table).schema);
  EXPECT_EQ(towpath::make_flat<sample::Reading>(found.buffer).value()->value(), 1.5);
  EXPECT_EQ(towpath::decode(codec, dynamic.to_message(value).value())->reading->value(), 1.5);

  WireType impostor = wire_type(tc::flatbuffer<sample::Node>);
  impostor.name = wire_type(table).name;
  EXPECT_FALSE(
      check_readable(wire_type(tc::tuple(tc::raw(impostor))), wire_type(tc::tuple(table))));
}

TEST(Dynamic, ADescriptionIsBounded) {
  const auto repeated = [](std::string_view text, std::size_t count) {
    std::string all;
    while (count-- > 0) all += text;
    return all;
  };
  EXPECT_TRUE(fails(codec_of(repeated("vector(", 100'000)), Errc::limit_exceeded, "128 levels"));
  EXPECT_TRUE(fails(codec_of("fields(" + repeated("u8,", 70'000)), Errc::limit_exceeded, "parts"));
  EXPECT_TRUE(fails(codec_of(std::string(5 << 20, 'a')), Errc::limit_exceeded, "bytes"));
  for (const char* text : {"vector(", "u8)", "array(u8,-1)", "tagged(1(u8),1(u8))", "a%4",
                           "map(u8)", "enum;range=0..1;0=a;1=a(u8)", "fields(a:)", "later(("}) {
    EXPECT_TRUE(fails(codec_of(text), Errc::corrupt, "malformed")) << text;
  }
  EXPECT_TRUE(fails(codec_of("vector(later(u8,(x)))"), Errc::not_found));
  EXPECT_TRUE(codec_of("u8;later=note"));
}

TEST(Dynamic, FewBytesCannotTakeMuchMemory) {
  EXPECT_TRUE(fails(codec_of("array(array(none,4000000000),4000000000)")->from_message({}),
                    Errc::limit_exceeded));
  const DynamicCodec named =
      codec_of("vector(fields(" + std::string(9000, 'n') + ":none))").value();
  EXPECT_TRUE(fails(named.from_message(unhex("FF 7F"), {.max_memory_bytes = 1 << 20}),
                    Errc::limit_exceeded));
}

TEST(Dynamic, OnlyAForeignDescriptionIsIgnored) {
  const WireType ours = wire_type(tc::tuple(tc::u8));
  EXPECT_TRUE(check_readable({"", ours.shape, {}, "other:(("}, ours));
  EXPECT_TRUE(fails(check_readable({"", ours.shape, {}, "fields(("}, ours), Errc::type_mismatch,
                    "in the writer, the type's description is malformed"));
}

}  // namespace
}  // namespace dynamic_test
