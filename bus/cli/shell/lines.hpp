#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <towpath/core/result.hpp>

#include "interrupt.hpp"

namespace towpath::cli {

/// The lines of a file or of stdin, each as soon as it is whole, holding little more than one.
class Lines {
 public:
  /// "-" is stdin. Throws `Exception` if the file cannot be opened.
  Lines(const std::string& file, const std::stop_token& stop);
  ~Lines();
  Lines(const Lines&) = delete;
  Lines& operator=(const Lines&) = delete;

  /// The next line, valid until the next call, without its LF or CRLF and without a byte-order mark
  /// at the start of the file. `closed` at the end, `cancelled` after a stop.
  Result<std::string_view> next();

  /// Instead of lines: the next JSON value, however it is laid out. An array at the top gives its
  /// elements one by one. The text is not checked.
  Result<std::string_view> next_json();

  /// Before either: the first line that is not blank, or the start of a long one, without the
  /// blanks around it. It takes nothing, and leaves a failure for them to find.
  [[nodiscard]] std::string_view peek();

  /// "FILE:LINE" of the line last asked for, or of the start of the value.
  [[nodiscard]] std::string place() const;

 private:
  /// Where the input stands, between two JSON values.
  enum class Between : std::uint8_t { values, bracket_and_element, element_and_comma, elements };

  Status read_more();
  Status skip_to_value();

  std::string name_;
  StopEvent stop_;
  int descriptor_ = 0;
  std::string buffer_;
  std::size_t start_ = 0;
  std::uint64_t number_ = 0;
  std::uint64_t lines_in_value_ = 1;  // not yet in `number_`
  Between between_ = Between::values;
  bool has_ended_ = false;
};

inline constexpr std::size_t max_line_bytes = std::size_t{64} << 20;
inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

}  // namespace towpath::cli
