#pragma once

#include <concepts>
#include <towpath/codecs/codec.hpp>
#include <towpath/codecs/detail/erased.hpp>
#include <utility>

namespace towpath {

/// Any codec of `T`, chosen at run time, at the cost of a virtual call. Its bytes and shape are
/// those of the codec it holds. Copies share that codec, and any thread may use them.
template <typename T>
class AnyCodec : public detail::ErasedCodec<T> {
 public:
  using value_type = T;

  /// Holds `codec`, whose `value_type` must be `T`.
  // Not constrained by Codec: asking whether a wrapper of an AnyCodec can be copied comes back
  // here.
  template <typename C>
    requires(!std::same_as<C, AnyCodec> && std::same_as<typename C::value_type, T> &&
             requires(const C& held, Reader& in) { held.decode(in); })
  AnyCodec(C codec) : detail::ErasedCodec<T>{std::in_place, std::move(codec)} {}

  // No move, so there is no empty state.
  AnyCodec(const AnyCodec&) = default;
  AnyCodec& operator=(const AnyCodec&) = default;
  ~AnyCodec() = default;

  Status encode(const T& value, Writer& out) const { return this->encode_whole(value, out); }
  Result<T> decode(Reader& in) const { return detail::decode_fresh(*this, in); }
};

template <Codec C>
AnyCodec(C) -> AnyCodec<typename C::value_type>;

}  // namespace towpath
