#pragma once

// How C++ and the interpreter share threads.
//
// A thread that holds the GIL may take a bus's lock, since no Python runs under that, but it never
// waits. Of the library's threads only those for hooks and for a server's handlers take the GIL, so
// a busy interpreter delays no heartbeat.

#include <pybind11/pybind11.h>

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <towpath/core/function.hpp>
#include <towpath/core/result.hpp>
#include <utility>

namespace towpath::python {

namespace py = pybind11;

/// Lets other threads run Python for a scope.
class Unlocked {
 public:
  Unlocked() noexcept : state_{PyEval_SaveThread()} {}
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  PyThreadState* state_;
};

template <typename F>
auto without_gil(F work) {
  const Unlocked unlocked;
  return work();
}

/// Runs `work` under the GIL on a thread of the library's, unless the interpreter is exiting.
/// Python's exceptions go to `sys.unraisablehook`.
void with_gil(Function<void()> work);

/// Runs `work`, which must end once the buses are closed, on a new thread that exit waits for.
void start_thread(Function<void()> work);

/// Whether this is the thread on which Python runs signal handlers.
[[nodiscard]] bool is_main_thread() noexcept;
[[nodiscard]] bool has_exited() noexcept;

/// Lets go of a handle whose destructor may wait. After exit it is left, with its threads.
void dispose(std::shared_ptr<void> handle) noexcept;

/// A reference that any thread may drop, without the GIL. `release_dropped` completes that.
[[nodiscard]] std::shared_ptr<PyObject> share(py::handle object);
void release_dropped() noexcept;

py::object call(py::handle function, std::initializer_list<py::handle> arguments);

/// Takes over a new reference, or throws Python's error if that is null.
inline py::object adopt(PyObject* made) {
  if (made == nullptr) throw py::error_already_set{};
  return py::reinterpret_steal<py::object>(made);
}

/// Bytes that are not UTF-8 become lone surrogates, as in file names, and come back the same.
[[nodiscard]] py::object to_str(std::string_view text);
/// Of a `str`. The view is good while that and `spare` are.
[[nodiscard]] std::string_view utf8_of(py::handle text, py::object& spare);
/// Throws, naming `what`, unless it is a `str`.
[[nodiscard]] std::string text_of(py::handle text, std::string_view what);
/// "`what` must be `wanted`, not int"
[[nodiscard]] Exception wrong_type(std::string_view what, std::string_view wanted,
                                   py::handle found);

/// A class of `towpath._records`.
[[nodiscard]] py::object record_class(const char* name);

[[nodiscard]] py::object to_exception(const Error& error);
[[nodiscard]] Error to_error(py::handle exception);

template <typename T>
T checked(Result<T> result) {
  if (!result) throw Exception{result.error()};
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

/// Makes the exception that is being handled into Python's current error.
void set_python_error() noexcept;

/// For functions that Python calls directly. `work` returns a `py::object`, which may be null.
template <typename F>
PyObject* guarded(F work) {
  try {
    return work().release().ptr();
  } catch (const std::exception&) {
    set_python_error();
    return nullptr;
  }
}

void bind_interpreter(py::module_& module);

}  // namespace towpath::python
