#include "tables.hpp"

#include <fmt/format.h>

#include <bit>
#include <cfloat>
#include <cmath>

#include "buffers.hpp"
#include "format/flat_json.hpp"
#include "format/flat_walker.hpp"
#include "format/flex_printer.hpp"

namespace towpath::python {
namespace {

using cli::JsonValue;

std::optional<Packed::Element> number_in(const cli::Element& element) {
  using enum Packed::Element;
  static constexpr std::array numbers{i8, u8, i16, u16, i32, u32, i64, u64, f32, f64};
  const auto index = static_cast<std::size_t>(element.base - reflection::Byte);
  if (element.names != nullptr || index >= numbers.size()) return std::nullopt;
  return numbers[index];
}

/// A sink for `FlatWalker`.
class PythonSink {
 public:
  PythonSink(std::unordered_map<const cli::Slot*, py::object>& keys,
             const std::shared_ptr<const void>& owner)
      : keys_{keys}, owner_{owner} {}

  [[nodiscard]] py::object root() && { return std::move(root_); }
  [[nodiscard]] std::size_t size() const { return size_; }

  void open(cli::Nest nest) {
    const py::object made = adopt(nest == cli::Nest::object ? PyDict_New() : PyList_New(0));
    add(made);
    open_.push_back(made);
  }
  void close(cli::Nest /*nest*/) { open_.pop_back(); }
  void key(const cli::Slot& slot) {
    py::object& known = keys_[&slot];
    if (!known) known = to_str(slot.name);
    key_ = known;
  }
  void null() { add(py::none{}); }
  void boolean(bool flag) { add(py::bool_{flag}); }
  void number(std::uint64_t bits, reflection::BaseType type) {
    if (type == reflection::Float) {
      add(py::float_{std::bit_cast<float>(static_cast<std::uint32_t>(bits))});
    } else if (type == reflection::Double) {
      add(py::float_{std::bit_cast<double>(bits)});
    } else {
      add(cli::is_signed(type) ? py::int_{static_cast<std::int64_t>(bits)} : py::int_{bits});
    }
  }
  void text(std::string_view text) {
    size_ += text.size();
    add(to_str(text));
  }
  bool numbers(const cli::Element& element, ByteView bytes) {
    const std::optional<Packed::Element> number = number_in(element);
    if (!number) return false;
    size_ += bytes.size();
    add(packed_to_python({*number, {owner_, bytes}}));
    return true;
  }
  Status flexbuffer(ByteView bytes, std::size_t limit, std::size_t depth) {
    std::string json;
    Status status = cli::FlexPrinter{json, bytes, limit}.print(depth);
    size_ += json.size();
    if (status) add(call(py::module_::import("json").attr("loads"), {to_str(json)}));
    return status;
  }

 private:
  void add(const py::object& value) {
    size_ += sizeof(void*);
    if (open_.empty()) {
      root_ = value;
      return;
    }
    PyObject* const parent = open_.back().ptr();
    const int failed = PyDict_CheckExact(parent) ? PyDict_SetItem(parent, key_.ptr(), value.ptr())
                                                 : PyList_Append(parent, value.ptr());
    if (failed != 0) throw py::error_already_set{};
  }

