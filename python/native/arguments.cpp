#include "arguments.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "waiting.hpp"

namespace towpath::python {
namespace {

std::uint64_t natural_of(py::handle number, std::string_view what, std::uint64_t highest) {
  if (PyIndex_Check(number.ptr()) == 0) throw wrong_type(what, "an int", number);
  const std::uint64_t value = PyLong_AsUnsignedLongLong(adopt(PyNumber_Index(number.ptr())).ptr());
  if (PyErr_Occurred() == nullptr && value <= highest) return value;
  PyErr_Clear();
  throw Exception{Errc::invalid_argument, fmt::format("{} must be from 0 to {}", what, highest)};
}

std::string text_or_bytes(py::handle value, std::string_view what) {
  return PyBytes_Check(value.ptr()) ? value.cast<std::string>() : text_of(value, what);
}

py::tuple pair_of(py::handle value, std::string_view what, std::string_view wanted) {
  const bool is_sequence = PyTuple_Check(value.ptr()) || PyList_Check(value.ptr());
  if (!is_sequence || py::len(value) != 2) throw wrong_type(what, wanted, value);
  return py::reinterpret_borrow<py::object>(value);
}

}  // namespace

py::object Options::find(const char* name) const {
  py::object value = given_[name];
  return value.is_none() ? py::object{} : value;
}

void Options::read(const char* name, bool& into) const {
  if (const py::object value = find(name)) {
    if (!PyBool_Check(value.ptr())) throw wrong_type(name, "True or False", value);
    into = value.ptr() == Py_True;
  }
}

void Options::read(const char* name, std::size_t& into) const {
  if (const py::object value = find(name)) into = natural_of(value, name, SIZE_MAX);
}

void Options::read(const char* name, std::uint32_t& into) const {
  if (const py::object value = find(name)) {
    into = static_cast<std::uint32_t>(natural_of(value, name, UINT32_MAX));
  }
}

void Options::read(const char* name, Duration& into) const {
  if (const py::object value = find(name)) into = duration_of(value, name);
}

void Options::read(const char* name, std::string& into) const {
  if (const py::object value = find(name)) into = text_of(value, name);
}

void Options::read(const char* name, std::vector<std::string>& into) const {
  const py::object value = find(name);
  if (!value) return;
  if (PyUnicode_Check(value.ptr())) throw wrong_type(name, "a list of str", value);
  into.clear();
  for (const py::handle item : value)
    into.push_back(text_of(item, fmt::format("each of {}", name)));
}

void Options::read(const char* name, DecodeLimits& into) const {
  const py::object value = find(name);
  if (!value) return;
  if (!py::isinstance(value, record_class("DecodeLimits"))) {
    throw wrong_type(name, "a DecodeLimits", value);
  }
  const Options limits{value.attr("__dict__")};
  limits.read("max_bytes", into.max_bytes);
  limits.read("max_memory_bytes", into.max_memory_bytes);
  limits.read("max_depth", into.max_depth);
}

void Options::read(const char* name, Start& into) const {
  const py::object value = find(name);
  if (!value) return;
  if (!PyUnicode_Check(value.ptr())) {
    const bool is_date = py::isinstance(value, py::module_::import("datetime").attr("datetime"));
    const Duration since_epoch = duration_of(is_date ? value.attr("timestamp")() : value, name);
    into = std::chrono::system_clock::time_point{since_epoch};
    return;
  }
  const std::string word = text_of(value, name);
  if (word != "earliest" && word != "now") {
    throw Exception{Errc::invalid_argument,
                    fmt::format("{} must be 'earliest', 'now', a datetime or a timestamp", name)};
  }
  into = word == "now" ? Start::now : Start::earliest;
}

std::string path_of(py::handle path, std::string_view what) {
  PyObject* bytes = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&bytes)) == 0) {
    const py::error_already_set why;
    throw Exception{Errc::invalid_argument,
                    fmt::format("{} is not a path: {}", what, std::string{py::str{why.value()}})};
  }
  auto text = adopt(bytes).cast<std::string>();
  if (text.empty()) throw Exception{Errc::invalid_argument, fmt::format("{} is empty", what)};
  return text;
}

std::optional<Headers> headers_from(PyObject* const* arguments) {
  const auto is_none = [](PyObject* argument) { return argument == Py_None; };
  if (std::all_of(arguments, arguments + header_arguments, is_none)) return std::nullopt;
  const py::handle key = arguments[0];
  const py::handle user = arguments[1];
  const py::handle id = arguments[2];
  const py::handle traceparent = arguments[3];
  const py::handle expire_after = arguments[4];

  Headers headers;
  if (!key.is_none()) headers.key = text_or_bytes(key, "key");
  if (!user.is_none()) {
    const py::object pairs = py::hasattr(user, "items") ? call(user.attr("items"), {})
                                                        : py::reinterpret_borrow<py::object>(user);
    for (const py::handle item : pairs) {
      const py::tuple pair = pair_of(item, "each header", "a name and a value");
      std::string name = text_of(pair[0], "a header's name");
      std::string value = text_or_bytes(pair[1], fmt::format("the header {}", name));
      headers.user.emplace_back(std::move(name), std::move(value));
    }
  }
  if (!id.is_none()) {
    const py::tuple pair = pair_of(id, "id", "a MessageId");
    headers.id = {natural_of(pair[0], "id.publisher", UINT64_MAX),
                  natural_of(pair[1], "id.sequence", UINT64_MAX)};
  }
  if (!traceparent.is_none()) headers.traceparent = text_of(traceparent, "traceparent");
  if (!expire_after.is_none()) headers.expire_after = duration_of(expire_after, "expire_after");
  return headers;
}

std::optional<Headers> headers_from(const py::tuple& arguments) {
  if (arguments.size() != header_arguments) throw py::type_error{"expected five headers"};
  return headers_from(PySequence_Fast_ITEMS(arguments.ptr()));
}

py::dict user_headers(const Headers& headers) {
  py::dict user;
  for (const auto& [name, value] : headers.user) {
    if (const py::object key = to_str(name); !user.contains(key)) user[key] = to_str(value);
  }
  return user;
}

py::object id_to_python(MessageId id) {
  return call(record_class("MessageId"), {py::int_{id.publisher}, py::int_{id.sequence}});
}

}  // namespace towpath::python
