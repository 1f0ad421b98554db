#pragma once

#include <optional>
#include <towpath/codecs/codec.hpp>
#include <utility>

namespace towpath {

namespace detail {
template <typename Base>
class ControlledCodec;
}  // namespace detail

/// A `T`, or the signal that no more will come.
template <typename T>
class Controlled {
 public:
  /// Stop.
  Controlled() = default;
  [[nodiscard]] static Controlled stop() { return {}; }
  /// Data, which holds `value`.
  [[nodiscard]] static Controlled data(T value) {
    Controlled message;
    message.value_.emplace(std::move(value));
    return message;
  }

  [[nodiscard]] bool is_stop() const noexcept { return !value_.has_value(); }
  [[nodiscard]] bool is_data() const noexcept { return value_.has_value(); }

  /// Throws `Exception` for Stop.
  [[nodiscard]] T& value() & { return require(), *value_; }
  [[nodiscard]] const T& value() const& { return require(), *value_; }
  [[nodiscard]] T value() && { return require(), std::move(*value_); }

  bool operator==(const Controlled&) const = default;

 private:
  template <typename Base>
  friend class detail::ControlledCodec;

  void require() const {
    if (is_stop()) throw Exception{Errc::closed, "Stop has no value; check is_stop() first"};
  }

  std::optional<T> value_;
};

namespace detail {

template <typename Base>
class ControlledCodec {
 public:
  using value_type = Controlled<ValueOf<Base>>;
  static constexpr std::size_t min_size = 1;

  constexpr explicit ControlledCodec(Base base) : base_{std::move(base)} {}

  Status encode(const value_type& message, Writer& out) const {
    out.commit(store_little(message.is_stop() ? stop_tag : data_tag, out.reserve(1)));
    return message.is_stop() ? Status{} : base_.encode(*message.value_, out);
  }

  Status decode_into(Reader& in, value_type& into) const {
    if (!fill(in, 1)) return shortfall(in, 1);
    const auto tag = std::to_integer<std::uint8_t>(advance(in, 1)[0]);
    if (tag == data_tag) return in.nested([&] { return read(base_, in, slot_in(into.value_)); });
    if (tag != stop_tag) return out_of_range(in.offset() - 1, "the control tag", tag, 0, 1);
    into.value_.reset();
    return {};
  }
  Result<value_type> decode(Reader& in) const { return decode_fresh(*this, in); }
  WireType describe() const { return wrapped_type("controlled", detail::describe(base_)); }

 private:
  static constexpr std::uint8_t data_tag = 0;
  static constexpr std::uint8_t stop_tag = 1;

  [[no_unique_address]] Base base_;
};

}  // namespace detail

namespace codecs {

/// A codec of `Controlled<T>`: tag 0 and the bytes of `base` for data, tag 1 alone for Stop. Any
/// other tag is `corrupt`. This is the format of Apache REEF's control messages.
template <Codec Base>
[[nodiscard]] constexpr detail::ControlledCodec<Base> controlled(Base base) {
  return detail::ControlledCodec<Base>{std::move(base)};
}

}  // namespace codecs
}  // namespace towpath
