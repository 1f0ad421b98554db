#include <gtest/gtest.h>

#include <string>
#include <towpath/codecs/schema.hpp>
#include <vector>

#include "schema/compile.hpp"

namespace towpath {
namespace {

Bytes rich_schema() {
  return testing::compile_schema(R"(
    namespace n;
    enum E : byte { A, B }
    struct P { v:[float:2]; e:E; }
    table Leaf { k:string (key); }
    union U { Leaf, P, s:string }
    table T { p:P; u:U; all:[Leaf]; d:double = 1.5; in:[ubyte] (nested_flatbuffer:"Leaf"); }
    root_type T;
    file_identifier "RICH";)");
}

/// Tables T0 to T(count - 1) in a ring, each pointing at the next.
Bytes ring_schema(int count, int extra_fields) {
  std::string text;
  for (int i = 0; i < count; ++i) {
    const std::string prefix = "T" + std::to_string(count) + "_";
    text.append("table ").append(prefix).append(std::to_string(i));
    text.append(" { next:").append(prefix).append(std::to_string((i + 1) % count)).append(";");
    for (int field = 0; field < extra_fields; ++field) {
      text += " f" + std::to_string(field) + ":int (deprecated);";
    }
    text += " }";
  }
  return testing::compile_schema(text + "table R { first:T" + std::to_string(count) +
                                 "_0; } root_type R;");
}

TEST(UntrustedSchema, EveryTruncationIsCorrupt) {
  const Bytes schema = rich_schema();
  // The last bytes may be padding, which nothing reads.
  for (std::size_t size = 0; size + 8 < schema.size(); ++size) {
    ASSERT_EQ(check_schema(ByteView{schema}.first(size), schema).code(), Errc::corrupt) << size;
  }
}

TEST(UntrustedSchema, AnyChangedByteGivesAVerdictInPrintableText) {
  const Bytes schema = rich_schema();
  std::size_t corrupt = 0;
  std::size_t mismatched = 0;
  for (std::size_t at = 0; at < schema.size(); ++at) {
    Bytes changed = schema;
    changed[at] ^= at % 3 == 0 ? std::byte{0x01} : at % 3 == 1 ? std::byte{0x48} : std::byte{0xff};
    const Status verdict = check_schema(changed, schema);
    if (verdict) continue;
    ++(verdict.code() == Errc::type_mismatch ? mismatched : corrupt);
    for (const char c : verdict.error().message()) ASSERT_TRUE(c >= ' ' && c <= '~') << at;
  }
  EXPECT_GT(corrupt, 100U);
  EXPECT_GT(mismatched, 0U);
}

TEST(UntrustedSchema, MayLieAtAnyAddress) {
  const Bytes schema = rich_schema();
  for (std::size_t shift = 1; shift < 8; ++shift) {
    Bytes shifted(shift);
    shifted.insert(shifted.end(), schema.begin(), schema.end());
    EXPECT_TRUE(check_schema(ByteView{shifted}.subspan(shift), schema));
  }
}

TEST(UntrustedSchema, NeedsARootTable) {
  const Bytes schema = testing::compile_schema("table T {}");
  const Status verdict = check_schema(schema, schema);
  ASSERT_EQ(verdict.code(), Errc::corrupt);
  EXPECT_NE(verdict.error().message().find("root_type"), std::string::npos);
}

TEST(UntrustedSchema, ALongChainNeedsNoStack) {
  EXPECT_TRUE(check_schema(ring_schema(5000, 0), ring_schema(1, 0)));
}

TEST(UntrustedSchema, RingsThatPairEveryTypeHitTheStepLimit) {
  EXPECT_EQ(check_schema(ring_schema(151, 0), ring_schema(149, 100)).code(), Errc::limit_exceeded);
}

TEST(UntrustedSchema, SharedCommentsHitTheEntryLimit) {
  flatbuffers::FlatBufferBuilder builder;
  const auto name = builder.CreateString("T");
  const auto comments = builder.CreateVector(std::vector(20'000, name));
  const auto fields = builder.CreateVector(std::vector<flatbuffers::Offset<reflection::Field>>{});
  const auto object = reflection::CreateObject(builder, name, fields, false, 1, 0, {}, comments);
  const auto objects = builder.CreateVector(std::vector(20'000, object));
  const auto enums = builder.CreateVector(std::vector<flatbuffers::Offset<reflection::Enum>>{});
  reflection::FinishSchemaBuffer(builder,
                                 reflection::CreateSchema(builder, objects, enums, {}, {}, object));
  const ByteView schema = std::as_bytes(std::span{builder.GetBufferPointer(), builder.GetSize()});
  EXPECT_EQ(check_schema(schema, schema).code(), Errc::limit_exceeded);
}

TEST(Rerooted, EqualsTheSchemaWithThatRootType) {
  const std::string tables = "namespace n; struct S { x:int; } table A { s:S; } table B { a:A; }";
  const Bytes declared = testing::compile_schema(tables + "root_type A;");
  for (const char* ending : {"", "root_type A;", "root_type B; file_identifier \"BBBB\";"}) {
    const SharedBytes schema =
        detail::rerooted(testing::compile_schema(tables + ending), "n.A").value();
    EXPECT_TRUE(check_schema(schema.view(), declared)) << ending;
    EXPECT_TRUE(check_schema(declared, schema.view())) << ending;
  }
}

TEST(Rerooted, RefusesWhatIsNotATable) {
  EXPECT_EQ(detail::rerooted(rich_schema(), "n.P").code(), Errc::not_found);
  EXPECT_EQ(detail::rerooted(rich_schema(), "T").code(), Errc::not_found);
  EXPECT_EQ(detail::rerooted(as_bytes("not a schema at all"), "n.T").code(), Errc::corrupt);
}

}  // namespace
}  // namespace towpath
