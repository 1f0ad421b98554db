#include "channel_type.hpp"

#include <towpath/codecs/schema.hpp>

namespace towpath::mcap {
namespace {

constexpr const char* name_key = "towpath.type";
constexpr const char* shape_key = "towpath.shape";

}  // namespace

std::optional<Schema> schema_for(const WireType& type) {
  if (type.schema.empty()) return std::nullopt;
  return Schema{type.name, "flatbuffer", std::string{as_text(type.schema.view())}};
}

Channel channel_for(const std::string& topic, const WireType& type) {
  const char* encoding = "towpath";
  if (type.shape == "string") encoding = "text";
  if (type.shape == "flatbuffer" && !type.schema.empty()) encoding = "flatbuffer";
  return {topic, encoding, 0, {{name_key, type.name}, {shape_key, type.shape}}};
}

WireType type_of(const Channel& channel, const Schema* schema) {
  const bool has_flat_schema = schema != nullptr && schema->encoding == "flatbuffer";
  if (channel.metadata.contains(name_key) && channel.metadata.contains(shape_key)) {
    return {channel.metadata.at(name_key), channel.metadata.at(shape_key),
            has_flat_schema ? SharedBytes::copy_of(as_bytes(schema->data)) : SharedBytes{}};
  }
  if (channel.encoding == "flatbuffer" && has_flat_schema) {
    // In MCAP the schema's name says which table the messages are, whatever its root_type.
    return {schema->name, "flatbuffer",
            detail::rerooted(as_bytes(schema->data), schema->name).value()};
  }
  if (channel.encoding == "json" || channel.encoding == "text") return {"string", "string"};
  return {schema != nullptr ? schema->name : "bytes", "bytes"};
}

}  // namespace towpath::mcap
