#pragma once

#include <string>
#include <string_view>
#include <towpath/core/bytes.hpp>

namespace towpath::cli {

[[nodiscard]] bool is_utf8(std::string_view text);

/// Appends a JSON string in which nothing can steer a terminal. JSON has no string for text that
/// is not UTF-8, so that becomes an array of its bytes.
void append_json_string(std::string& out, std::string_view text);

/// `text` on one line, with control characters and bytes that are not UTF-8 spelt out.
[[nodiscard]] std::string printable(std::string_view text);

void append_hex(std::string& out, ByteView bytes);

}  // namespace towpath::cli
