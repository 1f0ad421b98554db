#include <flatbuffers/flexbuffers.h>
#include <flatbuffers/reflection.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "flat_json.hpp"
#include "number.hpp"
#include "scalar.hpp"

namespace towpath::cli {
namespace {

/// Builds children before their parents, as FlatBuffers asks. Throws `Exception` at a misfit.
class Assembler {
  using Kind = JsonValue::Kind;
  using Offset = flatbuffers::uoffset_t;

 public:
  Assembler(FlatSchema& schema, flatbuffers::FlatBufferBuilder& builder)
      : schema_{schema}, builder_{&builder} {}

  void finish(const reflection::Object& root, const JsonValue& value, const char* identifier) {
    builder_->Finish(flatbuffers::Offset<void>{table(root, value)}, identifier);
  }

 private:
  /// One step on the way to the value in hand: a field, or else an index.
  struct Step {
    std::string_view field;
    std::size_t index = 0;
  };

  /// A field of a table, ready to be written: an offset, or else bytes.
  struct Ready {
    const Slot* slot;
    Offset offset = 0;
    std::string bytes = {};
  };

  [[noreturn]] void fail(std::string_view problem) const {
    std::string place;
    for (const Step& step : path_) {
      place += step.field.empty() ? fmt::format("[{}]", step.index)
                                  : (place.empty() ? "field " : ".") + excerpt(step.field);
    }
    throw Exception{Errc::invalid_argument,
                    fmt::format("{}{}{}", place, place.empty() ? "" : ": ", problem)};
  }

  template <typename T>
  T checked(Result<T> result) const {
    if (!result) fail(result.error().message());
    return *std::move(result);
  }

  void expect(const JsonValue& value, Kind kind) const {
    if (value.kind == kind) return;
    fail(wrong_type(kind == Kind::array ? "an array" : "an object", value).message());
  }

  // The builder asserts, where it could refuse.
  void make_room(std::size_t bytes) const {
    if (builder_->GetSize() + bytes > (std::size_t{1} << 30)) fail("the message is over 1 GiB");
  }

  /// A reader would take a missing value for the default, which is a value like any other.
  void require_nullable(const Slot& slot) const {
    if (slot.is_vector || slot.is_tag || slot.element.base >= reflection::String ||
        slot.field->optional()) {
      return;
    }
    fail(fmt::format(
        "it is null, but not optional; {}leave it out to get its default, or declare it `= null`",
        flatbuffers::IsFloat(slot.element.base) ? "write NaN, " : ""));
  }

  /// The value given for each slot, with null for both a JSON null and none.
  std::vector<const JsonValue*> match(const reflection::Object& object, const Layout& layout,
                                      const JsonValue& value) {
    expect(value, Kind::object);
    std::vector<const JsonValue*> given(layout.slots.size());
    for (const JsonValue& member : value.items) {
      path_.push_back({member.key.empty() ? std::string_view{"\"\""} : member.key});
      const auto position = layout.positions.find(member.key);
      if (position == layout.positions.end()) {
        fail(fmt::format("{} has no such field, or it is deprecated; its fields are {}",
                         name_of(object), some_names(layout.positions)));
      }
      if (std::exchange(given[position->second], &member) != nullptr) fail("it is given twice");
      if (member.kind == Kind::null && !object.is_struct())
        require_nullable(layout.slots[position->second]);
      path_.pop_back();
    }
    std::ranges::replace_if(
        given, [](const JsonValue* v) { return v != nullptr && v->kind == Kind::null; }, nullptr);
    return given;
  }

  Offset table(const reflection::Object& object, const JsonValue& value) {
    const Layout& layout = schema_.layout(object);
    const std::vector<const JsonValue*> given = match(object, layout, value);
    std::vector<Ready> fields;
    fields.reserve(value.items.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      const Slot& slot = layout.slots[i];
      path_.push_back({slot.name});
      if (given[i] == nullptr && slot.field->required()) fail("it is required");
      if (slot.element.base == reflection::Union) {
        const Offset held = union_field(slot, layout.slots[i - 1], given[i - 1], given[i]);
        if (held != 0) fields.push_back({&slot, held});
      } else if (given[i] != nullptr) {
        fields.push_back(prepare(slot, *given[i]));
      }
      path_.pop_back();
    }
    return write_table(fields);
  }

  Ready prepare(const Slot& slot, const JsonValue& value) {
    if (slot.has_offset64) fail("it has a 64-bit offset, which this command cannot write");
    if (slot.is_flexbuffer) return {&slot, flexbuffer(value)};
    if (slot.is_vector) return {&slot, vector(slot, value)};
    if (!slot.element.is_in_place()) return {&slot, elsewhere(slot.element, value)};
    make_room(slot.element.size);
    Ready ready{&slot, 0, std::string(slot.element.size, '\0')};
    store(slot.element, value, ready.bytes.data());
    return ready;
  }

