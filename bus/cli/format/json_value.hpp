#pragma once

#include <string>
#include <string_view>
#include <towpath/core/bytes.hpp>
#include <towpath/core/result.hpp>
#include <vector>

namespace towpath::cli {

/// How deep JSON and FlatBuffers may nest, so that walking them needs little stack.
inline constexpr std::size_t max_nesting = 256;

/// Parsed JSON. Unlike RapidJSON's own tree it keeps numbers as they were written, since only the
/// schema can say whether one fits.
struct JsonValue {
  enum class Kind { null, boolean, number, string, array, object };

  Kind kind = Kind::null;
  std::string key = {};   ///< Within an object.
  std::string text = {};  ///< Of a boolean, a number or a string.
  std::vector<JsonValue> items = {};
  /// For an array that was not parsed, in place of `items`: the elements of a table's vector of
  /// numbers, as they are stored.
  ByteView packed = {};
};

/// Takes strict JSON, the bare `NaN` and `Infinity` that Python writes, and flatc's bare keys,
/// `nan` and `inf`.
[[nodiscard]] Result<JsonValue> parse_json(std::string_view text);

/// For an error message: `the string "abc"`, `an array`.
[[nodiscard]] std::string describe(const JsonValue& value);

/// At most the first 40 bytes, for an error message.
[[nodiscard]] std::string excerpt(std::string_view text);

}  // namespace towpath::cli
