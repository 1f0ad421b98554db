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

/// Gives a type the codec that is used where none is named. Specialise it for your own, before the
/// first use:
///
///   template <>
///   struct towpath::DefaultCodec<Trade> {
///     static auto make() { return codecs::fields(&Trade::id, &Trade::price); }
///   };
template <typename T>
struct DefaultCodec {};

namespace detail {

template <typename T>
concept HasDefault = requires { DefaultCodec<T>::make(); };

template <typename T>
struct DefaultOf : std::type_identity<NoCodecFor<T>> {};
template <HasDefault T>
struct DefaultOf<T> : std::type_identity<Checked<decltype(DefaultCodec<T>::make()), T>> {};

template <const auto& codec>
struct DefaultIs {
  static constexpr auto make() noexcept { return codec; }
};

}  // namespace detail

/// The default codec of `T`. Its `value_type` is `Held<T>`.
// The type is spelt out so that naming it is no error: overloads that take a codec must not be
// spoilt by those that need the default.
template <typename T>
[[nodiscard]] constexpr typename detail::DefaultOf<Held<T>>::type codec_for() {
  constexpr bool has_default = detail::HasDefault<Held<T>>;
  constexpr bool is_table = detail::Table<T>;
  static_assert(has_default || !is_table,
                "include the table's *_towpath.hpp, from towpath_add_schemas");
  static_assert(has_default || is_table,
                "this type has no default codec: pass one, or specialise towpath::DefaultCodec");
  if constexpr (has_default) {
    return DefaultCodec<Held<T>>::make();
  } else {
    return {};
  }
}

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
