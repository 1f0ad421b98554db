#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace towpath {

/// The most that a message's headers may take, counting four bytes for each beside its text.
inline constexpr std::size_t max_header_bytes = std::size_t{16} << 10;

/// What travels beside a payload. A message without headers pays nothing for them.
struct Headers {
  /// Within a group, messages with equal keys go to one member, in order. Empty for none.
  std::string key = {};
  /// A W3C Trace Context `traceparent`, carried as it is.
  std::string traceparent = {};
  /// Your own names (up to 255 bytes) and values. Any bytes; order and repeats are kept.
  std::vector<std::pair<std::string, std::string>> user = {};

  bool operator==(const Headers&) const = default;
};

}  // namespace towpath
