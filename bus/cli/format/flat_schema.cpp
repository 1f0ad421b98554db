#include "flat_schema.hpp"

#include <flatbuffers/reflection.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>
#include <towpath/codecs/schema.hpp>

#include "number.hpp"
#include "schema/offset64.hpp"

namespace towpath::cli {
namespace {

template <typename Declared>
std::optional<std::string_view> attribute(const Declared& declared, std::string_view key) {
  if (declared.attributes() == nullptr) return std::nullopt;
  for (const reflection::KeyValue* entry : *declared.attributes()) {
    if (flatbuffers::GetStringView(entry->key()) == key) {
      return flatbuffers::GetStringView(entry->value());
    }
  }
  return std::nullopt;
}

std::size_t forced_alignment(const reflection::Field& field) {
  const std::string_view text = attribute(field, "force_align").value_or("");
  std::uint8_t alignment = 0;
  std::from_chars(text.begin(), text.end(), alignment);
  return std::has_single_bit(alignment) ? alignment : 1;
}

}  // namespace

std::uint64_t Slot::default_bits() const {
  if (element.base == reflection::Float) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(field->default_real()));
  }
  if (element.base == reflection::Double) {
    return std::bit_cast<std::uint64_t>(field->default_real());
  }
  return large_default != 0 ? large_default : static_cast<std::uint64_t>(field->default_integer());
}

Result<FlatSchema> FlatSchema::from(ByteView bytes) {
  if (Status sound = check_schema(bytes, bytes); !sound) return sound.error();
  return FlatSchema{SharedBytes::copy_of(bytes)};
}

FlatSchema::FlatSchema(SharedBytes bytes)
    : bytes_{std::move(bytes)},
      schema_{reflection::GetSchema(bytes_.data())},
      large_defaults_{detail::large_defaults_of(bytes_.view()).value_or(detail::LargeDefaults{})} {
  for (const reflection::Object* object : *schema_->objects()) objects_[name_of(*object)] = object;
}

const char* FlatSchema::identifier() const {
  const std::string_view text = flatbuffers::GetStringView(schema_->file_ident());
  const bool is_valid = text.size() == flatbuffers::kFileIdentifierLength &&
                        text.find('\0') == std::string_view::npos;
  return is_valid ? text.data() : nullptr;
}

const Layout& FlatSchema::layout(const reflection::Object& object) {
  const auto [entry, is_new] = layouts_.try_emplace(&object);
  Layout& result = entry->second;
  if (!is_new) return result;
  for (const reflection::Field* field : *object.fields()) {
    if (field->deprecated()) continue;
    const reflection::Type& type = *field->type();
    const bool is_array = type.base_type() == reflection::Array;
    const bool is_vector = type.base_type() == reflection::Vector;
    const reflection::BaseType base = is_array || is_vector ? type.element() : type.base_type();
    Slot slot{name_of(*field), field, element(base, type.index()), is_vector,
              base == reflection::UType};
    if (is_array) slot.array_length = type.fixed_length();
    slot.vector_alignment = std::max(slot.element.alignment, forced_alignment(*field));
    if (const auto nested = attribute(*field, "nested_flatbuffer");
        nested && is_vector && base == reflection::UByte) {
      slot.nested = find_table(*nested, name_of(object));
    }
    slot.is_flexbuffer = is_vector && base == reflection::UByte && attribute(*field, "flexbuffer");
    slot.has_offset64 = detail::has_offset64(*field);
    if (base == reflection::ULong) {
      const auto large = large_defaults_.find({std::string{name_of(object)}, field->offset()});
      if (large != large_defaults_.end()) slot.large_default = large->second;
    }
    result.slots.push_back(slot);
  }
  std::ranges::sort(result.slots, {}, [](const Slot& slot) { return slot.field->id(); });
  for (std::size_t i = 0; i < result.slots.size(); ++i) result.positions[result.slots[i].name] = i;
  return result;
}

Element FlatSchema::member(const reflection::EnumVal& value) {
  return element(value.union_type()->base_type(), value.union_type()->index());
}

Element FlatSchema::element(reflection::BaseType base, std::int32_t index) {
  Element result{.base = base};
  const auto position = static_cast<flatbuffers::uoffset_t>(index);
  if (base == reflection::Obj) {
    result.object = schema_->objects()->Get(position);
  } else if (index >= 0 && (flatbuffers::IsInteger(base) || base == reflection::Union)) {
    const reflection::Enum& declared = *schema_->enums()->Get(position);
    result.names = &names(declared);
    if (base == reflection::UType) result.base = declared.underlying_type()->base_type();
    if (result.base == reflection::UType) result.base = reflection::UByte;
  }
  if (result.is_struct()) {
    result.size = static_cast<std::size_t>(result.object->bytesize());
    result.alignment = static_cast<std::size_t>(result.object->minalign());
  } else {
    result.size = result.alignment = flatbuffers::GetTypeSize(result.base);
  }
  return result;
}

const Names& FlatSchema::names(const reflection::Enum& declared) {
  const auto [entry, is_new] = names_.try_emplace(&declared);
  Names& result = entry->second;
  if (!is_new) return result;
  result.name = name_of(declared);
  result.is_signed = is_signed(declared.underlying_type()->base_type());
  result.size = flatbuffers::GetTypeSize(declared.underlying_type()->base_type());
  result.is_flags = !declared.is_union() && attribute(declared, "bit_flags").has_value();
  for (const reflection::EnumVal* value : *declared.values()) {
    const auto number = static_cast<std::uint64_t>(value->value());
    result.numbers.emplace(name_of(*value), number);
    result.values.emplace(number, value);
  }
  return result;
}

/// Looks in the namespace of the type `scope`, then in each one around that, as flatc does.
const reflection::Object* FlatSchema::find_table(std::string_view name,
                                                 std::string_view scope) const {
  while (!scope.empty()) {
    scope.remove_suffix(1);
    scope = scope.substr(0, scope.rfind('.') + 1);
    const auto found = objects_.find(std::string{scope}.append(name));
    if (found != objects_.end()) return found->second->is_struct() ? nullptr : found->second;
  }
  return nullptr;
}

}  // namespace towpath::cli
