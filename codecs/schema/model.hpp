#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "verified.hpp"

namespace towpath::schema {

struct Object;
struct Enum;

/// A field's type. A vector or an array is its element's type with a `container`.
struct Type {
  reflection::BaseType container = reflection::None;
  reflection::BaseType base = reflection::None;
  std::uint16_t length = 0;           ///< Of an array.
  const Object* object = nullptr;     ///< Set exactly when `base` is `Obj`.
  const Enum* enumeration = nullptr;  ///< Set for a union, its tag, and an integer of enum type.
};

struct Field {
  std::string_view name;
  Type type;
  const reflection::Field* declared = nullptr;
  const Object* nested = nullptr;  ///< The root of the FlatBuffer that these bytes hold.
  bool has_offset64 = false;
  /// Nothing for a `ulong` whose schema cannot tell 0 from the values above 2^63 - 1.
  std::optional<std::int64_t> default_integer = {};
};

/// A table or a struct.
struct Object {
  std::string_view name;
  const reflection::Object* declared = nullptr;
  std::vector<Field> fields;                    ///< By id.
  std::map<std::string_view, std::size_t> ids;  ///< By name.
  const Field* key = nullptr;
};

/// An enum or a union.
struct Enum {
  struct Value {
    std::string_view name;
    Type member;  ///< Of a union.
  };

  std::string_view name;
  bool is_union = false;
  reflection::BaseType underlying = reflection::None;
  std::map<std::int64_t, Value> values;
  std::map<std::string_view, std::int64_t> numbers;
};

/// The part of a schema that its root table leads to, checked and with its indexes resolved.
struct Model {
  /// Names and pointers refer to `source` and to the nodes of the maps, which survive a move.
  explicit Model(Verified verified) : source{std::move(verified)} {}
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  Model(Model&&) = default;
  Model& operator=(Model&&) = default;
  ~Model() = default;

  Verified source;
  const Object* root = nullptr;
  std::map<std::string_view, Object> objects;
  std::map<std::string_view, Enum> enums;
};

[[nodiscard]] Result<Model> load_model(ByteView bytes);

/// As a schema file spells it: "[air.Leg]", "[float:3]".
[[nodiscard]] std::string spelling(const Type& type);

}  // namespace towpath::schema
