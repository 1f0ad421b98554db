#include "type.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>

namespace towpath::types {
namespace {

std::string unit_text(const std::string& tick) {
  static const std::map<std::string, std::string> names{{"1/1000000000", "nanoseconds"},
                                                        {"1/1000000", "microseconds"},
                                                        {"1/1000", "milliseconds"},
                                                        {"1/1", "seconds"},
                                                        {"60/1", "minutes"},
                                                        {"3600/1", "hours"},
                                                        {"86400/1", "days"}};
  const auto found = names.find(tick);
  return found != names.end() ? found->second : fmt::format("ticks of {} s", tick);
}

/// Nothing for the usual count.
std::string count_text(const Type& count) {
  return count.head == "varint" ? "" : " counted by " + text_of(count);
}

std::string parts_text(const Type& type, std::string_view separator) {
  std::vector<std::string> parts;
  parts.reserve(type.parts.size());
  for (const Type& part : type.parts) {
    const bool is_named = type.is_struct() && !part.label.empty();
    parts.push_back(is_named ? part.label + ": " + text_of(part) : text_of(part));
  }
  return fmt::to_string(fmt::join(parts, separator));
}

std::string enum_text(const Type& type) {
  const std::string name = type.name.empty() ? "enum" : type.name;
  if (!type.values || type.values->names.empty()) {
    return fmt::format("{}({})", name, text_of(type.parts[0]));
  }
  std::vector<std::string_view> names;
  names.reserve(type.values->names.size());
  for (const auto& [number, each] : type.values->names) names.emplace_back(each);
  return fmt::format("{}({})", name, fmt::join(names, "|"));
}

}  // namespace

std::optional<Integer> Integer::parse(std::string_view digits) {
  const auto whole = [digits](auto& number) {
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
    return error == std::errc{} && end == digits.end();
  };
  if (std::uint64_t natural = 0; whole(natural)) return Integer{true, natural};
  if (std::int64_t number = 0; whole(number)) return of(number);
  return std::nullopt;
}

std::string Integer::text() const {
  return is_natural ? std::to_string(bits) : std::to_string(static_cast<std::int64_t>(bits));
}

const Type& Type::content() const {
  const bool is_wrapper = kind == Kind::framed || kind == Kind::checksummed || kind == Kind::lz4 ||
                          kind == Kind::zstd || (kind == Kind::custom && !parts.empty());
  return is_wrapper ? parts[0].content() : *this;
}

bool Type::is_nullable() const {
  const Kind inner = content().kind;
  return inner == Kind::none || inner == Kind::optional || inner == Kind::controlled;
}

Range Type::range() const {
  if (!is_signed) return {{}, {true, UINT64_MAX >> (64 - size)}};
  const std::uint64_t highest = UINT64_MAX >> (65 - size);
  return {{false, ~highest}, {true, highest}};
}

std::string text_of(const Type& type) {
  const auto part = [&](std::size_t index) { return text_of(type.parts[index]); };
  switch (type.kind) {
    case Kind::integer:
      return fmt::format("{}int{}", type.is_signed ? "" : "u", type.size);
    case Kind::real:
      return type.size == 32 ? "float" : "double";
    case Kind::string:
    case Kind::bytes:
      return type.parts.empty() ? type.head : type.head + " counted by " + part(0);
    case Kind::enumeration:
      return enum_text(type);
    case Kind::duration:
      return fmt::format("{} {}", part(0), unit_text(type.unit));
    case Kind::time_point:
      return fmt::format("{} time in {}", type.unit, part(0));
    case Kind::vector:
      return fmt::format("[{}]{}", part(0), count_text(type.parts[1]));
    case Kind::array:
      return fmt::format("[{}; {}]", part(0), type.size);
    case Kind::map:
      return fmt::format("map({}, {}){}", part(0), part(1), count_text(type.parts[2]));
    case Kind::optional:
      return part(0) + '?';
    case Kind::tagged:
      return fmt::format("variant({})", parts_text(type, " | "));
    case Kind::fields:
      return fmt::format("{}({})", type.name, parts_text(type, ", "));
    case Kind::versioned:
      return fmt::format("{}{{{}}}", type.name, parts_text(type, ", "));
    case Kind::framed:
      return fmt::format("framed({}){}", part(0), count_text(type.parts[1]));
    default:
      const std::string& name = type.name.empty() ? type.head : type.name;
      return type.parts.empty() ? name : fmt::format("{}({})", name, part(0));
  }
}

std::string shortened(std::string_view text, std::size_t longest) {
  return text.size() <= longest ? std::string{text} : fmt::format("{}...", text.substr(0, longest));
}

std::optional<Bytes> from_hex(std::string_view digits) {
  if (digits.size() % 2 != 0) return std::nullopt;
  Bytes bytes;
  bytes.reserve(digits.size() / 2);
  for (const char* at = digits.begin(); at != digits.end(); at += 2) {
    std::uint8_t byte = 0;
    if (std::from_chars(at, at + 2, byte, 16).ptr != at + 2) return std::nullopt;
    bytes.push_back(std::byte{byte});
  }
  return bytes;
}

}  // namespace towpath::types
