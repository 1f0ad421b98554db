#pragma once

#include <array>
#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <towpath/codecs/choices.hpp>
#include <towpath/codecs/containers.hpp>
#include <towpath/codecs/controlled.hpp>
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

template <const auto& codec>
struct DefaultIs {
  static constexpr auto make() noexcept { return codec; }
};

}  // namespace detail

/// The default codec of `T`. Its `value_type` is `Held<T>`.
template <typename T>
[[nodiscard]] constexpr auto codec_for() {
  if constexpr (detail::HasDefault<Held<T>>) {
    static_assert(
        std::same_as<typename decltype(DefaultCodec<Held<T>>::make())::value_type, Held<T>>,
        "DefaultCodec<T>::make() must return a codec of T");
    return DefaultCodec<Held<T>>::make();
  } else if constexpr (detail::Table<T>) {
    static_assert(!detail::Table<T>, "include the table's *_towpath.hpp, from towpath_add_schemas");
  } else {
    static_assert(detail::HasDefault<T>,
                  "this type has no default codec: pass one, or specialise towpath::DefaultCodec");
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
