#include "json_value.hpp"

#include <fmt/format.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <utility>

#include "text.hpp"

namespace towpath::cli {
namespace {

using JsonKind = JsonValue::Kind;

/// RapidJSON's handler interface, whose names it dictates.
class TreeBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  bool Null() { return add(JsonKind::null, {}); }
  bool Bool(bool value) { return add(JsonKind::boolean, value ? "true" : "false"); }
  bool RawNumber(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    return add(JsonKind::number, {text, size});
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    // The parser lets half of a surrogate pair through.
    if (!is_utf8({text, size})) return refuse("a \\u escape is half of a surrogate pair");
    return add(JsonKind::string, {text, size});
  }
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    key_.assign(text, size);
    return true;
  }
  bool StartObject() { return open(JsonKind::object); }
  bool StartArray() { return open(JsonKind::array); }
  bool EndObject(rapidjson::SizeType /*count*/) { return close(); }
  bool EndArray(rapidjson::SizeType /*count*/) { return close(); }

  JsonValue take() { return std::move(open_.front().items.front()); }
  [[nodiscard]] std::string_view refusal() const { return refusal_; }

  /// The field whose value is being parsed, if any.
  [[nodiscard]] std::string_view field() const {
    for (auto value = open_.rbegin(); key_.empty() && value != open_.rend(); ++value) {
      if (!value->key.empty()) return value->key;
    }
    return key_;
  }

 private:
  bool refuse(std::string_view reason) {
    refusal_ = reason;
    return false;
  }
  bool add(JsonKind kind, std::string_view text) {
    open_.back().items.push_back({kind, std::exchange(key_, {}), std::string{text}});
    return true;
  }
  bool open(JsonKind kind) {
    if (open_.size() > max_nesting) return refuse("it nests deeper than 256 levels");
    open_.push_back({kind, std::exchange(key_, {})});
    open_.back().items.reserve(8);
    return true;
  }
  bool close() {
    open_[open_.size() - 2].items.push_back(std::move(open_.back()));
    open_.pop_back();
    return true;
  }

  std::vector<JsonValue> open_{1};  // the first only holds the result
  std::string key_;
  std::string_view refusal_;
};

/// Text in which flatc's bare words are spelt as the parser takes them.
struct Respelt {
  std::string text = {};
  std::vector<std::size_t> added = {};  ///< Where quotes were put in.

  [[nodiscard]] std::size_t offset_in_source(std::size_t offset) const {
    return offset -
           static_cast<std::size_t>(std::ranges::lower_bound(added, offset) - added.begin());
  }
};

/// The size of the string, the word or the one other character that `text` starts with.
std::size_t token_size(std::string_view text) {
  if (text.front() == '"') {
    std::size_t size = 1;
    while (size < text.size() && text[size] != '"') size += text[size] == '\\' ? 2U : 1U;
    return std::min(size + 1, text.size());
  }
  const auto is_in_word = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  };
  const auto size = std::ranges::find_if_not(text, is_in_word) - text.begin();
  return std::max<std::size_t>(static_cast<std::size_t>(size), 1);
}

Respelt respell(std::string_view text) {
  Respelt result;
  while (!text.empty()) {
    const std::string_view token = text.substr(0, token_size(text));
    text.remove_prefix(token.size());
    const char first = token.front();
    const bool is_name =
        (first >= 'a' && first <= 'z') || (first >= 'A' && first <= 'Z') || first == '_';
    if (is_name &&
        text.substr(std::min(text.find_first_not_of(" \t"), text.size())).starts_with(':')) {
      result.added.push_back(result.text.size());
      result.text.append(1, '"').append(token);
      result.added.push_back(result.text.size());
      result.text += '"';
    } else if (token == "nan") {
      result.text += "NaN";
    } else {
      result.text += token == "inf" ? "Inf" : token;
    }
  }
  return result;
}

Result<JsonValue> parse_in_place(std::string_view source, Respelt json) {
  constexpr unsigned flags = rapidjson::kParseNumbersAsStringsFlag |
                             rapidjson::kParseNanAndInfFlag | rapidjson::kParseInsituFlag;
  // In place, the parser needs no stack of its own, whose first use is undefined in version 1.1.
  rapidjson::InsituStringStream stream{json.text.data()};
  TreeBuilder builder;
  const rapidjson::ParseResult parsed = rapidjson::Reader{}.Parse<flags>(stream, builder);
  if (!parsed.IsError()) return builder.take();

  std::string_view reason = builder.refusal();
  if (reason.empty()) reason = rapidjson::GetParseError_En(parsed.Code());
  if (reason.ends_with('.')) reason.remove_suffix(1);
  const std::string field =
      builder.field().empty() ? "" : fmt::format(", in field {}", excerpt(builder.field()));
  const std::size_t offset = std::min(json.offset_in_source(parsed.Offset()), source.size());
  const std::string_view rest = source.substr(offset);
  const std::string found =
      rest.empty() ? "the end"
                   : fmt::format("`{}`", excerpt(rest.substr(0, rest.find_first_of("\r\n", 1))));
  return Error{Errc::invalid_argument,
               fmt::format("bad JSON at byte {}{}: {}, at {}", offset + 1, field, reason, found)};
}

}  // namespace

Result<JsonValue> parse_json(std::string_view text) {
  // The parser would take a zero byte for the end, and drop what follows.
  if (text.find('\0') != std::string_view::npos || !is_utf8(text)) {
    return Error{Errc::invalid_argument, "it is not UTF-8 text; save the file as UTF-8"};
  }
  Result<JsonValue> strict = parse_in_place(text, {std::string{text}});
  return strict ? std::move(strict) : parse_in_place(text, respell(text));
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 40;
  return printable(text.substr(0, longest)) + (text.size() > longest ? "..." : "");
}

std::string describe(const JsonValue& value) {
  switch (value.kind) {
    case JsonKind::null:
      return "null";
    case JsonKind::string:
      return fmt::format("the string \"{}\"", excerpt(value.text));
    case JsonKind::array:
      return "an array";
    case JsonKind::object:
      return "an object";
    default:
      return excerpt(value.text);
  }
}

}  // namespace towpath::cli
