#pragma once

// Decoding and encoding by a type's tree. Each mirrors the library's codec of the same kind, and
// calls that codec wherever it can. `is_bare` is as for `decode_bare`. Every type must be known.

#include <string>
#include <towpath/codecs/dynamic.hpp>

#include "../types/type.hpp"

namespace towpath::types {

Status decode_value(const Type& type, Reader& in, bool is_bare, DynamicValue& into);
Status encode_value(const Type& type, const DynamicValue& value, bool is_bare, Writer& out,
                    const DynamicCodec::TableBuilder& build_table);

/// The key of a member in a struct whose members go by name.
[[nodiscard]] std::string key_of(const Type& member, std::size_t position);
/// The type of an enum's number. A `char` has the sign that the enum's values need.
[[nodiscard]] const Type& number_of(const Type& enumeration);

/// Nothing unless it is a fixed-width number.
[[nodiscard]] std::optional<DynamicValue::Packed::Element> element_of(const Type& type);

/// These refuse a value that is no number, or that would change in more than its rounding.
[[nodiscard]] Result<Integer> to_integer(const DynamicValue& value, const Type& type);
[[nodiscard]] Result<float> to_float(const DynamicValue& value);
[[nodiscard]] Result<double> to_double(const DynamicValue& value);

/// "expected `wanted`, found null"
[[nodiscard]] Error unexpected_value(std::string_view wanted, const DynamicValue& found);

}  // namespace towpath::types
