#include "buffers.hpp"

#include <array>
#include <bit>

#include "object.hpp"

namespace towpath::python {
namespace {

static_assert(std::endian::native == std::endian::little,
              "numbers are shared as the wire has them");

/// A shorter vector is copied, so that keeping it does not keep its whole batch.
constexpr std::size_t smallest_shared_vector = 4096;

struct Buffer {
  Packed packed;
  Py_ssize_t count = 0;
  Py_ssize_t width = 1;
};

PyTypeObject* vector_class = nullptr;

py::object make_buffer(PyTypeObject* type, Packed packed) {
  py::object made = Class<Buffer>::make(type);
  Buffer& buffer = Class<Buffer>::of(made);
  buffer.count = static_cast<Py_ssize_t>(packed.size());
  buffer.width = static_cast<Py_ssize_t>(packed.width());
  buffer.packed = std::move(packed);
  return made;
}

int lend_buffer(PyObject* self, Py_buffer* view, int flags) {
  Buffer& buffer = Class<Buffer>::of(self);
  static const std::byte nothing{};
  const std::byte* data = buffer.count == 0 ? &nothing : buffer.packed.data.data();
  if (PyBuffer_FillInfo(view, self, const_cast<std::byte*>(data), buffer.count * buffer.width, 1,
                        flags) != 0) {
    return -1;
  }
  view->itemsize = buffer.width;
  if (view->format != nullptr) view->format = const_cast<char*>(format_of(buffer.packed.element));
  if (view->shape != nullptr) view->shape = &buffer.count;
  return 0;
}

}  // namespace

py::object bytes_to_python(ByteView bytes, const std::shared_ptr<const void>& owner) {
  if (bytes.size() < large_bytes) {
    return py::bytes{as_text(bytes)};
  }
  const py::object buffer =
      make_buffer(Class<Buffer>::type,
                  {.data = owner ? SharedBytes{owner, bytes} : SharedBytes::copy_of(bytes)});
  return adopt(PyMemoryView_FromObject(buffer.ptr()));
}

py::object packed_to_python(const Packed& packed) {
  const SharedBytes& data = packed.data;
  if (packed.element == Packed::Element::bytes) return bytes_to_python(data.view(), data.owner());
  const bool is_shared = data.owner() && data.size() >= smallest_shared_vector;
  return make_buffer(vector_class,
                     {packed.element, is_shared ? data : SharedBytes::copy_of(data.view())});
}

const char* format_of(Packed::Element element) noexcept {
  static constexpr std::array formats{"B", "b", "B", "h", "H", "i", "I", "q", "Q", "f", "d"};
  return formats[static_cast<std::size_t>(element)];
}

Borrowed::Borrowed(py::handle object) {
  if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_RECORDS_RO) != 0) {
    throw py::error_already_set{};
  }
  if (PyBuffer_IsContiguous(&view_, 'C') != 0) return;
  gathered_.resize(static_cast<std::size_t>(view_.len));
  if (PyBuffer_ToContiguous(gathered_.data(), &view_, view_.len, 'C') != 0) {
    PyBuffer_Release(&view_);
    throw py::error_already_set{};
  }
}

ByteView Borrowed::bytes() const noexcept {
  if (!gathered_.empty()) return gathered_;
  return {static_cast<const std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
}

std::optional<Packed::Element> Borrowed::element() const noexcept {
  using enum Packed::Element;
  std::string_view format = view_.format != nullptr ? view_.format : "B";
  if (format.find_first_of("@=<") == 0) format.remove_prefix(1);
  if (view_.ndim != 1 || format.size() != 1) return std::nullopt;
  if (format == "f") return f32;
  if (format == "d") return f64;
  PyObject* const source = view_.obj;
  if (format == "B" &&
      (PyBytes_Check(source) || PyByteArray_Check(source) || PyMemoryView_Check(source))) {
    return Packed::Element::bytes;
  }
  const auto rank = static_cast<std::size_t>(std::countr_zero(std::size_t(view_.itemsize)));
  if (rank > 3) return std::nullopt;
  if (format.find_first_of("bhilqn") == 0) return std::array{i8, i16, i32, i64}[rank];
  if (format.find_first_of("BHILQN") == 0) return std::array{u8, u16, u32, u64}[rank];
  return std::nullopt;
}

void bind_buffers(py::module_& module) {
  Class<Buffer>::define(module, "towpath._native.Buffer", {slot(Py_bf_getbuffer, lend_buffer)},
                        Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_BASETYPE);
  module.def("set_vector_class", [](py::type type) {
    vector_class = reinterpret_cast<PyTypeObject*>(type.release().ptr());
  });
}

}  // namespace towpath::python
