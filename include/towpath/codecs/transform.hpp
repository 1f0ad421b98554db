#pragma once

#include <chrono>
#include <concepts>
#include <functional>
#include <string>
#include <towpath/codecs/detail/enumerators.hpp>
#include <towpath/codecs/numbers.hpp>
#include <type_traits>
#include <utility>

namespace towpath::detail {

template <typename T>
struct WithoutResult {
  using type = T;
};
template <typename T>
struct WithoutResult<Result<T>> {
  using type = T;
};

template <typename Base, typename FromWire, typename ToWire>
class TransformCodec {
  using Wire = ValueOf<Base>;
  using Made = std::remove_cvref_t<std::invoke_result_t<const FromWire&, Wire>>;

 public:
  using value_type = typename WithoutResult<Made>::type;
  static constexpr std::size_t min_size = detail::min_size<Base>;

  constexpr TransformCodec(Base base, FromWire from_wire, ToWire to_wire)
      : base_{std::move(base)}, from_wire_{std::move(from_wire)}, to_wire_{std::move(to_wire)} {}

  Status encode(const value_type& value, Writer& out) const {
    return with_wire(value, [&](const auto& wire) { return base_.encode(wire, out); });
  }
  Status encode_bare(const value_type& value, Writer& out) const {
    return with_wire(value, [&](const auto& wire) { return write_bare(base_, wire, out); });
  }

  Status decode_into(Reader& in, Slot<value_type>& into) const {
    Slot<Wire> wire{};
    if (Status status = read(base_, in, wire); !status) return status;
    return convert(wire, into);
  }
  Status decode_bare(Reader& in, Slot<value_type>& into) const {
    Slot<Wire> wire{};
    if (Status status = read_bare(base_, in, wire); !status) return status;
    return convert(wire, into);
  }
  Result<value_type> decode(Reader& in) const { return decode_fresh(*this, in); }
  WireType describe() const { return detail::describe(base_); }

 private:
  template <typename F>
  Status with_wire(const value_type& value, const F& write) const {
    const auto& wire = std::invoke(to_wire_, value);
    if constexpr (is_result<std::remove_cvref_t<decltype(wire)>>) {
      return wire ? write(*wire) : wire.status();
    } else {
      return write(wire);
    }
  }

  Status convert(Slot<Wire>& wire, Slot<value_type>& into) const {
    Made made = std::invoke(from_wire_, release<Wire>(wire));
    if constexpr (is_result<Made>) {
      if (!made) return made.status();
      put(into, std::move(*made));
    } else {
      put(into, std::move(made));
    }
    return {};
  }

  [[no_unique_address]] Base base_;
  [[no_unique_address]] FromWire from_wire_;
  [[no_unique_address]] ToWire to_wire_;
};

[[gnu::cold]] Status enum_out_of_range(const Reader* in, std::uint64_t offset,
                                       const std::string& value, const std::string& first,
                                       const std::string& last);
[[noreturn]] void bad_enum_range();

/// `is_found` says that the range comes from the enumerators that were found.
template <typename E, typename Base, bool is_found = false>
class EnumCodec {
  using Wire = ValueOf<Base>;
  using Number = EnumNumber<E>;
  /// A number that was not tried may be an enumerator all the same.
  static constexpr bool is_open = is_found && HasFixedType<E> && !IsFlags<E> && sizeof(E) > 1;

 public:
  using value_type = E;
  static constexpr std::size_t min_size = detail::min_size<Base>;

  constexpr EnumCodec(E first, E last, Base base)
      : first_{static_cast<Number>(first)},
        last_{static_cast<Number>(last)},
        base_{std::move(base)} {
    if (first_ > last_ || std::cmp_less(first_, Widened<Wire>{std::numeric_limits<Wire>::min()}) ||
        std::cmp_greater(last_, Widened<Wire>{std::numeric_limits<Wire>::max()})) {
      bad_enum_range();
    }
  }

  Status encode(E value, Writer& out) const {
    if (Status status = check(static_cast<Number>(value), nullptr, 0); !status) return status;
    return base_.encode(static_cast<Wire>(value), out);
  }

  Status decode_into(Reader& in, E& into) const {
    const std::uint64_t start = in.offset();
    Wire wire{};
    if (Status status = read(base_, in, wire); !status) return status;
    if (Status status = check(Widened<Wire>{wire}, &in, start); !status) return status;
    into = static_cast<E>(wire);
    return {};
  }
  Result<E> decode(Reader& in) const { return decode_fresh(*this, in); }
  WireType describe() const {
    EnumNotes notes{std::to_string(first_), std::to_string(last_), is_found, is_open};
    Enumerators<E>::for_each([&](Number number, std::string_view name) {
      if (number < first_ || number > last_) return;
      notes.names.emplace_back(std::to_string(number), name);
    });
    return named_type(enum_type(detail::describe(base_), notes), type_signature<E>());
  }

