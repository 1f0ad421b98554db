// A shape is a word, or a word with shapes in brackets: "framed(fields(u64,vector(f32)))".
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <towpath/codecs/detail/dispatch.hpp>
#include <towpath/codecs/schema.hpp>
#include <towpath/codecs/wire_type.hpp>
#include <vector>

namespace towpath {
namespace {

constexpr std::string_view table_shape = "flatbuffer";

/// `name` with the characters that a shape is built from written as %XX.
std::string shape_word(std::string_view name) {
  std::string word;
  for (const char each : name) {
    if (std::string_view{"(),%"}.find(each) == std::string_view::npos) {
      word += each;
    } else {
      word += fmt::format("%{:02X}", static_cast<unsigned char>(each));
    }
  }
  return word;
}

/// Moves `at` to the bracket that closes the list it is in.
void skip_to_close(std::string_view shape, std::size_t& at) {
  for (std::size_t depth = 0; at < shape.size(); ++at) {
    if (shape[at] == '(') ++depth;
    if (shape[at] == ')' && depth-- == 0) return;
  }
}

/// Equal, except that either list of a `versioned` may go on where the other ends. A loop and not
/// recursion, since a peer chooses how deep a shape is.
bool shapes_agree(std::string_view left, std::string_view right) {
  std::vector<bool> is_versioned;  // for each open bracket
  std::size_t word = 0;
  std::size_t l = 0;
  std::size_t r = 0;
  for (; l < left.size() && r < right.size(); ++l, ++r) {
    if (!is_versioned.empty() && is_versioned.back()) {
      if (left[l] == ',' && right[r] == ')')
        skip_to_close(left, l);
      else if (left[l] == ')' && right[r] == ',')
        skip_to_close(right, r);
      if (l == left.size() || r == right.size()) return false;
    }
    if (left[l] != right[r]) return false;
    if (left[l] == '(') is_versioned.push_back(left.substr(word, l - word) == "versioned");
    if (left[l] == ')' && !is_versioned.empty()) is_versioned.pop_back();
    if (left[l] == '(' || left[l] == ',') word = l + 1;
  }
  return l == left.size() && r == right.size();
}

/// For a message: a peer's text, cut to a readable length.
std::string type_label(const WireType& type) {
  const auto cut = [](std::string_view text) {
    constexpr std::size_t longest = 300;
    return text.size() <= longest ? std::string{text}
                                  : fmt::format("{}...", text.substr(0, longest));
  };
  if (type.shape.empty()) return type.name.empty() ? "untyped bytes" : cut(type.name);
  if (type.name.empty() || type.name == type.shape) return cut(type.shape);
  return fmt::format("{} as {}", cut(type.name), cut(type.shape));
}

}  // namespace

Status check_readable(const WireType& writer, const WireType& reader) {
  if (reader.shape.empty()) return {};
  const auto mismatch = [&](std::string_view why) {
    return Error{Errc::type_mismatch,
                 fmt::format("the writer sends {} and the reader expects {}: {}",
                             type_label(writer), type_label(reader), why)};
  };
  if (!shapes_agree(writer.shape, reader.shape)) {
    return mismatch("their bytes are laid out differently; give both the same type and codec");
  }
  if (writer.schema.empty() || reader.schema.empty()) return {};
  const Status status = check_schema(writer.schema.view(), reader.schema.view());
  return status ? Status{} : mismatch(status.error().message());
}

namespace detail {

WireType leaf_type(std::string_view shape) { return {std::string{shape}, std::string{shape}}; }

WireType custom_type(std::string_view name) {
  if (name.empty()) return leaf_type("custom");
  return {std::string{name}, fmt::format("custom({})", shape_word(name))};
}

WireType wrapped_type(std::string_view head, WireType inner, std::string_view argument) {
  const bool is_named = inner.name != inner.shape;
  inner.shape = fmt::format("{}({}{}{})", head, inner.shape, argument.empty() ? "" : ",", argument);
  if (!is_named) inner.name = inner.shape;
  return inner;
}

WireType composite_type(std::string_view head, std::initializer_list<WireType> parts) {
  std::vector<std::string> shapes;
  for (const WireType& part : parts) {
    std::string& shape = shapes.emplace_back(part.shape);
    if (const std::size_t at = shape.find(table_shape);
        !part.schema.empty() && at != std::string::npos) {
      shape.insert(at + table_shape.size(), fmt::format("({})", shape_word(part.name)));
    }
  }
  return leaf_type(fmt::format("{}({})", head, fmt::join(shapes, ",")));
}

}  // namespace detail
}  // namespace towpath
