#include "number.hpp"

#include <flatbuffers/reflection.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <iterator>
#include <limits>

#include "json_value.hpp"

namespace towpath::cli {
namespace {

template <typename T>
bool parse_whole(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end();
}

/// A magnitude as `digits` times ten to the `exponent`, with no zero at either end of the digits.
struct Decimal {
  std::string digits;
  std::int64_t exponent = 0;

  explicit Decimal(std::string_view text) {
    const std::size_t mark = std::min(text.find_first_of("eE"), text.size());
    if (mark < text.size()) {
      std::string_view power = text.substr(mark + 1);
      if (power.starts_with('+')) power.remove_prefix(1);
      std::int32_t value = 0;
      if (!parse_whole(power, value)) value = power.starts_with('-') ? INT32_MIN : INT32_MAX;
      exponent = value;
    }
    bool is_fraction = false;
    for (const char c : text.substr(0, mark)) {
      if (c == '.') is_fraction = true;
      if (c == '.' || c == '-') continue;
      if (is_fraction) --exponent;
      if (c != '0' || !digits.empty()) digits += c;
    }
    for (; digits.ends_with('0'); ++exponent) digits.pop_back();
    if (digits.empty()) exponent = 0;
  }

  bool operator==(const Decimal&) const = default;
};

Error misfit(std::string_view text, std::string_view problem) {
  return {Errc::invalid_argument, fmt::format("{} {}", excerpt(text), problem)};
}

Result<std::uint64_t> exact_integer(std::string_view text, reflection::BaseType type) {
  const bool is_negative = text.starts_with('-');
  std::uint64_t magnitude = 0;
  bool fits = parse_whole(text.substr(is_negative ? 1 : 0), magnitude);
  if (!fits) {
    const Decimal decimal{text};
    if (decimal.exponent < 0 || text.find_first_of("NI") != std::string_view::npos) {
      return misfit(text, fmt::format("is not a whole number, as {} needs", scalar_name(type)));
    }
    constexpr std::int64_t most_digits = 20;
    const auto zeros = static_cast<std::size_t>(std::min(decimal.exponent, most_digits));
    fits = parse_whole("0" + decimal.digits + std::string(zeros, '0'), magnitude);
  }
  const std::size_t value_bits = 8 * flatbuffers::GetTypeSize(type) - (is_signed(type) ? 1 : 0);
  const std::uint64_t highest = UINT64_MAX >> (64 - value_bits);
  const std::uint64_t lowest = is_signed(type) ? highest + 1 : 0;
  if (!fits || magnitude > (is_negative ? lowest : highest)) {
    return misfit(text, fmt::format("is out of range for {} ({}{} to {})", scalar_name(type),
                                    lowest == 0 ? "" : "-", lowest, highest));
  }
  return is_negative ? 0 - magnitude : magnitude;
}

/// Nothing is lost if `value`, printed again, has every digit.
template <typename Real>
bool keeps_digits(Real value, const Decimal& written) {
  const std::size_t count = written.digits.size();
  if (count <= std::numeric_limits<Real>::digits10 && std::isnormal(value)) return true;
  constexpr std::size_t longest_exact_double = 767;
  if (count > longest_exact_double) return false;
  const double wide = value;
  return written == Decimal{fmt::to_string(value)} || written == Decimal{fmt::to_string(wide)} ||
         (count > 0 && written == Decimal{fmt::format("{:.{}e}", wide, count - 1)});
}

/// Whether `text` may be a count or an id. From 1e16 on, Python and others write every real with an
/// exponent, and there it is whole only because it is large.
bool is_meant_as_whole(std::string_view text, const Decimal& written) {
  const bool is_large_real = text.find_first_of("eE") != std::string_view::npos &&
                             std::ssize(written.digits) + written.exponent > 16;
  return written.exponent >= 0 && !is_large_real;
}

template <typename Real, typename Bits>
Result<std::uint64_t> exact_real(std::string_view text, reflection::BaseType type) {
  Real value{};
  if (!parse_whole(text, value)) {
    return misfit(text, fmt::format("is out of range for {}", scalar_name(type)));
  }
  if (const Decimal written{text};
      std::isfinite(value) && is_meant_as_whole(text, written) && !keeps_digits(value, written)) {
    return misfit(
        text, fmt::format("has more digits than a {} keeps; write {}{}", scalar_name(type), value,
                          type == reflection::Float ? ", or use double" : ""));
  }
  return std::bit_cast<Bits>(value);
}

template <typename Real>
void append_real(std::string& out, Real value) {
  if (std::isnan(value)) {
    out += "\"NaN\"";
  } else if (std::isinf(value)) {
    out += value < 0 ? "\"-Infinity\"" : "\"Infinity\"";
  } else {
    const std::size_t start = out.size();
    fmt::format_to(std::back_inserter(out), "{}", value);
    // Without a fraction many parsers make an integer of it, and -0 loses its sign.
    if (out.find_first_of(".e", start) == std::string::npos) out += ".0";
  }
}

}  // namespace

bool is_signed(reflection::BaseType type) {
  return type == reflection::Byte || type == reflection::Short || type == reflection::Int ||
         type == reflection::Long;
}

std::uint64_t load_bits(ByteView bytes, bool extend_sign) {
  std::uint64_t bits = extend_sign && bytes.back() >= std::byte{0x80} ? UINT64_MAX : 0;
  for (std::size_t i = bytes.size(); i-- > 0;)
    bits = bits << 8 | std::to_integer<unsigned>(bytes[i]);
  return bits;
}

void store_bits(std::uint64_t bits, std::span<char> bytes) {
  for (char& byte : bytes) byte = static_cast<char>(std::exchange(bits, bits >> 8));
}

std::uint64_t rank(std::uint64_t bits, reflection::BaseType type) {
  constexpr std::uint64_t sign = std::uint64_t{1} << 63;
  if (!flatbuffers::IsFloat(type)) return is_signed(type) ? bits ^ sign : bits;
  if (type == reflection::Float) bits <<= 32;
  return (bits & sign) != 0 ? 0 - bits : bits | sign;
}

std::string scalar_name(reflection::BaseType type) {
  std::string name = reflection::EnumNameBaseType(type);
  for (char& c : name) c = static_cast<char>(c | 0x20);
  return name;
}

Result<std::uint64_t> exact_number(std::string_view text, reflection::BaseType type) {
  if (type == reflection::Float) return exact_real<float, std::uint32_t>(text, type);
  if (type == reflection::Double) return exact_real<double, std::uint64_t>(text, type);
  return exact_integer(text, type);
}

void append_number(std::string& out, std::uint64_t bits, reflection::BaseType type) {
  if (type == reflection::Float) {
    append_real(out, std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  } else if (type == reflection::Double) {
    append_real(out, std::bit_cast<double>(bits));
  } else if (is_signed(type)) {
    out += fmt::format_int{static_cast<std::int64_t>(bits)}.c_str();
  } else {
    out += fmt::format_int{bits}.c_str();
  }
}

}  // namespace towpath::cli
