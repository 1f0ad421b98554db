#include "json_value.hpp"

#include <fmt/format.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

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

}  // namespace

Result<JsonValue> parse_json(std::string_view text) {
  // The parser would take a zero byte for the end, and drop what follows.
  if (text.find('\0') != std::string_view::npos || !is_utf8(text)) {
    return Error{Errc::invalid_argument, "it is not UTF-8 text; save the file as UTF-8"};
  }
  constexpr unsigned flags = rapidjson::kParseNumbersAsStringsFlag |
                             rapidjson::kParseNanAndInfFlag | rapidjson::kParseInsituFlag;
  // In place, the parser needs no stack of its own, whose first use is undefined in version 1.1.
  std::string copy{text};
  rapidjson::InsituStringStream stream{copy.data()};
  TreeBuilder builder;
  const rapidjson::ParseResult parsed = rapidjson::Reader{}.Parse<flags>(stream, builder);
  if (!parsed.IsError()) return builder.take();

  std::string_view reason = builder.refusal();
  if (reason.empty()) reason = rapidjson::GetParseError_En(parsed.Code());
  if (reason.ends_with('.')) reason.remove_suffix(1);
  const std::string field =
      builder.field().empty() ? "" : fmt::format(", in field {}", excerpt(builder.field()));
  return Error{Errc::invalid_argument,
               fmt::format("bad JSON at byte {}{}: {}", parsed.Offset() + 1, field, reason)};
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
