#include "transport/shm/mapping.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

namespace towpath::transport::shm {

std::shared_ptr<Mapping> Mapping::map(const Descriptor& file, std::size_t size, Access access) {
  auto mapping = std::make_shared<Mapping>();
  const int protection = access == Access::write ? PROT_READ | PROT_WRITE : PROT_READ;
  void* const data = ::mmap(nullptr, size, protection, MAP_SHARED, file.get(), 0);
  if (data == MAP_FAILED) return nullptr;
  mapping->data_ = static_cast<std::byte*>(data);
  mapping->size_ = size;
  return mapping;
}

std::shared_ptr<Mapping> Mapping::create(std::size_t size, Access others, Descriptor& file) {
  // Growing a file past this limit raises a signal that ends the process.
  if (rlimit most{}; ::getrlimit(RLIMIT_FSIZE, &most) != 0 || size > most.rlim_cur) return nullptr;
  file = Descriptor{::memfd_create("towpath", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(size)) != 0) return nullptr;
  std::shared_ptr<Mapping> mapping = map(file, size, Access::write);
  const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL |
                    (others == Access::read ? F_SEAL_FUTURE_WRITE : 0);
  return ::fcntl(file.get(), F_ADD_SEALS, seals) == 0 ? mapping : nullptr;
}

std::shared_ptr<Mapping> Mapping::adopt(const Descriptor& file, std::size_t most_bytes,
                                        Access access) {
  // The seal comes first: the size means nothing without it. A hole in huge pages can fault.
  const int seals = ::fcntl(file.get(), F_GET_SEALS);
  struct stat status{};
  struct statfs system{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file.get(), &status) != 0 ||
      ::fstatfs(file.get(), &system) != 0 || system.f_type != TMPFS_MAGIC) {
    return nullptr;
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  return size <= most_bytes ? map(file, size, access) : nullptr;
}

Mapping::~Mapping() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

bool Mapping::populate(std::size_t offset, std::size_t size) const noexcept {
  // Where the call is unknown, or pages are larger than the offset allows, they come as used.
  return ::madvise(data_ + offset, size, MADV_POPULATE_WRITE) == 0 || errno == EINVAL;
}

}  // namespace towpath::transport::shm
