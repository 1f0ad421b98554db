#pragma once

#include <map>
#include <string>
#include <string_view>
#include <towpath/codecs/dynamic.hpp>

#include "flat_schema.hpp"

namespace towpath::cli {

/// Numbers stay as they were written.
[[nodiscard]] Result<DynamicValue> value_from_json(std::string_view json);

/// JSON for the values of one `DynamicCodec`, the tables in them included.
class ValueJson {
 public:
  /// Appends one line of strict JSON, without the line's end. An error may leave part of it.
  Status append(std::string& out, const DynamicValue& value);

  /// For the codec's `TableBuilder`.
  Result<Bytes> build_table(const WireType& type, const DynamicValue& value);

 private:
  Status append_list(std::string& out, const DynamicValue::List& list);
  Status append_entries(std::string& out, const DynamicValue::Entries& entries);
  Result<FlatSchema>& schema_of(const WireType& table);

  std::map<const WireType*, Result<FlatSchema>> schemas_;  // the codec keeps the keys alive
};

}  // namespace towpath::cli
