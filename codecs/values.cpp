// The errors of the codecs of maps, tags, enums and dates.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <towpath/codecs/choices.hpp>
#include <towpath/codecs/containers.hpp>
#include <towpath/codecs/transform.hpp>

namespace towpath::detail {

Status repeated_key(std::uint64_t offset) {
  return error_at(Errc::corrupt, offset, "the map already has this key");
}

void tag_too_large(std::int64_t tag) {
  throw Exception{Errc::invalid_argument, fmt::format("the tag {} is outside 0 to 255", tag)};
}

void tag_repeated(std::uint8_t tag) {
  throw Exception{Errc::invalid_argument,
                  fmt::format("the tag {} is given to two cases; give each its own", tag)};
}

Status unknown_tag(std::uint64_t offset, std::uint8_t tag, std::span<const std::uint8_t> known) {
  return error_at(Errc::corrupt, offset,
                  fmt::format("the tag {} is none of {}; the input is damaged, or the writer has "
                              "more cases",
                              tag, fmt::join(known, ", ")));
}

Status valueless_variant() {
  return Error{Errc::invalid_argument, "the variant lost its value to an exception"};
}

Status enum_out_of_range(const Reader* in, std::uint64_t offset, const std::string& value,
                         const std::string& first, const std::string& last) {
  const std::string what = fmt::format("the enum is {}, outside {} to {}", value, first, last);
  if (in == nullptr)
    return Error{Errc::invalid_argument, what + "; give it a wider range with codecs::enumeration"};
  return error_at(Errc::corrupt, offset,
                  what + "; the input is damaged, or the writer has more values");
}

void bad_enum_range() {
  throw Exception{Errc::invalid_argument,
                  "an enum's range must run from first to last, and fit the codec of its number"};
}

Result<std::chrono::year_month_day> date_of(std::chrono::sys_days day) {
  using namespace std::chrono;
  if (day >= sys_days{year::min() / January / 1} && day <= sys_days{year::max() / December / 31}) {
    return year_month_day{day};
  }
  return Error{Errc::corrupt,
               fmt::format("day {} is beyond the calendar", day.time_since_epoch().count())};
}

Result<std::chrono::sys_days> day_of(std::chrono::year_month_day date) {
  if (date.ok()) return std::chrono::sys_days{date};
  return Error{Errc::invalid_argument,
               fmt::format("{:04}-{:02}-{:02} is no date", static_cast<int>(date.year()),
                           static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()))};
}

}  // namespace towpath::detail
