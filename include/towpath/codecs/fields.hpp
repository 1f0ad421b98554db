#pragma once

#include <string_view>
#include <towpath/codecs/defaults.hpp>
#include <towpath/codecs/detail/record.hpp>
#include <towpath/codecs/detail/versioned.hpp>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

namespace towpath::detail {

/// A field's name, which must be a constant because it is not copied.
struct FieldName {
  consteval FieldName(const char* name) : text{name} {}
  std::string_view text;
};

template <typename Struct, typename C>
constexpr Member<Struct, C> as_member(Member<Struct, C> member) {
  return member;
}
template <typename Struct, typename T>
constexpr auto as_member(T Struct::* pointer) {
  return Member<Struct, decltype(codec_for<T>())>{pointer, codec_for<T>(), {}};
}

template <typename F>
inline constexpr bool is_field = std::is_member_object_pointer_v<F>;
template <typename Struct, typename C>
inline constexpr bool is_field<Member<Struct, C>> = true;

template <bool are_fields, bool are_of_one_struct>
NoCodecFor<std::monostate> refuse_fields() {
  static_assert(are_fields, "each field is a pointer to a data member, or a codecs::field of one");
  static_assert(are_of_one_struct, "the fields must be members of one struct");
  return {};
}

/// Of a struct and its bases, the struct.
template <typename First, typename... Rest>
struct MostDerived : std::type_identity<First> {};
template <typename First, typename Second, typename... Rest>
struct MostDerived<First, Second, Rest...>
    : MostDerived<std::conditional_t<std::is_base_of_v<First, Second>, Second, First>, Rest...> {};

template <typename Struct, typename... Members>
constexpr auto by_member(Members... members) {
  using T = std::conditional_t<std::is_void_v<Struct>,
                               typename MostDerived<typename Members::Owner...>::type, Struct>;
  if constexpr ((std::is_base_of_v<typename Members::Owner, T> && ...)) {
    return RecordCodec<T, Members...>{std::in_place, std::move(members)...};
  } else {
    return refuse_fields<true, false>();
  }
}

}  // namespace towpath::detail

namespace towpath::codecs {

/// A member for `fields`, with a codec other than its type's default.
template <typename Struct, typename T, typename C>
[[nodiscard]] constexpr detail::Member<Struct, detail::Checked<C, T>> field(T Struct::* member,
                                                                            C codec) {
  return {member, std::move(codec), {}};
}

/// The same with a name, which is not written but travels with the type: it is the member's key in
/// JSON, and where both ends name a position, the names must agree. A member without one goes by
/// its position from zero: `#2`.
template <typename Struct, typename T, typename C = decltype(codec_for<T>())>
[[nodiscard]] constexpr detail::Member<Struct, detail::Checked<C, T>> field(
    detail::FieldName name, T Struct::* member, C codec = codec_for<T>()) {
  return {member, std::move(codec), name.text};
}

/// A struct, as the members given, in that order and with nothing between them. Each is a `field`,
/// or a bare pointer to a member, which uses its default codec. Members left out are not touched.
/// Name `Struct` only if all the members belong to its bases.
template <typename Struct = void, typename First, typename... Rest>
[[nodiscard]] constexpr Codec auto fields(First first, Rest... rest) {
  if constexpr ((detail::is_field<First> && ... && detail::is_field<Rest>)) {
    return detail::by_member<Struct>(detail::as_member(std::move(first)),
                                     detail::as_member(std::move(rest))...);
  } else {
    return detail::refuse_fields<false, true>();
  }
}

/// A `std::tuple`, with the bytes and shape of a struct of the same fields.
template <Codec... Codecs>
[[nodiscard]] constexpr Codec auto tuple(Codecs... codecs) {
  return detail::by_position<std::tuple<detail::ValueOf<Codecs>...>>(std::move(codecs)...);
}

/// `fields` or a `tuple` behind a varint length, so that it can gain fields at its end. An older
/// reader skips them; a newer one gives those that are missing the values they have in `Struct{}`.
/// Use it from the first version on.
template <typename Struct, typename... Fields>
[[nodiscard]] constexpr Codec auto versioned(detail::RecordCodec<Struct, Fields...> record) {
  return detail::VersionedCodec<decltype(record)>{std::move(record)};
}

}  // namespace towpath::codecs
