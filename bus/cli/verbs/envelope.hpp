#pragma once

#include <string>
#include <towpath/bus/message.hpp>

// What `tap`, and `sub --headers`, print before a message's value. With `has_headers` that is all
// that is known of it, and otherwise its time of arrival and its topic.

namespace towpath::cli {

[[nodiscard]] std::string id_text(MessageId id);
/// Members of an object, each followed by a comma.
void append_json_headers(std::string& out, const Headers& headers);

/// Words, each followed by a space.
void append_text_envelope(std::string& out, const MessageInfo& info, bool has_headers);
/// The start of an object, up to the colon after its last key, `value`.
void append_json_envelope(std::string& out, const MessageInfo& info, bool has_headers);

}  // namespace towpath::cli
