#pragma once

#include <flatbuffers/flatbuffers.h>

#include <optional>
#include <string>
#include <string_view>
#include <towpath/codecs/dynamic.hpp>

#include "flat_schema.hpp"
#include "value_json.hpp"

namespace towpath::cli {

/// How a string is shown. Hex is quoted for `json`.
enum class TextStyle { verbatim, printable, json };

/// Messages of one type as a person reads and types them: a string as it is, hex for bytes and
/// where the layout is not known, and JSON for all else.
class MessageText {
 public:
  /// `objects` is JSON too, in which each message is an object.
  enum class Form { text, hex, json, objects };

  /// `type` need not be trusted.
  explicit MessageText(const WireType& type, TextStyle style = TextStyle::verbatim);
  MessageText(const MessageText&) = delete;
  MessageText& operator=(const MessageText&) = delete;

  [[nodiscard]] Form form() const { return form_; }

  /// Appends without a line's end. After an error `out` is as it was.
  Status append(std::string& out, ByteView payload);

  /// The message that `text` stands for, good while `text` is and until the next call.
  Result<ByteView> parse(std::string_view text);

 private:
  Status append_value(std::string& out, ByteView payload);

  TextStyle style_;
  Form form_ = Form::hex;
  std::optional<Result<FlatSchema>> schema_;
  flatbuffers::FlatBufferBuilder builder_;
  ValueJson json_;
  std::optional<DynamicCodec> codec_;
  Bytes parsed_;
};

}  // namespace towpath::cli