  std::unordered_map<const cli::Slot*, py::object>& keys_;
  const std::shared_ptr<const void>& owner_;
  py::object root_;
  std::vector<py::handle> open_;
  py::handle key_;
  std::size_t size_ = 0;
};

JsonValue json_number(std::string text) {
  return {.kind = JsonValue::Kind::number, .text = std::move(text)};
}

JsonValue json_real(double real, const cli::Slot* slot) {
  if (std::isnan(real)) return json_number("nan");
  const bool is_narrow = slot != nullptr && slot->element.base == reflection::Float;
  if (is_narrow && std::abs(real) <= FLT_MAX) real = static_cast<float>(real);
  return json_number(fmt::format("{:#}", real));
}

/// Gives values the form that the table builder takes. Their fit is for that to judge, so `slot`
/// and `object` are null where they are not plain to see.
JsonValue to_json(cli::FlatSchema& schema, const DynamicValue& value, const cli::Slot* slot,
                  const reflection::Object* object) {
  using Kind = JsonValue::Kind;
  if (const auto* text = value.get_if<std::string>()) return {.kind = Kind::string, .text = *text};
  if (const auto* whole = value.get_if<std::int64_t>()) return json_number(std::to_string(*whole));
  if (const auto* whole = value.get_if<std::uint64_t>()) return json_number(std::to_string(*whole));
  if (const auto* whole = value.get_if<DynamicValue::Decimal>()) return json_number(whole->text);
  if (const auto* real = value.get_if<double>()) return json_real(*real, slot);
  if (const auto* real = value.get_if<float>()) return json_real(*real, slot);
  if (const auto* flag = value.get_if<bool>()) {
    return {.kind = Kind::boolean, .text = *flag ? "true" : "false"};
  }
  if (value.is_null()) return {};

  JsonValue json{.kind = Kind::array};
  if (const auto* entries = value.get_if<DynamicValue::Entries>()) {
    json.kind = Kind::object;
    const cli::Layout* layout = object != nullptr ? &schema.layout(*object) : nullptr;
    json.items.reserve(entries->size());
    for (const auto& [key, member] : *entries) {
      const auto* name = key.get_if<std::string>();
      if (name == nullptr) throw Exception{Errc::invalid_argument, "a field's name must be a str"};
      const cli::Slot* field = nullptr;
      if (layout != nullptr) {
        const auto position = layout->positions.find(*name);
        if (position != layout->positions.end()) field = &layout->slots[position->second];
      }
      const reflection::Object* inner = field != nullptr ? field->element.object : nullptr;
      json.items.emplace_back(to_json(schema, member, field, inner)).key = *name;
    }
  } else if (const auto* list = value.get_if<DynamicValue::List>()) {
    for (const DynamicValue& item : *list)
      json.items.push_back(to_json(schema, item, slot, object));
  } else if (const auto* packed = value.get_if<Packed>()) {
    const bool is_bytes = packed->element == Packed::Element::bytes;
    if (slot != nullptr && slot->is_vector && !slot->is_flexbuffer && slot->nested == nullptr) {
      const auto wanted = number_in(slot->element);
      if (wanted == packed->element || (is_bytes && slot->element.size == 1 && wanted)) {
        json.packed = packed->data.view();
        return json;
      }
    }
    for (std::size_t index = 0; index < packed->size(); ++index) {
      json.items.push_back(to_json(schema, (*packed)[index], slot, nullptr));
    }
  }
  return json;
}

}  // namespace

Tables::Tables(const WireType& type)
    : schema_{checked(cli::FlatSchema::from(type.schema.view()))} {}

py::object Tables::read(ByteView buffer, const std::shared_ptr<const void>& owner) {
  PythonSink sink{keys_, owner};
  cli::FlatWalker{sink, schema_, buffer}.walk_root(schema_.root());
  return std::move(sink).root();
}

Bytes Tables::build(const DynamicValue& value) {
  const JsonValue json = to_json(schema_, value, nullptr, &schema_.root());
  const ByteView built = checked(cli::from_json(schema_, json, builder_));
  Bytes bytes{built.begin(), built.end()};
  if (bytes.size() >= large_bytes) builder_.Reset();
  return bytes;
}

std::vector<DynamicCodec::Member> Tables::members() {
  std::vector<DynamicCodec::Member> found;
  for (const cli::Slot& slot : schema_.layout(schema_.root()).slots) {
    const bool is_one = !slot.is_vector && !slot.field->optional();
    found.emplace_back(slot.name, is_one ? number_in(slot.element) : std::nullopt);
  }
  return found;
}

}  // namespace towpath::python
