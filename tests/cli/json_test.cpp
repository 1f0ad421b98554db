#include <flatbuffers/flexbuffers.h>
#include <flatbuffers/idl.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>
#include <string>
#include <towpath/codecs/schema.hpp>

#include "everything.hpp"
#include "format/flat_json.hpp"
#include "format/json_value.hpp"
#include "format/number.hpp"
#include "format/schema_file.hpp"
#include "format/text.hpp"
#include "process.hpp"
#include "schema/compile.hpp"

namespace towpath::cli {
namespace {

class Json : public ::testing::Test {
 protected:
  void use(const std::string& text) {
    schema = FlatSchema::from(testing::compile_schema(text)).value();
  }

  Bytes build(std::string_view json) {
    const ByteView bytes = from_json(schema, json, builder).value();
    return {bytes.begin(), bytes.end()};
  }
  Result<std::string> print(ByteView buffer) {
    std::string out;
    return append_json(out, schema, buffer).transform([&] { return out; });
  }
  std::string round_trip(std::string_view json) { return print(build(json)).value(); }
  ByteView finished() {
    return std::as_bytes(std::span{builder.GetBufferPointer(), builder.GetSize()});
  }

  FlatSchema schema = FlatSchema::from(testing::compile_schema(testing::everything_schema)).value();
  flatbuffers::FlatBufferBuilder builder;
};

TEST_F(Json, EverythingComesBackAsItWas) {
  EXPECT_EQ(round_trip(testing::everything_json), testing::everything_json);
}

TEST_F(Json, AgreesWithFlatcBothWays) {
  const std::string json =
      R"({"i8":-5,"u8":0,"i16":0,"u16":0,"i32":7,"u32":0,"i64":-9007199254740993,"u64":0,)"
      R"("f32":1.5,"f64":0.0,"flag":true,"maybe":3,"colour":"Green","rights":"Read Write",)"
      R"("box":{"corners":[{"x":1,"y":2.0},{"x":3,"y":4.0}],"colours":["Red","Blue"],"on":true},)"
      R"("thing_type":"Leaf","thing":{"name":"n","weight":2.0},"bytes":[1,2,3],"texts":["a","b"],)"
      R"("points":[{"x":1,"y":2.0}],"inner":{"name":"in","weight":0.5}})";
  flatbuffers::IDLOptions options;
  options.strict_json = true;
  options.lang_to_generate = flatbuffers::IDLOptions::kCpp;
  flatbuffers::Parser flatc{options};
  ASSERT_TRUE(flatc.Parse(testing::everything_schema)) << flatc.error_;

  const Bytes ours = build(json);
  EXPECT_TRUE(flatbuffers::BufferHasIdentifier(ours.data(), "EVRY"));
  std::string as_flatc_reads_it;
  static_cast<void>(flatbuffers::GenerateText(flatc, ours.data(), &as_flatc_reads_it));
  ASSERT_TRUE(flatc.ParseJson(as_flatc_reads_it.c_str())) << flatc.error_;
  const std::span theirs{flatc.builder_.GetBufferPointer(), flatc.builder_.GetSize()};
  EXPECT_EQ(print(std::as_bytes(theirs)).value(), json);
}

TEST_F(Json, DefaultsArePresentAndNullIsAbsent) {
  EXPECT_EQ(round_trip(R"({"text":null,"maybe":null,"thing":null,"thing_type":null})"),
            R"({"i8":0,"u8":0,"i16":0,"u16":0,"i32":7,"u32":0,"i64":0,"u64":0,"f32":0.0,"f64":0.0,)"
            R"("flag":true,"maybe":null,"colour":"Blue","rights":0,"thing_type":"NONE"})");
}

TEST_F(Json, OtherSpellingsMeanTheSame) {
  const std::vector<std::pair<std::string, std::string>> spellings{
      {R"( { "thing" : "x", "thing_type" : 3 } )", R"({"thing_type":"note","thing":"x"})"},
      {R"({"i32":66.0,"u64":1.8e19,"u8":-0,"i8":0e99})",
       R"({"i32":66,"u64":18000000000000000000})"},
      {R"({"f32":0.10000000149011612,"f64":0.10000000000000001})", R"({"f32":0.1,"f64":0.1})"},
      {R"({"f32":0.100000001,"f64":1E2})", R"({"f32":0.1,"f64":100})"},
      {R"({"f32":NaN,"f64":-Infinity})", R"({"f32":"nan","f64":"-inf"})"},
      {R"({"f32":0.30000000000000004,"f64":0.1000000000000000000001})", R"({"f32":0.3,"f64":0.1})"},
      {R"({"f32":1.2345678901234567e+25})", R"({"f32":1.2345679e25})"},
      {R"({f32: nan, f64 : -inf, text: "nan: \"inf"})",
       R"({"f32":NaN,"f64":-Infinity,"text":"nan: \"inf"})"},
      {R"({"f32":-nan,"f64":inf})", R"({"f32":NaN,"f64":Infinity})"},
      {R"({"colour":-1,"rights":3})", R"({"colour":"Red","rights":"Write Read"})"},
      {R"({"text":"\u00fc\ud83d\ude00"})", R"({"text":"ü😀"})"},
  };
  for (const auto& [one, other] : spellings) EXPECT_EQ(round_trip(one), round_trip(other));
}

