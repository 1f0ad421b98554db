#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <towpath/codecs/detail/spelling.hpp>
#include <towpath/codecs/numbers.hpp>
#include <tuple>
#include <utility>
#include <variant>

namespace towpath::detail {

template <typename Base>
class OptionalCodec {
 public:
  using value_type = std::optional<ValueOf<Base>>;
  static constexpr std::size_t min_size = 1;

  constexpr explicit OptionalCodec(Base base) : base_{std::move(base)} {}

  Status encode(const value_type& value, Writer& out) const {
    out.commit(BoolCodec{}.store(value.has_value(), out.reserve(1)));
    return value ? base_.encode(*value, out) : Status{};
  }

  Status decode_into(Reader& in, value_type& into) const {
    bool is_present = false;
    if (Status status = BoolCodec{}.decode_into(in, is_present); !status) return status;
    if (is_present) return in.nested([&] { return read(base_, in, slot_in(into)); });
    into.reset();
    return {};
  }
  Result<value_type> decode(Reader& in) const { return decode_fresh(*this, in); }
  WireType describe() const { return wrapped_type("optional", detail::describe(base_)); }

 private:
  [[no_unique_address]] Base base_;
};

/// A value that its presence says everything about.
template <std::default_initializable T>
struct EmptyCodec {
  using value_type = T;
  Status encode(const T& /*value*/, Writer& /*out*/) const { return {}; }
  Result<T> decode(Reader& /*in*/) const { return Result<T>{std::in_place}; }
  WireType describe() const {
    if constexpr (std::same_as<T, std::monostate>) return leaf_type("none");
    return named_type(leaf_type("none"), type_signature<T>());
  }
};

template <typename Payload>
struct TagCase {
  std::uint8_t tag;
  [[no_unique_address]] Payload payload;
};

template <typename T>
concept Tag = std::integral<T> || std::is_enum_v<T>;

/// These two throw, and so stop the compiler where the codec is a constant.
[[noreturn]] void tag_too_large(std::int64_t tag);
[[noreturn]] void tag_repeated(std::uint8_t tag);
[[gnu::cold]] Status unknown_tag(std::uint64_t offset, std::uint8_t tag,
                                 std::span<const std::uint8_t> known);
[[gnu::cold]] Status valueless_variant();

template <Tag T>
constexpr std::uint8_t tag_byte(T tag) {
  const auto number = static_cast<std::int64_t>(tag);
  if (number < 0 || number > UINT8_MAX) tag_too_large(number);
  return static_cast<std::uint8_t>(number);
}

template <typename... Payloads>
class TaggedCodec {
  static constexpr std::size_t cases = sizeof...(Payloads);
  static_assert(cases > 0, "there must be at least one case");

 public:
  using value_type = std::variant<ValueOf<Payloads>...>;
  static constexpr std::size_t min_size = 1;

  constexpr explicit TaggedCodec(TagCase<Payloads>... each)
      : tags_{each.tag...}, payloads_{std::move(each.payload)...} {
    for (std::size_t index = 0; index < cases; ++index) {
      if (index_of(tags_[index]) != index) tag_repeated(tags_[index]);
    }
  }

  Status encode(const value_type& value, Writer& out) const {
    if (value.valueless_by_exception()) return valueless_variant();
    out.commit(store_little(tags_[value.index()], out.reserve(1)));
    return visit_case(value.index(), [&](auto index) {
      return std::get<index>(payloads_).encode(std::get<index>(value), out);
    });
  }

  Status decode_into(Reader& in, Slot<value_type>& into) const {
    std::uint8_t tag = 0;
    if (Status status = codecs::u8.decode_into(in, tag); !status) return status;
    const std::size_t chosen = index_of(tag);
    if (chosen == cases) return unknown_tag(in.offset() - 1, tag, tags_);
    return in.nested([&] {
      return visit_case(chosen,
                        [&](auto index) { return this->template read_case<index>(in, into); });
    });
  }
  Result<value_type> decode(Reader& in) const { return decode_fresh(*this, in); }

  WireType describe() const {
    return [&]<std::size_t... index>(std::index_sequence<index...>) {
      return composite_type("tagged",
                            {wrapped_type(std::to_string(tags_[index]),
                                          detail::describe(std::get<index>(payloads_)))...});
    }(std::make_index_sequence<cases>{});
  }

 private:
  constexpr std::size_t index_of(std::uint8_t tag) const noexcept {
    std::size_t index = 0;
    while (index < cases && tags_[index] != tag) ++index;
    return index;
  }

  /// Calls `function` with `chosen` as a constant.
  template <std::size_t index = 0, typename F>
  static Status visit_case(std::size_t chosen, const F& function) {
    if constexpr (index + 1 < cases) {
      if (chosen != index) return visit_case<index + 1>(chosen, function);
    }
    return function(std::integral_constant<std::size_t, index>{});
  }

  template <std::size_t index>
  Status read_case(Reader& in, Slot<value_type>& into) const {
    using T = std::variant_alternative_t<index, value_type>;
    const auto& payload = std::get<index>(payloads_);
    if constexpr (std::same_as<Slot<value_type>, value_type> && std::same_as<Slot<T>, T>) {
      if (into.index() == index) return read(payload, in, std::get<index>(into));
    }
    Slot<T> slot{};
    Status status = read(payload, in, slot);
    if (status) put(into, value_type{std::in_place_index<index>, release<T>(slot)});
    return status;
  }

  std::array<std::uint8_t, cases> tags_;
  std::tuple<Payloads...> payloads_;
};

}  // namespace towpath::detail

namespace towpath::codecs {

/// A `std::optional`: 0, or 1 and the value.
template <Codec Base>
[[nodiscard]] constexpr detail::OptionalCodec<Base> optional(Base base) {
  return detail::OptionalCodec<Base>{std::move(base)};
}

/// A case of `tagged` with a payload. A tag outside 0 to 255 throws.
template <detail::Tag Tag, Codec Payload>
[[nodiscard]] constexpr detail::TagCase<Payload> tag(Tag number, Payload payload) {
  return {detail::tag_byte(number), std::move(payload)};
}

/// A case with no payload, which decodes as `Signal{}`.
template <std::default_initializable Signal, detail::Tag Tag>
  requires std::is_empty_v<Signal>
[[nodiscard]] constexpr detail::TagCase<detail::EmptyCodec<Signal>> tag(Tag number) {
  return {detail::tag_byte(number), {}};
}

/// Control messages of your own, as a `std::variant` of the cases in the order given: the tag byte,
/// then the payload if there is one. An unknown tag is `corrupt`; a tag given twice throws.
///
///   tagged(tag(0, f64), tag<Pause>(2), tag(7, string))  // variant<double, Pause, std::string>
template <Codec... Payloads>
[[nodiscard]] constexpr detail::TaggedCodec<Payloads...> tagged(
    detail::TagCase<Payloads>... cases) {
  return detail::TaggedCodec<Payloads...>{std::move(cases)...};
}

/// A `std::variant`: `tagged`, with each alternative's index for its tag.
template <Codec... Alternatives>
[[nodiscard]] constexpr detail::TaggedCodec<Alternatives...> variant(Alternatives... alternatives) {
  return [&]<std::size_t... index>(std::index_sequence<index...>) {
    return codecs::tagged(codecs::tag(index, std::move(alternatives))...);
  }(std::index_sequence_for<Alternatives...>{});
}

}  // namespace towpath::codecs
