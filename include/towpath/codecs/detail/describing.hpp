#pragma once

// How codecs put their `WireType` together from those of their parts.

#include <initializer_list>
#include <string>
#include <string_view>
#include <towpath/codecs/wire_type.hpp>
#include <utility>
#include <vector>

namespace towpath::detail {

[[nodiscard]] WireType leaf_type(std::string_view shape);
/// The type of a user's codec, whose name may be empty.
[[nodiscard]] WireType custom_type(std::string_view name);
/// The same for one that writes the bytes of `layout`.
[[nodiscard]] WireType custom_type(std::string_view name, const WireType& layout);
/// `head(inner,argument)`, which keeps the schema of `inner`.
[[nodiscard]] WireType wrapped_type(std::string_view head, WireType inner,
                                    std::string_view argument = {});
/// `head(part,part,...)`. It has no schema, so in its shape tables go by name. `names` has none, or
/// one for each part, which may be empty.
[[nodiscard]] WireType composite_type(std::string_view head, std::initializer_list<WireType> parts,
                                      std::initializer_list<std::string_view> names = {});
/// `type` with a note that its shape leaves out.
[[nodiscard]] WireType noted_type(WireType type, std::string_view key, std::string_view value);
/// `type` under the name in a `type_signature`.
[[nodiscard]] WireType named_type(WireType type, std::string_view signature);

struct EnumNotes {
  std::string first;
  std::string last;
  /// Whether a number must have the same name at the other end.
  bool is_strict = false;
  /// Whether numbers pass that were not tried for a name.
  bool is_open = false;
  std::vector<std::pair<std::string, std::string_view>> names = {};
};
[[nodiscard]] WireType enum_type(WireType base, const EnumNotes& notes);

template <typename C>
WireType describe(const C& codec);

template <typename C>
WireType describe_custom(const C& codec, std::string_view name) {
  if constexpr (requires { typename decltype(codec.layout())::value_type; }) {
    return custom_type(name, detail::describe(codec.layout()));
  } else {
    return custom_type(name);
  }
}

template <typename C>
WireType describe(const C& codec) {
  if constexpr (requires { WireType{codec.describe()}.schema; }) {
    return codec.describe();
  } else if constexpr (requires { std::string_view{codec.name()}; }) {
    return describe_custom(codec, codec.name());
  } else if constexpr (requires { std::string_view{codec.name}; }) {
    return describe_custom(codec, codec.name);
  } else {
    return describe_custom(codec, {});
  }
}

}  // namespace towpath::detail