 private:
  template <typename T>
  Status check(T number, const Reader* in, std::uint64_t offset) const {
    if (std::cmp_less_equal(first_, number) && std::cmp_less_equal(number, last_)) [[likely]] {
      return {};
    }
    if (is_open &&
        (std::cmp_less(number, lowest_tried) || std::cmp_greater(number, highest_tried))) {
      return {};
    }
    return enum_out_of_range(in, offset, std::to_string(number), std::to_string(first_),
                             std::to_string(last_));
  }

  Number first_;
  Number last_;
  [[no_unique_address]] Base base_;
};

template <typename D, typename Base>
class DurationCodec {
  static_assert(std::same_as<ValueOf<Base>, typename D::rep>, "the codec must be of D::rep");

 public:
  using value_type = D;
  static constexpr std::size_t min_size = detail::min_size<Base>;

  constexpr explicit DurationCodec(Base base) : base_{std::move(base)} {}

  Status encode(D value, Writer& out) const { return base_.encode(value.count(), out); }
  Status decode_into(Reader& in, D& into) const {
    typename D::rep ticks{};
    Status status = read(base_, in, ticks);
    into = D{ticks};
    return status;
  }
  Result<D> decode(Reader& in) const { return decode_fresh(*this, in); }
  WireType describe() const {
    return wrapped_type("duration", detail::describe(base_),
                        std::to_string(D::period::num) + '/' + std::to_string(D::period::den));
  }

 private:
  [[no_unique_address]] Base base_;
};

/// The clocks whose readings mean something to another process, by their names in a shape.
template <typename C>
inline constexpr std::string_view clock_name = {};
template <>
inline constexpr std::string_view clock_name<std::chrono::system_clock> = "system";
template <>
inline constexpr std::string_view clock_name<std::chrono::steady_clock> = "steady";
template <>
inline constexpr std::string_view clock_name<std::chrono::local_t> = "local";

template <typename T, typename Base>
class TimePointCodec {
  static_assert(!clock_name<typename T::clock>.empty(),
                "the clock must be system, steady or local");

 public:
  using value_type = T;
  static constexpr std::size_t min_size = detail::min_size<Base>;

  constexpr explicit TimePointCodec(Base base) : since_epoch_{std::move(base)} {}

  Status encode(T value, Writer& out) const {
    return since_epoch_.encode(value.time_since_epoch(), out);
  }
  Status decode_into(Reader& in, T& into) const {
    typename T::duration since_epoch{};
    Status status = since_epoch_.decode_into(in, since_epoch);
    into = T{since_epoch};
    return status;
  }
  Result<T> decode(Reader& in) const { return decode_fresh(*this, in); }
  WireType describe() const {
    return wrapped_type("time_point", since_epoch_.describe(), clock_name<typename T::clock>);
  }

 private:
  [[no_unique_address]] DurationCodec<typename T::duration, Base> since_epoch_;
};

/// Both refuse what is no day of the calendar.
Result<std::chrono::year_month_day> date_of(std::chrono::sys_days day);
Result<std::chrono::sys_days> day_of(std::chrono::year_month_day date);

}  // namespace towpath::detail

namespace towpath::codecs {

/// A codec of whatever `from_wire` makes of the value of `base`, with the same bytes and shape.
/// `to_wire` goes the other way, and may be a pointer to a member. Either may return a `Result`, to
/// refuse a value.
template <Codec Base, std::invocable<detail::ValueOf<Base>> FromWire, typename ToWire>
[[nodiscard]] constexpr detail::TransformCodec<Base, FromWire, ToWire> transform(Base base,
                                                                                 FromWire from_wire,
                                                                                 ToWire to_wire) {
  return {std::move(base), std::move(from_wire), std::move(to_wire)};
}

/// An enum from `first` to `last`, by default in the width of its underlying type. A value outside
/// is `invalid_argument` to encode and `corrupt` to decode. Throws if `base` cannot hold the range.
/// A writer's range must lie within the reader's. Enumerators may be renamed, but not renumbered.
template <typename E, detail::IntegerCodec Base = detail::FixedCodec<std::underlying_type_t<E>>>
[[nodiscard]] constexpr detail::EnumCodec<E, Base> enumeration(E first, E last, Base base = {}) {
  return {first, last, std::move(base)};
}

/// A `std::chrono::duration`, as its count of ticks. The unit is part of the shape.
template <typename D, Codec Base = detail::FixedCodec<typename D::rep>>
[[nodiscard]] constexpr detail::DurationCodec<D, Base> duration(Base base = {}) {
  return detail::DurationCodec<D, Base>{std::move(base)};
}

/// A `std::chrono::time_point` of the system, steady or local clock, as its ticks since the epoch.
/// The unit and the clock are part of the shape.
template <typename T, Codec Base = detail::FixedCodec<typename T::rep>>
[[nodiscard]] constexpr detail::TimePointCodec<T, Base> time_point(Base base = {}) {
  return detail::TimePointCodec<T, Base>{std::move(base)};
}

}  // namespace towpath::codecs
