#pragma once

// Whether a type can have a default codec, and if not, which type within it is at fault and why.

#include <array>
#include <map>
#include <optional>
#include <towpath/codecs/controlled.hpp>
#include <towpath/codecs/detail/members.hpp>
#include <towpath/codecs/flat.hpp>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

namespace towpath {

template <typename T>
struct DefaultCodec;

namespace detail {

template <typename T>
concept HasOwnDefault = requires { DefaultCodec<T>::make(); };

enum class Obstacle { none, table, not_plain, base, fixed, array, too_many, bits, itself };

template <typename Culprit, Obstacle why>
struct Finding {
  static constexpr Obstacle obstacle = why;

  /// Of several findings, the first that found an obstacle.
  template <typename Other, Obstacle other>
  constexpr auto operator|(Finding<Other, other> next) const {
    if constexpr (why == Obstacle::none) {
      return next;
    } else {
      return *this;
    }
  }
};
using NoObstacle = Finding<void, Obstacle::none>;

template <typename... T>
struct TypeList {};

/// What a container of the library's holds; `void` for any other type.
template <typename T>
struct PartsOf : std::type_identity<void> {};
template <typename T>
struct PartsOf<std::vector<T>> : std::type_identity<TypeList<T>> {};
template <typename T, std::size_t size>
struct PartsOf<std::array<T, size>> : std::type_identity<TypeList<T>> {};
template <typename Key, typename T>
struct PartsOf<std::map<Key, T>> : std::type_identity<TypeList<Key, T>> {};
template <typename Key, typename T>
struct PartsOf<std::unordered_map<Key, T>> : std::type_identity<TypeList<Key, T>> {};
template <typename First, typename Second>
struct PartsOf<std::pair<First, Second>> : std::type_identity<TypeList<First, Second>> {};
template <typename... T>
struct PartsOf<std::tuple<T...>> : std::type_identity<TypeList<T...>> {};
template <typename T>
struct PartsOf<std::optional<T>> : std::type_identity<TypeList<T>> {};
template <typename... T>
struct PartsOf<std::variant<T...>> : std::type_identity<TypeList<T...>> {};
template <typename T>
struct PartsOf<Controlled<T>> : std::type_identity<TypeList<T>> {};

template <typename T>
concept IsContainer = !std::is_void_v<typename PartsOf<T>::type>;

template <typename T>
inline constexpr bool is_flat_table = Table<T>;
template <typename T>
inline constexpr bool is_flat_table<Flat<T>> = true;

template <typename Indices, typename... M>
TypeList<M...> types_in(MemberPlaces<Indices, M...> places);
template <typename T>
using MemberTypes = decltype(types_in(std::declval<PlacesOf<T>>()));

template <typename T, typename... M>
consteval bool is_packed(TypeList<M...> /*members*/) {
  return ((alignof(M) > alignof(T)) || ...);
}

/// What keeps the members of `T` from being found. Each step makes the next safe to compile.
template <typename T>
consteval Obstacle obstacle_to_members() {
  if constexpr (is_flat_table<T>) {
    return Obstacle::table;
  } else if constexpr (!std::is_class_v<T> || !std::is_aggregate_v<T> ||
                       requires { std::tuple_size<T>::value; }) {
    return Obstacle::not_plain;
  } else if constexpr (!requires { T{}; } || !std::is_move_assignable_v<T>) {
    return Obstacle::fixed;
  } else if constexpr (requires { T{AnyBase<T>{}}; }) {
    return Obstacle::base;
  } else if constexpr (!counts_whole_members<T>(std::make_index_sequence<member_count<T>>{})) {
    return Obstacle::array;
  } else if constexpr (member_count<T> > max_members) {
    return Obstacle::too_many;
  } else {
    return HasAddressableMembers<T> && !is_packed<T>(MemberTypes<T>{}) ? Obstacle::none
                                                                       : Obstacle::bits;
  }
}

template <typename T, typename... Enclosing>
consteval auto examine();

template <typename... Enclosing, typename... T>
consteval auto examine_each(TypeList<T...> /*types*/) {
  return (NoObstacle{} | ... | examine<T, Enclosing...>());
}

template <typename T, typename... Enclosing>
consteval auto examine_members() {
  if constexpr (constexpr Obstacle obstacle = obstacle_to_members<T>();
                obstacle != Obstacle::none) {
    return Finding<T, obstacle>{};
  } else {
    return examine_each<Enclosing..., T>(MemberTypes<T>{});
  }
}

template <typename T, typename... Enclosing>
consteval auto examine() {
  if constexpr ((std::same_as<T, Enclosing> || ...)) {
    return Finding<T, Obstacle::itself>{};
  } else if constexpr (IsContainer<T>) {
    // The parts come first: asking for the codec of a type that holds itself would never end.
    using OfParts = decltype(examine_each<Enclosing...>(typename PartsOf<T>::type{}));
    if constexpr (OfParts::obstacle == Obstacle::none || OfParts::obstacle == Obstacle::itself) {
      return OfParts{};
    } else {
      return std::conditional_t<HasOwnDefault<T>, NoObstacle, OfParts>{};
    }
  } else if constexpr (HasOwnDefault<T> || std::is_enum_v<T>) {
    return NoObstacle{};
  } else {
    return examine_members<T, Enclosing...>();
  }
}

template <typename T>
concept HasDefault = decltype(examine<T>())::obstacle == Obstacle::none;

#define TOWPATH_REMEDY \
  "; pass a codec, such as codecs::fields(&T::a, &T::b), or specialise towpath::DefaultCodec<T>"

template <typename T, Obstacle why>
constexpr void explain(Finding<T, why> /*finding*/) {
  static_assert(why != Obstacle::table,
                "include the table's *_towpath.hpp, from towpath_add_schemas");
  static_assert(why != Obstacle::not_plain,
                "T has no default codec: it is not a plain struct, with public members and no "
                "constructor" TOWPATH_REMEDY);
  static_assert(why != Obstacle::fixed,
                "T has no default codec: a member is const, is a reference or has no default "
                "value, so nothing can be decoded into it" TOWPATH_REMEDY);
  static_assert(why != Obstacle::base,
                "T has no default codec: it has a base class" TOWPATH_REMEDY);
  static_assert(why != Obstacle::array,
                "T has no default codec: a member is a C array (use std::array), a union, or of a "
                "class that takes any initializer" TOWPATH_REMEDY);
  static_assert(why != Obstacle::too_many,
                "T has no default codec: it has over 100 members (nest some)" TOWPATH_REMEDY);
  static_assert(why != Obstacle::bits,
                "T has no default codec: it has a bit-field, or is packed" TOWPATH_REMEDY);
  static_assert(why != Obstacle::itself,
                "T has no default codec: it holds values of its own type" TOWPATH_REMEDY);
}

#undef TOWPATH_REMEDY

}  // namespace detail
}  // namespace towpath
