#include "value_json.hpp"

#include <algorithm>
#include <bit>

#include "flat_json.hpp"
#include "json_value.hpp"
#include "number.hpp"
#include "text.hpp"

namespace towpath::cli {
namespace {

DynamicValue value_of(JsonValue& json) {
  switch (json.kind) {
    case JsonValue::Kind::null:
      break;
    case JsonValue::Kind::boolean:
      return {json.text == "true"};
    case JsonValue::Kind::number:
      return {DynamicValue::Decimal{std::move(json.text)}};
    case JsonValue::Kind::string:
      return {std::move(json.text)};
    case JsonValue::Kind::array: {
      DynamicValue::List list;
      list.reserve(json.items.size());
      for (JsonValue& item : json.items) list.push_back(value_of(item));
      return {std::move(list)};
    }
    case JsonValue::Kind::object: {
      DynamicValue::Entries entries;
      entries.reserve(json.items.size());
      for (JsonValue& item : json.items) {
        entries.push_back({{std::move(item.key)}, value_of(item)});
      }
      return {std::move(entries)};
    }
  }
  return {};
}

bool is_integer(const DynamicValue& value) {
  return value.get_if<std::int64_t>() != nullptr || value.get_if<std::uint64_t>() != nullptr;
}

bool suits_an_object(const DynamicValue& key) {
  const auto* text = key.get_if<std::string>();
  return text != nullptr ? is_utf8(*text) : is_integer(key);
}

}  // namespace

Result<DynamicValue> value_from_json(std::string_view json) {
  Result<JsonValue> parsed = parse_json(json);
  if (!parsed) return parsed.error();
  return value_of(*parsed);
}

Status ValueJson::append(std::string& out, const DynamicValue& value) {
  if (const auto* list = value.get_if<DynamicValue::List>()) return append_list(out, *list);
  if (const auto* entries = value.get_if<DynamicValue::Entries>()) {
    return append_entries(out, *entries);
  }
  if (const auto* table = value.get_if<DynamicValue::Table>()) {
    Result<FlatSchema>& schema = schema_of(*table->type);
    return schema ? append_json(out, *schema, table->buffer) : schema.status();
  }
  if (const auto* text = value.get_if<std::string>()) {
    append_json_string(out, *text);
  } else if (const auto* natural = value.get_if<std::uint64_t>()) {
    append_number(out, *natural, reflection::ULong);
  } else if (const auto* integer = value.get_if<std::int64_t>()) {
    append_number(out, static_cast<std::uint64_t>(*integer), reflection::Long);
  } else if (const auto* wide = value.get_if<double>()) {
    append_number(out, std::bit_cast<std::uint64_t>(*wide), reflection::Double);
  } else if (const auto* narrow = value.get_if<float>()) {
    append_number(out, std::bit_cast<std::uint32_t>(*narrow), reflection::Float);
  } else if (const auto* decimal = value.get_if<DynamicValue::Decimal>()) {
    out += decimal->text;
  } else if (const auto* flag = value.get_if<bool>()) {
    out += *flag ? "true" : "false";
  } else if (const auto* bytes = value.get_if<Bytes>()) {
    append_hex(out += '"', *bytes);
    out += '"';
  } else {
    out += "null";
  }
  return {};
}

Status ValueJson::append_list(std::string& out, const DynamicValue::List& list) {
  out += '[';
  for (const DynamicValue& item : list) {
    if (&item != list.data()) out += ',';
    if (Status status = append(out, item); !status) return status;
  }
  out += ']';
  return {};
}

Status ValueJson::append_entries(std::string& out, const DynamicValue::Entries& entries) {
  const bool is_object =
      std::ranges::all_of(entries, [](const auto& entry) { return suits_an_object(entry.key); });
  out += is_object ? '{' : '[';
  for (const auto& entry : entries) {
    if (&entry != entries.data()) out += ',';
    const bool needs_quotes = is_object && is_integer(entry.key);
    if (needs_quotes) out += '"';
    if (!is_object) out += '[';
    if (Status status = append(out, entry.key); !status) return status;
    if (needs_quotes) out += '"';
    out += is_object ? ':' : ',';
    if (Status status = append(out, entry.value); !status) return status;
    if (!is_object) out += ']';
  }
  out += is_object ? '}' : ']';
  return {};
}

Result<Bytes> ValueJson::build_table(const WireType& type, const DynamicValue& value) {
  Result<FlatSchema>& schema = schema_of(type);
  if (!schema) return schema.error();
  std::string json;
  if (Status status = append(json, value); !status) return status.error();
  flatbuffers::FlatBufferBuilder builder;
  return from_json(*schema, json, builder).transform([](ByteView buffer) {
    return Bytes{buffer.begin(), buffer.end()};
  });
}

Result<FlatSchema>& ValueJson::schema_of(const WireType& table) {
  if (const auto known = schemas_.find(&table); known != schemas_.end()) return known->second;
  return schemas_.emplace(&table, FlatSchema::from(table.schema.view())).first->second;
}

}  // namespace towpath::cli
