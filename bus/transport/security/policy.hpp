#pragma once

#include <optional>
#include <towpath/bus/security.hpp>
#include <towpath/core/result.hpp>
#include <vector>

#include "transport/address/address.hpp"

// Which set-ups are allowed, and the words for each way of being refused.

namespace towpath::transport {

/// Where to dial, and whom to expect there.
struct Target {
  Address address;
  /// The key of one attempt. It is set whenever the link is to be encrypted.
  std::optional<PublicKey> server_key = {};
  /// All that a dialler may try, in order.
  std::vector<PublicKey> trusted = {};

  friend bool operator==(const Target& left, const Target& right) = default;
};

/// These throw `invalid_argument`.
void check_listener(const Security& security, const Address& address);
void check_target(const Security& security, const Target& target);

/// Those of `candidates`, the numeric addresses of `address`, that may be used, with `is_encrypted`
/// or without. `refused` if there is none.
[[nodiscard]] Result<std::vector<Address>> permitted(const Security& security, bool is_encrypted,
                                                     const Address& address,
                                                     std::vector<Address> candidates);

/// Why a connection ended before its handshake did.
enum class Rebuff { unlisted, wrong_server_key, keys_on_one_side, unknown };

/// With the detail "unlisted" if the server key was right, and ours is not admitted.
[[nodiscard]] Error dialler_rebuffed(Rebuff rebuff, const Security& security, const Target& target);
/// `who` is the peer's key and host, where known.
[[nodiscard]] Error listener_rebuffed(Rebuff rebuff, const Security& security,
                                      std::string_view address, std::string_view who = {});
[[nodiscard]] Error nothing_listens(const Address& address);

}  // namespace towpath::transport
