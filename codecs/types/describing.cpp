#include <fmt/format.h>
#include <fmt/ranges.h>

#include <towpath/codecs/detail/describing.hpp>
#include <towpath/codecs/detail/enumerators.hpp>

#include "type.hpp"

namespace towpath::detail {
namespace {

constexpr std::string_view table_shape = "flatbuffer";
/// A table with a larger schema goes by its name alone, to leave room for the rest.
constexpr std::size_t max_inner_schema_bytes = types::max_description_bytes / 16;

/// `text` with each of `marks` written as %XX.
std::string escaped(std::string_view text, std::string_view marks) {
  std::string word;
  for (const char each : text) {
    if (marks.find(each) == std::string_view::npos) {
      word += each;
    } else {
      word += fmt::format("%{:02X}", static_cast<unsigned char>(each));
    }
  }
  return word;
}

std::string shape_word(std::string_view name) { return escaped(name, "(),%"); }
std::string note_word(std::string_view name) { return escaped(name, "(),%:;="); }

const std::string& description_of(const WireType& type) {
  return type.description.empty() ? type.shape : type.description;
}

WireType described(WireType type, std::string description) {
  type.description = description == type.shape ? std::string{} : std::move(description);
  return type;
}

/// `type` with `notes` after its first word.
WireType with_notes(WireType type, std::string_view notes) {
  std::string description = description_of(type);
  description.insert(std::min(description.find('('), description.size()), notes);
  return described(std::move(type), std::move(description));
}

/// `part` for where its `schema` cannot go: the shape names its table, and the description has the
/// schema too. Only wrappers can stand before that table.
WireType as_inner(WireType part) {
  std::string description = description_of(part);
  const std::size_t in_shape = part.shape.find(table_shape);
  const std::size_t in_description = description.find(table_shape);
  if (!part.schema.empty() && in_shape != std::string::npos &&
      in_description != std::string::npos) {
    std::string name = fmt::format("({})", shape_word(part.name));
    part.shape.insert(in_shape + table_shape.size(), name);
    if (part.schema.size() <= max_inner_schema_bytes) {
      const std::span bytes{reinterpret_cast<const std::uint8_t*>(part.schema.data()),
                            part.schema.size()};
      name.insert(0, fmt::format(";schema={:02x}", fmt::join(bytes, "")));
    }
    description.insert(in_description + table_shape.size(), name);
  }
  part.description = std::move(description);
  return part;
}

}  // namespace

std::string_view type_name(std::string_view signature) {
  std::size_t end = signature.size() - 1;  // the bracket that closes "[T = ..."
  for (int depth = 0; end > 0 && (depth > 0 || signature[end - 1] == '>'); --end) {
    if (signature[end - 1] == '>') ++depth;
    if (signature[end - 1] == '<') --depth;
  }
  std::size_t start = end;
  while (start > 0 && is_in_name(signature[start - 1])) --start;
  return signature.substr(start, end - start);
}

WireType leaf_type(std::string_view shape) { return {std::string{shape}, std::string{shape}}; }

WireType custom_type(std::string_view name) {
  if (name.empty()) return leaf_type("custom");
  return {std::string{name}, fmt::format("custom({})", shape_word(name))};
}

WireType custom_type(std::string_view name, const WireType& layout) {
  return described(custom_type(name),
                   fmt::format("custom({},{})", shape_word(name), as_inner(layout).description));
}

WireType wrapped_type(std::string_view head, WireType inner, std::string_view argument) {
  const auto wrap = [&](std::string_view text) {
    return fmt::format("{}({}{}{})", head, text, argument.empty() ? "" : ",", argument);
  };
  // A frame around a Trip is still a Trip. The name of a table must stay with its schema.
  const bool is_container = head == "vector" || head == "array" || head == "optional";
  if (inner.name == inner.shape || (is_container && inner.schema.empty())) {
    inner.name = wrap(inner.name);
  }
  inner.shape = wrap(inner.shape);
  if (!inner.description.empty()) inner.description = wrap(inner.description);
  return inner;
}

WireType composite_type(std::string_view head, std::initializer_list<WireType> parts,
                        std::initializer_list<std::string_view> names) {
  std::vector<std::string> shapes;
  std::vector<std::string> descriptions;
  for (const WireType& part : parts) {
    WireType inner = as_inner(part);
    if (const std::size_t index = shapes.size();
        index < names.size() && !std::data(names)[index].empty()) {
      inner.description.insert(0, note_word(std::data(names)[index]) + ':');
    }
    shapes.push_back(std::move(inner.shape));
    descriptions.push_back(std::move(inner.description));
  }
  return described(leaf_type(fmt::format("{}({})", head, fmt::join(shapes, ","))),
                   fmt::format("{}({})", head, fmt::join(descriptions, ",")));
}

WireType noted_type(WireType type, std::string_view key, std::string_view value) {
  return with_notes(std::move(type), fmt::format(";{}={}", key, note_word(value)));
}

WireType named_type(WireType type, std::string_view signature) {
  const std::string_view name = type_name(signature);
  if (name.empty()) return type;
  type.name = name;
  return noted_type(std::move(type), "type", name);
}

WireType enum_type(WireType base, const EnumNotes& notes) {
  std::string text = fmt::format(";range={}..{}", notes.first, notes.last);
  if (notes.is_open) text += fmt::format(";tried={}..{}", lowest_tried, highest_tried);
  if (notes.is_strict) text += ";strict";
  for (const auto& [number, name] : notes.names) text += fmt::format(";{}={}", number, name);
  return with_notes(wrapped_type("enum", std::move(base)), text);
}

}  // namespace towpath::detail
