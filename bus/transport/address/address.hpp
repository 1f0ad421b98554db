#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace towpath::transport {

/// A checked address. libzmq is given only numeric ones that we have put together ourselves.
struct Address {
  enum class Scheme { tcp, ipc, inproc };

  Scheme scheme = Scheme::tcp;
  /// A host name, an IP address without brackets, a path or an inproc name.
  std::string name = {};
  std::uint16_t port = 0;

  /// Throws `invalid_argument`. The host `*` is 0.0.0.0, and the port `*` is 0.
  [[nodiscard]] static Address parse(std::string_view text);
  /// The same for dialling, which needs a port and takes "every interface" as this host.
  [[nodiscard]] static Address parse_target(std::string_view text);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool has_host_name() const;
  [[nodiscard]] bool is_ipv6() const;
  /// Whether traffic stays on this host. False for a host name: resolve it first.
  [[nodiscard]] bool is_local() const;
  [[nodiscard]] Address at(std::string host) const { return {scheme, std::move(host), port}; }

  friend bool operator==(const Address& left, const Address& right) = default;
};

struct SocketAddress {
  sockaddr_storage storage = {};
  socklen_t size = sizeof(sockaddr_storage);

  /// Nothing for a host name or inproc.
  [[nodiscard]] static std::optional<SocketAddress> of(const Address& address);
  [[nodiscard]] sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  /// Only for IPv4 and IPv6.
  [[nodiscard]] std::uint16_t port() const;
};

}  // namespace towpath::transport
