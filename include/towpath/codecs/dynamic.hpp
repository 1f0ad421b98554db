#pragma once

// Values of a type that is known only at run time, from a peer or a recording: for tools, and for
// bindings to other languages.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <towpath/codecs/codec.hpp>
#include <utility>
#include <variant>
#include <vector>

namespace towpath {

/// A value of any type. docs/types.md says which alternative stands for what.
struct DynamicValue {
  /// A number as it was written, such as "1.5e3", which only its type can round or refuse.
  struct Decimal {
    std::string text;
    bool operator==(const Decimal&) const = default;
  };
  /// A FlatBuffer without a size in front. It has not been verified.
  struct Table {
    std::shared_ptr<const WireType> type;
    Bytes buffer;
    bool operator==(const Table&) const = default;
  };
  /// Numbers of one width, side by side and little-endian, at any alignment. It stands for a `List`
  /// of them or, with `bytes`, for `Bytes`. Only a codec from `for_bindings` knows it.
  struct Packed {
    enum class Element : std::uint8_t { bytes, i8, u8, i16, u16, i32, u32, i64, u64, f32, f64 };

    Element element = Element::bytes;
    SharedBytes data;

    /// The bytes that one element takes.
    [[nodiscard]] std::size_t width() const noexcept;
    [[nodiscard]] std::size_t size() const noexcept { return data.size() / width(); }
    [[nodiscard]] DynamicValue operator[](std::size_t index) const;
    bool operator==(const Packed&) const = default;
  };
  struct Entry;
  using List = std::vector<DynamicValue>;
  /// Of a struct, a map, or the one case of a variant, in order.
  using Entries = std::vector<Entry>;

  /// The first alternative is null. A decoded integer is signed if its type is.
  std::variant<std::monostate, bool, std::int64_t, std::uint64_t, float, double, Decimal,
               std::string, Bytes, Table, List, Entries, Packed>
      data;

  /// Null if it holds something else.
  template <typename T>
  [[nodiscard]] const T* get_if() const noexcept {
    return std::get_if<T>(&data);
  }
  [[nodiscard]] bool is_null() const noexcept { return data.index() == 0; }

  bool operator==(const DynamicValue& other) const;
};

struct DynamicValue::Entry {
  DynamicValue key;
  DynamicValue value;
  bool operator==(const Entry&) const = default;
};

/// A codec with the bytes and the type of whichever codec a `WireType` came from. Copies share what
/// they hold, and any thread may use them.
///
/// A value that does not fit is `invalid_argument`, with the detail "path". Nothing is changed to
/// make it fit, except that a fraction becomes the nearest `float` or `double`. Neither the type
/// nor the bytes are trusted, and decoded values count against `DecodeLimits::max_memory_bytes`.
class DynamicCodec {
 public:
  using value_type = DynamicValue;
  /// Makes a FlatBuffer of the table `type` from a value that is not one yet.
  using TableBuilder =
      std::function<Result<Bytes>(const WireType& type, const DynamicValue& value)>;

  /// `corrupt` or `limit_exceeded` for a description that is unfit. `not_found` if the layout of
  /// some part is not known, as for untyped bytes, or a user's codec with no `layout`.
  [[nodiscard]] static Result<DynamicCodec> of(WireType type, TableBuilder build_table = {});

  /// The same codec for a language that has bytes and arrays of its own. It decodes bytes, and
  /// vectors and arrays of fixed-width numbers, as `Packed`, which shares the input if that is
  /// shared. It takes none of JSON's stand-ins, such as hex for bytes or "NaN" for a number, and
  /// rounds any `double` that is in range to a `float`.
  [[nodiscard]] DynamicCodec for_bindings() const;

  /// If its values are structs whose members have names: each name, and the member's type if that
  /// is a fixed-width number.
  using Member = std::pair<std::string, std::optional<DynamicValue::Packed::Element>>;
  [[nodiscard]] std::vector<Member> members() const;

  /// Whether its values are structs whose members have names, or tables.
  [[nodiscard]] bool has_named_members() const;

  Status encode(const DynamicValue& value, Writer& out) const;
  Result<DynamicValue> decode(Reader& in) const { return detail::decode_fresh(*this, in); }
  Status decode_into(Reader& in, DynamicValue& into) const;

  /// These two are for a message of the bus, which goes without a length of its own.
  [[nodiscard]] Result<Bytes> to_message(const DynamicValue& value) const;
  [[nodiscard]] Result<DynamicValue> from_message(ByteView message,
                                                  const DecodeLimits& limits = {}) const;

  // How other codecs and the bus call this one.
  Status encode_bare(const DynamicValue& value, Writer& out) const;
  Status decode_bare(Reader& in, DynamicValue& into) const;
  [[nodiscard]] WireType describe() const;

 private:
  struct State;
  explicit DynamicCodec(std::shared_ptr<const State> state) : state_{std::move(state)} {}

  std::shared_ptr<const State> state_;
};

}  // namespace towpath
