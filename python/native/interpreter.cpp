#include "interpreter.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <optional>
#include <thread>
#include <vector>

namespace towpath::python {
namespace {

/// An exiting interpreter ends any other thread that asks for the GIL, by unwinding its stack. Our
/// destructors would then use Python without it, so such a thread stops here until the process
/// ends.
template <typename F>
[[gnu::noinline]] auto or_stand_still(F work) {
  struct Guard {
    ~Guard() {
      while (is_unwinding) ::pause();
    }
    bool is_unwinding = true;
  } guard;
  const auto result = work();
  guard.is_unwinding = false;
  return result;
}

std::atomic<bool> is_exiting{false};
/// Threads that exit waits for: those on their way to the GIL, and those of `start_thread`.
std::atomic<std::uint32_t> visitors{0};

struct Visit {
  Visit() noexcept { ++visitors; }
  ~Visit() {
    if (--visitors == 0 && is_exiting) visitors.notify_all();
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
};

std::optional<PyGILState_STATE> enter_interpreter() {
  const Visit visit;
  if (is_exiting) return std::nullopt;
  return PyGILState_Ensure();
}

/// Keeps a library thread's Python state, and so its `threading.local`s, from call to call.
struct Residence {
  ~Residence() {
    if (!has_begun) return;
    if (const std::optional<PyGILState_STATE> state = enter_interpreter()) {
      PyGILState_Release(PyGILState_LOCKED);
      or_stand_still([&] { return PyGILState_Release(*state), true; });
    }
  }
  bool has_begun = false;
};
thread_local Residence residence;

thread_local std::optional<bool> is_main;

/// A list without a lock, which a fork could leave held.
struct Dropped {
  PyObject* object;
  Dropped* next;
};
std::atomic<Dropped*> dropped{nullptr};

std::vector<std::shared_ptr<void>>& kept_after_exit() {
  static auto* const all = new std::vector<std::shared_ptr<void>>;
  return *all;
}

py::handle errors_module;
py::handle records_module;

}  // namespace

Unlocked::~Unlocked() {
  or_stand_still([this] { return PyEval_RestoreThread(state_), true; });
}

void with_gil(Function<void()> work) {
  const std::optional<PyGILState_STATE> state = enter_interpreter();
  if (!state) return;
  if (!std::exchange(residence.has_begun, true)) PyGILState_Ensure();
  try {
    work();
  } catch (const std::exception&) {
    set_python_error();
    PyErr_WriteUnraisable(nullptr);
  }
  PyGILState_Release(*state);
}

void start_thread(Function<void()> work) {
  std::thread{[visit = std::make_unique<Visit>(), work = std::move(work)]() mutable {
    std::exchange(work, nullptr)();  // what it holds goes before the visit ends
  }}.detach();
}

bool is_main_thread() noexcept {
  if (!is_main) is_main = ::gettid() == ::getpid();
  return *is_main;
}

bool has_exited() noexcept { return is_exiting; }

void dispose(std::shared_ptr<void> handle) noexcept {
  if (is_exiting) {
    kept_after_exit().push_back(std::move(handle));
  } else {
    without_gil([&] { handle.reset(); });
  }
}

std::shared_ptr<PyObject> share(py::handle object) {
  release_dropped();
  return {object.inc_ref().ptr(), [](PyObject* last) {
            auto* const entry = new Dropped{last, dropped.load()};
            while (!dropped.compare_exchange_weak(entry->next, entry)) {
            }
          }};
}

void release_dropped() noexcept {
  if (dropped.load(std::memory_order_relaxed) == nullptr) return;
  for (Dropped* next = dropped.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Dropped> entry{next};
    next = entry->next;
    Py_DECREF(entry->object);
  }
}

py::object call(py::handle function, std::initializer_list<py::handle> arguments) {
  static_assert(sizeof(py::handle) == sizeof(void*));
  const auto* const first = reinterpret_cast<PyObject* const*>(arguments.begin());
  return adopt(or_stand_still(
      [&] { return PyObject_Vectorcall(function.ptr(), first, arguments.size(), nullptr); }));
}

py::object to_str(std::string_view text) {
  const auto size = static_cast<Py_ssize_t>(text.size());
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it
  return adopt(PyUnicode_DecodeUTF8(text.data(), size, "surrogateescape"));
}

std::string_view utf8_of(py::handle text, py::object& spare) {
  Py_ssize_t size = 0;
  if (const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {
    return {data, static_cast<std::size_t>(size)};
  }
  PyErr_Clear();
  spare = adopt(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  return {PyBytes_AS_STRING(spare.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(spare.ptr()))};
}

std::string text_of(py::handle text, std::string_view what) {
  if (!PyUnicode_Check(text.ptr())) throw wrong_type(what, "a str", text);
  py::object spare;
  return std::string{utf8_of(text, spare)};
}

Exception wrong_type(std::string_view what, std::string_view wanted, py::handle found) {
  return {Errc::invalid_argument,
          fmt::format("{} must be {}, not {}", what, wanted, Py_TYPE(found.ptr())->tp_name)};
}

py::object record_class(const char* name) { return records_module.attr(name); }

py::object to_exception(const Error& error) {
  py::dict details;
  for (const auto& [name, value] : error.details()) {
    if (const py::object key = to_str(name); !details.contains(key)) details[key] = to_str(value);
  }
  return call(errors_module.attr("from_parts"),
              {py::int_{static_cast<int>(error.code())}, to_str(error.message()), details});
}

Error to_error(py::handle exception) {
  const py::tuple parts = call(errors_module.attr("to_parts"), {exception});
  Error::Details details;
  for (const auto& [name, value] : py::dict{parts[2]}) {
    details.emplace_back(text_of(name, "a detail's name"), text_of(value, "a detail"));
  }
  return {static_cast<Errc>(parts[0].cast<int>()), text_of(parts[1], "a message"),
          std::move(details)};
}

void set_python_error() noexcept {
  try {
    try {
      throw;
    } catch (const Exception& failure) {
      const py::object exception = to_exception(failure.error());
      PyErr_SetObject(py::type::handle_of(exception).ptr(), exception.ptr());
    }
  } catch (py::error_already_set& failure) {
    failure.restore();
  } catch (const py::builtin_exception& failure) {
    failure.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& failure) {
    PyErr_SetString(PyExc_RuntimeError, failure.what());
  }
}

void bind_interpreter(py::module_& module) {
  errors_module = py::module_::import("towpath._errors").release();
  records_module = py::module_::import("towpath._records").release();
  ::pthread_atfork(nullptr, nullptr, [] {
    visitors = 0;
    is_main = true;
  });
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Exception&) {
      set_python_error();
    }
  });
  module.def("begin_exit", [] {
    const Unlocked unlocked;
    is_exiting = true;
    while (const std::uint32_t count = visitors.load()) visitors.wait(count);
  });
}

}  // namespace towpath::python
