#include "transport/security/policy.hpp"

#include <fmt/core.h>

namespace towpath::transport {

void check_listener(const Security& security, const Address& address) {
  if (security.keys.has_value() != security.allowed.empty()) return;
  throw Exception{
      Errc::invalid_argument,
      fmt::format("cannot listen on {}: {}", address.text(),
                  security.keys
                      ? "Security::allowed is empty, so nobody could connect; add the peers' keys"
                      : "Security::allowed is set, but only a listener with Security::keys can "
                        "check who connects; give it keys")};
}

void check_target(const Security& security, const Target& target) {
  if (target.server_key && !security.keys) {
    throw Exception{Errc::invalid_argument,
                    fmt::format("cannot connect to {}: a listener with keys admits only peers that "
                                "have their own; set Security::keys",
                                target.address.text())};
  }
  if (target.address.has_host_name()) return;
  const auto usable =
      permitted(security, target.server_key.has_value(), target.address, {target.address});
  if (!usable) throw Exception{Errc::invalid_argument, usable.error().message()};
}

Result<std::vector<Address>> permitted(const Security& security, bool is_encrypted,
                                       const Address& address, std::vector<Address> candidates) {
  if (is_encrypted || security.allow_plaintext) return candidates;
  std::erase_if(candidates, [](const Address& candidate) { return !candidate.is_local(); });
  if (!candidates.empty()) return candidates;
  return Error{
      Errc::refused,
      fmt::format("{} reaches beyond this host, and the link would be plaintext; {}, or "
                  "set Security::allow_plaintext on a network that you trust",
                  address.text(),
                  security.keys ? "give the listener's public key" : "set Security::keys")};
}

Error dialler_rebuffed(Rebuff rebuff, const Security& security, const Target& target) {
  std::string why;
  if (rebuff == Rebuff::unlisted && security.keys) {
    why = fmt::format("our key {} is not on its allow-list; add it to Security::allowed there",
                      security.keys->public_key().text());
  } else if (rebuff == Rebuff::wrong_server_key) {
    why = "the server key that we were given is not its own; check the key";
  } else if (rebuff == Rebuff::keys_on_one_side) {
    why = target.server_key ? "we use keys and it has none; use keys on both sides or on neither"
                            : "it uses keys; set Security::keys and connect with its public key";
  } else {
    why = fmt::format(
        "it hung up during the handshake. {}, or it is shutting down, is out of descriptors or is "
        "another kind of service",
        target.server_key ? "The server key may be wrong, or it has no keys"
                          : "It may use keys while this connection has none");
  }
  const Error error{Errc::refused,
                    fmt::format("{} refused the connection: {}", target.address.text(), why)};
  return rebuff == Rebuff::unlisted ? error.with("unlisted", "") : error;
}

Error listener_rebuffed(Rebuff rebuff, const Security& security, std::string_view address,
                        std::string_view who) {
  if (rebuff == Rebuff::unknown) {
    return {Errc::protocol_error,
            fmt::format("ignored a connection to {} that ended without a message: a port probe, "
                        "another protocol or ZeroMQ socket type, or a peer {} keys",
                        address, security.keys ? "without" : "that expects")};
  }
  std::string why;
  if (rebuff == Rebuff::unlisted) {
    why = fmt::format(
        "the key {} is not on the allow-list; to admit it, add it to "
        "Security::allowed",
        who);
  } else if (rebuff == Rebuff::wrong_server_key) {
    why = "it has the wrong server key; give it this listener's public key";
  } else {
    why = fmt::format("{}; use keys on both sides or on neither",
                      security.keys ? "it has no keys" : "it uses keys and this listener has none");
  }
  return {Errc::refused, fmt::format("refused a connection to {}: {}", address, why)};
}

Error nothing_listens(const Address& address) {
  return {Errc::unreachable,
          fmt::format("nothing answers at {}; start the listener or check the address",
                      address.text())};
}

}  // namespace towpath::transport
