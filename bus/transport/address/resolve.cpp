#include "transport/address/resolve.hpp"

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <memory>

namespace towpath::transport {

Result<std::vector<std::string>> resolve_host(const std::string& host) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int failure = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); failure != 0) {
    return Error{Errc::unreachable, fmt::format("cannot resolve the host name {}: {}; check the "
                                                "name, or use an IP address",
                                                host, ::gai_strerror(failure))};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{first, ::freeaddrinfo};
  std::vector<std::string> hosts;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
      std::array<char, NI_MAXHOST> text{};
      if (entry->ai_family == family &&
          ::getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(), nullptr, 0,
                        NI_NUMERICHOST) == 0 &&
          std::ranges::find(hosts, text.data()) == hosts.end()) {
        hosts.emplace_back(text.data());
      }
    }
  }
  return hosts;
}

}  // namespace towpath::transport
