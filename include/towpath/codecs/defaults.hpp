#pragma once

#include <array>
#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <towpath/codecs/choices.hpp>
#include <towpath/codecs/containers.hpp>
#include <towpath/codecs/controlled.hpp>
#include <towpath/codecs/detail/checked.hpp>
#include <towpath/codecs/detail/record.hpp>
#include <towpath/codecs/detail/reflection.hpp>
#include <towpath/codecs/detail/versioned.hpp>
#include <towpath/codecs/flat.hpp>
#include <towpath/codecs/numbers.hpp>
#include <towpath/codecs/strings.hpp>
#include <towpath/codecs/transform.hpp>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

namespace towpath {

/// Gives a type the codec that is used where none is named. A plain struct or an enum has one
/// without this. Specialise it for any other type, or for other bytes, before the first use:
///
///   template <>
///   struct towpath::DefaultCodec<Trade> {
///     static auto make() { return codecs::fields(&Trade::id, &Trade::price); }
///   };
template <typename T>
struct DefaultCodec {};

namespace detail {

template <typename T>
constexpr auto make_default();

template <typename T, std::size_t... index, typename... M>
constexpr auto by_reflection(
    std::type_identity<MemberPlaces<std::index_sequence<index...>, M...>>) {
  using Record = RecordCodec<T, FoundMember<T, index, Checked<decltype(make_default<M>()), M>>...>;
  return VersionedCodec<Record>{Record{std::in_place, {make_default<M>()}...}};
}

template <typename T>
constexpr auto make_default() {
  if constexpr (HasOwnDefault<T>) {
    return DefaultCodec<T>::make();
  } else if constexpr (std::is_enum_v<T>) {
    using Number = std::underlying_type_t<T>;
    using Base = FixedCodec<std::conditional_t<std::same_as<Number, bool>, std::uint8_t, Number>>;
    constexpr std::pair<T, T> range = Enumerators<T>::range();
    return EnumCodec<T, Base, true>{range.first, range.second, {}};
  } else {
    return by_reflection<T>(std::type_identity<PlacesOf<T>>{});
  }
}

template <typename T>
struct DefaultOf : std::type_identity<NoCodecFor<T>> {};
template <HasDefault T>
struct DefaultOf<T> : std::type_identity<Checked<decltype(make_default<T>()), T>> {};

template <const auto& codec>
struct DefaultIs {
  static constexpr auto make() noexcept { return codec; }
};

}  // namespace detail

/// The default codec of `T`. Its `value_type` is `Held<T>`.
///
/// That of a plain struct is `codecs::reflected`. That of an enum writes its number, and refuses
/// one that lies beyond zero and all the enumerators, unless it combines flags (the enum has an
/// `operator|`). Enumerators are found from -128 to 1023, and at any one bit of flags. Others pass
/// as numbers if the enum has a fixed type, as every `enum class` has, and otherwise need
/// `codecs::enumeration`.
// The type is spelt out so that naming it is no error: overloads that take a codec must not be
// spoilt by those that need the default.
template <typename T>
[[nodiscard]] constexpr typename detail::DefaultOf<Held<T>>::type codec_for() {
  if constexpr (detail::HasDefault<Held<T>>) {
    return detail::make_default<Held<T>>();
  } else {
    detail::explain(decltype(detail::examine<Held<T>>()){});
    return {};
  }
}

namespace codecs {

/// A plain struct as `versioned`, with every member under its own name and in its default codec.
/// A plain struct is an aggregate of up to 100 members, with no base, C array, bit-field, reference
/// or `const` member. This is its default codec, unless you specialise `DefaultCodec`.
template <typename T>
[[nodiscard]] constexpr auto reflected() {
  using Finding = decltype(detail::examine_members<T>());
  if constexpr (Finding::obstacle == detail::Obstacle::none) {
    return detail::by_reflection<T>(std::type_identity<detail::PlacesOf<T>>{});
  } else {
    detail::explain(Finding{});
    return detail::NoCodecFor<T>{};
  }
}

}  // namespace codecs

template <detail::Number T>
struct DefaultCodec<T> : detail::DefaultIs<codecs::number<T>> {};
template <>
struct DefaultCodec<bool> : detail::DefaultIs<codecs::boolean> {};
template <>
struct DefaultCodec<std::string> : detail::DefaultIs<codecs::string> {};
template <>
struct DefaultCodec<Bytes> : detail::DefaultIs<codecs::bytes> {};
template <>
struct DefaultCodec<SharedBytes> : detail::DefaultIs<codecs::shared_bytes> {};

template <>
struct DefaultCodec<std::monostate> {
  static constexpr auto make() { return detail::EmptyCodec<std::monostate>{}; }
};
template <detail::Number Rep, typename Period>
struct DefaultCodec<std::chrono::duration<Rep, Period>> {
  static constexpr auto make() { return codecs::duration<std::chrono::duration<Rep, Period>>(); }
};
template <typename C, detail::Number Rep, typename Period>
  requires(!detail::clock_name<C>.empty())
struct DefaultCodec<std::chrono::time_point<C, std::chrono::duration<Rep, Period>>> {
  static constexpr auto make() {
    return codecs::time_point<std::chrono::time_point<C, std::chrono::duration<Rep, Period>>>();
  }
};
// All of it depends on `Date`, so that only a program with dates pays for compiling it.
template <std::same_as<std::chrono::year_month_day> Date>
struct DefaultCodec<Date> {
  static constexpr auto make() {
    using Day = std::conditional_t<sizeof(Date) != 0, std::chrono::sys_days, void>;
    return codecs::transform(codecs::time_point<Day>(), &detail::date_of, &detail::day_of);
  }
};

template <detail::HasDefault T>
struct DefaultCodec<std::vector<T>> {
  static constexpr auto make() { return codecs::vector(codec_for<T>()); }
};
template <detail::HasDefault T, std::size_t size>
struct DefaultCodec<std::array<T, size>> {
  static constexpr auto make() { return codecs::array<size>(codec_for<T>()); }
};
template <detail::HasDefault Key, detail::HasDefault T>
struct DefaultCodec<std::map<Key, T>> {
  static constexpr auto make() { return codecs::map(codec_for<Key>(), codec_for<T>()); }
};
template <detail::HasDefault Key, detail::HasDefault T>
struct DefaultCodec<std::unordered_map<Key, T>> {
  static constexpr auto make() { return codecs::unordered_map(codec_for<Key>(), codec_for<T>()); }
};
template <detail::HasDefault First, detail::HasDefault Second>
struct DefaultCodec<std::pair<First, Second>> {
  static constexpr auto make() {
    return detail::by_position<std::pair<First, Second>>(codec_for<First>(), codec_for<Second>());
  }
};
template <detail::HasDefault... T>
struct DefaultCodec<std::tuple<T...>> {
  static constexpr auto make() { return detail::by_position<std::tuple<T...>>(codec_for<T>()...); }
};
template <detail::HasDefault T>
struct DefaultCodec<std::optional<T>> {
  static constexpr auto make() { return codecs::optional(codec_for<T>()); }
};
template <detail::HasDefault... T>
struct DefaultCodec<std::variant<T...>> {
  static constexpr auto make() { return codecs::variant(codec_for<T>()...); }
};
template <detail::HasDefault T>
struct DefaultCodec<Controlled<T>> {
  static constexpr auto make() { return codecs::controlled(codec_for<T>()); }
};

}  // namespace towpath
