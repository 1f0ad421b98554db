#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace towpath::cli {

/// RFC 3339 in UTC, to the microsecond.
[[nodiscard]] std::string timestamp(std::chrono::system_clock::time_point wall);

/// RFC 3339, or an age such as "15m". Otherwise throws a `UsageError`, which says that `option`
/// also takes `others`.
[[nodiscard]] std::chrono::system_clock::time_point parse_time(const std::string& text,
                                                               std::string_view option,
                                                               std::string_view others);

}  // namespace towpath::cli
