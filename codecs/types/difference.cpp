#include <fmt/format.h>

#include <algorithm>
#include <towpath/codecs/schema.hpp>

#include "type.hpp"

namespace towpath::types {
namespace {

using Difference = std::optional<std::string>;

Difference compare_types(const Type& writer, const Type& reader, const std::string& path);

std::string both_sides(std::string_view subject, std::string_view writer, std::string_view reader) {
  return fmt::format("{} is {} in the writer but {} in the reader", shortened(subject),
                     shortened(writer), shortened(reader));
}

std::string other_types(const Type& writer, const Type& reader, const std::string& path) {
  const bool are_structs = writer.is_struct() && reader.is_struct() && writer.kind != reader.kind;
  return are_structs ? both_sides(path, writer.head, reader.head)
                     : both_sides(path, text_of(writer), text_of(reader));
}

Difference compare_members(const Type& writer, const Type& reader, const std::string& path) {
  // Names come first: a member that moved explains the types that differ after it.
  const std::size_t shared = std::min(writer.parts.size(), reader.parts.size());
  for (std::size_t index = 0; index < shared; ++index) {
    const std::string& written = writer.parts[index].label;
    const std::string& read = reader.parts[index].label;
    if (written.empty() || read.empty() || written == read) continue;
    return both_sides(fmt::format("{}.#{}", path, index), written, read) +
           "; keep members in their order and add new ones at the end, and to rename one, keep its "
           "old name in codecs::field";
  }
  for (std::size_t index = 0; index < shared; ++index) {
    const Type& written = writer.parts[index];
    std::string name = written.label.empty() ? reader.parts[index].label : written.label;
    if (name.empty()) name = fmt::format("#{}", index);
    const std::string member = fmt::format("{}.{}", path, shortened(name));
    if (Difference found = compare_types(written, reader.parts[index], member)) return found;
  }
  const bool may_grow = writer.kind == Kind::versioned && shared != 0;
  if (may_grow || writer.parts.size() == reader.parts.size()) return std::nullopt;
  return other_types(writer, reader, path);
}

Difference compare_cases(const Type& writer, const Type& reader, const std::string& path) {
  if (!std::ranges::equal(writer.parts, reader.parts, {}, &Type::tag, &Type::tag)) {
    return other_types(writer, reader, path);
  }
  for (std::size_t index = 0; index < writer.parts.size(); ++index) {
    const Type& written = writer.parts[index];
    const Type& read = reader.parts[index];
    // Cases can be laid out alike, as empty structs are. Then only their names show a swap.
    const auto moved = std::ranges::find(reader.parts, written.label, &Type::label);
    if (!written.content().name.empty() && moved != reader.parts.end() && &*moved != &read) {
      return both_sides(fmt::format("case {} of {}", written.tag, path), written.label, read.label);
    }
    const std::string step = fmt::format("{}.{}", path, shortened(written.label));
    if (Difference found = compare_types(written, read, step)) return found;
  }
  return std::nullopt;
}

Difference compare_enums(const EnumValues& writer, const EnumValues& reader,
                         const std::string& path) {
  constexpr std::string_view remedy = "; update readers before writers";
  for (const auto& [number, name] : writer.names) {
    if (const auto same = reader.numbers.find(name);
        same != reader.numbers.end() && same->second != number) {
      return both_sides(fmt::format("{} of {}", name, path), number.text(), same->second.text());
    }
  }
  for (const auto& [number, name] : writer.names) {
    const auto known = reader.names.find(number);
    const bool needs_name = reader.is_strict && !reader.names.empty();
    if (!reader.allows(number) || (needs_name && known == reader.names.end())) {
      return fmt::format("{} can be {} ({}) in the writer but not in the reader{}", shortened(path),
                         shortened(name), number.text(), remedy);
    }
    if (writer.is_strict && needs_name && known->second != name) {
      return both_sides(fmt::format("value {} of {}", number.text(), path), name, known->second) +
             "; to rename an enumerator, use codecs::enumeration";
    }
  }
  // A range that was found is stretched to zero, or for one enumerator to every number.
  Range written = writer.range;
  if (writer.is_strict && !writer.names.empty()) {
    written.first = writer.names.begin()->first;
    if (writer.names.size() == 1) written.last = written.first;
  }
  if (reader.range.holds(written.first) && reader.range.holds(written.last)) return std::nullopt;
  const auto text = [](Range range) { return range.first.text() + " to " + range.last.text(); };
  return both_sides(path, text(written), text(reader.range)).append(remedy);
}

Difference compare_tables(const Type& writer, const Type& reader, const std::string& path) {
  if (!writer.table || !reader.table) return std::nullopt;
  const Status status = check_schema(writer.table->schema.view(), reader.table->schema.view());
  if (status) return std::nullopt;
  return fmt::format("in {}, {}", shortened(path), status.error().message());
}

Difference compare_types(const Type& writer, const Type& reader, const std::string& path) {
  if (writer.head != reader.head || writer.unit != reader.unit ||
      (writer.kind == Kind::array && writer.size != reader.size) ||
      (writer.kind == Kind::custom && writer.name != reader.name)) {
    return other_types(writer, reader, path);
  }
  if (writer.is_struct()) return compare_members(writer, reader, path);
  if (writer.kind == Kind::tagged) return compare_cases(writer, reader, path);
  if (writer.kind == Kind::table) return compare_tables(writer, reader, path);
  if (writer.parts.size() != reader.parts.size()) {
    // One end may know a codec's layout where the other knows only its name.
    return writer.kind == Kind::custom ? Difference{} : other_types(writer, reader, path);
  }
  const bool has_elements =
      writer.kind == Kind::vector || writer.kind == Kind::array || writer.kind == Kind::map;
  for (std::size_t index = 0; index < writer.parts.size(); ++index) {
    std::string step = has_elements ? path + "[]" : path;
    if (writer.kind == Kind::map && index == 0) step = path + ".key";
    if (index == (writer.kind == Kind::map ? 2 : 1)) step = "the count of " + path;
    if (Difference found = compare_types(writer.parts[index], reader.parts[index], step)) {
      return found;
    }
  }
  if (!writer.values || !reader.values) return std::nullopt;
  return compare_enums(*writer.values, *reader.values, path);
}

/// The name of what a message holds, if it has one.
std::string root_name(const Type& type) {
  const Type& content = type.content();
  return content.kind == Kind::controlled ? root_name(content.parts[0]) : content.name;
}

}  // namespace

std::optional<std::string> find_difference(const Type& writer, const Type& reader) {
  std::string root = root_name(writer);
  if (root.empty()) root = root_name(reader);
  return compare_types(writer, reader, root.empty() ? "message" : shortened(root));
}

}  // namespace towpath::types
