#pragma once

// A description, or a bare shape, as a tree. docs/types.md has the grammar.

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <towpath/codecs/wire_type.hpp>
#include <vector>

namespace towpath::types {

inline constexpr std::size_t max_description_bytes = std::size_t{4} << 20;
inline constexpr std::size_t max_description_depth = 128;
/// Types and notes together.
inline constexpr std::size_t max_description_parts = 65'536;

/// Any signed or unsigned integer of 64 bits. These members order as the numbers do.
struct Integer {
  bool is_natural = true;
  /// In two's complement.
  std::uint64_t bits = 0;

  static Integer of(std::int64_t number) {
    return {number >= 0, static_cast<std::uint64_t>(number)};
  }
  static std::optional<Integer> parse(std::string_view digits);
  [[nodiscard]] std::string text() const;
  auto operator<=>(const Integer&) const = default;
};

struct Range {
  Integer first;
  Integer last;

  [[nodiscard]] bool holds(Integer number) const { return first <= number && number <= last; }
};

struct EnumValues {
  Range range;
  /// If given, numbers outside it pass as well.
  std::optional<Range> tried;
  /// Whether the enumerators, rather than the user, gave the range.
  bool is_strict = false;
  std::map<Integer, std::string> names;
  std::map<std::string, Integer, std::less<>> numbers;

  [[nodiscard]] bool allows(Integer number) const {
    return range.holds(number) || (tried && !tried->holds(number));
  }
};

/// Beside each kind, its `parts`.
enum class Kind {
  unknown,
  none,
  boolean,
  character,
  integer,
  varint,
  real,
  string,  // the count, if the user chose one
  bytes,   // the same
  table,
  enumeration,  // the number
  duration,     // the number
  time_point,   // the duration
  vector,       // the element, the count
  array,        // the element
  map,          // the key, the value, the count
  optional,     // the value
  controlled,   // the value
  tagged,       // each case
  fields,       // each member
  versioned,    // each member
  framed,       // the value, the length
  checksummed,  // the value
  lz4,          // the value
  zstd,         // the value
  custom,       // the layout, if it has one
};

struct Type {
  Kind kind = Kind::unknown;
  /// The word that the shape has for it.
  std::string head = {};
  /// Of a struct, an enum, a table or a user's codec.
  std::string name = {};
  /// Its name as a member, which may be empty. As a case, a key that no other case has.
  std::string label = {};
  /// A duration's tick, or a time point's clock.
  std::string unit = {};
  /// A number's bits, or an array's elements.
  std::size_t size = 0;
  std::uint8_t tag = 0;
  bool is_signed = false;
  /// Whether a struct's members go by name.
  bool is_keyed = false;
  /// Whether its values always take some bytes.
  bool has_bytes = true;
  /// Whether the layout of every part is known, so that its values can be decoded.
  bool is_known = true;
  /// Whether its values are as `DynamicCodec::for_bindings` has them.
  bool is_for_bindings = false;
  std::vector<Type> parts = {};
  std::shared_ptr<const EnumValues> values = {};
  /// Null if a table came without its schema.
  std::shared_ptr<const WireType> table = {};

  [[nodiscard]] bool is_struct() const { return kind == Kind::fields || kind == Kind::versioned; }
  [[nodiscard]] bool is_integer() const { return kind == Kind::integer || kind == Kind::varint; }
  /// What is inside its frames, compression and layouts, which do not change a value.
  [[nodiscard]] const Type& content() const;
  /// Whether null is one of its values.
  [[nodiscard]] bool is_nullable() const;
  /// Of an integer.
  [[nodiscard]] Range range() const;
};

/// Whether it has a description that starts as its shape does. Any other, such as one of a channel
/// in a foreign recording, is only carried.
[[nodiscard]] bool is_described(const WireType& type);

/// The description, or the shape if there is none. `corrupt` or `limit_exceeded` if it is unfit.
[[nodiscard]] Result<Type> parse(const WireType& type);

/// For people, on one line.
[[nodiscard]] std::string text_of(const Type& type);

/// Where `reader` would misread `writer`, and how.
[[nodiscard]] std::optional<std::string> find_difference(const Type& writer, const Type& reader);

/// A peer's text, cut to a length that suits a message.
[[nodiscard]] std::string shortened(std::string_view text, std::size_t longest = 300);

[[nodiscard]] std::optional<Bytes> from_hex(std::string_view digits);

}  // namespace towpath::types
