#include "scalar.hpp"

#include <flatbuffers/reflection.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "number.hpp"
#include "text.hpp"

namespace towpath::cli {
namespace {

Error unnamed(std::string_view text, const Names& names) {
  return {Errc::invalid_argument,
          fmt::format("{} is not a value of {}, which has {}", excerpt(text), names.name,
                      some_names(names.numbers))};
}

Result<std::uint64_t> enum_from_names(std::string_view text, const Names& names) {
  std::uint64_t number = 0;
  do {
    const std::string_view name = names.is_flags ? text.substr(0, text.find(' ')) : text;
    text.remove_prefix(std::min(name.size() + 1, text.size()));
    if (names.is_flags && name.empty()) continue;
    const auto known = names.numbers.find(name);
    if (known == names.numbers.end()) return unnamed(fmt::format("\"{}\"", name), names);
    number |= known->second;
  } while (!text.empty());
  return number;
}

Result<std::uint64_t> enum_from(const JsonValue& value, const Element& element) {
  const Names& names = *element.names;
  if (value.kind == JsonValue::Kind::string) return enum_from_names(value.text, names);
  if (value.kind != JsonValue::Kind::number) {
    return wrong_type(fmt::format("a value of {}", names.name), value);
  }
  Result<std::uint64_t> number = exact_number(value.text, element.base);
  if (!number || names.values.contains(*number)) return number;
  if (!names.is_flags) return unnamed(value.text, names);
  std::uint64_t unknown = *number;
  for (const auto& flag : names.values) unknown &= ~flag.first;
  return unknown == 0 ? number : unnamed(value.text, names);
}

}  // namespace

Error wrong_type(std::string_view expected, const JsonValue& found) {
  return {Errc::invalid_argument, fmt::format("expected {}, found {}", expected, describe(found))};
}

Result<std::uint64_t> scalar_from(const JsonValue& value, const Element& element) {
  if (element.base == reflection::Bool) {
    if (value.kind != JsonValue::Kind::boolean) return wrong_type("true or false", value);
    return value.text == "true" ? 1U : 0U;
  }
  if (element.names != nullptr) return enum_from(value, element);
  static constexpr std::array<std::string_view, 6> non_finite{"NaN", "Infinity", "-Infinity",
                                                              "nan", "inf",      "-inf"};
  const bool is_non_finite = flatbuffers::IsFloat(element.base) &&
                             std::ranges::find(non_finite, value.text) != non_finite.end();
  if (value.kind != JsonValue::Kind::number && !is_non_finite) {
    return wrong_type(fmt::format("a number ({})", scalar_name(element.base)), value);
  }
  return exact_number(value.text, element.base);
}

Result<std::string> string_from(const JsonValue& value) {
  if (value.kind == JsonValue::Kind::string) return value.text;
  if (value.kind != JsonValue::Kind::array) return wrong_type("a string", value);
  std::string text;
  for (const JsonValue& item : value.items) {
    const Result<std::uint64_t> byte = scalar_from(item, {.base = reflection::UByte});
    if (!byte) return wrong_type("a string", value);
    text += static_cast<char>(*byte);
  }
  if (is_utf8(text)) return wrong_type("a string", value);
  return text;
}

}  // namespace towpath::cli
