#pragma once

#include <optional>
#include <string>
#include <towpath/codecs/wire_type.hpp>

#include "flat_schema.hpp"

namespace towpath::cli {

/// How a string is shown. FlatBuffers are always JSON, and other bytes are hex, quoted for `json`.
enum class TextStyle { verbatim, printable, json };

/// Turns messages of one type into text.
class MessageText {
 public:
  /// `type` need not be trusted.
  MessageText(const WireType& type, TextStyle style);

  /// Appends without a line's end. After an error `out` is as it was.
  Status append(std::string& out, ByteView payload);

 private:
  TextStyle style_;
  bool is_string_;
  std::optional<Result<FlatSchema>> schema_;
};

[[nodiscard]] bool is_flatbuffer(const WireType& type);

}  // namespace towpath::cli
