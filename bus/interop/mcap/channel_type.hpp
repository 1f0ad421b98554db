#pragma once

#include <optional>
#include <towpath/codecs/wire_type.hpp>

#include "format.hpp"

// How a topic's type is kept in a channel, and what type another writer's channel has.

namespace towpath::mcap {

[[nodiscard]] std::optional<Schema> schema_for(const WireType& type);
/// Its `schema` is left to the caller.
[[nodiscard]] Channel channel_for(const std::string& topic, const WireType& type);
[[nodiscard]] WireType type_of(const Channel& channel, const Schema* schema);

}  // namespace towpath::mcap
