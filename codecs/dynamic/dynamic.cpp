#include <fmt/format.h>

#include "values.hpp"

namespace towpath {

bool DynamicValue::operator==(const DynamicValue& other) const { return data == other.data; }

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

const Type& number_of(const Type& enumeration) {
  static const Type i8{.kind = Kind::integer, .size = 8, .is_signed = true};
  static const Type u8{.kind = Kind::integer, .size = 8};
  if (enumeration.parts[0].is_integer()) return enumeration.parts[0];
  return enumeration.values && !enumeration.values->range.first.is_natural ? i8 : u8;
}

}  // namespace types
}  // namespace towpath
