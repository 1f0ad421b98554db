// All that a peer or a file can hand the command: a schema, a buffer, a line of JSON.
#include <cstdlib>
#include <towpath/codecs/schema.hpp>

#include "everything.hpp"
#include "format/flat_json.hpp"
#include "format/json_value.hpp"
#include "schema/compile.hpp"

namespace {

using namespace towpath;

void print_as_json(cli::FlatSchema& schema, ByteView buffer) {
  std::string out;
  if (cli::append_json(out, schema, buffer) && !cli::parse_json(out)) std::abort();
}

/// `original` with the changes in `edits`, three bytes each, so that most of it stays valid.
Bytes edited(ByteView original, ByteView edits) {
  Bytes bytes{original.begin(), original.end()};
  for (; edits.size() >= 3; edits = edits.subspan(3)) {
    const auto at =
        std::to_integer<std::size_t>(edits[0]) << 8 | std::to_integer<std::size_t>(edits[1]);
    bytes[at % bytes.size()] = edits[2];
  }
  return bytes;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Bytes known = testing::compile_schema(testing::everything_schema);
  static cli::FlatSchema schema = cli::FlatSchema::from(known).value();
  static flatbuffers::FlatBufferBuilder sample_builder;
  static const ByteView sample =
      cli::from_json(schema, testing::everything_json, sample_builder).value();
  if (size == 0) return 0;
  const ByteView edits = std::as_bytes(std::span{data + 1, size - 1});
  flatbuffers::FlatBufferBuilder builder;

  if (data[0] % 3 == 0) {
    print_as_json(schema, edited(sample, edits));
  } else if (data[0] % 3 == 1) {
    const Bytes json = edited(as_bytes(testing::everything_json), edits);
    const Result<ByteView> built = cli::from_json(schema, as_text(json), builder);
    std::string out;
    if (built && !cli::append_json(out, schema, *built)) std::abort();
  } else {
    const Bytes changed = edited(known, edits);
    static_cast<void>(check_schema(changed, known));
    static_cast<void>(check_schema(known, changed));
    static_cast<void>(detail::rerooted(changed, "all.Leaf"));
    if (Result<cli::FlatSchema> other = cli::FlatSchema::from(changed)) {
      print_as_json(*other, sample);
      static_cast<void>(cli::from_json(*other, testing::everything_json, builder));
    }
  }
  return 0;
}
