#include "text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <iterator>
#include <optional>

namespace towpath::cli {
namespace {

/// Removes the first character, or one byte if `text` does not start with a character.
std::optional<unsigned> take_character(std::string_view& text) {
  rapidjson::MemoryStream stream{text.data(), text.size()};
  unsigned character = 0;
  const bool is_valid = rapidjson::UTF8<>::Decode(stream, &character);
  text.remove_prefix(is_valid ? stream.Tell() : 1);
  return is_valid ? std::optional{character} : std::nullopt;
}

/// The C0 and C1 controls, the line separators, and what reverses the direction of text.
bool steers_a_terminal(unsigned character) {
  return character < 0x20 || (character >= 0x7f && character <= 0x9f) ||
         (character >= 0x2028 && character <= 0x202e) ||
         (character >= 0x2066 && character <= 0x2069);
}

void append_escaped(std::string& out, unsigned character) {
  switch (character) {
    case '\n':
      out += "\\n";
      break;
    case '\r':
      out += "\\r";
      break;
    case '\t':
      out += "\\t";
      break;
    default:
      fmt::format_to(std::back_inserter(out), "\\u{:04x}", character);
  }
}

}  // namespace

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!take_character(text)) return false;
  }
  return true;
}

void append_json_string(std::string& out, std::string_view text) {
  const std::size_t start = out.size();
  out += '"';
  for (std::string_view rest = text; !rest.empty();) {
    const char* first = rest.data();
    const std::optional<unsigned> character = take_character(rest);
    if (!character) {
      out.resize(start);
      const std::span bytes{reinterpret_cast<const unsigned char*>(text.data()), text.size()};
      fmt::format_to(std::back_inserter(out), "[{}]", fmt::join(bytes, ","));
      return;
    }
    if (*character == '"' || *character == '\\') out += '\\';
    if (steers_a_terminal(*character)) {
      append_escaped(out, *character);
    } else {
      out.append(first, static_cast<std::size_t>(rest.data() - first));
    }
  }
  out += '"';
}

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const char* first = text.data();
    const std::optional<unsigned> character = take_character(text);
    if (!character) {
      out += fmt::format("\\x{:02x}", static_cast<unsigned char>(*first));
    } else if (steers_a_terminal(*character)) {
      append_escaped(out, *character);
    } else {
      out.append(first, std::to_address(text.begin()));
    }
  }
  return out;
}

void append_hex(std::string& out, ByteView bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  for (const std::byte byte : bytes) {
    out += digits[std::to_integer<std::size_t>(byte >> 4)];
    out += digits[std::to_integer<std::size_t>(byte) & 0xf];
  }
}

}  // namespace towpath::cli
