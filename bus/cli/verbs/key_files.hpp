#pragma once

#include <optional>
#include <thread>
#include <towpath/bus/bus_options.hpp>
#include <towpath/bus/keyring.hpp>
#include <vector>

#include "arguments.hpp"

namespace towpath::cli {

/// What the files of `--key`, `--allow` and `--server-key` hold. A folder stands for the `.key`
/// files in it.
struct KeyFiles {
  std::optional<KeyPair> own;
  std::vector<LimitedKey> allowed;
  std::vector<PublicKey> server_keys;

  /// Throws `Exception` for a bad file. When reading `again`, a public key's file that is gone is
  /// no error: removing it is how its key is revoked.
  [[nodiscard]] static KeyFiles read(const NetworkArguments& network, bool again = false);
};

/// Reads the key files again at each SIGHUP, which every thread must have blocked.
class KeyWatch {
 public:
  /// Applies them to this bus from now on, and at once if a SIGHUP has come already.
  void start(const NetworkArguments& network, Keyring keyring);

 private:
  std::jthread watcher_;
};

}  // namespace towpath::cli
