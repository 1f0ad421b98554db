#include <gtest/gtest.h>

#include <string>
#include <towpath/codecs/schema.hpp>
#include <vector>

#include "schema/compile.hpp"

namespace towpath {
namespace {

struct Change {
  std::string name;
  std::string before;
  std::string after;
  /// Part of the refusal when the old code writes and the new code reads; empty if that passes.
  std::string old_writer = {};
  /// The same when the new code writes.
  std::string new_writer = old_writer;
};

const std::vector<Change>& harmless_changes() {
  static const std::vector<Change> changes{
      {"Nothing", "table T { a:int; }", "table T { a:int; }"},
      {"Comments", "table T { a:int; }", "/// Doc\ntable T {\n/// Doc\na:int32; }"},
      {"AppendField", "table T { a:int; }", "table T { a:int; b:string; c:[long]; }"},
      {"AppendUnion", "table T { a:int; }", "table A {} union U { A } table T { a:int; u:U; }"},
      {"AppendInNestedTable", "table N { x:int; } table T { n:[N]; }",
       "table N { x:int; y:int = 4; } table T { n:[N]; }"},
      {"AppendInRecursiveTable", "table T { next:T; all:[T]; }",
       "table T { next:T; all:[T]; a:int; }"},
      {"Deprecate", "table T { a:int = 3; b:int; }", "table T { a:int = 3 (deprecated); b:int; }"},
      {"DeprecateUnion", "table A {} union U { A } table T { u:U; b:int; }",
       "table A {} union U { A } table T { u:U (deprecated); b:int; }"},
      {"RenameField", "table T { a:int; b:int; }", "table T { first:int; b:int; }"},
      {"RenameNestedTable", "table N { x:int; } table T { n:N; }",
       "table M { x:int; } table T { n:M; }"},
      {"RenameStructAndItsField", "struct P { x:int; y:int; } table T { p:P; }",
       "struct Q { east:int; y:int; } table T { p:Q; }"},
      {"RenameEnumAndItsValue", "enum E:byte { A, B } table T { e:E = B; }",
       "enum F:byte { A, Bee } table T { e:F = Bee; }"},
      {"RenameUnionAndItsMember", "table A { x:int; } union U { A } table T { u:U; }",
       "table B { x:int; } union V { B } table T { v:V; }"},
      {"ReorderWithIds", "table T { a:int; b:string; }",
       "table T { b:string (id:1); a:int (id:0); }"},
      {"AppendEnumValue", "enum E:byte { A, B } table T { e:E; }",
       "enum E:byte { A, B, C } table T { e:E; }"},
      {"AppendHighestFlag", "enum E:ulong (bit_flags) { A, B } table T { e:E; }",
       "enum E:ulong (bit_flags) { A, B, C = 63 } table T { e:E; }"},
      {"AppendUnionMember", "table A {} union U { A } table T { u:U; }",
       "table A {} table B {} union U { A, B } table T { u:U; }"},
      {"ChangeUnusedTable", "table X { a:int; } table T { a:int; }",
       "table X { a:string; } table T { a:int; }"},
      {"RespellDefault", "table T { a:float = 0.5; b:double = nan; }",
       "table T { a:float = 5e-1; b:double = nan; c:int; }"},
      {"SplitSharedType", "table N { x:int; } table T { a:N; b:N; }",
       "table N { x:int; } table M { x:int; y:int; } table T { a:N; b:M; }"},
  };
  return changes;
}

const std::vector<Change>& harmful_changes() {
  static const std::vector<Change> changes{
      {"Widen", "table T { a:int; }", "table T { a:long; }",
       "T.a is int in the writer but long in the reader",
       "T.a is long in the writer but int in the reader"},
      {"ChangeSign", "table T { a:int; }", "table T { a:uint; }", "uint"},
      {"IntegerToFloat", "table T { a:int; }", "table T { a:float; }", "float"},
      {"RenameAndRetype", "table T { a:int; }", "table T { b:string; }", "string"},
      {"StringToBytes", "table T { a:string; }", "table T { a:[ubyte]; }", "[ubyte]"},
      {"VectorElement", "table T { a:[short]; }", "table T { a:[int]; }", "[short]"},
      {"DeepType", "table L { x:int; } table N { l:[L]; } table T { n:N; }",
       "table L { x:bool; } table N { l:[L]; } table T { n:N; }", "L.x is"},
      {"TableToStruct", "table N { x:int; } table T { n:N; }",
       "struct N { x:int; } table T { n:N; }", "struct N"},
      {"AnotherKnownTable", "table A { x:int; } table B { y:int; } table T { a:A; b:B; }",
       "table A { x:int; } table B { y:int; } table T { a:B; b:A; }", "T.a is table"},
      {"InsertField", "table T { a:int; b:int; }", "table T { a:int; x:int; b:int; }",
       "T.b is field 1 in the writer but field 2", "T.b is field 2 in the writer but field 1"},
      {"RemoveFirstField", "table T { a:int; b:int; }", "table T { b:int; }", "T.b is field"},
      {"SwapFields", "table T { a:int; b:int; }", "table T { b:int; a:int; }", "T.a is field"},
      {"SwapIds", "table T { a:int (id:0); b:int (id:1); }",
       "table T { a:int (id:1); b:int (id:0); }", "T.b is field"},
      {"IntegerDefault", "table T { a:int = 1; }", "table T { a:int = 2; }",
       "the default of T.a is 1 in the writer but 2", "the default of T.a is 2"},
      {"RealDefault", "table T { a:double = 0.25; }", "table T { a:double; }", "0.25"},
      {"BoolDefault", "table T { a:bool = true; }", "table T { a:bool; }", "default of T.a"},
      {"EnumDefault", "enum E:byte { A, B } table T { e:E = A; }",
       "enum E:byte { A, B } table T { e:E = B; }", "default of T.e"},
      {"MakeOptional", "table T { a:int; }", "table T { a:int = null; }", "null"},
      {"AppendRequired", "table T { a:int; }", "table T { a:int; s:string (required); }",
       "T.s is absent in the writer but required", ""},
      {"MakeRequired", "table T { s:string; }", "table T { s:string (required); }",
       "T.s is optional in the writer but required", ""},
      {"DeprecateRequired", "table T { s:string (required); }",
       "table T { s:string (deprecated); }", "", "T.s is deprecated in the writer but required"},
      {"AddKey", "table N { k:int; } table T { n:[N]; }",
       "table N { k:int (key); } table T { n:[N]; }", "the key of T.n is absent", ""},
      {"GrowStruct", "struct P { x:int; } table T { p:P; }",
       "struct P { x:int; y:int; } table T { p:P; }", "2 fields in 8 bytes"},
      {"FillStructPadding", "struct P { x:int; y:byte; } table T { p:P; }",
       "struct P { x:int; y:byte; z:byte; } table T { p:P; }", "3 fields in 8 bytes"},
      {"SwapStructFields", "struct P { x:int; y:int; } table T { p:[P]; }",
       "struct P { y:int; x:int; } table T { p:[P]; }", "P.x is field"},
      {"RetypeStructField", "struct P { x:int; } table T { p:P; }",
       "struct P { x:float; } table T { p:P; }", "P.x is"},
      {"RealignStruct", "struct P { x:long; y:long; } table T { p:P; }",
       "struct P (force_align:16) { x:long; y:long; } table T { p:P; }", "aligned to 16"},
      {"ArrayLength", "struct P { v:[float:3]; } table T { p:P; }",
       "struct P { v:[float:4]; } table T { p:P; }", "P.v is [float:3] in the writer but [float:4]",
       "P.v is [float:4]"},
      {"ArrayLengthWithinPadding", "struct P { x:int; v:[byte:3]; } table T { p:P; }",
       "struct P { x:int; v:[byte:4]; } table T { p:P; }", "[byte:4]"},
      {"RenumberEnum", "enum E:byte { A, B, C } table T { e:E; }",
       "enum E:byte { A, C, B } table T { e:E; }", "E.B (in T.e) is 1 in the writer but 2",
       "E.B (in T.e) is 2"},
      {"RenumberEnumInVector", "enum E:int { A, B } table T { e:[E]; }",
       "enum E:int { A, X, B } table T { e:[E]; }", "E.B"},
      {"RemoveEnumValue", "enum E:byte { A, B, C } table T { e:E; }",
       "enum E:byte { A, C = 2 } table T { e:E; }", "E.B (in T.e) is 1 in the writer but absent",
       ""},
      {"WidenEnum", "enum E:byte { A } table T { e:E; }", "enum E:int { A } table T { e:E; }",
       "enum E : byte"},
      {"IntegerToEnum", "table T { e:byte; }", "enum E:byte { A } table T { e:E; }", "enum E"},
      {"ReorderUnion", "table A {} table B {} union U { A, B } table T { u:U; }",
       "table A {} table B {} union U { B, A } table T { u:U; }", "U.A (in T.u)"},
      {"ChangeUnionMember", "table A { x:int; } union U { A } table T { u:[U]; }",
       "table A { x:long; } union U { A } table T { u:[U]; }", "A.x"},
      {"UnionMemberToString", "table A {} union U { m:A } table T { u:U; }",
       "union U { m:string } table T { u:U; }", "string"},
      {"ChangeNestedBuffer", "table N { x:int; } table T { b:[ubyte] (nested_flatbuffer:\"N\"); }",
       "table N { x:long; } table T { b:[ubyte] (nested_flatbuffer:\"N\"); }", "N.x"},
      {"ChangeIdentifier", "table T {} file_identifier \"AAAA\";",
       "table T {} file_identifier \"BBBB\";", "\"AAAA\""},
      {"AddIdentifier", "table T {}", "table T {} file_identifier \"BBBB\";",
       "the file identifier is absent", ""},
      {"MoveNamespace", "namespace a; table T { x:int; }", "namespace b; table T { x:int; }",
       "the root table is a.T in the writer but b.T", "is b.T in the writer but a.T"},
  };
  return changes;
}

void expect_verdict(const Bytes& writer, const Bytes& reader, const std::string& refusal) {
  const Status verdict = check_schema(writer, reader);
  if (refusal.empty()) {
    EXPECT_TRUE(verdict) << verdict.error().message();
    return;
  }
  ASSERT_EQ(verdict.code(), Errc::type_mismatch);
  EXPECT_NE(verdict.error().message().find(refusal), std::string::npos)
      << verdict.error().message();
}

void expect_verdicts(const std::vector<Change>& changes) {
  for (const Change& change : changes) {
    SCOPED_TRACE(change.name);
    const Bytes before = testing::compile_schema(change.before + " root_type T;");
    const Bytes after = testing::compile_schema(change.after + " root_type T;");
    expect_verdict(before, after, change.old_writer);
    expect_verdict(after, before, change.new_writer);
  }
}

TEST(SchemaChanges, HarmlessOnesPassBothWays) { expect_verdicts(harmless_changes()); }

TEST(SchemaChanges, HarmfulOnesAreRefusedByName) { expect_verdicts(harmful_changes()); }

TEST(SchemaChanges, LookAlikeRootIsRefusedWithBothNames) {
  expect_verdict(testing::compile_schema("table A { x:int; } root_type A;"),
                 testing::compile_schema("table B { x:int; } root_type B;"),
                 "the root table is A in the writer but B in the reader");
}

TEST(SchemaChanges, EachDifferenceIsADetail) {
  const Status verdict =
      check_schema(testing::compile_schema("table T { a:int; b:int = 1; } root_type T;"),
                   testing::compile_schema("table T { a:long; b:int = 2; } root_type T;"));
  ASSERT_FALSE(verdict);
  EXPECT_EQ(verdict.error().details(),
            (Error::Details{
                {"difference", "T.a is int in the writer but long in the reader"},
                {"difference", "the default of T.b is 1 in the writer but 2 in the reader"}}));
}

}  // namespace
}  // namespace towpath
