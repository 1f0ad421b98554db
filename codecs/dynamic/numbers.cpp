// A value as a number of some type.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "values.hpp"

namespace towpath::types {
namespace {

using Decimal = DynamicValue::Decimal;

/// A number as `digits` times ten to the `exponent`, with no zero at either end of the digits.
struct Digits {
  bool is_negative = false;
  std::string digits;
  std::int64_t exponent = 0;

  /// Nothing unless `text` is in decimal notation.
  static std::optional<Digits> of(std::string_view text) {
    Digits number{text.starts_with('-'), {}};
    if (number.is_negative) text.remove_prefix(1);
    const std::size_t mark = std::min(text.find_first_of("eE"), text.size());
    if (mark < text.size()) {
      std::string_view power = text.substr(mark + 1);
      if (power.starts_with('+')) power.remove_prefix(1);
      std::int32_t value = power.starts_with('-') ? INT32_MIN : INT32_MAX;  // if it overflows
      if (power.empty() || std::from_chars(power.begin(), power.end(), value).ptr != power.end()) {
        return std::nullopt;
      }
      number.exponent = value;
    }
    bool is_fraction = false;
    bool has_digit = false;
    for (const char each : text.substr(0, mark)) {
      if (each == '.' && !std::exchange(is_fraction, true)) continue;
      if (each < '0' || each > '9') return std::nullopt;
      has_digit = true;
      if (is_fraction) --number.exponent;
      if (each != '0' || !number.digits.empty()) number.digits += each;
    }
    for (; number.digits.ends_with('0'); ++number.exponent) number.digits.pop_back();
    if (number.digits.empty()) number.exponent = 0;
    return has_digit ? std::optional{number} : std::nullopt;
  }

  [[nodiscard]] bool is_whole() const { return exponent >= 0; }
  /// How many digits stand before the point.
  [[nodiscard]] std::int64_t places() const { return std::ssize(digits) + exponent; }
  bool operator==(const Digits&) const = default;
};

Error number_misfit(std::string_view text, std::string_view problem) {
  return {Errc::invalid_argument, fmt::format("{} {}", shortened(text, 40), problem)};
}

/// With all its digits. Nothing if it is no number.
std::optional<std::string> written(const DynamicValue& value) {
  const auto real = [](double number) {
    return std::trunc(number) == number ? fmt::format("{:.0f}", number) : fmt::to_string(number);
  };
  if (const auto* number = value.get_if<Decimal>()) return number->text;
  if (const auto* number = value.get_if<std::int64_t>()) return std::to_string(*number);
  if (const auto* number = value.get_if<std::uint64_t>()) return std::to_string(*number);
  if (const auto* number = value.get_if<double>()) return real(*number);
  if (const auto* number = value.get_if<float>()) return real(*number);
  return std::nullopt;
}

/// Whether `number`, printed in full or in short, is what was `written`.
template <typename Real>
bool keeps_whole(Real number, const Digits& written) {
  const double wide = number;
  return Digits::of(fmt::format("{:.0f}", wide)) == written ||
         Digits::of(fmt::to_string(number)) == written ||
         Digits::of(fmt::to_string(wide)) == written;
}

template <typename Real>
Result<Real> to_real(const DynamicValue& value, std::string_view name) {
  using Limits = std::numeric_limits<Real>;
  if (const auto* same = value.get_if<Real>()) return *same;
  const auto* text = value.get_if<std::string>();
  std::optional<std::string> number = written(value);
  if (const auto* wide = value.get_if<double>(); wide != nullptr && std::abs(*wide) >= 1e16) {
    number = fmt::format("{:.16e}", *wide);
  }
  // JSON has no numbers for these.
  const std::string_view special = text != nullptr ? std::string_view{*text}
                                   : number        ? std::string_view{*number}
                                                   : std::string_view{};
  if (special == "NaN" || special == "nan" || special == "-nan") return Limits::quiet_NaN();
  if (special == "Infinity" || special == "inf") return Limits::infinity();
  if (special == "-Infinity" || special == "-inf") return -Limits::infinity();

  const std::optional<Digits> digits = number ? Digits::of(*number) : std::nullopt;
  if (!digits) return unexpected_value(name, value);
  Real nearest{};
  if (std::from_chars(number->data(), number->data() + number->size(), nearest).ec != std::errc{}) {
    if (digits->places() > 0)
      return number_misfit(*number, fmt::format("is out of range for {}", name));
    return digits->is_negative ? -Real{} : Real{};
  }
  // From 1e16 on, Python and others write every real with an exponent, and it is whole only because
  // it is large. Any other whole number may be a count or an id.
  const bool is_large_real =
      number->find_first_of("eE") != std::string::npos && digits->places() > 16;
  if (digits->is_whole() && !is_large_real && !keeps_whole(nearest, *digits)) {
    return number_misfit(*number, fmt::format("would become {:.0f} as a {}", nearest, name));
  }
  return nearest;
}

}  // namespace

Result<Integer> to_integer(const DynamicValue& value, const Type& type) {
  const Range range = type.range();
  if (const auto* whole = value.get_if<std::int64_t>()) {
    if (range.holds(Integer::of(*whole))) return Integer::of(*whole);
  }
  const auto name = [&] {
    return text_of({.kind = Kind::integer, .size = type.size, .is_signed = type.is_signed});
  };
  const std::optional<std::string> text = written(value);
  if (!text) return unexpected_value(name(), value);
  std::optional<Integer> number = Integer::parse(*text);
  if (!number) {
    const std::optional<Digits> digits = Digits::of(*text);
    if (!digits || !digits->is_whole()) {
      return number_misfit(*text, fmt::format("is not a whole number, as {} needs", name()));
    }
    constexpr std::int64_t most_digits = 20;
    const auto zeros = static_cast<std::size_t>(std::min(digits->exponent, most_digits));
    number = Integer::parse((digits->is_negative ? "-0" : "0") + digits->digits +
                            std::string(zeros, '0'));
  }
  if (number && range.holds(*number)) return *number;
  return number_misfit(*text, fmt::format("is out of range for {} ({} to {})", name(),
                                          range.first.text(), range.last.text()));
}

Result<float> to_float(const DynamicValue& value) { return to_real<float>(value, "float"); }
Result<double> to_double(const DynamicValue& value) {
  if (const auto* narrow = value.get_if<float>()) return double{*narrow};
  return to_real<double>(value, "double");
}

Error unexpected_value(std::string_view wanted, const DynamicValue& found) {
  std::string text = "null";
  if (const auto number = written(found)) text = shortened(*number, 40);
  if (const auto* flag = found.get_if<bool>()) text = *flag ? "true" : "false";
  if (const auto* string = found.get_if<std::string>()) {
    text = fmt::format("the string {:?}", shortened(*string, 40));
  }
  if (const auto* list = found.get_if<DynamicValue::List>()) {
    text = fmt::format("an array of {}", list->size());
  }
  if (found.get_if<DynamicValue::Entries>() != nullptr) text = "an object";
  if (found.get_if<Bytes>() != nullptr) text = "bytes";
  if (const auto* packed = found.get_if<DynamicValue::Packed>()) {
    const bool is_bytes = packed->element == DynamicValue::Packed::Element::bytes;
    text = is_bytes ? "bytes" : fmt::format("an array of {}", packed->size());
  }
  if (found.get_if<DynamicValue::Table>() != nullptr) text = "a FlatBuffer";
  return {Errc::invalid_argument, fmt::format("expected {}, found {}", shortened(wanted), text)};
}

}  // namespace towpath::types
