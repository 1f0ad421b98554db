#include "protocol/wire/types.hpp"

#include <fmt/core.h>

namespace towpath::protocol {
namespace {

std::size_t type_cost(std::string_view name, std::string_view shape, ByteView schema,
                      std::string_view description) {
  return 256 + name.size() + shape.size() + schema.size() + description.size();
}

}  // namespace

Result<TypeRef> TypeCatalogue::intern(WireType type) {
  for (auto [known, end] = by_name_.equal_range(type.name); known != end; ++known) {
    if (*known->second == type) return known->second;
  }
  const std::size_t cost = type_cost(type.name, type.shape, type.schema, type.description);
  if (bytes_ + cost > max_type_bytes) {
    return Error{Errc::limit_exceeded,
                 fmt::format("with {}, this bus's types and schemas would pass {} bytes; "
                             "split the schemas, or use another bus",
                             type.name, max_type_bytes)};
  }
  bytes_ += cost;
  auto held = std::make_shared<const WireType>(std::move(type));
  return by_name_.emplace(held->name, held)->second;
}

std::uint32_t SessionTypes::number_of(const TypeRef& type, ControlWriter& control) {
  const auto [entry, is_new] = ours_.emplace(type.get(), ours_.size() + 1);
  if (is_new) {
    const auto name = control.text(type->name);
    const auto shape = control.text(type->shape);
    const auto description = control.text(type->description);
    flatbuffers::Offset<flatbuffers::Vector<std::uint8_t>> schema;
    if (!type->schema.empty()) {
      schema = control.builder().CreateVector(
          reinterpret_cast<const std::uint8_t*>(type->schema.data()), type->schema.size());
    }
    control.add(
        wire::CreateType(control.builder(), entry->second, name, shape, schema, description));
  }
  return entry->second;
}

Status SessionTypes::learn(const wire::Type& type) {
  const std::string_view name = text_of(type.name());
  const std::string_view shape = text_of(type.shape());
  const ByteView schema = bytes_of(type.schema());
  const std::string_view description = text_of(type.description());
  if (type.id() != theirs_.size() + 1) return violation("a type is numbered out of turn");
  their_bytes_ += type_cost(name, shape, schema, description);
  if (their_bytes_ > max_type_bytes) {
    return violation(fmt::format("its types take over {} bytes", max_type_bytes));
  }
  theirs_.push_back(std::make_shared<const WireType>(WireType{std::string{name}, std::string{shape},
                                                              SharedBytes::copy_of(schema),
                                                              std::string{description}}));
  return {};
}

Result<TypeRef> SessionTypes::theirs(std::uint32_t number) const {
  if (number == 0 || number > theirs_.size()) return violation("a type was never announced");
  return theirs_[number - 1];
}

}  // namespace towpath::protocol
