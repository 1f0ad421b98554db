#pragma once

// The enumerators of an enum, found by having the compiler spell each number that might be one.

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <towpath/codecs/detail/spelling.hpp>
#include <type_traits>
#include <utility>

// An enum without a fixed type holds only as many bits as its enumerators need, and there is no
// asking how many that is. Numbers beyond them are only ever spelt.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#ifdef __clang__
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wenum-constexpr-conversion"
#endif

namespace towpath::detail {

/// The numbers that are tried. For flags, every higher bit is tried as well.
inline constexpr int lowest_tried = -128;
inline constexpr int highest_tried = 1023;

/// The comparisons that mind signs take neither characters nor bool.
template <typename T>
using Widened = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
template <typename E>
using EnumNumber = Widened<std::underlying_type_t<E>>;

template <typename E>
concept HasFixedType = requires { E{std::underlying_type_t<E>{}}; };
template <typename E>
concept IsFlags = requires(E flag) {
  { flag | flag } -> std::same_as<E>;
};

template <typename E, auto number>
concept CanHold =
    std::cmp_greater_equal(number,
                           EnumNumber<E>{std::numeric_limits<std::underlying_type_t<E>>::min()}) &&
    std::cmp_less_equal(number,
                        EnumNumber<E>{std::numeric_limits<std::underlying_type_t<E>>::max()}) &&
    requires { typename std::integral_constant<E, static_cast<E>(number)>; };

/// The first of `number`, its half, its quarter and so on that `E` can hold.
template <typename E, auto number>
consteval auto halved_to_fit() {
  if constexpr (number == 0 || CanHold<E, number>) {
    return number;
  } else {
    return halved_to_fit<E, number / 2>();
  }
}

/// Calls `found` with the position and name of each of the `count` values at the end of
/// `signature` that has a name. The others are spelt as casts: `(Colour)7`.
template <typename F>
constexpr void find_names(std::string_view signature, std::size_t count, F found) {
  const char* text = signature.data();
  std::size_t end = signature.size();
  std::size_t cast_size = 0;
  while (count-- > 0) {
    const std::string_view word = last_word(text, end);
    const bool is_named = !is_digit(*word.data());
    if (is_named) found(count, word);
    end = static_cast<std::size_t>(word.data() - text);
    if (count == 0) return;
    if (text[end - 1] == '-') --end;
    // Every cast is spelt alike, and stepping over it saves the compiler most of the work.
    if (!is_named && cast_size != 0) {
      end -= cast_size;
      continue;
    }
    const std::size_t from = end--;
    for (int depth = 0; depth != 0 || text[end] != ','; --end) {
      if (text[end] == ')' || text[end] == '>') ++depth;
      if (text[end] == '(' || text[end] == '<') --depth;
    }
    if (!is_named) cast_size = from - end;
  }
}

template <typename E>
class Enumerators {
  using Number = EnumNumber<E>;
  static constexpr int lowest = halved_to_fit<E, lowest_tried>();
  static constexpr auto in_a_row =
      static_cast<std::size_t>(std::int64_t{halved_to_fit<E, highest_tried>()} - lowest + 1);
  static constexpr std::size_t first_high_bit = 10;
  static constexpr std::size_t high_bits = []<std::size_t... bit>(std::index_sequence<bit...>) {
    return (std::size_t{CanHold<E, std::uint64_t{1} << (first_high_bit + bit)>} + ... + 0);
  }(std::make_index_sequence<IsFlags<E> ? 64 - first_high_bit : 0>{});
  static constexpr std::size_t tried = in_a_row + high_bits;
  /// Few enough for a position to fit a `char`, and for the compiler's limits on one constant.
  static constexpr std::size_t at_once = 128;

  static constexpr Number candidate(std::size_t index) {
    if (index < in_a_row) return static_cast<Number>(lowest + static_cast<std::int64_t>(index));
    return Number{1} << (first_high_bit + index - in_a_row);
  }

  /// For each enumerator among the candidates from `start`: its position, its name and a zero.
  template <std::size_t start, std::size_t... index>
  static consteval auto list(std::index_sequence<index...> /*candidates*/) {
    constexpr std::string_view signature =
        value_signature<E, E, static_cast<E>(candidate(start + index))...>();
    constexpr std::size_t size = [](std::string_view text) {
      std::size_t sum = 0;
      find_names(text, sizeof...(index), [&](std::size_t, auto name) { sum += name.size() + 2; });
      return sum;
    }(signature);
    std::array<char, size> listed{};
    if constexpr (size != 0) {
      std::size_t end = size;
      find_names(signature, sizeof...(index), [&](std::size_t position, std::string_view name) {
        end -= name.size() + 2;
        listed[end] = static_cast<char>(position);
        name.copy(&listed[end + 1], name.size());
      });
    }
    return listed;
  }
  template <std::size_t start>
  static constexpr auto listing =
      list<start>(std::make_index_sequence<std::min(at_once, tried - start)>{});

 public:
  /// Calls `visit` with the number and name of each, lowest first.
  template <std::size_t start = 0, typename F>
  static constexpr void for_each(const F& visit) {
    if constexpr (start < tried) {
      std::string_view rest{listing<start>.data(), listing<start>.size()};
      while (!rest.empty()) {
        // With its undefined-behaviour sanitizer on, g++ cannot evaluate the view's own `find`.
        const std::string_view name{rest.begin() + 1,
                                    std::find(rest.begin() + 1, rest.end(), '\0')};
        visit(candidate(start + static_cast<unsigned char>(rest[0])), name);
        rest.remove_prefix(name.size() + 2);
      }
      for_each<start + at_once>(visit);
    }
  }

  /// The values that the default codec takes: zero, the enumerators and what lies between, and for
  /// flags their combinations. With under two enumerators it is a number by another name.
  static consteval std::pair<E, E> range() {
    using Limits = std::numeric_limits<std::underlying_type_t<E>>;
    Number first = 0;
    Number last = 0;
    std::size_t count = 0;
    for_each([&](Number number, std::string_view /*name*/) {
      first = std::min(first, number);
      last = IsFlags<E> && number > 0 ? last | number : std::max(last, number);
      ++count;
    });
    if (HasFixedType<E> && (count < 2 || (IsFlags<E> && first < 0))) {
      return {static_cast<E>(Limits::min()), static_cast<E>(Limits::max())};
    }
    return {static_cast<E>(first), static_cast<E>(last)};
  }
};

}  // namespace towpath::detail

#pragma GCC diagnostic pop
