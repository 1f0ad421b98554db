#pragma once

#include <concepts>
#include <towpath/codecs/any.hpp>
#include <towpath/codecs/defaults.hpp>
#include <type_traits>

namespace towpath {

namespace detail {

template <typename T>
concept HasFixedDefault =
    std::is_enum_v<T> || (IsContainer<T> && HasDefault<T>) || (!IsContainer<T> && HasOwnDefault<T>);

template <typename T>
struct HandleCodecOf : std::type_identity<AnyCodec<T>> {};
template <HasFixedDefault T>
struct HandleCodecOf<T> : DefaultOf<T> {};

/// Whether a handle with the codec `From` converts to one with `To`.
template <typename From, typename To>
concept ErasesTo = !std::same_as<From, To> && std::same_as<To, AnyCodec<ValueOf<From>>>;

}  // namespace detail

/// The codec in a handle whose type names none, such as `Publisher<T>`. For a struct or class of
/// your own it is `AnyCodec<T>`, so that such a handle takes one made with any codec:
///
///   towpath::Publisher<Airport> airports = bus.publisher<Airport>("airports", codec);
///
/// Numbers, enums, strings, containers, tables and types with a `DefaultCodec` have just their
/// default. To hold another codec for those, write `Publisher<T, AnyCodec<T>>`.
template <typename T>
using HandleCodec = typename detail::HandleCodecOf<Held<T>>::type;

}  // namespace towpath
