#include "transport/address/address.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <towpath/core/error.hpp>

namespace towpath::transport {
namespace {

constexpr std::size_t max_ipc_path_bytes = sizeof(sockaddr_un::sun_path) - 1;
constexpr std::size_t max_host_bytes = 253;

[[noreturn]] void reject_address(std::string_view text, std::string_view why) {
  throw Exception{Errc::invalid_argument, fmt::format("bad address \"{}\": {}", text, why)};
}

bool is_host_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
         c == '-' || c == '_';
}

std::uint16_t parse_port(std::string_view text, std::string_view digits) {
  if (digits == "*") return 0;
  std::uint16_t port = 0;
  const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), port);
  if (failure != std::errc{} || end != digits.end()) {
    reject_address(text, "the port must be a number from 0 to 65535");
  }
  return port;
}

Address parse_tcp(std::string_view text, std::string_view rest) {
  const std::size_t colon = rest.rfind(':');
  if (colon == std::string_view::npos || rest.ends_with(']')) {
    reject_address(text, "it has no port; write tcp://HOST:PORT");
  }
  const std::string_view host = rest.substr(0, colon);
  Address address{.name = std::string{host}, .port = parse_port(text, rest.substr(colon + 1))};
  if (host == "*") return address.at("0.0.0.0");
  if (host.starts_with('[') && host.ends_with(']')) {
    address.name = host.substr(1, host.size() - 2);
    if (!address.is_ipv6() || address.has_host_name()) {
      reject_address(text, "what is in brackets is no IPv6 address");
    }
    return address;
  }
  if (address.is_ipv6()) reject_address(text, "put an IPv6 address in brackets: tcp://[::1]:5555");
  if (host.empty() || host.size() > max_host_bytes ||
      !std::ranges::all_of(host, is_host_character)) {
    reject_address(text, "the host must be a name, an IP address, or * for every interface");
  }
  if (host.find_first_not_of("0123456789.") == std::string_view::npos && address.has_host_name()) {
    reject_address(text, "an IPv4 address is four numbers from 0 to 255");
  }
  return address;
}

Address parse_ipc(std::string_view text, std::string_view path) {
  if (path.empty() || path == "@" || path.starts_with('*')) {
    reject_address(text, "name a socket file, as in ipc:///run/app/bus");
  }
  if (path.size() > max_ipc_path_bytes) {
    reject_address(text, fmt::format("the path has {} bytes, over the limit of {}; use a shorter "
                                     "or a relative one",
                                     path.size(), max_ipc_path_bytes));
  }
  return {Address::Scheme::ipc, std::string{path}};
}

}  // namespace

Address Address::parse(std::string_view text) {
  const auto is_control = [](char c) { return static_cast<unsigned char>(c) < ' '; };
  if (std::ranges::any_of(text, is_control)) {
    throw Exception{Errc::invalid_argument,
                    "bad address: it holds a line end or another control character; remove it"};
  }
  if (text.starts_with("tcp://")) return parse_tcp(text, text.substr(6));
  if (text.starts_with("ipc://")) return parse_ipc(text, text.substr(6));
  if (text.starts_with("inproc://") && text.size() > 9) {
    return {Scheme::inproc, std::string{text.substr(9)}};
  }
  reject_address(text, "write tcp://HOST:PORT, ipc://PATH or inproc://NAME");
}

Address Address::parse_target(std::string_view text) {
  Address address = parse(text);
  if (address.scheme != Scheme::tcp) return address;
  if (address.port == 0) {
    reject_address(text, "only a listener may leave its port open; use the address it returned");
  }
  if (address.name == "0.0.0.0") return address.at("127.0.0.1");
  if (address.name == "::") return address.at("::1");
  return address;
}

std::string Address::text() const {
  switch (scheme) {
    case Scheme::ipc:
      return "ipc://" + name;
    case Scheme::inproc:
      return "inproc://" + name;
    case Scheme::tcp:
      break;
  }
  return is_ipv6() ? fmt::format("tcp://[{}]:{}", name, port)
                   : fmt::format("tcp://{}:{}", name, port);
}

bool Address::has_host_name() const { return scheme == Scheme::tcp && !SocketAddress::of(*this); }

bool Address::is_ipv6() const {
  return scheme == Scheme::tcp && name.find(':') != std::string::npos;
}

bool Address::is_local() const {
  if (scheme == Scheme::ipc || scheme == Scheme::inproc) return true;
  const std::optional<SocketAddress> numeric = SocketAddress::of(*this);
  if (!numeric) return false;
  if (numeric->storage.ss_family == AF_INET) {
    sockaddr_in four{};
    std::memcpy(&four, &numeric->storage, sizeof four);
    return ntohl(four.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  sockaddr_in6 six{};
  std::memcpy(&six, &numeric->storage, sizeof six);
  return IN6_IS_ADDR_LOOPBACK(&six.sin6_addr) ||
         (IN6_IS_ADDR_V4MAPPED(&six.sin6_addr) && six.sin6_addr.s6_addr[12] == IN_LOOPBACKNET);
}

std::optional<SocketAddress> SocketAddress::of(const Address& address) {
  if (address.scheme == Address::Scheme::inproc) return std::nullopt;
  SocketAddress result;
  if (address.scheme == Address::Scheme::ipc) {
    sockaddr_un local{};
    local.sun_family = AF_UNIX;
    address.name.copy(local.sun_path, max_ipc_path_bytes);
    if (address.name.starts_with('@')) local.sun_path[0] = '\0';  // Linux's abstract names
    std::memcpy(&result.storage, &local, sizeof local);
    result.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + address.name.size());
    return result;
  }
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const std::string port = std::to_string(address.port);
  if (::getaddrinfo(address.name.c_str(), port.c_str(), &hints, &found) != 0) return std::nullopt;
  std::memcpy(&result.storage, found->ai_addr, found->ai_addrlen);
  result.size = found->ai_addrlen;
  ::freeaddrinfo(found);
  return result;
}

std::uint16_t SocketAddress::port() const {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  sockaddr_in four{};
  std::memcpy(&four, &storage, sizeof four);
  return ntohs(four.sin_port);
}

}  // namespace towpath::transport
