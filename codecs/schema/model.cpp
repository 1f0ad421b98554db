#include "model.hpp"

#include <flatbuffers/reflection.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "large_defaults.hpp"
#include "offset64.hpp"

namespace towpath::schema {
namespace {

constexpr std::size_t max_name_bytes = 512;
constexpr std::int32_t max_struct_alignment = 256;

/// Fills a model from the root table outwards. Throws `Exception` at the first fault.
class Loader {
 public:
  explicit Loader(Model& model) : model_{model}, source_{model.source} {}

  void load() {
    for (const reflection::Object* object : *source_->objects()) {
      require(declared_.emplace(identifier(object->name()), object).second,
              "two types have one name");
    }
    require(source_->root_table() != nullptr, "it has no root table; declare a root_type");
    const auto root = declared_.find(identifier(source_->root_table()->name()));
    require(root != declared_.end() && root->second == source_->root_table() &&
                !root->second->is_struct(),
            "its root is not one of its tables");
    model_.root = reach(*root->second);
    while (!unfilled_.empty()) {
      Object* object = unfilled_.back();
      unfilled_.pop_back();
      fill(*object);
    }
  }

 private:
  void require(bool holds, std::string_view fault) const {
    if (holds) return;
    throw Exception{Errc::corrupt,
                    place_.empty() ? std::string{fault} : fmt::format("in {}, {}", place_, fault)};
  }

  // Names end up in messages and on terminals, so they may hold nothing but what flatc allows.
  std::string_view identifier(const flatbuffers::String* text) const {
    const std::string_view name = text_of(text);
    const auto is_allowed = [](char c) {
      return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
             c == '_' || c == '.';
    };
    require(!name.empty() && name.size() <= max_name_bytes && std::ranges::all_of(name, is_allowed),
            "a name is not an identifier of at most 512 characters");
    return name;
  }

  template <typename T>
  const T& at(const flatbuffers::Vector<flatbuffers::Offset<T>>& list, std::int32_t index) const {
    const auto position = static_cast<flatbuffers::uoffset_t>(index);
    require(position < list.size(), "a type's index is out of range");
    return *list.Get(position);
  }

  const Object* reach(const reflection::Object& declared) {
    const auto [entry, is_new] = model_.objects.try_emplace(text_of(declared.name()));
    if (is_new) {
      entry->second.name = entry->first;
      entry->second.declared = &declared;
      unfilled_.push_back(&entry->second);
    }
    return &entry->second;
  }

  const Enum* reach(const reflection::Enum& declared) {
    const auto [entry, is_new] = model_.enums.try_emplace(identifier(declared.name()));
    const auto known = declared_enums_.emplace(entry->first, &declared).first;
    require(known->second == &declared, "two enums have one name");
    Enum& result = entry->second;
    if (!is_new) return &result;
    result.name = entry->first;
    result.is_union = declared.is_union();
    result.underlying = kind(*declared.underlying_type(), reflection::Type::VT_BASE_TYPE);
    require(flatbuffers::IsInteger(result.underlying), "an enum is not based on an integer");
    for (const reflection::EnumVal* value : *declared.values()) {
      Enum::Value named{identifier(value->name()), {}};
      if (result.is_union && value->value() != 0) named.member = union_member(value->union_type());
      require(result.numbers.emplace(named.name, value->value()).second,
              "two values of an enum have one name");
      require(result.values.emplace(value->value(), named).second || !result.is_union,
              "two members of a union have one number");
    }
    return &result;
  }

  // Read as a number, since merely loading an enum that is out of range is undefined.
  reflection::BaseType kind(const reflection::Type& type, flatbuffers::voffset_t slot) const {
    const auto number =
        reinterpret_cast<const flatbuffers::Table&>(type).GetField<std::uint8_t>(slot, 0);
    require(number <= reflection::Array, "a type is unknown, or needs 64-bit offsets");
    return static_cast<reflection::BaseType>(number);
  }

  Type union_member(const reflection::Type* declared) {
    require(declared != nullptr, "a member of a union has no type");
    Type type{.base = kind(*declared, reflection::Type::VT_BASE_TYPE)};
    if (type.base == reflection::String) return type;
    require(type.base == reflection::Obj, "a member of a union is no table, struct or string");
    type.object = reach(at(*source_->objects(), declared->index()));
    return type;
  }

  Type resolve(const reflection::Type& declared) {
    Type type{.base = kind(declared, reflection::Type::VT_BASE_TYPE)};
    const reflection::BaseType element = kind(declared, reflection::Type::VT_ELEMENT);
    if (type.base == reflection::Vector || type.base == reflection::Array) {
      type.container = std::exchange(type.base, element);
      if (type.container == reflection::Array) type.length = declared.fixed_length();
    }
    require(type.base != reflection::None && type.base != reflection::Vector &&
                type.base != reflection::Array,
            "a field has no valid type");
    const bool is_union = type.base == reflection::Union || type.base == reflection::UType;
    if (type.base == reflection::Obj) {
      type.object = reach(at(*source_->objects(), declared.index()));
    } else if (is_union || (flatbuffers::IsInteger(type.base) && declared.index() >= 0)) {
      type.enumeration = reach(at(*source_->enums(), declared.index()));
      require(is_union ? type.enumeration->is_union : type.enumeration->underlying == type.base,
              "a field's type and its enum disagree");
    }
    return type;
  }

