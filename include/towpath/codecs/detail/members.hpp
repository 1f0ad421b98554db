#pragma once

// The members of an aggregate: how many there are, their types, their places and their names.

#include <array>
#include <concepts>
#include <cstddef>
#include <string_view>
#include <towpath/codecs/detail/spelling.hpp>
#include <type_traits>
#include <utility>

namespace towpath::detail {

inline constexpr std::size_t max_members = 100;

/// Stands for any member of `Struct` in an initializer that is never evaluated. A union is left
/// out, since an anonymous one cannot be bound.
template <typename Struct, std::size_t>
struct AnyMember {
  template <typename M>
    requires(!std::same_as<M, Struct> && !std::is_union_v<M>)
  operator M() const {
    __builtin_unreachable();
  }
};

template <typename Struct>
struct AnyBase {
  template <typename B>
    requires(!std::same_as<B, Struct> && std::is_base_of_v<B, Struct>)
  operator B() const {
    __builtin_unreachable();
  }
};

template <typename T, typename Indices>
struct Initializers;
template <typename T, std::size_t... index>
struct Initializers<T, std::index_sequence<index...>> {
  static constexpr bool fit = requires { T{AnyMember<T, index>{}...}; };
};

/// How many initializers `T` takes, up to one more than `max_members`.
template <typename T, std::size_t count = 0>
consteval std::size_t count_members() {
  if constexpr (count <= max_members && Initializers<T, std::make_index_sequence<count + 1>>::fit) {
    return count_members<T, count + 1>();
  } else {
    return count;
  }
}

/// Whether each initializer is one member. In braces, but not in parentheses, several can go into a
/// C array. And a member that takes none ends the count early.
template <typename T, std::size_t... index>
consteval bool counts_whole_members(std::index_sequence<index...> /*members*/) {
  return requires { T(AnyMember<T, index>{}...); } &&
         (sizeof...(index) > max_members || !requires { T{AnyMember<T, index>{}..., {}}; });
}

template <std::size_t index, typename M>
struct MemberPlace {
  const M* at;
};

template <typename Indices, typename... M>
struct MemberPlaces;
template <std::size_t... index, typename... M>
struct MemberPlaces<std::index_sequence<index...>, M...> : MemberPlace<index, M>... {};

template <typename... M>
[[gnu::always_inline]] constexpr auto places_of(const M&... member) noexcept {
  return MemberPlaces<std::index_sequence_for<M...>, M...>{{__builtin_addressof(member)}...};
}

template <std::size_t index, typename M>
[[gnu::always_inline]] constexpr MemberPlace<index, M> place_at(
    const MemberPlace<index, M>& place) noexcept {
  return place;
}

/// A structured binding must spell out its names, so there is one of these for each count.
template <std::size_t count>
struct Binding {
  static constexpr auto places(const auto& /*empty*/) noexcept { return places_of(); }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names to declare
#define TOWPATH_BIND(count, ...)                                                      \
  template <>                                                                         \
  struct Binding<count> {                                                             \
    [[gnu::always_inline]] static constexpr auto places(const auto& value) noexcept { \
      const auto& [__VA_ARGS__] = value;                                              \
      return places_of(__VA_ARGS__);                                                  \
    }                                                                                 \
  };
#define TOWPATH_TEN(m) m##0, m##1, m##2, m##3, m##4, m##5, m##6, m##7, m##8, m##9,
#define TOWPATH_BIND_TEN(before, m, ...)                                                     \
  TOWPATH_BIND(before + 1, __VA_ARGS__ m##0)                                                 \
  TOWPATH_BIND(before + 2, __VA_ARGS__ m##0, m##1)                                           \
  TOWPATH_BIND(before + 3, __VA_ARGS__ m##0, m##1, m##2)                                     \
  TOWPATH_BIND(before + 4, __VA_ARGS__ m##0, m##1, m##2, m##3)                               \
  TOWPATH_BIND(before + 5, __VA_ARGS__ m##0, m##1, m##2, m##3, m##4)                         \
  TOWPATH_BIND(before + 6, __VA_ARGS__ m##0, m##1, m##2, m##3, m##4, m##5)                   \
  TOWPATH_BIND(before + 7, __VA_ARGS__ m##0, m##1, m##2, m##3, m##4, m##5, m##6)             \
  TOWPATH_BIND(before + 8, __VA_ARGS__ m##0, m##1, m##2, m##3, m##4, m##5, m##6, m##7)       \
  TOWPATH_BIND(before + 9, __VA_ARGS__ m##0, m##1, m##2, m##3, m##4, m##5, m##6, m##7, m##8) \
  TOWPATH_BIND(before + 10, __VA_ARGS__ m##0, m##1, m##2, m##3, m##4, m##5, m##6, m##7, m##8, m##9)
#define TOWPATH_THIRTY(a, b, c) TOWPATH_TEN(a) TOWPATH_TEN(b) TOWPATH_TEN(c)
#define TOWPATH_BIND_THIRTY(before, a, b, c, ...)              \
  TOWPATH_BIND_TEN(before, a, __VA_ARGS__)                     \
  TOWPATH_BIND_TEN(before + 10, b, __VA_ARGS__ TOWPATH_TEN(a)) \
  TOWPATH_BIND_TEN(before + 20, c, __VA_ARGS__ TOWPATH_TEN(a) TOWPATH_TEN(b))
// NOLINTEND(bugprone-macro-parentheses)

// The odd names are ones that no macro or global of the user's will have.
TOWPATH_BIND_THIRTY(0, m_a, m_b, m_c, )
TOWPATH_BIND_THIRTY(30, m_d, m_e, m_f, TOWPATH_THIRTY(m_a, m_b, m_c))
TOWPATH_BIND_THIRTY(60, m_g, m_h, m_i, TOWPATH_THIRTY(m_a, m_b, m_c) TOWPATH_THIRTY(m_d, m_e, m_f))
TOWPATH_BIND_TEN(90, m_j,
                 TOWPATH_THIRTY(m_a, m_b, m_c) TOWPATH_THIRTY(m_d, m_e, m_f)
                     TOWPATH_THIRTY(m_g, m_h, m_i))

#undef TOWPATH_BIND_THIRTY
#undef TOWPATH_THIRTY
#undef TOWPATH_BIND_TEN
#undef TOWPATH_TEN
#undef TOWPATH_BIND

template <typename T>
inline constexpr std::size_t member_count = count_members<T>();

template <typename T>
using PlacesOf = decltype(Binding<member_count<T>>::places(std::declval<const T&>()));

/// Room for a `T` that is never made. Its members have addresses all the same, and the compiler
/// spells those by name.
template <typename T>
union Unmade {
  constexpr Unmade() : nothing{} {}
  constexpr ~Unmade() {}

  char nothing;
  T value;
};
template <typename T>
inline constexpr Unmade<T> unmade{};

template <typename T>
consteval PlacesOf<T> unmade_places() {
  return Binding<member_count<T>>::places(unmade<T>.value);
}

/// A bit-field has no address: a reference to it is to a copy, which cannot be made of `unmade`.
template <typename T>
concept HasAddressableMembers =
    requires { typename std::bool_constant<(static_cast<void>(unmade_places<T>()), true)>; };

template <typename T>
inline constexpr PlacesOf<T> unmade_members = unmade_places<T>();

/// A copy, so that the signature it comes from stays out of the program.
template <typename T, std::size_t index>
inline constexpr auto member_name = [] {
  constexpr auto place = place_at<index>(unmade_members<T>);
  constexpr std::string_view signature = value_signature<T, decltype(place), place>();
  constexpr std::string_view word = last_word(signature.data(), signature.size());
  std::array<char, word.size()> name{};
  word.copy(name.data(), name.size());
  return name;
}();

/// A field of a `RecordCodec` that is the member at `index` of an aggregate.
template <typename T, std::size_t index, typename C>
struct FoundMember {
  using FieldCodec = C;

  [[gnu::always_inline]] static const auto& of(const T& record) noexcept {
    return *place_at<index>(Binding<member_count<T>>::places(record)).at;
  }
  [[gnu::always_inline]] static auto& of(T& record) noexcept {
    return const_cast<typename C::value_type&>(of(std::as_const(record)));
  }

  [[no_unique_address]] C codec;
  static constexpr std::string_view name{member_name<T, index>.data(),
                                         member_name<T, index>.size()};
};

}  // namespace towpath::detail
