#pragma once

// Names as the compiler spells them in a function's signature, which is all the reflection that
// C++20 has.

#include <cstddef>
#include <string_view>

namespace towpath::detail {

/// Holds the name of `T`, for `type_name` to find at run time.
template <typename T>
const char* type_signature() {
  return __PRETTY_FUNCTION__;
}

/// Ends in the `values`, separated by commas, and some closing brackets.
template <typename T, typename V, V... values>
consteval auto value_signature() {
  return std::string_view{__PRETTY_FUNCTION__, sizeof __PRETTY_FUNCTION__ - 1};
}

constexpr bool is_digit(char each) { return each >= '0' && each <= '9'; }

/// Bytes beyond ASCII are those of letters in UTF-8.
constexpr bool is_in_name(char each) {
  return is_digit(each) || (each >= 'a' && each <= 'z') || (each >= 'A' && each <= 'Z') ||
         each == '_' || each == '$' || static_cast<unsigned char>(each) >= 0x80;
}

/// The last name or number in `text` before `end`.
constexpr std::string_view last_word(const char* text, std::size_t end) {
  while (!is_in_name(text[end - 1])) --end;
  std::size_t start = end - 1;
  while (is_in_name(text[start - 1])) --start;
  return {text + start, end - start};
}

/// The name in a `type_signature`, without scope or template arguments, so that compilers agree on
/// it. Empty if the type has none.
[[nodiscard]] std::string_view type_name(std::string_view signature);

}  // namespace towpath::detail
