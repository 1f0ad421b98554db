#pragma once

#include <functional>
#include <string>
#include <towpath/core/result.hpp>
#include <vector>

namespace towpath::transport {

/// Gives the IP addresses of a host name. It may block, and may outlive its transport.
using Resolve = std::function<Result<std::vector<std::string>>(const std::string& host)>;

/// Asks the system. IPv4 comes first, so that both ends of a link prefer the same address.
[[nodiscard]] Result<std::vector<std::string>> resolve_host(const std::string& host);

}  // namespace towpath::transport
