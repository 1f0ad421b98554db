#include "message_text.hpp"

#include "flat_json.hpp"
#include "text.hpp"

namespace towpath::cli {

MessageText::MessageText(const WireType& type, TextStyle style) : style_{style} {
  if (type.shape == "string") {
    form_ = Form::text;
  } else if (type.shape == "flatbuffer") {
    if (type.schema.empty()) return;
    schema_.emplace(FlatSchema::from(type.schema.view()));
    form_ = Form::objects;
  } else if (type.shape != "bytes") {
    const Result<DynamicCodec> codec =
        DynamicCodec::of(type, [this](const WireType& table, const DynamicValue& value) {
          return json_.build_table(table, value);
        });
    if (!codec) return;
    codec_ = *codec;
    form_ = codec->has_named_members() ? Form::objects : Form::json;
  }
}

Status MessageText::append(std::string& out, ByteView payload) {
  if (schema_) return *schema_ ? append_json(out, **schema_, payload) : schema_->status();
  if (codec_) return append_value(out, payload);
  if (form_ == Form::hex) {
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

Status MessageText::append_value(std::string& out, ByteView payload) {
  // A large image, with a value for each byte, is over the usual limit.
  DecodeLimits limits;
  limits.max_memory_bytes += sizeof(DynamicValue) * payload.size();
  const Result<DynamicValue> value = codec_->from_message(payload, limits);
  if (!value) return value.status();
  const std::size_t start = out.size();
  Status status = json_.append(out, *value);
  if (!status) out.resize(start);
  return status;
}

Result<ByteView> MessageText::parse(std::string_view text) {
  if (form_ == Form::text) return as_bytes(text);
  if (schema_) {
    if (!*schema_) return schema_->error();
    return from_json(**schema_, text, builder_);
  }
  static const DynamicCodec hex = DynamicCodec::of({"bytes", "bytes"}).value();
  const Result<DynamicValue> value =
      codec_ ? value_from_json(text) : DynamicValue{std::string{text}};
  if (!value) return value.error();
  Result<Bytes> message = (codec_ ? *codec_ : hex).to_message(*value);
  if (!message) return message.error();
  parsed_ = *std::move(message);
  return ByteView{parsed_};
}

}  // namespace towpath::cli
