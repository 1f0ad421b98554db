#pragma once

#include <flatbuffers/idl.h>

#include <stdexcept>
#include <string>
#include <towpath/core/bytes.hpp>

namespace towpath::testing {

/// The binary schema that flatc makes of `text`.
inline Bytes compile_schema(const std::string& text) {
  flatbuffers::IDLOptions options;
  options.binary_schema_builtins = true;
  options.binary_schema_comments = true;
  options.lang_to_generate = flatbuffers::IDLOptions::kCpp;
  flatbuffers::Parser parser{options};
  if (!parser.Parse(text.c_str())) throw std::invalid_argument{parser.error_ + " in " + text};
  parser.Serialize();
  const auto* start = reinterpret_cast<const std::byte*>(parser.builder_.GetBufferPointer());
  return {start, start + parser.builder_.GetSize()};
}

}  // namespace towpath::testing
