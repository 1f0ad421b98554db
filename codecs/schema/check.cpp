#include <flatbuffers/reflection.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <towpath/codecs/schema.hpp>

#include "model.hpp"

namespace towpath::schema {
namespace {

constexpr std::size_t max_differences = 10;
// Types are compared in pairs, so two schemas can ask for the product of their sizes.
constexpr std::size_t max_steps = 2'000'000;

std::string number_text(std::int64_t number, reflection::BaseType base) {
  return base == reflection::ULong ? std::to_string(static_cast<std::uint64_t>(number))
                                   : std::to_string(number);
}

/// What a reader takes an absent scalar to be. Equal texts are equal values, NaN included.
std::string default_text(const Field& field) {
  const reflection::Field& declared = *field.declared;
  if (declared.optional()) return "null";
  if (field.type.base == reflection::Double) return fmt::to_string(declared.default_real());
  if (field.type.base == reflection::Float) {
    return fmt::to_string(static_cast<float>(declared.default_real()));
  }
  return number_text(field.default_integer.value_or(0), field.type.base);
}

bool same_default(const Field& written, const Field& read) {
  if (default_text(written) == default_text(read)) return true;
  // An unknown default is 0 or above 2^63 - 1, which is negative here.
  return (!written.default_integer || !read.default_integer) && !written.declared->optional() &&
         !read.declared->optional() && written.default_integer.value_or(0) <= 0 &&
         read.default_integer.value_or(0) <= 0;
}

/// Walks two models side by side. Each pair of types is compared once and from a queue, so
/// recursive tables end, and deep ones need no stack.
class Comparison {
 public:
  Comparison(const Model& writer, const Model& reader) : writer_{writer}, reader_{reader} {}

  Status run() {
    if (writer_.root->name != reader_.root->name) {
      differ("the root table", writer_.root->name, reader_.root->name);
      return verdict();
    }
    const std::string_view written = text_of(writer_.source->file_ident());
    const std::string_view expected = text_of(reader_.source->file_ident());
    if (!expected.empty() && written != expected) {
      differ("the file identifier", identifier_text(written), identifier_text(expected));
    }
    enqueue(*writer_.root, *reader_.root);
    while (!queue_.empty() && differences_.size() < max_differences && steps_ <= max_steps) {
      const auto [written_type, read_type] = queue_.back();
      queue_.pop_back();
      compare_objects(*written_type, *read_type);
    }
    if (differences_.empty() && steps_ > max_steps) {
      return Error{Errc::limit_exceeded,
                   fmt::format("comparing the schemas of {} takes over {} steps; use fewer types",
                               reader_.root->name, max_steps)};
    }
    return verdict();
  }

 private:
  static std::string identifier_text(std::string_view identifier) {
    if (identifier.empty()) return "absent";
    return fmt::format("{:?}", identifier.substr(0, flatbuffers::kFileIdentifierLength));
  }

  void differ(std::string_view what, std::string_view written, std::string_view read) {
    if (differences_.size() == max_differences) return;
    differences_.emplace_back(
        "difference",
        fmt::format("{} is {} in the writer but {} in the reader", what, written, read));
  }

  Status verdict() {
    if (differences_.empty()) return {};
    std::string message;
    for (const auto& [name, difference] : differences_) message += difference + "; ";
    message += "keep what exists as it is, and append or deprecate instead";
    return Error{Errc::type_mismatch, std::move(message), std::move(differences_)};
  }

  void enqueue(const Object& written, const Object& read) {
    if (seen_.emplace(&written, &read).second) queue_.emplace_back(&written, &read);
  }

  void compare_objects(const Object& written, const Object& read) {
    steps_ += read.fields.size() + 1;
    if (read.declared->is_struct() && !same_layout(written, read)) return;
    for (const Field& field : read.fields) {
      if (field.declared->deprecated()) continue;
      // A union is named by its value field, which stands for the tag as well.
      if (field.type.base == reflection::UType) continue;
      compare_field(written, field, fmt::format("{}.{}", read.name, field.name));
    }
  }

  bool same_layout(const Object& written, const Object& read) {
    const auto layout = [](const Object& object) {
      return fmt::format("{} fields in {} bytes aligned to {}", object.fields.size(),
                         object.declared->bytesize(), object.declared->minalign());
    };
    if (layout(written) == layout(read)) return true;
    // A field that changed says more than the size that follows from it.
    for (std::size_t id = 0; id < std::min(written.fields.size(), read.fields.size()); ++id) {
      const Field& field = read.fields[id];
      if (same_kind(written.fields[id].type, field.type)) continue;
      differ(fmt::format("{}.{}", read.name, field.name), spelling(written.fields[id].type),
             spelling(field.type));
      return false;
    }
    differ(fmt::format("struct {}", read.name), layout(written), layout(read));
    return false;
  }

