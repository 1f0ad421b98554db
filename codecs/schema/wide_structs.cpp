#include <flatbuffers/reflection.h>

#include <algorithm>
#include <set>
#include <towpath/codecs/detail/tables.hpp>

#include "model.hpp"

namespace towpath::detail {

/// Visits only what the verifier has visited, so every read is in bounds and the walk is as short.
class WideStructs {
 public:
  explicit WideStructs(ByteView bytes) : model_{schema::load_model(bytes)} {
    if (!model_) return;
    for (bool has_grown = true; has_grown;) {
      has_grown = false;
      for (const auto& [name, object] : model_->objects) {
        if (matters(object)) has_grown |= relevant_.insert(&object).second;
      }
    }
    for (const auto& [name, object] : model_->objects) {
      for (const schema::Field& field : object.fields) {
        if (matters(field)) fields_[&object].push_back(&field);
      }
    }
  }

  [[nodiscard]] bool check(const std::uint8_t* start, std::size_t root_at) const {
    return !model_ || check(start, *model_->root, follow(start + root_at));
  }

 private:
  using Place = const std::uint8_t*;
  using List = flatbuffers::Vector<std::uint8_t>;

  static Place follow(Place offset) {
    return offset + flatbuffers::ReadScalar<flatbuffers::uoffset_t>(offset);
  }

  [[nodiscard]] bool matters(const schema::Object& object) const {
    if (object.declared->is_struct()) {
      return std::cmp_greater(object.declared->minalign(), scalar_alignment);
    }
    return std::ranges::any_of(object.fields, [&](const auto& field) { return matters(field); });
  }

  [[nodiscard]] bool matters(const schema::Field& field) const {
    if (field.declared->deprecated()) return false;
    if (field.type.base != reflection::Union) {
      return relevant_.contains(field.type.object) ||
             (field.type.container == reflection::Vector && relevant_.contains(field.nested));
    }
    return std::ranges::any_of(field.type.enumeration->values, [&](const auto& entry) {
      return relevant_.contains(entry.second.member.object);
    });
  }

  bool check(Place start, const schema::Object& object, Place at) const {
    if (object.declared->is_struct()) return (at - start) % object.declared->minalign() == 0;
    const auto fields = fields_.find(&object);
    return fields == fields_.end() ||
           std::ranges::all_of(fields->second, [&](const schema::Field* field) {
             return check(start, *field, *reinterpret_cast<const flatbuffers::Table*>(at));
           });
  }

  bool check(Place start, const schema::Field& field, const flatbuffers::Table& table) const {
    const Place at = table.GetAddressOf(field.declared->offset());
    if (at == nullptr) return true;
    if (field.type.base == reflection::Union) return check_union(start, field, table, follow(at));
    const schema::Object* object = field.type.object;
    if (field.type.container != reflection::Vector) {
      return check(start, *object, object->declared->is_struct() ? at : follow(at));
    }
    const auto& list = *reinterpret_cast<const List*>(follow(at));
    if (list.size() == 0) return true;
    if (object == nullptr) return check(start, *field.nested, follow(list.Data()));
    if (object->declared->is_struct()) return check(start, *object, list.Data());
    for (std::size_t i = 0; i < list.size(); ++i) {
      if (!check(start, *object, follow(list.Data() + 4 * i))) return false;
    }
    return true;
  }

  bool check_union(Place start, const schema::Field& field, const flatbuffers::Table& table,
                   Place value) const {
    const schema::Enum& members = *field.type.enumeration;
    const Place tag =
        table.GetAddressOf(static_cast<flatbuffers::voffset_t>(field.declared->offset() - 2));
    if (tag == nullptr) return true;
    const std::size_t width = flatbuffers::GetTypeSize(members.underlying);
    const auto member_at = [&](Place number) -> const schema::Object* {
      std::uint64_t bits = 0;
      for (std::size_t i = width; i-- > 0;) bits = bits << 8 | number[i];
      const auto known = members.values.find(static_cast<std::int64_t>(bits));
      return known == members.values.end() ? nullptr : known->second.member.object;
    };
    if (field.type.container != reflection::Vector) {
      const schema::Object* member = member_at(tag);
      return member == nullptr || check(start, *member, value);
    }
    const auto& tags = *reinterpret_cast<const List*>(follow(tag));
    const Place offsets = reinterpret_cast<const List*>(value)->Data();
    for (std::size_t i = 0; i < tags.size(); ++i) {
      const schema::Object* member = member_at(tags.Data() + width * i);
      if (member != nullptr && !check(start, *member, follow(offsets + 4 * i))) return false;
    }
    return true;
  }

  Result<schema::Model> model_;  // fails only for 64-bit vectors, which no check here can walk
  std::set<const schema::Object*> relevant_;
  std::map<const schema::Object*, std::vector<const schema::Field*>> fields_;
};

std::shared_ptr<const WideStructs> find_wide_structs(const WireType& type) {
  return std::make_shared<const WideStructs>(type.schema.view());
}

bool are_aligned(const WideStructs& structs, ByteView buffer, bool is_size_prefixed) {
  return structs.check(reinterpret_cast<const std::uint8_t*>(buffer.data()),
                       is_size_prefixed ? size_prefix_bytes : 0);
}

}  // namespace towpath::detail
