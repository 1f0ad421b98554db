#pragma once

// Python's plain values (dicts, lists, numbers, text and buffers) as `DynamicValue`s, and back.

#include <map>
#include <string>
#include <towpath/codecs/dynamic.hpp>
#include <vector>

#include "interpreter.hpp"
#include "tables.hpp"

namespace towpath::python {

/// The result borrows buffers, so destroy it under the GIL. An error names the place.
Status from_python(py::handle value, DynamicValue& into, std::size_t depth = 0);

/// For the values of one `DynamicCodec`.
class ValueReader {
 public:
  [[nodiscard]] py::object to_python(const DynamicValue& value) {
    std::size_t keys_seen = 0;
    return convert(value, keys_seen);
  }

 private:
  py::object convert(const DynamicValue& value, std::size_t& keys_seen);
  py::object key(const DynamicValue& value, std::size_t& keys_seen);

  /// The keys of the last value, in order. The next will mostly have the same.
  std::vector<std::pair<std::string, py::object>> keys_;
  std::map<const WireType*, Tables> tables_;  // the codec keeps the keys alive
};

}  // namespace towpath::python
