#include "call_text.hpp"

#include <flatbuffers/reflection.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "flat_json.hpp"
#include "number.hpp"
#include "scalar.hpp"

namespace towpath::cli {
namespace {

std::optional<reflection::BaseType> number_type(const WireType& type) {
  using Entry = std::pair<std::string_view, reflection::BaseType>;
  static constexpr std::array<Entry, 10> numbers{{{"i8", reflection::Byte},
                                                  {"u8", reflection::UByte},
                                                  {"i16", reflection::Short},
                                                  {"u16", reflection::UShort},
                                                  {"i32", reflection::Int},
                                                  {"u32", reflection::UInt},
                                                  {"i64", reflection::Long},
                                                  {"u64", reflection::ULong},
                                                  {"f32", reflection::Float},
                                                  {"f64", reflection::Double}}};
  const auto* found = std::ranges::find(numbers, type.shape, &Entry::first);
  return found == numbers.end() ? std::nullopt : std::optional{found->second};
}

Result<SharedBytes> table_request(const WireType& type, std::string_view json) {
  Result<FlatSchema> schema = FlatSchema::from(type.schema.view());
  if (!schema) return schema.error();
  flatbuffers::FlatBufferBuilder builder;
  return from_json(*schema, json.empty() ? "{}" : json, builder).transform(SharedBytes::copy_of);
}

Result<SharedBytes> number_request(reflection::BaseType type, std::string_view json) {
  const Result<std::uint64_t> bits = parse_json(json).and_then(
      [&](const JsonValue& value) { return scalar_from(value, {.base = type}); });
  if (!bits) return bits.error();
  std::string bytes(flatbuffers::GetTypeSize(type), '\0');
  store_bits(*bits, bytes);
  return SharedBytes{std::move(bytes)};
}

Result<SharedBytes> hex_request(std::string_view hex) {
  Bytes bytes;
  for (std::string_view rest = hex; !rest.empty(); rest.remove_prefix(2)) {
    std::uint8_t byte = 0;
    const char* digits = &rest.front();
    if (rest.size() < 2 || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) {
      return Error{
          Errc::invalid_argument,
          fmt::format("expected its bytes in hex, two digits each, found {}", excerpt(hex))};
    }
    bytes.push_back(std::byte{byte});
  }
  return SharedBytes{std::move(bytes)};
}

}  // namespace

Result<SharedBytes> request_from(const WireType& type, std::string_view text) {
  if (is_flatbuffer(type)) return table_request(type, text);
  if (const auto number = number_type(type)) return number_request(*number, text);
  if (type.shape == "string") return SharedBytes{std::string{text}};
  return hex_request(text);
}

Result<std::string> reply_text(const WireType& type, ByteView reply, TextStyle style) {
  std::string text;
  const auto number = number_type(type);
  if (number && reply.size() == flatbuffers::GetTypeSize(*number)) {
    append_number(text, load_bits(reply, is_signed(*number)), *number);
  } else if (Status shown = MessageText{type, style}.append(text, reply); !shown) {
    return shown.error();
  }
  return text;
}

}  // namespace towpath::cli
