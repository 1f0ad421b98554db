#pragma once

#include <sys/types.h>

#include <filesystem>
#include <towpath/bus/security.hpp>

#include "transport/address/address.hpp"
#include "transport/address/resolve.hpp"
#include "transport/loop/descriptor.hpp"

namespace towpath::transport {

/// Removes a socket file that we made, unless something else has taken its place.
class SocketFile {
 public:
  SocketFile() = default;
  explicit SocketFile(const std::filesystem::path& path);
  SocketFile(SocketFile&& other) noexcept { *this = std::move(other); }
  SocketFile& operator=(SocketFile&& other) noexcept;
  ~SocketFile();

 private:
  std::filesystem::path path_;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

/// A listening socket for libzmq to take over. We bind it ourselves because libzmq's own `bind`
/// steals live ipc paths, deletes regular files and cannot resolve host names.
struct Binding {
  /// As the user wrote it, with the port that it got.
  Address address;
  /// What the host name resolved to.
  Address numeric;
  Descriptor socket;
  SocketFile file = {};
};

/// For tcp and ipc. Throws as `Transport::listen` does.
[[nodiscard]] Binding bind_address(const Address& address, const Security& security,
                                   const Resolve& resolve);

}  // namespace towpath::transport
