#include "values.hpp"

#include <fmt/core.h>

#include "buffers.hpp"
#include "format/json_value.hpp"

namespace towpath::python {
namespace {

constexpr std::size_t most_remembered_keys = 256;

Status integer_from(PyObject* number, DynamicValue& into) {
  int overflow = 0;
  into.data = std::int64_t{PyLong_AsLongLongAndOverflow(number, &overflow)};
  if (overflow == 0) return {};
  into.data = DynamicValue::Decimal{py::str{adopt(PyNumber_ToBase(number, 10))}};
  return {};
}

Status dict_from(PyObject* dict, DynamicValue& into, std::size_t depth) {
  auto& entries = into.data.emplace<DynamicValue::Entries>();
  entries.reserve(static_cast<std::size_t>(PyDict_GET_SIZE(dict)));
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value) != 0;) {
    // Converting one may run Python that changes the dict.
    const auto held_key = py::reinterpret_borrow<py::object>(key);
    const auto held_value = py::reinterpret_borrow<py::object>(value);
    DynamicValue::Entry& entry = entries.emplace_back();
    Status status = from_python(held_key, entry.key, depth);
    if (status) status = from_python(held_value, entry.value, depth);
    if (status) continue;
    const auto* name = entry.key.get_if<std::string>();
    return detail::in_field(std::move(status), nullptr, name != nullptr ? cli::excerpt(*name) : "",
                            entries.size() - 1);
  }
  return {};
}

Status list_from(PyObject* sequence, DynamicValue& into, std::size_t depth) {
  auto& list = into.data.emplace<DynamicValue::List>();
  list.reserve(static_cast<std::size_t>(PySequence_Fast_GET_SIZE(sequence)));
  for (Py_ssize_t index = 0; index < PySequence_Fast_GET_SIZE(sequence); ++index) {
    const auto item = py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(sequence, index));
    if (Status status = from_python(item, list.emplace_back(), depth); !status) {
      return detail::in_element(std::move(status), nullptr, list.size() - 1);
    }
  }
  return {};
}

Status other_from(py::handle value, DynamicValue& into, std::size_t depth) {
  if (PyObject_CheckBuffer(value.ptr()) != 0) {
    const auto borrowed = std::make_shared<const Borrowed>(value);
    if (const auto element = borrowed->element()) {
      // A scalar of NumPy's that has no format lends its bytes.
      if (PySequence_Check(value.ptr()) != 0) {
        into.data = Packed{*element, {borrowed, borrowed->bytes()}};
        return {};
      }
    }
    // NumPy's scalars, and arrays of other shapes and types.
    if (py::hasattr(value, "tolist")) {
      return from_python(call(value.attr("tolist"), {}), into, depth);
    }
  } else if (PyIndex_Check(value.ptr()) != 0) {
    return integer_from(adopt(PyNumber_Index(value.ptr())).ptr(), into);
  }
  return Error{Errc::invalid_argument,
               fmt::format("a value of the class {} does not fit", Py_TYPE(value.ptr())->tp_name)};
}

/// What a dict cannot have for a key becomes a tuple.
py::object hashable(py::handle value) {
  if (PyMemoryView_Check(value.ptr())) return adopt(PyBytes_FromObject(value.ptr()));
  if (Py_TYPE(value.ptr())->tp_hash != PyObject_HashNotImplemented) {
    return py::reinterpret_borrow<py::object>(value);
  }
  const bool is_dict = PyDict_Check(value.ptr());
  py::list parts;
  for (const py::handle part : is_dict ? adopt(PyDict_Values(value.ptr())) : py::iter(value)) {
    parts.append(hashable(part));
  }
  return py::tuple{parts};
}

}  // namespace

Status from_python(py::handle value, DynamicValue& into, std::size_t depth) {
  PyObject* const object = value.ptr();
  if (++depth > cli::max_nesting) {
    return Error{Errc::invalid_argument, "it nests deeper than 256 levels"};
  }
  try {
    if (value.is_none()) {
      into = {};
    } else if (PyBool_Check(object)) {
      into.data = object == Py_True;
    } else if (PyLong_Check(object)) {
      return integer_from(object, into);
    } else if (PyUnicode_Check(object)) {
      py::object spare;
      into.data.emplace<std::string>(utf8_of(value, spare));
    } else if (PyDict_Check(object)) {
      return dict_from(object, into, depth);
    } else if (PyList_Check(object) || PyTuple_Check(object)) {
      return list_from(object, into, depth);
    } else if (PyFloat_Check(object)) {
      into.data = PyFloat_AS_DOUBLE(object);
    } else {
      return other_from(value, into, depth);
    }
    return {};
  } catch (const py::error_already_set& failure) {
    if (!failure.matches(PyExc_Exception)) throw;
    return Error{Errc::invalid_argument, to_error(failure.value()).message()};
  }
}

py::object ValueReader::key(const DynamicValue& value, std::size_t& keys_seen) {
  const auto* name = value.get_if<std::string>();
  if (name == nullptr) return hashable(convert(value, keys_seen));
  const std::size_t index = keys_seen++;
  if (index < keys_.size() && keys_[index].first == *name) return keys_[index].second;
  py::object made = to_str(*name);
  if (index < most_remembered_keys && name->size() < 256) {
    keys_.resize(std::max(keys_.size(), index + 1), {"", py::str{}});
    keys_[index] = {*name, made};
  }
  return made;
}

py::object ValueReader::convert(const DynamicValue& value, std::size_t& keys_seen) {
  if (const auto* number = value.get_if<std::int64_t>()) return py::int_{*number};
  if (const auto* text = value.get_if<std::string>()) return to_str(*text);
  if (const auto* number = value.get_if<double>()) return py::float_{*number};
  if (const auto* entries = value.get_if<DynamicValue::Entries>()) {
    py::dict dict;
    for (const DynamicValue::Entry& entry : *entries) {
      const py::object name = key(entry.key, keys_seen);
      dict[name] = convert(entry.value, keys_seen);
    }
    return dict;
  }
  if (const auto* items = value.get_if<DynamicValue::List>()) {
    py::list list;
    for (const DynamicValue& item : *items) list.append(convert(item, keys_seen));
    return list;
  }
  if (const auto* number = value.get_if<std::uint64_t>()) return py::int_{*number};
  if (const auto* number = value.get_if<float>()) return py::float_{*number};
  if (const auto* flag = value.get_if<bool>()) return py::bool_{*flag};
  if (const auto* packed = value.get_if<Packed>()) return packed_to_python(*packed);
  if (const auto* bytes = value.get_if<Bytes>()) return bytes_to_python(*bytes, nullptr);
  if (const auto* table = value.get_if<DynamicValue::Table>()) {
    return tables_.try_emplace(table->type.get(), *table->type)
        .first->second.read(table->buffer, nullptr);
  }
  return py::none{};
}

}  // namespace towpath::python
