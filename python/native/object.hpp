#pragma once

// Classes on Python's own C interface, for what is made or called once for each message. Through
// pybind11, that would cost several times what the rest of a small message does.

#include <vector>

#include "interpreter.hpp"

namespace towpath::python {

/// The Python class whose instances each hold a `T`.
template <typename T>
class Class {
 public:
  /// `name` is "module.Class". Only C++ makes instances, unless `slots` has `Py_tp_new`.
  static void define(py::module_& module, const char* name, std::vector<PyType_Slot> slots,
                     unsigned flags = Py_TPFLAGS_DISALLOW_INSTANTIATION) {
    slots.push_back({Py_tp_dealloc, reinterpret_cast<void*>(&destroy)});
    slots.push_back({0, nullptr});
    PyType_Spec spec{name, sizeof(Instance), 0, flags, slots.data()};
    py::object made = adopt(PyType_FromSpec(&spec));
    module.attr(made.attr("__name__")) = made;
    type = reinterpret_cast<PyTypeObject*>(made.release().ptr());
  }

  [[nodiscard]] static py::object make(PyTypeObject* subclass = type) {
    py::object made = adopt(subclass->tp_alloc(subclass, 0));
    std::construct_at(&of(made));
    return made;
  }

  [[nodiscard]] static T& of(py::handle object) noexcept {
    return *reinterpret_cast<T*>(reinterpret_cast<Instance*>(object.ptr())->storage);
  }

  static inline PyTypeObject* type = nullptr;

 private:
  struct Instance {
    PyObject head;
    alignas(T) std::byte storage[sizeof(T)];
  };

  static void destroy(PyObject* object) {
    PyTypeObject* const own = Py_TYPE(object);
    std::destroy_at(&of(object));
    own->tp_free(object);
    Py_DECREF(own);
  }
};

template <typename Function>
PyType_Slot slot(int which, Function* function) {
  return {which, reinterpret_cast<void*>(function)};
}
inline PyType_Slot documentation(const char* text) { return {Py_tp_doc, const_cast<char*>(text)}; }

/// Python casts it back according to `flags`.
template <typename Function>
PyMethodDef method(const char* name, Function* function, int flags, const char* doc = nullptr) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)), flags, doc};
}

}  // namespace towpath::python
