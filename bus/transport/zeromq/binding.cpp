#include "transport/zeromq/binding.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <thread>
#include <towpath/core/wait.hpp>

#include "transport/address/lookup.hpp"
#include "transport/security/policy.hpp"

namespace towpath::transport {
namespace {

[[noreturn]] void cannot_listen(const Address& address, Errc code, std::string_view why) {
  throw Exception{code, fmt::format("cannot listen on {}: {}", address.text(), why)};
}

[[noreturn]] void cannot_listen(const Address& address, int number) {
  const bool is_tcp = address.scheme == Address::Scheme::tcp;
  switch (number) {
    case EADDRINUSE:
      cannot_listen(address, Errc::address_in_use,
                    fmt::format("something else listens there; stop it, or choose another {}",
                                is_tcp ? "port (0 takes a free one)" : "path"));
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
      cannot_listen(address, Errc::invalid_argument,
                    "this host has no such address; use one of its own, or connect instead");
    case ENOENT:
      cannot_listen(address, Errc::invalid_argument, "its folder does not exist; create it first");
    case EACCES:
      cannot_listen(address, Errc::io_error,
                    is_tcp ? "permission denied; use a port from 1024 up"
                           : "permission denied; use a folder that this user can write to");
    default:
      cannot_listen(address, Errc::io_error, errno_text(number));
  }
}

Descriptor stream_socket(const SocketAddress& where) {
  return Descriptor{
      ::socket(where.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
}

/// Returns 0 or an `errno` value.
int start_listening(Binding& binding) {
  SocketAddress where = SocketAddress::of(binding.numeric).value();
  binding.socket = stream_socket(where);
  const int socket = binding.socket.get();
  const int yes = 1;
  if (socket < 0 || ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      ::bind(socket, where.get(), where.size) != 0 || ::listen(socket, SOMAXCONN) != 0 ||
      ::getsockname(socket, where.get(), &where.size) != 0) {
    return errno;
  }
  if (binding.address.scheme == Address::Scheme::tcp) {
    binding.address.port = binding.numeric.port = where.port();
  }
  return 0;
}

/// Keeps two processes from both finding a socket file stale, where the second would remove the
/// first one's new file. The folder is not ours, so a lock that stays taken is done without.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& file)
      : folder_{::open(absolute(file).parent_path().c_str(), O_RDONLY | O_CLOEXEC)} {
    const Time limit = Clock::now() + std::chrono::seconds{1};
    while (folder_ && ::flock(folder_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           Clock::now() < limit) {
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
  }
  // Closing would not unlock it if another thread had forked meanwhile.
  ~FolderLock() {
    if (folder_) ::flock(folder_.get(), LOCK_UN);
  }

 private:
  Descriptor folder_;
};

void remove_if_stale(const Address& address) {
  struct stat found{};
  if (::lstat(address.name.c_str(), &found) != 0) return;
  if (!S_ISSOCK(found.st_mode)) {
    cannot_listen(address, Errc::already_exists,
                  "a file that is not a socket is there; move it, or choose another path");
  }
  SocketAddress where = SocketAddress::of(address).value();
  const Descriptor probe = stream_socket(where);
  if (probe && ::connect(probe.get(), where.get(), where.size) != 0 && errno == ECONNREFUSED) {
    ::unlink(address.name.c_str());
  }
}

Binding bind_ipc(const Address& address) {
  const bool has_file = !address.name.starts_with('@');
  std::optional<FolderLock> lock;
  if (has_file) {
    lock.emplace(address.name);
    remove_if_stale(address);
  }
  Binding binding{address, address, {}};
  if (const int failure = start_listening(binding); failure != 0) cannot_listen(address, failure);
  if (has_file) binding.file = SocketFile{address.name};
  return binding;
}

}  // namespace

SocketFile::SocketFile(const std::filesystem::path& path) {
  struct stat made{};
  if (::lstat(path.c_str(), &made) != 0) return;
  path_ = absolute(path);  // the working folder may change
  device_ = made.st_dev;
  inode_ = made.st_ino;
}

SocketFile& SocketFile::operator=(SocketFile&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(device_, other.device_);
  std::swap(inode_, other.inode_);
  return *this;
}

SocketFile::~SocketFile() {
  struct stat found{};
  if (!path_.empty() && ::lstat(path_.c_str(), &found) == 0 && found.st_dev == device_ &&
      found.st_ino == inode_) {
    ::unlink(path_.c_str());
  }
}

Binding bind_address(const Address& address, const Security& security, const Resolve& resolve) {
  if (address.scheme == Address::Scheme::ipc) return bind_ipc(address);
  const auto candidates = addresses_of(address, resolve).and_then([&](std::vector<Address> all) {
    return permitted(security, security.keys.has_value(), address, std::move(all));
  });
  if (!candidates) cannot_listen(address, Errc::invalid_argument, candidates.error().message());
  int failure = 0;
  for (const Address& candidate : *candidates) {
    Binding binding{address, candidate, {}};
    failure = start_listening(binding);
    if (failure == 0) return binding;
    // After any other failure, peers would dial this address first and reach somebody else.
    if (failure != EADDRNOTAVAIL && failure != EAFNOSUPPORT) break;
  }
  cannot_listen(address, failure);
}

}  // namespace towpath::transport
