#pragma once

#include <string>
#include <string_view>
#include <towpath/core/result.hpp>
#include <vector>

namespace towpath::protocol {

/// Whether `name` is good for a topic, group or method. `what` says which, for the error.
Status check_name(std::string_view what, std::string_view name);
Status check_pattern(std::string_view pattern);

[[nodiscard]] bool matches(std::string_view pattern, std::string_view topic) noexcept;
/// Whether `pattern` matches all that `other`, a name or a pattern, does.
[[nodiscard]] bool covers(std::string_view pattern, std::string_view other) noexcept;

/// Whether someone who wrote `wanted`, a name or a pattern, may have meant `name`: they differ by
/// case, by a few letters, or by one segment at either end. False if it matches.
[[nodiscard]] bool is_near_miss(std::string_view wanted, std::string_view name);

/// A pattern up to its first wildcard. Every topic that it matches starts with this.
[[nodiscard]] std::string_view stem(std::string_view pattern) noexcept;
/// The stems of all the patterns that could match `topic`.
[[nodiscard]] std::vector<std::string_view> stems_for(std::string_view topic);

}  // namespace towpath::protocol
