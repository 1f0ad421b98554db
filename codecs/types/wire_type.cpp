// A shape is a word, or a word with shapes in brackets: "framed(fields(u64,vector(f32)))".
#include <fmt/format.h>

#include <towpath/codecs/schema.hpp>
#include <towpath/codecs/wire_type.hpp>
#include <vector>

#include "type.hpp"

namespace towpath {
namespace {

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

std::string type_label(const WireType& type, bool with_shape) {
  using types::shortened;
  if (type.shape.empty()) return type.name.empty() ? "untyped bytes" : shortened(type.name);
  if (type.name.empty() || type.name == type.shape) return shortened(type.shape);
  if (!with_shape) return shortened(type.name);
  return fmt::format("{} as {}", shortened(type.name), shortened(type.shape));
}

/// What the descriptions show to be wrong, if anything.
std::optional<std::string> described_difference(const WireType& writer, const WireType& reader) {
  // The schemas beside the descriptions are checked apart from them.
  const Result<types::Type> written = types::parse({{}, writer.shape, {}, writer.description});
  const Result<types::Type> read = types::parse({{}, reader.shape, {}, reader.description});
  if (written && read) return types::find_difference(*written, *read);
  // A shape need not follow the grammar: `codecs::raw` takes any.
  if (!written && types::is_described(writer)) return "in the writer, " + written.error().message();
  if (!read && types::is_described(reader)) return "in the reader, " + read.error().message();
  return std::nullopt;
}

}  // namespace

Status check_readable(const WireType& writer, const WireType& reader) {
  if (reader.shape.empty()) return {};
  const auto mismatch = [&](std::string_view why, bool with_shapes) {
    return Error{
        Errc::type_mismatch,
        fmt::format("the writer sends {} and the reader expects {}: {}",
                    type_label(writer, with_shapes), type_label(reader, with_shapes), why)};
  };
  const bool are_laid_out_alike = shapes_agree(writer.shape, reader.shape);
  if (!are_laid_out_alike || writer.description != reader.description) {
    if (const auto difference = described_difference(writer, reader)) {
      return mismatch(*difference, false);
    }
  }
  if (!are_laid_out_alike) {
    return mismatch("their bytes are laid out differently; give both the same type and codec",
                    true);
  }
  if (writer.schema.empty() || reader.schema.empty()) return {};
  const Status status = check_schema(writer.schema.view(), reader.schema.view());
  return status ? Status{} : mismatch(status.error().message(), true);
}

std::string to_string(const WireType& type) {
  const Result<types::Type> parsed = types::parse(type);
  return parsed ? types::text_of(*parsed) : type_label(type, true);
}

}  // namespace towpath
