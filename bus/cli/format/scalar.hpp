#pragma once

#include "flat_schema.hpp"
#include "json_value.hpp"

namespace towpath::cli {

/// `value` as a boolean, a number, an enum or a union's tag, in the form of `exact_number`.
[[nodiscard]] Result<std::uint64_t> scalar_from(const JsonValue& value, const Element& element);

/// A JSON string, or the array of bytes that stands for text which is not UTF-8.
[[nodiscard]] Result<std::string> string_from(const JsonValue& value);

[[nodiscard]] Error wrong_type(std::string_view expected, const JsonValue& found);

/// The first few keys of `known`, for an error message.
template <typename Map>
[[nodiscard]] std::string some_names(const Map& known) {
  constexpr std::size_t most = 12;
  std::string text;
  std::size_t count = 0;
  for (const auto& entry : known) {
    if (count++ == most) return text + ", ...";
    text.append(text.empty() ? "" : ", ").append(entry.first);
  }
  return text.empty() ? "none" : text;
}

}  // namespace towpath::cli
