#pragma once

#include <flatbuffers/reflection_generated.h>

#include <algorithm>

namespace towpath::detail {

/// Of `reflection::Field`. Headers before FlatBuffers 23.5 have no name for it.
inline constexpr flatbuffers::voffset_t offset64_slot = 30;

/// Whether the offset in this field has 64 bits. Its schema has passed `check_schema`.
[[nodiscard]] inline bool has_offset64(const reflection::Field& field) {
  if (reinterpret_cast<const flatbuffers::Table&>(field).GetField<std::uint8_t>(offset64_slot, 0) !=
      0) {
    return true;
  }
  const auto* attributes = field.attributes();
  return attributes != nullptr &&
         std::any_of(attributes->begin(), attributes->end(), [](const reflection::KeyValue* entry) {
           return flatbuffers::GetStringView(entry->key()) == "offset64";
         });
}

}  // namespace towpath::detail
