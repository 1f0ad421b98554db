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
  /// The shape with what it leaves out, such as the names of members and the ranges of enums:
  /// "fields;type=Fix(id:u64,height:f64)". Empty if there is no more to say.
  std::string description = {};

  bool operator==(const WireType&) const = default;
};

/// Whether `reader` reads correctly whatever `writer` writes. If not, `type_mismatch`, naming both
/// types and where they differ. Either may come from a peer: neither is trusted.
///
/// The layouts must agree, and so must the names of members wherever both ends give them. The
/// reader must know every value of the writer's enums, by the same name.
Status check_readable(const WireType& writer, const WireType& reader);

/// The type on one line, for people: `Trip{rider: string, stops: [Stop{lat: double}]}`. A peer's
/// names may hold any bytes.
[[nodiscard]] std::string to_string(const WireType& type);

}  // namespace towpath
