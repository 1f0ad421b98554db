// What flatc's own verifier and binary schemas leave out.

#include <gtest/gtest.h>

#include <towpath/codecs/frames.hpp>
#include <towpath/codecs/schema.hpp>

#include "cargo_towpath.hpp"
#include "commented_towpath.hpp"
#include "schema/compile.hpp"
#include "schema/large_defaults.hpp"
#include "schema/offset64.hpp"

namespace towpath {
namespace {

using Builder = flatbuffers::FlatBufferBuilder;
using Pairs = flatbuffers::Offset<flatbuffers::Vector<const wide::Pair*>>;

ByteView bytes_in(const Builder& builder) {
  return std::as_bytes(std::span{builder.GetBufferPointer(), builder.GetSize()});
}

Pairs two_pairs(Builder& builder) {
  return builder.CreateVectorOfStructs(std::vector<wide::Pair>{{1, 2}, {3, 4}});
}

flatbuffers::Offset<wide::Hold> full_hold(Builder& builder) {
  return wide::CreateHold(builder, two_pairs(builder));
}

using BuildShip = flatbuffers::Offset<wide::Ship> (*)(Builder&);

/// One for each way in which a table can lead to a vector of structs.
constexpr std::array<BuildShip, 6> ships{
    [](Builder& b) { return wide::CreateShip(b, two_pairs(b)); },
    [](Builder& b) { return wide::CreateShip(b, 0, full_hold(b)); },
    [](Builder& b) {
      return wide::CreateShip(b, 0, 0,
                              b.CreateVector(std::vector{wide::CreateHold(b), full_hold(b)}));
    },
    [](Builder& b) { return wide::CreateShip(b, 0, 0, 0, wide::Load_Hold, full_hold(b).Union()); },
    [](Builder& b) {
      const auto loads = b.CreateVector(std::vector{full_hold(b).Union()});
      const auto tags = b.CreateVector(std::vector<std::uint8_t>{wide::Load_Hold});
      return wide::CreateShip(b, 0, 0, 0, wide::Load_NONE, 0, tags, loads);
    },
    [](Builder& b) {
      Builder inner;
      inner.Finish(full_hold(inner));
      b.ForceVectorAlignment(inner.GetSize(), 1, 16);
      const auto sealed = b.CreateVector(inner.GetBufferPointer(), inner.GetSize());
      return wide::CreateShip(b, 0, 0, 0, wide::Load_NONE, 0, 0, 0, sealed);
    },
};

TEST(WideStructs, AreCorruptOnceTheSizePrefixIsCutOff) {
  for (std::size_t i = 0; i < ships.size(); ++i) {
    SCOPED_TRACE(i);
    Builder builder;
    builder.FinishSizePrefixed(ships[i](builder));
    const Result<Flat<wide::Ship>> whole =
        decode(codecs::flatbuffer<wide::Ship>, bytes_in(builder));
    ASSERT_TRUE(whole) << whole.error().message();
    wide::ShipT unpacked;
    (*whole)->UnPackTo(&unpacked);
    EXPECT_TRUE(make_flat<wide::Ship>(ships[i]));

    const ByteView cut = bytes_in(builder).subspan(4);
    EXPECT_EQ(make_flat<wide::Ship>(cut).code(), Errc::corrupt);
    EXPECT_EQ(encode(codecs::flatbuffer<wide::Ship>, cut).code(), Errc::corrupt);
  }
}

TEST(LargeDefaults, AreKeptForEveryTableThatASchemaLeadsTo) {
  const detail::LargeDefaults expected{{{"wide.Hold", wide::Hold::VT_RIGHTS}, 1ULL << 63},
                                       {{"wide.Ship", wide::Ship::VT_ID}, UINT64_MAX}};
  EXPECT_EQ(detail::large_defaults_of(wire_type(codecs::flatbuffer<wide::Ship>).schema.view()),
            expected);
  EXPECT_EQ(detail::large_defaults_of(wire_type(codecs::flatbuffer<Commented>).schema.view()),
            expected);
}

TEST(LargeDefaults, MustAgreeWhereBothSchemasKnowThem) {
  const Bytes unknown = testing::compile_schema("table T { id:ulong; } root_type T;");
  const Bytes small = testing::compile_schema("table T { id:ulong = 1; } root_type T;");
  const SharedBytes zero = detail::with_large_defaults(unknown, {});
  const SharedBytes large = detail::with_large_defaults(unknown, {{{"T", 4}, UINT64_MAX}});
  const SharedBytes other = detail::with_large_defaults(unknown, {{{"T", 4}, UINT64_MAX - 1}});
  const Status changed = check_schema(zero.view(), large.view());
  ASSERT_EQ(changed.code(), Errc::type_mismatch);
  EXPECT_EQ(changed.error().detail("difference"),
            "the default of T.id is 0 in the writer but 18446744073709551615 in the reader");
  EXPECT_EQ(check_schema(large.view(), other.view()).code(), Errc::type_mismatch);
  EXPECT_EQ(check_schema(unknown, small).code(), Errc::type_mismatch);
  EXPECT_TRUE(check_schema(unknown, large.view()));
  EXPECT_TRUE(check_schema(large.view(), unknown));
  EXPECT_TRUE(check_schema(unknown, zero.view()));
}

TEST(Identifier, ThatAnIncludingFileGivesIsWrittenButNotRequired) {
  const auto codec = codecs::flatbuffer<wide::Cargo>;
  const auto cargo = [](Builder& builder) { return wide::CreateCargo(builder, 40); };
  const Bytes bytes = encode(codec, cargo).value();
  flatbuffers::Verifier verifier{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  EXPECT_TRUE(wide::VerifySizePrefixedCargoBuffer(verifier));
  EXPECT_TRUE(wide::CargoBufferHasIdentifier(make_flat<wide::Cargo>(cargo)->bytes().data()));

  Builder without;
  without.Finish(cargo(without));
  EXPECT_EQ(decode(codec, encode(codec, without).value()).value()->tons(), 40);
  without.Clear();
  without.FinishSizePrefixed(cargo(without));
  const Flat<wide::Cargo> stored = decode(codec, bytes_in(without)).value();
  EXPECT_EQ(
      decode(codecs::framed(codec), encode(codecs::framed(codec), stored).value()).value()->tons(),
      40);
}

/// `table T { s:string; }`, with the flag as a newer flatc sets it.
Bytes schema_with_a_string(bool has_offset64) {
  Builder builder;
  const auto name = builder.CreateString("s");
  const auto type = reflection::CreateType(builder, reflection::String);
  reflection::FieldBuilder field{builder};
  field.add_name(name);
  field.add_type(type);
  field.add_offset(4);
  builder.AddElement<std::uint8_t>(detail::offset64_slot, has_offset64 ? 1 : 0, 0);
  const auto fields = builder.CreateVector(std::vector{field.Finish()});
  const auto table = reflection::CreateObject(builder, builder.CreateString("T"), fields);
  const auto objects = builder.CreateVector(std::vector{table});
  const auto enums = builder.CreateVector(std::vector<flatbuffers::Offset<reflection::Enum>>{});
  reflection::FinishSchemaBuffer(builder,
                                 reflection::CreateSchema(builder, objects, enums, 0, 0, table));
  return {bytes_in(builder).begin(), bytes_in(builder).end()};
}

TEST(Offset64, IsAnotherType) {
  const Bytes narrow = schema_with_a_string(false);
  const Bytes broad = schema_with_a_string(true);
  const Status changed = check_schema(narrow, broad);
  ASSERT_EQ(changed.code(), Errc::type_mismatch);
  EXPECT_EQ(changed.error().detail("difference"),
            "T.s is string in the writer but string (offset64) in the reader");
  EXPECT_EQ(check_schema(broad, narrow).code(), Errc::type_mismatch);
  EXPECT_TRUE(check_schema(broad, broad));
}

}  // namespace
}  // namespace towpath
