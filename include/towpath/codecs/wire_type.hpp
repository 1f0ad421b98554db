#pragma once

#include <string>
#include <towpath/core/bytes.hpp>
#include <towpath/core/result.hpp>

namespace towpath {

/// What a codec's messages look like on the wire. The two ends of a topic or a method compare
/// theirs before any message passes.
struct WireType {
  /// For people: "air.Flight", "string".
  std::string name = {};
  /// The layout of the bytes: "string", "bytes", "flatbuffer", "fields(u64,f64)".
  /// A reader with an empty shape takes anything.
  std::string shape = {};
  /// The binary FlatBuffers schema, with the message's table as its root; empty if there is none.
  SharedBytes schema = {};
  /// What the shape leaves out, such as members' names; empty if the codec gives no more.
  std::string description = {};

  bool operator==(const WireType&) const = default;
};

/// Whether `reader` reads correctly whatever `writer` writes. If not, `type_mismatch`, naming both
/// types and the difference. Either may come from a peer: neither is trusted.
Status check_readable(const WireType& writer, const WireType& reader);

}  // namespace towpath
