#pragma once

#include <flatbuffers/flatbuffers.h>

#include <string>
#include <string_view>

#include "flat_schema.hpp"
#include "json_value.hpp"

namespace towpath::cli {

/// Builds the schema's root table from one JSON object. The result lies in `builder` until its next
/// use. Whatever does not fit the schema exactly is `invalid_argument`, naming the field.
[[nodiscard]] Result<ByteView> from_json(FlatSchema& schema, std::string_view json,
                                         flatbuffers::FlatBufferBuilder& builder);
[[nodiscard]] Result<ByteView> from_json(FlatSchema& schema, const JsonValue& value,
                                         flatbuffers::FlatBufferBuilder& builder);

/// Appends a FlatBuffer as one line of strict JSON, without the line's end. `buffer` need not be
/// trusted or aligned; after an error `out` is as it was.
Status append_json(std::string& out, FlatSchema& schema, ByteView buffer);

}  // namespace towpath::cli