  /// The attribute gives the table's name as the schema file did, so perhaps without namespace.
  const Object* nested_root(const reflection::Field& field, std::string_view scope) {
    if (field.attributes() == nullptr) return nullptr;
    for (const reflection::KeyValue* attribute : *field.attributes()) {
      if (text_of(attribute->key()) != "nested_flatbuffer") continue;
      const std::string_view name = identifier(attribute->value());
      for (std::size_t end = scope.size(); end != 0;) {
        end = scope.substr(0, end - 1).rfind('.') + 1;
        const auto found = declared_.find(std::string{scope.substr(0, end)}.append(name));
        if (found != declared_.end()) return reach(*found->second);
      }
      break;
    }
    return nullptr;
  }

  [[nodiscard]] std::optional<std::int64_t> default_integer(const Object& owner,
                                                            const Field& field) const {
    const std::int64_t stored = field.declared->default_integer();
    if (field.type.base != reflection::ULong || stored != 0) return stored;
    if (!large_defaults_) return std::nullopt;
    const auto large = large_defaults_->find({std::string{owner.name}, field.declared->offset()});
    return large == large_defaults_->end() ? 0 : static_cast<std::int64_t>(large->second);
  }

  void fill(Object& object) {
    place_ = object.name;
    object.fields.resize(object.declared->fields()->size());
    for (const reflection::Field* declared : *object.declared->fields()) {
      require(declared->id() < object.fields.size() && object.fields[declared->id()].name.empty(),
              "the fields' ids are not consecutive");
      Field& field = object.fields[declared->id()];
      field = {identifier(declared->name()), resolve(*declared->type()), declared,
               nested_root(*declared, object.name), detail::has_offset64(*declared)};
      field.default_integer = default_integer(object, field);
      require(object.ids.emplace(field.name, declared->id()).second, "two fields have one name");
      if (declared->key()) object.key = &field;
    }
    if (object.declared->is_struct()) {
      check_struct(object);
    } else {
      check_table(object);
    }
  }

  void check_table(const Object& table) const {
    const Field* previous = nullptr;
    for (const Field& field : table.fields) {
      require(field.declared->offset() == 4 + 2 * field.declared->id(),
              "a field's offset does not follow from its id");
      require(field.type.container != reflection::Array, "an array is outside a struct");
      if (field.type.base == reflection::Union) {
        require(previous != nullptr && previous->type.base == reflection::UType &&
                    previous->type.container == field.type.container &&
                    previous->type.enumeration == field.type.enumeration &&
                    (field.declared->deprecated() || !previous->declared->deprecated()),
                "a union does not follow its tag");
      }
      previous = &field;
    }
  }

  void check_struct(const Object& layout) const {
    const std::int32_t alignment = layout.declared->minalign();
    require(alignment > 0 && alignment <= max_struct_alignment &&
                std::has_single_bit(static_cast<std::uint32_t>(alignment)),
            "the alignment is not a small power of two");
    std::int64_t end = 0;
    for (const Field& field : layout.fields) {
      const Type& type = field.type;
      const bool is_struct = type.object != nullptr && type.object->declared->is_struct();
      require(type.container != reflection::Vector && type.base != reflection::UType &&
                  (is_struct || flatbuffers::IsScalar(type.base)),
              "a field of a struct has no fixed size");
      std::int64_t size = is_struct
                              ? type.object->declared->bytesize()
                              : static_cast<std::int64_t>(flatbuffers::GetTypeSize(type.base));
      if (type.container == reflection::Array) size *= type.length;
      require(size > 0 && field.declared->offset() >= end, "fields overlap or are empty");
      end = field.declared->offset() + size;
    }
    require(end > 0 && end <= layout.declared->bytesize(), "the fields do not fit the struct");
  }

  Model& model_;
  const Verified& source_;
  const std::optional<detail::LargeDefaults> large_defaults_ =
      detail::large_defaults_of(source_.bytes().view());
  std::map<std::string_view, const reflection::Object*> declared_;
  std::map<std::string_view, const reflection::Enum*> declared_enums_;
  std::vector<Object*> unfilled_;
  std::string_view place_;
};

}  // namespace

Result<Model> load_model(ByteView bytes) {
  Result<Verified> verified = Verified::from(bytes);
  if (!verified) return verified.error();
  Model model{*std::move(verified)};
  try {
    Loader{model}.load();
  } catch (const Exception& fault) {
    return fault.error();
  }
  return model;
}

std::string spelling(const Type& type) {
  static constexpr std::array<std::string_view, reflection::String + 1> names{
      "none", "union tag", "bool", "byte",  "ubyte", "short",  "ushort",
      "int",  "uint",      "long", "ulong", "float", "double", "string"};
  std::string element;
  if (type.object != nullptr) {
    element = fmt::format("{} {}", type.object->declared->is_struct() ? "struct" : "table",
                          type.object->name);
  } else if (type.enumeration == nullptr) {
    element = names.at(type.base);
  } else if (type.enumeration->is_union) {
    element = fmt::format("{}union {}", type.base == reflection::Union ? "" : "the tag of ",
                          type.enumeration->name);
  } else {
    element = fmt::format("enum {} : {}", type.enumeration->name, names.at(type.base));
  }
  if (type.container == reflection::Array) return fmt::format("[{}:{}]", element, type.length);
  return type.container == reflection::Vector ? fmt::format("[{}]", element) : element;
}

}  // namespace towpath::schema
