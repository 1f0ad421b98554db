#pragma once

#include <flatbuffers/flatbuffers.h>

#include <towpath/codecs/dynamic.hpp>
#include <unordered_map>
#include <vector>

#include "format/flat_schema.hpp"
#include "interpreter.hpp"

namespace towpath::python {

/// The FlatBuffers of one schema as dicts, with the keys and rules that their JSON has. For use
/// under the GIL. Its functions throw `Exception`.
class Tables {
 public:
  /// `type` need not be trusted.
  explicit Tables(const WireType& type);

  /// Verifies as it reads. `owner` keeps `buffer` valid, and may be null.
  [[nodiscard]] py::object read(ByteView buffer, const std::shared_ptr<const void>& owner);
  [[nodiscard]] Bytes build(const DynamicValue& value);
  /// Of the root table, as in `DynamicCodec::members`.
  [[nodiscard]] std::vector<DynamicCodec::Member> members();

 private:
  cli::FlatSchema schema_;
  std::unordered_map<const cli::Slot*, py::object> keys_;
  flatbuffers::FlatBufferBuilder builder_;
};

}  // namespace towpath::python
