#pragma once

#include <flatbuffers/reflection_generated.h>

#include <cstdint>
#include <map>
#include <string_view>
#include <towpath/core/bytes.hpp>
#include <towpath/core/result.hpp>
#include <vector>

#include "schema/large_defaults.hpp"

namespace towpath::cli {

/// The names of an enum's values or of a union's members. Numbers are extended to 64 bits.
struct Names {
  std::string_view name;
  bool is_flags = false;
  bool is_signed = false;
  std::size_t size = 1;  ///< Of a number, in bytes.
  std::map<std::string_view, std::uint64_t> numbers;
  std::map<std::uint64_t, const reflection::EnumVal*> values;
};

/// One value: a field, or one element of a field that is a vector or an array.
struct Element {
  reflection::BaseType base = reflection::None;  ///< A union's tag is the integer that it is.
  const reflection::Object* object = nullptr;
  const Names* names = nullptr;
  std::size_t size = 4;  ///< In place: for what lies elsewhere, that of its offset.
  std::size_t alignment = 4;

  [[nodiscard]] bool is_struct() const { return object != nullptr && object->is_struct(); }
  [[nodiscard]] bool is_in_place() const { return base < reflection::String || is_struct(); }
};

/// A field that is not deprecated.
struct Slot {
  std::string_view name;
  const reflection::Field* field = nullptr;
  Element element;
  bool is_vector = false;
  bool is_tag = false;
  bool is_flexbuffer = false;
  bool has_offset64 = false;
  std::uint64_t large_default = 0;  ///< Of a `ulong`, if `field` cannot hold it.
  std::size_t array_length = 0;
  std::size_t vector_alignment = 0;
  const reflection::Object* nested = nullptr;  ///< The root of the FlatBuffer in these bytes.

  /// What an absent scalar is, in the form of `exact_number`.
  [[nodiscard]] std::uint64_t default_bits() const;
};

struct Layout {
  std::vector<Slot> slots;  ///< In the order of their ids.
  std::map<std::string_view, std::size_t> positions;
};

/// A binary schema that is safe to walk, indexed as it is walked. For one thread at a time.
class FlatSchema {
 public:
  /// `bytes` need not be trusted.
  [[nodiscard]] static Result<FlatSchema> from(ByteView bytes);

  FlatSchema(const FlatSchema&) = delete;
  FlatSchema& operator=(const FlatSchema&) = delete;
  FlatSchema(FlatSchema&&) = default;
  FlatSchema& operator=(FlatSchema&&) = default;
  ~FlatSchema() = default;

  [[nodiscard]] const SharedBytes& bytes() const { return bytes_; }
  [[nodiscard]] const reflection::Object& root() const { return *schema_->root_table(); }
  /// Four characters, or null.
  [[nodiscard]] const char* identifier() const;

  const Layout& layout(const reflection::Object& object);
  /// What a union holds when its tag is `value`, which is not NONE.
  Element member(const reflection::EnumVal& value);

 private:
  explicit FlatSchema(SharedBytes bytes);
  Element element(reflection::BaseType base, std::int32_t index);
  const Names& names(const reflection::Enum& declared);
  [[nodiscard]] const reflection::Object* find_table(std::string_view name,
                                                     std::string_view scope) const;

  SharedBytes bytes_;
  const reflection::Schema* schema_;
  detail::LargeDefaults large_defaults_;
  std::map<std::string_view, const reflection::Object*> objects_;
  std::map<const reflection::Object*, Layout> layouts_;
  std::map<const reflection::Enum*, Names> names_;
};

template <typename Declared>
[[nodiscard]] std::string_view name_of(const Declared& declared) {
  return {declared.name()->c_str(), declared.name()->size()};
}

}  // namespace towpath::cli
