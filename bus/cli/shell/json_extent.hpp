#pragma once

#include <bitset>
#include <cstddef>
#include <optional>
#include <string_view>

#include "format/json_value.hpp"

namespace towpath::cli {

/// Finds where one JSON value ends, while its text is still arriving. It checks nothing, but ends
/// early where the text can no longer be JSON, so that a broken line does not swallow the rest.
class JsonExtent {
 public:
  /// `text` starts with the value, and has grown since the last call. Nothing if it needs more.
  std::optional<std::size_t> size_in(std::string_view text) {
    while (size_ < text.size()) {
      const char next = text[size_];
      if (is_bare_ && (is_blank(next) || next == ',' || next == ']')) return size_;
      if (++size_ == 1) is_bare_ = next != '{' && next != '[' && next != '"';
      if (!is_bare_ && (is_in_string_ ? ends_in_string(next) : ends_outside(next))) return size_;
    }
    return std::nullopt;
  }

  [[nodiscard]] static bool is_blank(char c) {
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
  }

 private:
  bool ends_in_string(char next) {
    if (next == '\n') return true;
    is_in_string_ = is_escaped_ || next != '"';
    is_escaped_ = !is_escaped_ && next == '\\';
    return !is_in_string_ && depth_ == 0;
  }

  bool ends_outside(char next) {
    if (is_blank(next)) return false;
    const bool expects_value =
        previous_ == ':' || previous_ == '[' || (previous_ == ',' && in_array());
    previous_ = next;
    is_in_string_ = next == '"';
    if (next == '}' || next == ']') return --depth_ == 0;
    if (next != '{' && next != '[') return false;
    if (!expects_value || depth_ == max_nesting) return true;
    is_array_[depth_++] = next == '[';
    return false;
  }

  [[nodiscard]] bool in_array() const { return is_array_[depth_ - 1]; }

  std::size_t size_ = 0;
  std::size_t depth_ = 0;
  std::bitset<max_nesting> is_array_;  // for each open bracket
  char previous_ = ':';                // outside strings, and not blank
  bool is_bare_ = false;               // a number or a word
  bool is_in_string_ = false;
  bool is_escaped_ = false;
};

}  // namespace towpath::cli
