#include "message_text.hpp"

#include "flat_json.hpp"
#include "text.hpp"

namespace towpath::cli {

bool is_flatbuffer(const WireType& type) {
  return type.shape == "flatbuffer" && !type.schema.empty();
}

MessageText::MessageText(const WireType& type, TextStyle style)
    : style_{style}, is_string_{type.shape == "string"} {
  if (is_flatbuffer(type)) schema_.emplace(FlatSchema::from(type.schema.view()));
}

Status MessageText::append(std::string& out, ByteView payload) {
  if (schema_) return *schema_ ? append_json(out, **schema_, payload) : schema_->status();
  if (!is_string_) {
    const std::string_view quote = style_ == TextStyle::json ? "\"" : "";
    append_hex(out.append(quote), payload);
    out += quote;
  } else if (style_ == TextStyle::json) {
    append_json_string(out, as_text(payload));
  } else if (style_ == TextStyle::printable) {
    out += printable(as_text(payload));
  } else {
    out += as_text(payload);
  }
  return {};
}

}  // namespace towpath::cli
