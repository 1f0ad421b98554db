#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// CURVE keys, and who may link to a bus. All are plain values. A mistake throws `Exception`.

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

/// By default a bus has no keys, and listens and connects on this host alone: loopback, ipc and
/// inproc. A host name is judged by the addresses that it resolves to.
struct Security {
  /// With keys, every listener encrypts and admits only `allowed`; none falls back to plaintext.
  /// A connection is encrypted when it is given its listener's public key.
  std::optional<KeyPair> keys = {};
  /// Who may connect to this bus. To listen, give both this and `keys`, or neither.
  std::vector<PublicKey> allowed = {};
  /// Permits links beyond this host that have neither encryption nor authentication.
  bool allow_plaintext = false;
};

}  // namespace towpath
