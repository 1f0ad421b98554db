#include "times.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>
#include <optional>

#include "arguments.hpp"

namespace towpath::cli {
namespace {

using WallTime = std::chrono::system_clock::time_point;

std::optional<WallTime> time_of_age(std::string_view text) {
  std::uint32_t count = 0;
  const auto [unit, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  const std::size_t kind = std::string_view{"smhd"}.find(text.empty() ? ' ' : text.back());
  if (error != std::errc{} || unit != &text.back() || kind == std::string_view::npos) return {};
  constexpr std::array<std::int64_t, 4> seconds_in{1, 60, 3600, 86'400};
  const std::chrono::seconds age{count * seconds_in.at(kind)};
  const WallTime now = std::chrono::system_clock::now();
  return now - std::min(age, std::chrono::floor<std::chrono::seconds>(now.time_since_epoch()));
}

std::optional<WallTime> time_of_date(const std::string& text) {
  using namespace std::chrono;
  std::tm parts{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%d", &parts);
  if (rest == nullptr || (*rest != 'T' && *rest != 't' && *rest != ' ')) return {};
  rest = ::strptime(rest + 1, "%H:%M:%S", &parts);
  if (rest == nullptr) return {};
  nanoseconds fraction{};
  if (*rest == '.') {
    ++rest;
    for (nanoseconds digit = seconds{1}; *rest >= '0' && *rest <= '9'; ++rest) {
      fraction += (*rest - '0') * (digit /= 10);
    }
  }
  rest = ::strptime(rest, "%z", &parts);
  const year_month_day date{year{parts.tm_year + 1900},
                            month{static_cast<unsigned>(parts.tm_mon + 1)},
                            day{static_cast<unsigned>(parts.tm_mday)}};
  if (rest == nullptr || *rest != '\0' || !date.ok()) return {};
  // The clock's own range ends soon after these.
  const sys_days days =
      std::clamp(sys_days{date}, sys_days{1970y / 1 / 2}, sys_days{2250y / 1 / 1});
  return days + hours{parts.tm_hour} + minutes{parts.tm_min} +
         seconds{parts.tm_sec - parts.tm_gmtoff} + fraction;
}

}  // namespace

std::string timestamp(std::chrono::system_clock::time_point wall) {
  using std::chrono::floor;
  // Not by way of `wall`'s own unit, in which a peer's time could overflow when rounded down.
  const auto micros = floor<std::chrono::microseconds>(wall.time_since_epoch());
  const auto whole = floor<std::chrono::seconds>(micros);
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:06}Z", fmt::gmtime(std::time_t{whole.count()}),
                     (micros - whole).count());
}

WallTime parse_time(const std::string& text, std::string_view option, std::string_view others) {
  if (const std::optional<WallTime> time = time_of_age(text)) return *time;
  if (const std::optional<WallTime> time = time_of_date(text)) return *time;
  throw UsageError{
      fmt::format("{}: expected {}, a time with its zone such as "
                  "2026-03-01T09:30:00Z, or an age such as 90s, 15m, 2h or 7d; found {}",
                  option, others, text)};
}

}  // namespace towpath::cli