TEST_F(Json, AMisfitNamesItsField) {
  const std::vector<std::pair<std::string, std::string>> misfits{
      {R"({"nope":1})", "field nope: all.Root has no such field"},
      {R"({"old":1})", "field old: all.Root has no such field, or it is deprecated"},
      {R"({"i8":1,"i8":2})", "field i8: it is given twice"},
      {R"({"i8":128})", "field i8: 128 is out of range for byte (-128 to 127)"},
      {R"({"u32":-1})", "field u32: -1 is out of range"},
      {R"({"i64":9223372036854775808})", "field i64: 9223372036854775808 is out of range"},
      {R"({"u64":18446744073709551616})", "field u64: 18446744073709551616 is out of range"},
      {R"({"u64":1e300})", "field u64: 1e300 is out of range"},
      {R"({"i32":1.5})", "field i32: 1.5 is not a whole number"},
      {R"({"i32":1.00000000000000000001})", "is not a whole number"},
      {R"({"i32":NaN})", "field i32: NaN is not a whole number"},
      {R"({"i32":"5"})", "field i32: expected a number (int), found the string \"5\""},
      {R"({"i32":true})", "field i32: expected a number"},
      {R"({"flag":1})", "field flag: expected true or false, found 1"},
      {R"({"f32":16777217})", "field f32: 16777217 has more digits than a float keeps"},
      {R"({"f32":16777217.0})", "field f32: 16777217.0 has more digits"},
      {R"({"f32":1.6777217e7})", "field f32: 1.6777217e7 has more digits"},
      {R"({"f64":null})", "field f64: it is null, but not optional; write NaN"},
      {R"({"i32":null})", "field i32: it is null, but not optional"},
      {R"({"leaf":{"name":"","weight":null}})", "field leaf.weight: it is null"},
      {R"({i8:1,u8:oops})", "bad JSON at byte 10, in field u8"},
      {R"({"f32":1e39})", "field f32: 1e39 is out of range for float"},
      {R"({"f32":1e-60})", "field f32: 1e-60 is out of range"},
      {R"({"f64":9007199254740993})", "field f64: 9007199254740993 has more digits"},
      {R"({"f64":1e999})", "in field f64"},
      {R"({"text":5})", "field text: expected a string, found 5"},
      {R"({"text":[104,105]})", "field text: expected a string, found an array"},
      {R"({"text":"\udc80"})", "in field text: a \\u escape is half of a surrogate pair"},
      {"{\"text\":\"\xfc\"}", "not UTF-8"},
      {R"({"colour":"Pink"})",
       "field colour: \"Pink\" is not a value of all.Colour, which has Blue"},
      {R"({"colour":9})", "field colour: 9 is not a value"},
      {R"({"rights":4})", "field rights: 4 is not a value"},
      {R"({"leaf":{}})", "field leaf.name: it is required"},
      {R"({"points":[{"x":1,"y":1},{"x":1}]})", "field points[1].y: it is required"},
      {R"({"box":{"corners":[]}})", "field box.corners: expected 2 elements, found 0"},
      {R"({"texts":["a",null]})", "field texts[1]: expected a string, found null"},
      {R"({"leaves":[{"name":"b"},{"name":"a"}]})", "field leaves[1]: it is out of order"},
      {R"({"thing":{}})", "field thing: it needs thing_type"},
      {R"({"thing_type":"Leaf"})", "field thing: expected an object, found null"},
      {R"({"thing_type":"NONE","thing":"x"})", "thing_type is NONE"},
      {R"({"things_type":["note"],"things":[]})", "field things: it has 0 elements"},
      {R"([{"i8":1}])", "expected an object, found an array"},
      {R"({"i8":1} {"i8":2})", "bad JSON at byte 10"},
      {R"({"i8":1,})", "bad JSON at byte 9: Missing a name for object member, at `}`"},
      {"// note\n{}", "bad JSON at byte 1: Invalid value, at `// note`"},
      {R"({"i8":1)", "at the end"},
      {std::string{"{}\0{}", 5}, "not UTF-8 text"},
      {std::string(100'000, '['), "deeper than 256"},
  };
  for (const auto& [json, complaint] : misfits) {
    const Result<ByteView> built = from_json(schema, json, builder);
    ASSERT_EQ(built.code(), Errc::invalid_argument) << json;
    EXPECT_NE(built.error().message().find(complaint), std::string::npos)
        << built.error().message();
  }
}

TEST_F(Json, AnUnknownUnionMemberOrEnumValueIsItsNumber) {
  use("enum E:byte { A, B } table X {} table Y {} union U { X, Y } table T { e:E; u:U; } root_type "
      "T;");
  const Bytes newer = build(R"({"e":"B","u_type":"Y","u":{}})");
  use("enum E:byte { A } table X {} union U { X } table T { e:E; u:U; } root_type T;");
  EXPECT_EQ(print(newer).value(), R"({"e":1,"u_type":2,"u":null})");
}

TEST_F(Json, DamagedBuffersGiveAnErrorAndNoOutput) {
  const Bytes whole = build(testing::everything_json);
  std::size_t refused = 0;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    Bytes changed = whole;
    changed[at] ^= std::byte{0xf1};
    for (const Bytes& damaged : {changed, Bytes(whole.data(), whole.data() + at)}) {
      std::string out = "kept";
      if (append_json(out, schema, damaged)) continue;
      ++refused;
      ASSERT_EQ(out, "kept");
    }
  }
  EXPECT_GT(refused, whole.size());
}

TEST_F(Json, SharedOffsetsCannotMakeEndlessOutput) {
  const std::string name(500, 'n');
  use("table T { a:T; " + name + ":T; } root_type T;");
  const auto chain = [&](int depth, bool is_doubled) {
    builder.Clear();
    flatbuffers::Offset<void> below;
    for (int i = 0; i < depth; ++i) {
      const auto start = builder.StartTable();
      builder.AddOffset(4, below);
      if (is_doubled) builder.AddOffset(6, below);
      below = builder.EndTable(start);
    }
    builder.Finish(below);
    return print(finished()).code();
  };
  EXPECT_EQ(chain(256, false), Errc::ok);
  EXPECT_EQ(chain(257, false), Errc::limit_exceeded);
  EXPECT_EQ(chain(60, true), Errc::limit_exceeded);
}

constexpr const char* flex_schema = "table T { any:[ubyte] (flexbuffer); x:double; } root_type T;";

TEST_F(Json, ReadsWhatFlatcPrintsByDefault) {
  use(flex_schema);
  const std::string json =
      R"({"any":{"a":[1,-300,2.5,"x",null,true,[]],"b":{"":70000},"c d":{}},"x":"NaN"})";
  flatbuffers::Parser flatc;
  ASSERT_TRUE(flatc.Parse(flex_schema)) << flatc.error_;
  std::string printed;
  static_cast<void>(
      flatbuffers::GenerateText(flatc, build(R"({"any":{"a":[1,"x"]},"x":nan})").data(), &printed));
  EXPECT_EQ(round_trip(printed), R"({"any":{"a":[1,"x"]},"x":"NaN"})") << printed;
  ASSERT_TRUE(flatc.ParseJson(json.c_str())) << flatc.error_;
  const std::span theirs{flatc.builder_.GetBufferPointer(), flatc.builder_.GetSize()};
  EXPECT_EQ(print(std::as_bytes(theirs)).value(), json);
  EXPECT_EQ(round_trip(json), json);
}

TEST_F(Json, AFlexBufferKeepsEveryDigitAndIsNotTrusted) {
  use(flex_schema);
  const std::string json =
      R"({"any":[18446744073709551615,-9223372036854775808,0.30000000000000004],"x":0.0})";
  EXPECT_EQ(round_trip(json), json);
  EXPECT_EQ(from_json(schema, R"({"any":{"a":1,"a":2}})", builder).error().message(),
            "field any.a: it is given twice");

  flexbuffers::Builder flex;
  flex.Map([&] {
    const std::array<std::int16_t, 3> numbers{1, -2, 3};
    flex.Vector("typed", numbers.data(), numbers.size());
    flex.FixedTypedVector("fixed", numbers.data(), numbers.size());
    flex.IndirectFloat("far", 0.5F);
    flex.Key("blob");
    flex.Blob("ab", 2);
  });
  flex.Finish();
  const auto print_flex = [&](const std::vector<std::uint8_t>& bytes) {
    builder.Clear();
    const auto any = builder.CreateVector(bytes);
    const auto start = builder.StartTable();
    builder.AddOffset(4, any);
    builder.Finish(flatbuffers::Offset<void>{builder.EndTable(start)});
    return print(finished());
  };
  EXPECT_EQ(print_flex(flex.GetBuffer()).value(),
            R"({"any":{"blob":[97,98],"far":0.5,"fixed":[1,-2,3],"typed":[1,-2,3]},"x":0.0})");
  std::size_t refused = 0;
  for (std::size_t at = 0; at < flex.GetSize(); ++at) {
    for (const std::uint8_t byte : std::array<std::uint8_t, 4>{0, 0x24, 0x2b, 0xff}) {
      std::vector<std::uint8_t> damaged = flex.GetBuffer();
      damaged[at] = byte;
      const Result<std::string> printed = print_flex(damaged);
      refused += printed ? 0U : 1U;
      ASSERT_TRUE(!printed || parse_json(*printed)) << at;
    }
  }
  EXPECT_GT(refused, flex.GetSize());
}

TEST_F(Json, ASchemaFileKeepsLargeDefaults) {
  const testing::Scratch scratch;
  SchemaFile file{scratch.write("t.fbs", R"(
    namespace n;
    enum Rights : ulong (bit_flags) { Read, Admin = 63 }
    table T { id:ulong = 18446744073709551615; mask:uint64 = 0xFF00000000000000; r:Rights = Admin; n:ulong; })"),
                  {}};
  schema = FlatSchema::from(file.binary("").view()).value();
  EXPECT_EQ(round_trip("{}"),
            R"({"id":18446744073709551615,"mask":18374686479671623680,"r":"Admin","n":0})");

  SchemaFile zero{scratch.write("zero.fbs", "table T { id:ulong; }"), {}};
  SchemaFile large{scratch.write("large.fbs", "table T { id:ulong = 18446744073709551615; }"), {}};
  EXPECT_EQ(check_schema(zero.binary("").view(), large.binary("").view()).code(),
            Errc::type_mismatch);
}

TEST_F(Json, ASchemaFileKeepsTheIdentifierOfAnIncludedRoot) {
  const testing::Scratch scratch;
  scratch.write("t.fbs", R"(table Part {} table T {} root_type T; file_identifier "TTTT";)");
  const auto identifier = [&](const std::string& declarations, const std::string& table) {
    SchemaFile file{scratch.write("all.fbs", R"(include "t.fbs";)" + declarations), {}};
    schema = FlatSchema::from(file.binary(table).view()).value();
    return std::string{schema.identifier() == nullptr ? "" : schema.identifier()};
  };
  EXPECT_EQ(identifier("", ""), "TTTT");
  EXPECT_EQ(identifier("root_type T;", ""), "TTTT");
  EXPECT_EQ(identifier(R"(table U {} root_type U; file_identifier "UUUU";)", "T"), "TTTT");
  EXPECT_EQ(identifier(R"(table U {} root_type U; file_identifier "UUUU";)", ""), "UUUU");
  EXPECT_EQ(identifier("", "Part"), "");
}

TEST(Numbers, EveryPrintedRealReadsBackAsTheSameBits) {
  std::mt19937_64 random{1};
  for (int i = 0; i < 10'000; ++i) {
    const std::uint64_t wide = random() >> (i % 4 == 0 ? 12 : 0);
    for (const auto& [bits, type] :
         {std::pair{wide, reflection::Double}, {wide >> 32, reflection::Float}}) {
      std::string text;
      append_number(text, bits, type);
      if (!text.starts_with('"')) {
        ASSERT_EQ(exact_number(text, type).value(), bits) << text;
      }
    }
  }
}

TEST(Text, NothingCanSteerATerminal) {
  const std::string text = "a\x1b[2J\x7f\u009b\u202eé\n";
  EXPECT_EQ(printable(text + "\xff"), R"(a\u001b[2J\u007f\u009b\u202eé\n\xff)");
  std::string json;
  append_json_string(json, text);
  EXPECT_EQ(json, R"("a\u001b[2J\u007f\u009b\u202eé\n")");
}

}  // namespace
}  // namespace towpath::cli
