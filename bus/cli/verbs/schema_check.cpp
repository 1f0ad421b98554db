#include <fmt/format.h>

#include <algorithm>
#include <towpath/codecs/schema.hpp>

#include "arguments.hpp"
#include "format/schema_file.hpp"
#include "shell/console.hpp"

namespace towpath::cli {
namespace {

/// An empty name stands for each file's own root table.
std::vector<std::string> tables_to_check(const SchemaFile& before, const SchemaFile& after,
                                         const std::string& chosen) {
  if (!chosen.empty() || (!before.declared_root().empty() && !after.declared_root().empty())) {
    return {chosen};
  }
  if (!before.declared_root().empty()) return {before.declared_root()};
  // With no root_type, any table may be some topic's message.
  std::vector<std::string> tables = before.tables();
  if (tables.empty()) tables.emplace_back();
  return tables;
}

bool check_direction(const SharedBytes& writer, const SharedBytes& reader,
                     std::string_view heading) {
  const Status verdict = check_schema(writer.view(), reader.view());
  if (verdict) return true;
  if (verdict.code() != Errc::type_mismatch) verdict.or_throw();
  note(heading);
  for (const auto& [name, difference] : verdict.error().details()) note("  " + difference);
  return false;
}

}  // namespace

void schema_check(const SchemaCheckArguments& arguments) {
  SchemaFile before{arguments.old_file, arguments.schema.include_folders};
  SchemaFile after{arguments.new_file, arguments.schema.include_folders};
  const auto heading = [](const std::string& writer, const std::string& reader) {
    return fmt::format("with {} as the writer and {} as the reader:", writer, reader);
  };
  bool passes = true;
  for (const std::string& table : tables_to_check(before, after, arguments.schema.type)) {
    const SharedBytes old_schema = before.binary(table);
    const SharedBytes new_schema = after.binary(table);
    passes &=
        check_direction(old_schema, new_schema, heading(arguments.old_file, arguments.new_file));
    passes &=
        check_direction(new_schema, old_schema, heading(arguments.new_file, arguments.old_file));
  }
  if (!passes) {
    throw Exception{Errc::type_mismatch,
                    "the schemas are not compatible; keep what exists as it "
                    "is, and append or deprecate instead"};
  }
  note("compatible in both directions");
}

}  // namespace towpath::cli
