#pragma once

// For the tests of your own codecs, with any test framework.

#include <concepts>
#include <cstddef>
#include <functional>
#include <optional>
#include <towpath/codecs/codec.hpp>
#include <towpath/codecs/detail/buffers.hpp>
#include <vector>

namespace towpath {

namespace detail {

/// A codec and its samples, with the types erased.
struct CodecProbe {
  std::size_t samples;
  std::function<Status(std::size_t sample, Writer& out)> encode;
  /// Reads the next value, into a fresh one or the last one read, and compares it with a sample.
  /// Nothing if there is no next value.
  std::function<Result<std::optional<bool>>(Input& input, std::size_t sample, bool reuse)> matches;
};

Status run_codec_checks(const CodecProbe& probe);

/// `==` if there is one, and otherwise whether both encode to the same bytes.
template <typename C>
struct SameValue {
  bool operator()(const ValueOf<C>& left, const ValueOf<C>& right) const {
    if constexpr (std::equality_comparable<ValueOf<C>>) {
      return left == right;
    } else {
      return towpath::encode(*codec, left).value() == towpath::encode(*codec, right).value();
    }
  }
  const C* codec;
};

}  // namespace detail

/// Checks that `codec` behaves as streams and the bus need. Each sample must come back equal:
/// alone, after and before the others, into a reused value, and with its bytes split at every
/// offset. Cut short at any offset, it must be `truncated`. The first failure names the sample, the
/// check and the offset. The time grows with the square of a sample's size.
template <Codec C,
          std::predicate<const typename C::value_type&, const typename C::value_type&> Equal>
Status check_codec(const C& codec, const std::vector<typename C::value_type>& samples,
                   Equal equal) {
  std::optional<typename C::value_type> last;
  const auto encode = [&](std::size_t sample, Writer& out) {
    return codec.encode(samples[sample], out);
  };
  const auto matches = [&](detail::Input& input, std::size_t sample,
                           bool reuse) -> Result<std::optional<bool>> {
    if (!reuse) last.reset();
    const Result<bool> found = input.next(codec, detail::slot_in(last), Wait{});
    if (!found) return found.error();
    return *found ? std::optional<bool>{equal(*last, samples[sample])} : std::nullopt;
  };
  return detail::run_codec_checks({samples.size(), encode, matches});
}

/// The same with `==`, or for a type that has none, by comparing encoded bytes.
template <Codec C>
Status check_codec(const C& codec, const std::vector<typename C::value_type>& samples) {
  return check_codec(codec, samples, detail::SameValue<C>{&codec});
}

}  // namespace towpath
