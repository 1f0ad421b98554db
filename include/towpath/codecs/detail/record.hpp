#pragma once

#include <cstddef>
#include <string_view>
#include <towpath/codecs/codec.hpp>
#include <towpath/codecs/detail/spelling.hpp>
#include <towpath/codecs/numbers.hpp>
#include <tuple>
#include <utility>

namespace towpath::detail {

/// A field that is a member of a struct.
template <typename Struct, Codec C>
struct Member {
  using Owner = Struct;
  using FieldCodec = C;

  template <typename T>
  constexpr auto& of(T& record) const noexcept {
    return record.*pointer;
  }

  ValueOf<C> Struct::* pointer;
  C codec;
  std::string_view name;
};

/// A field that is an element of a tuple or pair.
template <std::size_t index, Codec C>
struct Position {
  using FieldCodec = C;

  template <typename T>
  constexpr auto& of(T& record) const noexcept {
    return std::get<index>(record);
  }

  C codec;
  static constexpr std::string_view name = {};
};

template <typename C>
inline constexpr bool is_word_codec = false;
template <Number T>
inline constexpr bool is_word_codec<FixedCodec<T>> = is_little_endian && sizeof(T) == 8;

/// Fields one after another, with nothing between them.
template <typename T, typename... Fields>
class RecordCodec {
  static_assert(std::is_default_constructible_v<T>,
                "a struct or tuple needs a default value to decode into; see codecs::transform");
  static constexpr std::size_t count = sizeof...(Fields);
  static constexpr bool is_storable = (Storable<typename Fields::FieldCodec> && ...);
  static constexpr bool is_loadable = (Loadable<typename Fields::FieldCodec> && ...);

  template <std::size_t index>
  static constexpr bool is_word() {
    if constexpr (index < count) {
      using C = typename std::tuple_element_t<index, std::tuple<Fields...>>::FieldCodec;
      return is_word_codec<C>;
    }
    return false;
  }

 public:
  using value_type = T;
  static constexpr std::size_t min_size = (detail::min_size<typename Fields::FieldCodec> + ... + 0);

  constexpr explicit RecordCodec(std::in_place_t /*tag*/, Fields... fields)
      : fields_{std::move(fields)...} {}

  template <std::size_t index = 0>
  [[gnu::always_inline]] std::size_t size_bound(const T& value) const noexcept
    requires is_storable
  {
    if constexpr (index == count) {
      return 0;
    } else {
      const auto& field = std::get<index>(fields_);
      return field.codec.size_bound(field.of(value)) + size_bound<index + 1>(value);
    }
  }

  template <std::size_t index = 0>
  [[gnu::always_inline]] std::byte* store(const T& value, std::byte* to) const noexcept
    requires is_storable
  {
    if constexpr (index == count) {
      return to;
    } else if constexpr (is_word<index>() && is_word<index + 1>()) {
      return store<index + 2>(value, store_words(std::get<index>(fields_).of(value),
                                                 std::get<index + 1>(fields_).of(value), to));
    } else {
      const auto& field = std::get<index>(fields_);
      return store<index + 1>(value, field.codec.store(field.of(value), to));
    }
  }

  [[gnu::always_inline]] Status encode(const T& value, Writer& out) const {
    if constexpr (is_storable) {
      return write_stored(*this, value, out);
    } else {
      return write_from<0>(value, out);
    }
  }

  template <std::size_t index = 0>
  [[gnu::always_inline]] bool load(ByteCursor& from, T& into) const
    requires is_loadable
  {
    if constexpr (index == count) {
      return true;
    } else {
      const auto& field = std::get<index>(fields_);
      return field.codec.load(from, field.of(into)) && load<index + 1>(from, into);
    }
  }

  Status decode_into(Reader& in, T& into) const {
    if constexpr (is_loadable) {
      if (ByteCursor from{in.unread(), in.limits()}; load(from, into)) [[likely]] {
        advance(in, static_cast<std::size_t>(from.at - in.unread().data()));
        return {};
      }
    }
    return read_from<0, false>(in, into);
  }
  /// Reads as many fields as there are bytes for, and gives the others their default values.
  Status decode_present(Reader& in, T& into) const { return read_from<0, true>(in, into); }
  Result<T> decode(Reader& in) const { return decode_fresh(*this, in); }

  WireType describe(std::string_view head = "fields") const {
    WireType type = std::apply(
        [&](const Fields&... field) {
          return composite_type(head, {detail::describe(field.codec)...}, {field.name...});
        },
        fields_);
    if constexpr (requires { std::tuple_size<T>::value; }) {
      return type;
    } else {
      return named_type(std::move(type), type_signature<T>());
    }
  }

 private:
  template <std::size_t index>
  [[gnu::always_inline]] Status write_from(const T& value, Writer& out) const {
    if constexpr (index == count) {
      return {};
    } else {
      const auto& field = std::get<index>(fields_);
      if (Status status = field.codec.encode(field.of(value), out); !status) [[unlikely]] {
        return in_field(std::move(status), nullptr, field.name, index);
      }
      return write_from<index + 1>(value, out);
    }
  }

  template <std::size_t index, bool may_end>
  [[gnu::always_inline]] Status read_from(Reader& in, T& into) const {
    if constexpr (index == count) {
      return {};
    } else {
      if constexpr (may_end && index > 0) {
        if (in.unread().empty()) {
          T defaults{};
          reset_from<index>(defaults, into);
          return {};
        }
      }
      const auto& field = std::get<index>(fields_);
      if (Status status = read(field.codec, in, field.of(into)); !status) [[unlikely]] {
        return in_field(std::move(status), &in, field.name, index);
      }
      return read_from<index + 1, may_end>(in, into);
    }
  }

  template <std::size_t index>
  void reset_from(T& defaults, T& into) const {
    if constexpr (index < count) {
      const auto& field = std::get<index>(fields_);
      field.of(into) = std::move(field.of(defaults));
      reset_from<index + 1>(defaults, into);
    }
  }

  std::tuple<Fields...> fields_;
};

template <typename Tuple, Codec... Codecs>
constexpr auto by_position(Codecs... codecs) {
  return [&]<std::size_t... index>(std::index_sequence<index...>) {
    return RecordCodec<Tuple, Position<index, Codecs>...>{
        std::in_place, Position<index, Codecs>{std::move(codecs)}...};
  }(std::index_sequence_for<Codecs...>{});
}

}  // namespace towpath::detail
