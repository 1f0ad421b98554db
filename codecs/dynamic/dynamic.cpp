#include <fmt/format.h>

#include <array>
#include <bit>

#include "values.hpp"

namespace towpath {
namespace {

void mark_for_bindings(types::Type& type) {
  type.is_for_bindings = true;
  for (types::Type& part : type.parts) mark_for_bindings(part);
}

}  // namespace

bool DynamicValue::operator==(const DynamicValue& other) const { return data == other.data; }

std::size_t DynamicValue::Packed::width() const noexcept {
  static constexpr std::array<std::uint8_t, 11> widths{1, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8};
  return widths[static_cast<std::size_t>(element)];
}

DynamicValue DynamicValue::Packed::operator[](std::size_t index) const {
  const std::size_t each = width();
  std::uint64_t bits = 0;
  for (std::size_t byte = each; byte-- > 0;) {
    bits = bits << 8 | std::to_integer<std::uint64_t>(data[index * each + byte]);
  }
  const std::size_t spare = 64 - 8 * each;
  switch (element) {
    case Element::f32:
      return {std::bit_cast<float>(static_cast<std::uint32_t>(bits))};
    case Element::f64:
      return {std::bit_cast<double>(bits)};
    case Element::i8:
    case Element::i16:
    case Element::i32:
    case Element::i64:
      return {static_cast<std::int64_t>(bits << spare) >> spare};
    default:
      return {bits};
  }
}

struct DynamicCodec::State {
  WireType wire_type;
  types::Type type;
  TableBuilder build_table;
};

Result<DynamicCodec> DynamicCodec::of(WireType type, TableBuilder build_table) {
  if (type.shape.empty()) return Error{Errc::not_found, "untyped bytes have no known layout"};
  Result<types::Type> parsed = types::parse(type);
  if (!parsed) return parsed.error();
  if (!parsed->is_known) {
    return Error{
        Errc::not_found,
        fmt::format("the layout of {} is not known; give each codec of your own a layout()",
                    types::shortened(types::text_of(*parsed)))};
  }
  return DynamicCodec{std::make_shared<const State>(
      State{std::move(type), *std::move(parsed), std::move(build_table)})};
}

DynamicCodec DynamicCodec::for_bindings() const {
  State state = *state_;
  mark_for_bindings(state.type);
  return DynamicCodec{std::make_shared<const State>(std::move(state))};
}

std::vector<DynamicCodec::Member> DynamicCodec::members() const {
  const types::Type& content = state_->type.content();
  std::vector<Member> found;
  if (!content.is_keyed) return found;
  found.reserve(content.parts.size());
  for (const types::Type& part : content.parts) {
    found.emplace_back(types::key_of(part, found.size()), types::element_of(part.content()));
  }
  return found;
}

bool DynamicCodec::has_named_members() const {
  const types::Type& content = state_->type.content();
  return content.is_keyed || content.table != nullptr;
}

Status DynamicCodec::encode(const DynamicValue& value, Writer& out) const {
  return types::encode_value(state_->type, value, false, out, state_->build_table);
}

Status DynamicCodec::encode_bare(const DynamicValue& value, Writer& out) const {
  return types::encode_value(state_->type, value, true, out, state_->build_table);
}

Status DynamicCodec::decode_into(Reader& in, DynamicValue& into) const {
  return types::decode_value(state_->type, in, false, into);
}

Status DynamicCodec::decode_bare(Reader& in, DynamicValue& into) const {
  return types::decode_value(state_->type, in, true, into);
}

Result<Bytes> DynamicCodec::to_message(const DynamicValue& value) const {
  const detail::Borrowed<detail::ScratchWriter> scratch;
  return encode_bare(value, scratch->writer).transform([&] {
    const ByteView bytes = scratch->writer.view();
    return Bytes{bytes.begin(), bytes.end()};
  });
}

Result<DynamicValue> DynamicCodec::from_message(ByteView message,
                                                const DecodeLimits& limits) const {
  Reader in{message, limits};
  DynamicValue value;
  if (Status status = detail::at_end(decode_bare(in, value), in); !status) {
    return std::move(status).error();
  }
  return value;
}

WireType DynamicCodec::describe() const { return state_->wire_type; }

namespace types {

std::string key_of(const Type& member, std::size_t position) {
  return member.label.empty() ? fmt::format("#{}", position) : member.label;
}

std::optional<DynamicValue::Packed::Element> element_of(const Type& type) {
  using enum DynamicValue::Packed::Element;
  if (type.kind == Kind::real) return type.size == 32 ? f32 : f64;
  if (type.kind != Kind::integer) return std::nullopt;
  switch (type.size) {
    case 8:
      return type.is_signed ? i8 : u8;
    case 16:
      return type.is_signed ? i16 : u16;
    case 32:
      return type.is_signed ? i32 : u32;
    default:
      return type.is_signed ? i64 : u64;
  }
}

const Type& number_of(const Type& enumeration) {
  static const Type i8{.kind = Kind::integer, .size = 8, .is_signed = true};
  static const Type u8{.kind = Kind::integer, .size = 8};
  if (enumeration.parts[0].is_integer()) return enumeration.parts[0];
  return enumeration.values && !enumeration.values->range.first.is_natural ? i8 : u8;
}

}  // namespace types
}  // namespace towpath