  // Values that equal their default are stored too: a binary schema cannot hold every default.
  Offset write_table(std::vector<Ready>& fields) {
    const auto alignment = [](const Ready& field) {
      return field.offset != 0 ? sizeof(Offset) : field.slot->element.alignment;
    };
    std::ranges::sort(fields, std::greater{}, alignment);
    std::size_t size = 0;
    for (const Ready& field : fields) size += field.bytes.size() + alignment(field);
    if (size >= UINT16_MAX - 8) fail("its fields are over the 64 KiB that a table can hold");
    make_room(size);
    const Offset start = builder_->StartTable();
    for (const Ready& field : fields) {
      if (field.offset != 0) {
        builder_->AddOffset(field.slot->field->offset(), flatbuffers::Offset<void>{field.offset});
      } else {
        builder_->AddStructOffset(field.slot->field->offset(), push(field.bytes, alignment(field)));
      }
    }
    return builder_->EndTable(start);
  }

  Offset push(std::string_view bytes, std::size_t alignment) {
    builder_->PreAlign(bytes.size(), alignment);
    builder_->PushBytes(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
    return builder_->GetSize();
  }

  Offset push_vector(std::string_view bytes, std::size_t count, std::size_t alignment) {
    push(bytes, std::max(alignment, sizeof(Offset)));
    return builder_->PushElement(static_cast<Offset>(count));
  }

  /// Writes a scalar or a struct at `out`, which has room for it and is zeroed.
  void store(const Element& element, const JsonValue& value, char* out) {
    if (!element.is_struct()) {
      return store_bits(checked(scalar_from(value, element)), {out, element.size});
    }
    const Layout& layout = schema_.layout(*element.object);
    const std::vector<const JsonValue*> given = match(*element.object, layout, value);
    for (std::size_t i = 0; i < given.size(); ++i) {
      const Slot& slot = layout.slots[i];
      path_.push_back({slot.name});
      if (given[i] == nullptr) fail("it is required, as is every field of a struct");
      if (slot.array_length == 0) {
        store(slot.element, *given[i], out + slot.field->offset());
      } else {
        expect(*given[i], Kind::array);
        if (given[i]->items.size() != slot.array_length) {
          fail(fmt::format("expected {} elements, found {}", slot.array_length,
                           given[i]->items.size()));
        }
        store_all(slot.element, *given[i], out + slot.field->offset());
      }
      path_.pop_back();
    }
  }

  template <typename Visit>
  void for_each_index(const JsonValue& array, Visit visit) {
    path_.emplace_back();
    for (std::size_t i = 0; i < array.items.size(); ++i) {
      path_.back().index = i;
      visit(i);
    }
    path_.pop_back();
  }

  void store_all(const Element& element, const JsonValue& array, char* out) {
    for_each_index(array,
                   [&](std::size_t i) { store(element, array.items[i], out + i * element.size); });
  }

  /// What an offset leads to: a string, a table, or a struct in a union.
  Offset elsewhere(const Element& element, const JsonValue& value) {
    if (element.base == reflection::String) {
      return builder_->CreateString(checked(string_from(value))).o;
    }
    if (!element.is_struct()) return table(*element.object, value);
    make_room(element.size);
    std::string bytes(element.size, '\0');
    store(element, value, bytes.data());
    return push(bytes, element.alignment);
  }

  Offset vector(const Slot& slot, const JsonValue& value) {
    if (slot.nested != nullptr && !(value.kind == Kind::array && value.items.empty())) {
      return nested_buffer(*slot.nested, value);
    }
    expect(value, Kind::array);
    const Element& element = slot.element;
    if (!value.packed.empty()) {
      make_room(value.packed.size());
      return push_vector(as_text(value.packed), value.packed.size() / element.size,
                         slot.vector_alignment);
    }
    const std::size_t count = value.items.size();
    make_room(count * element.size);
    std::string bytes(element.is_in_place() ? count * element.size : 0, '\0');
    std::vector<flatbuffers::Offset<void>> offsets;
    if (element.is_in_place()) {
      store_all(element, value, bytes.data());
    } else {
      for_each_index(
          value, [&](std::size_t i) { offsets.emplace_back(elsewhere(element, value.items[i])); });
    }
    if (element.object != nullptr) check_key_order(*element.object, value);
    return element.is_in_place() ? push_vector(bytes, count, slot.vector_alignment)
                                 : builder_->CreateVector(offsets).o;
  }

  /// Readers search such a vector by halving. Sorting it here would change the user's data.
  void check_key_order(const reflection::Object& object, const JsonValue& array) {
    const Layout& layout = schema_.layout(object);
    const auto key =
        std::ranges::find_if(layout.slots, [](const Slot& s) { return s.field->key(); });
    if (key == layout.slots.end() || key->is_vector || key->array_length > 0 ||
        key->element.base > reflection::String) {
      return;
    }
    const auto key_of = [&](const JsonValue& item) -> std::pair<std::string, std::uint64_t> {
      const auto member = std::ranges::find(item.items, key->name, &JsonValue::key);
      const bool is_given = member != item.items.end() && member->kind != Kind::null;
      if (key->element.base == reflection::String) {
        return {is_given ? *string_from(*member) : "", 0};
      }
      return {"", rank(is_given ? *scalar_from(*member, key->element) : key->default_bits(),
                       key->element.base)};
    };
    for_each_index(array, [&](std::size_t i) {
      if (i > 0 && key_of(array.items[i]) < key_of(array.items[i - 1])) {
        fail(fmt::format("it is out of order; sort the array by its key, {}", key->name));
      }
    });
  }

  Offset nested_buffer(const reflection::Object& root, const JsonValue& value) {
    flatbuffers::FlatBufferBuilder inner;
    flatbuffers::FlatBufferBuilder* outer = std::exchange(builder_, &inner);
    finish(root, value, nullptr);
    builder_ = outer;
    make_room(inner.GetSize());
    return push_vector({reinterpret_cast<const char*>(inner.GetBufferPointer()), inner.GetSize()},
                       inner.GetSize(), inner.GetBufferMinAlignment());
  }

  Offset flexbuffer(const JsonValue& value) {
    flexbuffers::Builder flex;
    add_flex(flex, value);
    flex.Finish();
    const std::vector<std::uint8_t>& bytes = flex.GetBuffer();
    make_room(bytes.size());
    return push_vector(as_text(std::as_bytes(std::span{bytes})), bytes.size(), sizeof(double));
  }

  void add_flex(flexbuffers::Builder& flex, const JsonValue& value) {
    switch (value.kind) {
      case Kind::null:
        return flex.Null();
      case Kind::boolean:
        return flex.Bool(value.text == "true");
      case Kind::number:
        return add_flex_number(flex, value.text);
      case Kind::string:
        flex.String(value.text);
        return;
      case Kind::array:
        flex.Vector(
            [&] { for_each_index(value, [&](std::size_t i) { add_flex(flex, value.items[i]); }); });
        return;
      case Kind::object:
        flex.Map([&] { add_flex_members(flex, value); });
        return;
    }
  }

  void add_flex_number(flexbuffers::Builder& flex, std::string_view text) {
    if (text.find_first_not_of("-0123456789") != std::string_view::npos) {
      flex.Double(std::bit_cast<double>(checked(exact_number(text, reflection::Double))));
    } else if (Result<std::uint64_t> bits = exact_number(text, reflection::Long);
               bits || text.starts_with('-')) {
      flex.Int(static_cast<std::int64_t>(checked(std::move(bits))));
    } else {
      flex.UInt(checked(exact_number(text, reflection::ULong)));
    }
  }

  void add_flex_members(flexbuffers::Builder& flex, const JsonValue& object) {
    std::set<std::string_view> keys;
    for (const JsonValue& member : object.items) {
      path_.push_back({member.key.empty() ? std::string_view{"\"\""} : member.key});
      if (!keys.insert(member.key).second) fail("it is given twice");
      if (member.key.find('\0') != std::string::npos) fail("a FlexBuffer's key cannot hold a zero");
      flex.Key(member.key);
      add_flex(flex, member);
      path_.pop_back();
    }
  }

  /// Zero if the union holds nothing. Its tags have passed as a field of their own.
  Offset union_field(const Slot& slot, const Slot& tag, const JsonValue* tags,
                     const JsonValue* value) {
    if (tags == nullptr) {
      if (value != nullptr) fail(fmt::format("it needs {} to say what it holds", tag.name));
      return 0;
    }
    const JsonValue null;
    if (!slot.is_vector) return member(tag, *tags, value == nullptr ? null : *value);
    expect(value == nullptr ? null : *value, Kind::array);
    if (value->items.size() != tags->items.size()) {
      fail(fmt::format("it has {} elements, but {} has {}", value->items.size(), tag.name,
                       tags->items.size()));
    }
    std::vector<flatbuffers::Offset<void>> offsets;
    for_each_index(*value, [&](std::size_t i) {
      const Offset held = member(tag, tags->items[i], value->items[i]);
      // An element of a vector has to lead somewhere, even for NONE.
      offsets.emplace_back(held != 0 ? held : builder_->CreateString("").o);
    });
    return builder_->CreateVector(offsets).o;
  }

  Offset member(const Slot& tag, const JsonValue& name, const JsonValue& value) {
    const std::uint64_t number = checked(scalar_from(name, tag.element));
    if (number != 0) return elsewhere(schema_.member(*tag.element.names->values.at(number)), value);
    if (value.kind != Kind::null) fail(fmt::format("it has a value, but {} is NONE", tag.name));
    return 0;
  }

  FlatSchema& schema_;
  flatbuffers::FlatBufferBuilder* builder_;
  std::vector<Step> path_;
};

}  // namespace

Result<ByteView> from_json(FlatSchema& schema, std::string_view json,
                           flatbuffers::FlatBufferBuilder& builder) {
  const Result<JsonValue> value = parse_json(json);
  if (!value) return value.error();
  return from_json(schema, *value, builder);
}

Result<ByteView> from_json(FlatSchema& schema, const JsonValue& value,
                           flatbuffers::FlatBufferBuilder& builder) {
  builder.Clear();
  try {
    Assembler{schema, builder}.finish(schema.root(), value, schema.identifier());
  } catch (const Exception& misfit) {
    return misfit.error();
  }
  return std::as_bytes(std::span{builder.GetBufferPointer(), builder.GetSize()});
}

}  // namespace towpath::cli
