#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// CURVE keys, who may link to a bus, and what they may do. All are plain values. A mistake throws
// `Exception`.

namespace towpath {

/// The half of a key pair that may be given to anyone.
class PublicKey {
 public:
  /// From 40 characters of Z85. White space around them is ignored.
  [[nodiscard]] static PublicKey parse(std::string_view text);
  /// From a ZeroMQ certificate file, public or secret, as `KeyPair::save`, czmq and pyzmq write.
  [[nodiscard]] static PublicKey load(const std::filesystem::path& file);

  /// 40 characters of Z85.
  [[nodiscard]] const std::string& text() const noexcept { return text_; }

  friend bool operator==(const PublicKey& left, const PublicKey& right) = default;

 private:
  explicit PublicKey(std::string text) : text_{std::move(text)} {}

  std::string text_;
};

/// What a bus proves itself with.
class KeyPair {
 public:
  /// A new random pair.
  [[nodiscard]] static KeyPair generate();
  /// From a secret key in Z85, such as one kept in a secret store.
  [[nodiscard]] static KeyPair from_secret(std::string_view text);
  /// From a secret certificate. Given the public one, reads the secret one beside it.
  [[nodiscard]] static KeyPair load(const std::filesystem::path& file);

  /// Writes the public certificate to `file` and the secret one, which only its owner can read, to
  /// `file` + "_secret". If either exists, throws `already_exists` and leaves nothing new.
  void save(const std::filesystem::path& file) const;

  [[nodiscard]] const PublicKey& public_key() const noexcept { return public_key_; }
  /// 40 characters of Z85. Whoever has them can pass for this bus.
  [[nodiscard]] const std::string& secret_text() const noexcept { return secret_; }

 private:
  KeyPair(PublicKey public_key, std::string secret)
      : public_key_{std::move(public_key)}, secret_{std::move(secret)} {}

  PublicKey public_key_;
  std::string secret_;
};

/// What the holder of a key may do at the bus that limits it. Each list has patterns, as
/// subscriptions do, and what none of them matches is denied. At most 1,024 patterns in all.
struct Rights {
  /// Topics that it may send to this bus's subscriptions.
  std::vector<std::string> publish = {};
  /// Topics that it may receive from this bus's publishers, in any group or none, or by a tap.
  std::vector<std::string> subscribe = {};
  /// Topics that it may only tap, which takes no work from others and holds nobody back.
  std::vector<std::string> watch = {};
  /// Methods of this bus that it may call.
  std::vector<std::string> call = {};
  /// Methods for which this bus's calls may go to it.
  std::vector<std::string> serve = {};
  /// Topics whose publishers it may tell to forget a group, and so to drop its backlog.
  std::vector<std::string> forget = {};
  /// Whether it may read this bus's statistics, which name every topic, method and peer.
  bool stats = false;

  [[nodiscard]] static Rights all() { return {{">"}, {">"}, {">"}, {">"}, {">"}, {">"}, true}; }
  /// From the `rights` section of a certificate file; `all()` if it has none.
  [[nodiscard]] static Rights load(const std::filesystem::path& file);

  friend bool operator==(const Rights& left, const Rights& right) = default;
};

struct LimitedKey {
  PublicKey key;
  Rights rights;
};

/// By default a bus has no keys, and listens and connects on this host alone: loopback, ipc and
/// inproc. A host name is judged by the addresses that it resolves to. `Bus::keyring` changes keys
/// while the bus runs.
struct Security {
  /// With keys, every listener encrypts and admits only `allowed` and `limited`; none falls back to
  /// plaintext. A connection is encrypted when it is given its listener's public key.
  std::optional<KeyPair> keys = {};
  /// Who may connect to this bus, with every right. To listen with `keys`, some key must be
  /// admitted.
  std::vector<PublicKey> allowed = {};
  /// Permits links beyond this host that have neither encryption nor authentication.
  bool allow_plaintext = false;
  /// Who may connect with fewer rights. They hold whichever end connects, and even if the key is in
  /// `allowed` too.
  std::vector<LimitedKey> limited = {};
};

}  // namespace towpath
