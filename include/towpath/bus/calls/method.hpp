#pragma once

#include <towpath/codecs/wire_type.hpp>

namespace towpath {

/// What a method takes and gives on the wire.
struct MethodType {
  WireType request = {};
  WireType reply = {};
  bool streams_requests = false;
  bool streams_replies = false;

  bool operator==(const MethodType&) const = default;
};

}  // namespace towpath
