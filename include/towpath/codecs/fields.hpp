#pragma once

#include <string_view>
#include <towpath/codecs/defaults.hpp>
#include <towpath/codecs/detail/record.hpp>
#include <towpath/codecs/frames.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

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
  static_assert((std::is_base_of_v<typename Members::Owner, T> && ...),
                "the fields must be members of one struct");
  return RecordCodec<T, Members...>{std::in_place, std::move(members)...};
}

template <typename Record>
class VersionedCodec {
 public:
  using value_type = ValueOf<Record>;
  static constexpr std::size_t min_size = 1;

  constexpr explicit VersionedCodec(Record record) : record_{std::move(record)} {}

  Status encode(const value_type& value, Writer& out) const {
    return write_frame(DefaultCount{}, out, [&] { return record_.encode(value, out); });
  }
  Status decode_into(Reader& in, value_type& into) const {
    return read_frame(DefaultCount{}, in, [&] {
      Status status = record_.decode_present(in, into);
      if (status) take_rest(in);
      return status;
    });
  }
  Result<value_type> decode(Reader& in) const { return decode_fresh(*this, in); }
  WireType describe() const { return record_.describe("versioned"); }

 private:
  Record record_;
};

}  // namespace towpath::detail

namespace towpath::codecs {

/// A member for `fields`, with a codec other than its type's default.
template <typename Struct, typename T, Codec C>
[[nodiscard]] constexpr detail::Member<Struct, C> field(T Struct::* member, C codec) {
  static_assert(std::same_as<T, typename C::value_type>, "the codec must be of the member's type");
  return {member, std::move(codec), {}};
}

/// The same with a name, for the paths in errors: `depth[3]`. A member without one goes by its
/// position from zero: `#2[3]`. Names are not written, and are no part of the shape.
template <typename Struct, typename T, Codec C = decltype(codec_for<T>())>
[[nodiscard]] constexpr detail::Member<Struct, C> field(detail::FieldName name, T Struct::* member,
                                                        C codec = codec_for<T>()) {
  auto named = codecs::field(member, std::move(codec));
  named.name = name.text;
  return named;
}

/// A struct, as the members given, in that order and with nothing between them. Each is a `field`,
/// or a bare pointer to a member, which uses its default codec. Members left out are not touched.
/// Name `Struct` only if all the members belong to its bases.
template <typename Struct = void, typename First, typename... Rest>
[[nodiscard]] constexpr Codec auto fields(First first, Rest... rest) {
  return detail::by_member<Struct>(detail::as_member(std::move(first)),
                                   detail::as_member(std::move(rest))...);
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
