#pragma once

// Bytes and numbers that Python and the library read in each other's memory.

#include <optional>
#include <towpath/codecs/dynamic.hpp>

#include "interpreter.hpp"

namespace towpath::python {

using Packed = DynamicValue::Packed;

/// From this size on, bytes are shared and not copied.
inline constexpr std::size_t large_bytes = std::size_t{64} << 10;

/// `bytes`, or for large ones a read-only `memoryview`. `owner` keeps them valid, and may be null.
[[nodiscard]] py::object bytes_to_python(ByteView bytes, const std::shared_ptr<const void>& owner);
/// The same, but a `towpath.Vector` for numbers.
[[nodiscard]] py::object packed_to_python(const Packed& packed);

/// As the `struct` and `array` modules name it.
[[nodiscard]] const char* format_of(Packed::Element element) noexcept;

/// The memory of an object with the buffer protocol, in C order. Use and destroy it under the GIL.
class Borrowed {
 public:
  explicit Borrowed(py::handle object);
  ~Borrowed() { PyBuffer_Release(&view_); }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  [[nodiscard]] ByteView bytes() const noexcept;
  /// Nothing unless it is one row of numbers that the wire has.
  [[nodiscard]] std::optional<Packed::Element> element() const noexcept;

 private:
  Py_buffer view_{};
  Bytes gathered_;  // if it has gaps
};

void bind_buffers(py::module_& module);

}  // namespace towpath::python
