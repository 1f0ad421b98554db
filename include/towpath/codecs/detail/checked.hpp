#pragma once

// A missing or wrong codec is replaced by one that compiles, so that the mistake gives one short
// error rather than one from everything that touches it.

#include <towpath/codecs/codec.hpp>
#include <type_traits>

namespace towpath::detail {

/// No program that makes one compiles.
template <typename T>
struct NoCodecFor {
  using value_type = T;

  NoCodecFor() = default;
  /// That mistake has been reported.
  template <typename Other>
  constexpr NoCodecFor(const NoCodecFor<Other>& /*reported*/) {}
  template <typename C>
  NoCodecFor(const C& /*wrong*/) {
    require_codec<C>();
    constexpr bool is_of_another_type = Codec<C>;
    static_assert(!is_of_another_type,
                  "this codec is of another type: its value_type must be the type it is given for");
  }

  template <typename V = T>
  Status encode(V&& /*value*/, Writer& /*out*/) const {
    return Errc::invalid_argument;
  }
  Status decode_into(Reader& /*in*/, auto& /*into*/) const { return Errc::invalid_argument; }
  Result<T> decode(Reader& /*in*/) const { return Errc::invalid_argument; }
};

template <typename C, typename T>
concept CodecOf = Codec<C> && std::is_same_v<typename C::value_type, T>;

/// `C`, which must be a codec of `T`. The error comes from converting a `C` to this type.
template <typename C, typename T>
using Checked = std::conditional_t<CodecOf<C, T>, C, NoCodecFor<T>>;

}  // namespace towpath::detail