  void compare_field(const Object& owner, const Field& read, const std::string& path) {
    const std::size_t id = read.declared->id();
    // A new name is a rename. An old name in a new place is a move, even between equal types.
    const auto namesake = owner.ids.find(read.name);
    if (namesake != owner.ids.end() && namesake->second != id &&
        !owner.fields[namesake->second].declared->deprecated()) {
      return differ(path, fmt::format("field {}", namesake->second), fmt::format("field {}", id));
    }
    if (id >= owner.fields.size() || owner.fields[id].declared->deprecated()) {
      if (!read.declared->required()) return;
      return differ(path, id >= owner.fields.size() ? "absent" : "deprecated", "required");
    }
    const Field& written = owner.fields[id];
    if (!compare_types(written.type, read.type, path)) return;
    if (written.has_offset64 != read.has_offset64) {
      const auto text = [](const Field& field) {
        return spelling(field.type) + (field.has_offset64 ? " (offset64)" : "");
      };
      return differ(path, text(written), text(read));
    }
    if (written.declared->offset() != read.declared->offset()) {
      differ(path, fmt::format("at byte {}", written.declared->offset()),
             fmt::format("at byte {}", read.declared->offset()));
    }
    if (read.declared->required() && !written.declared->required()) {
      differ(path, "optional", "required");
    }
    if (read.type.container == reflection::None && flatbuffers::IsScalar(read.type.base) &&
        !owner.declared->is_struct() && !same_default(written, read)) {
      differ("the default of " + path, default_text(written), default_text(read));
    }
    if (written.nested != nullptr && read.nested != nullptr) {
      compare_types({.base = reflection::Obj, .object = written.nested},
                    {.base = reflection::Obj, .object = read.nested}, "the buffer in " + path);
    }
  }

  static bool same_kind(const Type& written, const Type& read) {
    if (written.container != read.container || written.base != read.base ||
        written.length != read.length ||
        (written.enumeration == nullptr) != (read.enumeration == nullptr)) {
      return false;
    }
    return read.object == nullptr ||
           written.object->declared->is_struct() == read.object->declared->is_struct();
  }

  /// Two names that both schemas know are two types, however alike; otherwise one was renamed.
  [[nodiscard]] bool is_another_type(const Type& written, const Type& read) const {
    if (read.object != nullptr) {
      return written.object->name != read.object->name &&
             reader_.objects.contains(written.object->name) &&
             writer_.objects.contains(read.object->name);
    }
    return read.enumeration != nullptr && written.enumeration->name != read.enumeration->name &&
           reader_.enums.contains(written.enumeration->name) &&
           writer_.enums.contains(read.enumeration->name);
  }

  bool compare_types(const Type& written, const Type& read, const std::string& path) {
    if (!same_kind(written, read) || is_another_type(written, read)) {
      differ(path, spelling(written), spelling(read));
      return false;
    }
    if (read.object != nullptr) {
      enqueue(*written.object, *read.object);
      if (read.container == reflection::Vector) compare_keys(*written.object, *read.object, path);
    } else if (read.enumeration != nullptr && steps_ <= max_steps &&
               seen_.emplace(written.enumeration, read.enumeration).second) {
      compare_enums(*written.enumeration, *read.enumeration, path);
    }
    return true;
  }

  /// A reader with a key searches the vector by halving, which needs the writer's order.
  void compare_keys(const Object& written, const Object& read, const std::string& path) {
    if (read.key == nullptr) return;
    if (written.key != nullptr && written.key->declared->id() == read.key->declared->id()) return;
    differ("the key of " + path, written.key == nullptr ? "absent" : written.key->name,
           read.key->name);
  }

  void compare_enums(const Enum& written, const Enum& read, const std::string& path) {
    steps_ += written.numbers.size() + read.numbers.size();
    if (written.underlying != read.underlying) {
      return differ("the tag of " + path, spelling({.base = written.underlying}),
                    spelling({.base = read.underlying}));
    }
    const auto is_below = [&](std::int64_t left, std::int64_t right) {
      if (read.underlying != reflection::ULong) return left < right;
      return static_cast<std::uint64_t>(left) < static_cast<std::uint64_t>(right);
    };
    const auto last = std::ranges::max_element(read.values, is_below,
                                               [](const auto& entry) { return entry.first; });
    for (const auto& [name, number] : written.numbers) {
      const std::string what = fmt::format("{}.{} (in {})", read.name, name, path);
      const auto namesake = read.numbers.find(name);
      const auto counterpart = read.values.find(number);
      if (namesake != read.numbers.end() && namesake->second != number) {
        differ(what, number_text(number, read.underlying),
               number_text(namesake->second, read.underlying));
      } else if (counterpart == read.values.end()) {
        // Past the reader's last value it was appended, which every reader has to expect.
        if (last == read.values.end() || !is_below(number, last->first)) continue;
        differ(what, number_text(number, read.underlying), "absent");
      } else if (read.is_union) {
        compare_types(written.values.at(number).member, counterpart->second.member, what);
      }
    }
  }

  const Model& writer_;
  const Model& reader_;
  std::set<std::pair<const void*, const void*>> seen_;
  std::vector<std::pair<const Object*, const Object*>> queue_;
  Error::Details differences_;
  std::size_t steps_ = 0;
};

Error unusable(std::string_view side, const Error& cause) {
  return {cause.code(), fmt::format("the {}'s schema is unusable: {}", side, cause.message())};
}

}  // namespace
}  // namespace towpath::schema

towpath::Status towpath::check_schema(ByteView writer, ByteView reader) {
  const Result<schema::Model> written = schema::load_model(writer);
  if (!written) return schema::unusable("writer", written.error());
  if (as_text(writer) == as_text(reader)) return {};
  const Result<schema::Model> read = schema::load_model(reader);
  if (!read) return schema::unusable("reader", read.error());
  return schema::Comparison{*written, *read}.run();
}
