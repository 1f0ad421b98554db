#pragma once

#include <string>
#include <string_view>
#include <towpath/codecs/wire_type.hpp>

#include "message_text.hpp"

// A method's request and reply as a person types and reads them. Neither type need be trusted.

namespace towpath::cli {

/// From JSON for a FlatBuffer or a number, from text for a string, and from hex for anything else.
/// Empty text is an empty table.
[[nodiscard]] Result<SharedBytes> request_from(const WireType& type, std::string_view text);

/// As `MessageText` has it, except that a number is a number.
[[nodiscard]] Result<std::string> reply_text(const WireType& type, ByteView reply, TextStyle style);

}  // namespace towpath::cli
