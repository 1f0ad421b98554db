#include "codec.hpp"

#include <fmt/core.h>

#include "arguments.hpp"
#include "format/schema_file.hpp"

namespace towpath::python {
namespace {

py::object unless_none(py::handle object) {
  return object.is_none() ? py::object{} : py::reinterpret_borrow<py::object>(object);
}

std::shared_ptr<Codec> described_codec(std::string name, std::string shape, std::string description,
                                       py::handle to_plain, py::handle from_plain) {
  if (description == shape) description.clear();
  WireType type{std::move(name), std::move(shape), {}, std::move(description)};
  checked(DynamicCodec::of(type));
  return std::make_shared<Codec>(std::move(type), unless_none(to_plain), unless_none(from_plain));
}

std::shared_ptr<Codec> schema_codec(py::handle path, const std::string& table,
                                    const py::list& include_folders) {
  std::vector<std::string> folders;
  for (const py::handle folder : include_folders)
    folders.push_back(path_of(folder, "each of include"));
  cli::SchemaFile file{path_of(path), folders};
  const cli::FlatSchema schema = checked(cli::FlatSchema::from(file.binary(table).view()));
  return std::make_shared<Codec>(
      WireType{std::string{cli::name_of(schema.root())}, "flatbuffer", schema.bytes()});
}

}  // namespace

Codec::Codec(WireType type, py::object to_plain, py::object from_plain)
    : type_{std::move(type)}, to_plain_{std::move(to_plain)}, from_plain_{std::move(from_plain)} {
  if (type_.shape == "string") {
    form_ = Form::text;
  } else if (type_.shape == "flatbuffer") {
    if (!type_.schema.empty()) form_ = Form::table;
  } else if (type_.shape != "bytes") {
    if (const Result<DynamicCodec> codec = DynamicCodec::of(type_)) {
      dynamic_ = codec->for_bindings();
      form_ = Form::other;
    }
  }
}

Tables& Codec::tables() { return tables_ ? *tables_ : tables_.emplace(type_); }

void Codec::encode(py::handle value, Message& into) {
  if (form_ == Form::bytes) return encode_bytes(value, into);
  if (form_ == Form::text) {
    if (!PyUnicode_Check(value.ptr())) throw wrong_type("the value", "a str", value);
    into.encoded_.bytes = as_bytes(utf8_of(value, into.spare_));
    return;
  }
  into.own_ = encode_plain(to_plain_ ? call(to_plain_, {value}) : value);
  into.encoded_.bytes = into.own_;
  if (into.own_.size() < large_bytes) return;
  into.shared_ = SharedBytes{std::move(into.own_)};
  into.encoded_ = {into.shared_.view(), &into.shared_};
}

void Codec::encode_bytes(py::handle value, Message& into) const {
  PyObject* const object = value.ptr();
  if (!PyBytes_Check(object)) {
    if (PyObject_CheckBuffer(object) == 0)
      throw wrong_type("the value", "bytes or a buffer", value);
    into.borrowed_ = std::make_unique<Borrowed>(value);
    into.encoded_.bytes = into.borrowed_->bytes();
    return;
  }
  const auto size = static_cast<std::size_t>(PyBytes_GET_SIZE(object));
  into.encoded_.bytes = as_bytes({PyBytes_AS_STRING(object), size});
  if (size < large_bytes) return;
  into.shared_ = {share(value), into.encoded_.bytes};  // only `bytes` is sure to stay as it is
  into.encoded_.shared = &into.shared_;
}

Bytes Codec::encode_plain(py::handle value) {
  try {
    DynamicValue plain;
    checked(from_python(value, plain));
    return form_ == Form::table ? tables().build(plain) : checked(dynamic_->to_message(plain));
  } catch (const Exception& misfit) {
    throw Exception{{misfit.code(), fmt::format("not a valid {}: {}", type_.name, misfit.what()),
                     misfit.error().details()}};
  }
}

Result<py::object> Codec::decode(const detail::Received& message) {
  try {
    py::object plain = decode_plain(message);
    if (!from_plain_ || py::type::handle_of(plain).is(from_plain_)) return plain;
    return call(from_plain_, {plain});
  } catch (const Exception& failure) {
    return failure.error();
  } catch (const py::error_already_set& failure) {
    if (!failure.matches(PyExc_Exception)) throw;
    return to_error(failure.value());
  }
}

py::object Codec::decode_plain(const detail::Received& message) {
  if (form_ == Form::bytes) return bytes_to_python(message.bytes, message.owner);
  if (form_ == Form::text) return to_str(as_text(message.bytes));
  if (form_ == Form::table) return tables().read(message.bytes, message.owner);
  return values_.to_python(checked(detail::decode_whole(*dynamic_, message)));
}

py::list Codec::columns() {
  py::list columns;
  if (form_ != Form::table && form_ != Form::other) return columns;
  for (const auto& [name, number] : dynamic_ ? dynamic_->members() : tables().members()) {
    columns.append(py::make_tuple(to_str(name), number ? format_of(*number) : ""));
  }
  return columns;
}

void bind_codec(py::module_& module) {
  py::class_<Codec, std::shared_ptr<Codec>>{module, "Codec"}
      .def(py::init(&described_codec))
      .def_static("of_schema", &schema_codec)
      .def("name", [](const Codec& self) { return to_str(self.type().name); });
}

}  // namespace towpath::python
