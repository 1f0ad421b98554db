#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace towpath::detail {

/// The tightest CPU quota, rounded up, on the control groups listed in the file `membership` and on
/// their ancestors, under the mount point `root`. Reads both versions of the interface.
[[nodiscard]] std::optional<std::size_t> cpu_quota(const std::string& membership,
                                                   const std::string& root);

}  // namespace towpath::detail
