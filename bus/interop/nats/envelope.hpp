#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <towpath/bus/headers.hpp>
#include <towpath/codecs/wire_type.hpp>

#include "connection.hpp"

// How what travels beside a payload is written as NATS headers. docs/bridge.md gives the format.
// A peer may choose any bytes, and none of them may end a header or pass for one of JetStream's.

namespace towpath::nats {

inline constexpr const char* type_header = "Towpath-Type";
/// A longer type is kept beside the stream, and its messages refer to it.
inline constexpr std::size_t longest_inline_type = 256;

[[nodiscard]] std::string type_text(const WireType& type);
/// Nothing unless `type_text` could have written it.
[[nodiscard]] std::optional<WireType> parse_type(std::string_view text);
/// What stands for a long text: '#' and 32 hexadecimal digits.
[[nodiscard]] std::string type_reference(std::string_view text);
[[nodiscard]] bool is_type_reference(std::string_view text);

/// `type` is a text or a reference, and `headers.id` is ignored. Returns their size on the wire.
std::size_t write_envelope(natsMsg& message, std::string_view topic, const std::string& type,
                           MessageId id, const Headers& headers);
/// Of a message that a bridge wrote.
[[nodiscard]] Headers read_envelope(natsMsg& message);
/// Of any other: its headers as they are, by name.
[[nodiscard]] Headers read_foreign_headers(natsMsg& message);

}  // namespace towpath::nats
