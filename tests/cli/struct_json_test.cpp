#include <gtest/gtest.h>

#include <towpath/codecs/detail/message.hpp>

#include "codecs/random_values.hpp"
#include "format/message_text.hpp"
#include "schema/compile.hpp"

namespace towpath::cli {
namespace {

template <typename T, typename C = decltype(codec_for<T>())>
class Through {
 public:
  explicit Through(C codec = codec_for<T>()) : codec_{codec}, text_{wire_type(codec)} {}

  std::string json(const T& value) {
    detail::MessageBuffer scratch;
    std::string out;
    text_.append(out, detail::encode_message(codec_, value, scratch)->bytes).or_throw();
    return out;
  }
  Result<T> value(std::string_view json) {
    std::optional<T> decoded;
    return text_.parse(json)
        .and_then([&](ByteView bytes) {
          return detail::decode_message(codec_, bytes, nullptr, {}, decoded);
        })
        .transform([&] { return *std::move(decoded); });
  }

 private:
  C codec_;
  MessageText text_;
};

template <typename T>
void expect_round_trips(const AnyCodec<T>& codec, std::uint64_t seeds) {
  Through<T, AnyCodec<T>> through{codec};
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    const T sent = plain::RandomValues{seed}.make<T>();
    const std::string json = through.json(sent);
    const Result<T> again = through.value(json);
    ASSERT_TRUE(again) << "seed " << seed << ": " << again.error().message() << " in " << json;
    ASSERT_TRUE(*again == sent) << "seed " << seed << ": " << json;
  }
}

TEST(StructJson, RandomValuesComeBackUnchanged) {
  expect_round_trips<plain::Whole>(codec_for<plain::Whole>(), 1000);
  const CodecRegistry<plain::Whole> registry;
  for (const char* stack : {"zstd", "checksummed|lz4", "framed32|checksummed|framed"}) {
    expect_round_trips(registry.build(stack), 50);
  }
  expect_round_trips<std::vector<float>>(codecs::vector(codecs::f32, codecs::u8), 5000);
  expect_round_trips<std::int16_t>(codecs::varint_of<std::int16_t>, 100);
  expect_round_trips<std::string>(codecs::lz4(codecs::string), 100);
}

TEST(StructJson, HasOneFormForEachKind) {
  const plain::Holders holders{{{{1, -0.0}, {0.1, 1e100}}},
                               {std::byte{0xab}},
                               {{"a", plain::Colour::blue}},
                               {{-7, "\xff"}},
                               {{{true, plain::Colour::red}, 0.3F}},
                               std::optional<std::uint16_t>{},
                               plain::Idle{}};
  EXPECT_EQ(Through<plain::Holders>{}.json(holders),
            R"({"ends":[{"lat":1.0,"lon":-0.0},{"lat":0.1,"lon":1e+100}],"blob":"ab",)"
            R"("by_name":{"a":"blue"},"by_number":{"-7":[255]},"by_pair":[[[true,"red"],0.3]],)"
            R"("twice":[null],"choice":{"Idle":{}}})");
}

TEST(StructJson, AFractionIsTheNearestFloat) {
  Through<float> real;
  EXPECT_EQ(real.value("0.30000000000000004").value(), 0.3F);
  EXPECT_EQ(real.value("7.038531e-26").value(), 7.038531e-26F);  // not so by way of a double
  EXPECT_EQ(real.value("1.2345678901234567e+20").value(), 1.2345678901234567e+20F);
  EXPECT_EQ(real.value("1e-60").value(), 0.0F);
  EXPECT_TRUE(std::signbit(real.value("-0.0").value()));
  EXPECT_TRUE(std::isnan(real.value("NaN").value()));
  EXPECT_TRUE(std::isnan(real.value(real.json(NAN)).value()));
  for (const char* json : {"16777217", "16777217.0", "1.6777217e7", "1e39", "null", R"("1")"}) {
    EXPECT_EQ(real.value(json).code(), Errc::invalid_argument) << json;
  }
}

TEST(StructJson, AMisfitNamesItsMember) {
  Through<plain::Trip> trips;
  EXPECT_EQ(trips.value(R"({"stops":[],"cents":1.25e3,"rider":"a"})").value(),
            (plain::Trip{"a", 1250, {}, {}}));
  const std::pair<std::string, std::string_view> misfits[]{
      {R"("cents":null,"stops":[])", "in cents: expected int64, found null"},
      {R"("cents":1.5,"stops":[])", "in cents: 1.5 is not a whole number"},
      {R"("cents":9223372036854775808,"stops":[])",
       "in cents: 9223372036854775808 is out of range"},
      {R"("cents":"1","stops":[])", R"(in cents: expected int64, found the string "1")"},
      {R"("stops":[])", "in cents: the member is missing"},
      {R"("cents":1,"stops":[{"lat":0,"lon":null}])",
       "in stops[0].lon: expected double, found null"},
      {R"("cents":1,"stops":[{"lat":9007199254740993,"lon":0}])",
       "in stops[0].lat: 9007199254740993 would become"},
      {R"("cents":1,"stops":{})", "in stops: expected an array"},
      {R"("cents":1,"cents":1)", R"(the member "cents" is given twice)"},
      {R"("cent":1)", R"(there is no member "cent"; there are: rider, cents, stops, note)"}};
  for (const auto& [members, complaint] : misfits) {
    const Result<plain::Trip> trip = trips.value(R"({"rider":"a",)" + members + "}");
    ASSERT_FALSE(trip) << members;
    EXPECT_TRUE(trip.error().message().starts_with(complaint)) << trip.error().message();
  }
  MessageText colours{wire_type(codec_for<std::map<plain::Colour, bool>>())};
  for (const char* json : {R"({"pink":true})", R"({"3":true})", R"({"red":true,"0":false})"}) {
    EXPECT_EQ(colours.parse(json).code(), Errc::invalid_argument) << json;
  }
}

TEST(StructJson, TablesInsideOtherCodecsAreJsonToo) {
  const auto table =
      codecs::raw({"T", "flatbuffer",
                   SharedBytes{testing::compile_schema("table T { n:ulong; } root_type T;")}});
  const std::pair<WireType, std::string_view> samples[]{
      {wire_type(codecs::zstd(table)), R"({"n":18446744073709551615})"},
      {wire_type(codecs::tuple(codecs::u8, codecs::vector(table))), R"([1,[{"n":2},{"n":3}]])"}};
  for (const auto& [type, json] : samples) {
    MessageText text{type};
    std::string again;
    ASSERT_TRUE(text.append(again, text.parse(json).value()));
    EXPECT_EQ(again, json);
  }
}

}  // namespace
}  // namespace towpath::cli
