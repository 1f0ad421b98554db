#pragma once

#include <memory>
#include <string_view>
#include <towpath/bus/security.hpp>
#include <towpath/core/result.hpp>
#include <towpath/core/wait.hpp>
#include <utility>
#include <vector>

namespace towpath {
namespace detail {
class Engine;
}

/// Changes the keys of a bus while it runs. Copies share the bus, and any thread may use them.
///
/// Every call throws `invalid_argument` if the bus has no `Security::keys`, and `closed` once it is
/// closed.
class Keyring {
 public:
  /// Lets `key` connect, to every listener of the bus, with these rights in place of any it had.
  ///
  /// If that changes its rights, its sessions start again: messages that it may still have go on
  /// with none lost, and calls that were running fail with `peer_lost`. Throws `invalid_argument`
  /// for a bad pattern.
  void admit(const PublicKey& key, const Rights& rights = Rights::all()) const;

  /// Neither admits `key` any more nor trusts it as a server's, and ends its sessions before
  /// returning. What they had not settled goes to another member, or waits, as after any loss of a
  /// peer. Returns whether the key was admitted or trusted.
  bool revoke(const PublicKey& key) const;  // NOLINT(modernize-use-nodiscard)

  /// The keys that may connect, limited ones too.
  [[nodiscard]] std::vector<PublicKey> admitted() const;

  /// Replaces the server keys of `address`, which was given to `connect` with at least one. A
  /// session with a key that the bus then trusts nowhere ends. Throws `not_found` for any other
  /// address.
  void trust(std::string_view address, const std::vector<PublicKey>& server_keys) const;

  /// Has the bus prove itself with `keys` from now on. Its links are made again and its sessions go
  /// on, so no message or call is lost or repeated.
  ///
  /// It first asks every peer whether it admits, or trusts, the new public key. After an error
  /// nothing has changed: `refused` names the peers that do not, `timed_out` those that have not
  /// answered, and `already_exists` means that another rotation is under way.
  Status rotate(const KeyPair& keys, const Wait& wait = {}) const;

 private:
  friend class Bus;
  explicit Keyring(std::shared_ptr<detail::Engine> engine) : engine_{std::move(engine)} {}

  std::shared_ptr<detail::Engine> engine_;
};

}  // namespace towpath
