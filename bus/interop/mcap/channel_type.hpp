#pragma once

#include <optional>
#include <towpath/codecs/wire_type.hpp>

#include "format.hpp"

// How a topic's type is kept in a channel, and how another writer's channel crosses the bus so that
// a recorder can write it again: its encoding, schema and metadata as the type's description, and
// each message's sequence and publish time as headers.

namespace towpath::mcap {

[[nodiscard]] std::optional<Schema> schema_for(const WireType& type);
/// Its `schema` is left to the caller. `metadata` is what `take_origin` returned.
[[nodiscard]] Channel channel_for(const std::string& topic, const WireType& type,
                                  const std::optional<std::string>& metadata = {});
[[nodiscard]] WireType type_of(const Channel& channel, const Schema* schema);

/// Whether this is the type of another writer's channel.
[[nodiscard]] bool is_foreign(const WireType& type);

/// A channel's metadata as one header's value.
[[nodiscard]] std::string metadata_text(const Channel& channel);

/// Adds the headers of a message of a foreign type. `metadata` is its channel's, if that differs
/// from the type's.
void add_origin(Message& message, const std::optional<std::string>& metadata);
/// Undoes that, and returns the metadata.
std::optional<std::string> take_origin(Message& message);

}  // namespace towpath::mcap
