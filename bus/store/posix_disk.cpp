#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include <climits>
#include <filesystem>

#include "store/disk.hpp"
#include "store/folder_lock.hpp"
#include "transport/loop/descriptor.hpp"

namespace towpath::store {
namespace {

using transport::Descriptor;
using transport::uninterrupted;

Error disk_error(std::string_view verb, const std::string& path, int number) {
  return {number == ENOENT ? Errc::not_found : Errc::io_error,
          fmt::format("cannot {} {}: {}", verb, path, transport::errno_text(number))};
}

[[noreturn]] void fail(std::string_view verb, const std::string& path, int number = errno) {
  if (number == ENOSPC || number == EDQUOT) throw DiskFull{disk_error(verb, path, number)};
  if (number == EMFILE || number == ENFILE) throw NoDescriptor{disk_error(verb, path, number)};
  throw Exception{disk_error(verb, path, number)};
}

/// Past the process's limit on a file's size the kernel would send it a signal.
void check_size_limit(const std::string& path, std::uint64_t end) {
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && end > limit.rlim_cur) {
    fail("write", path, EFBIG);
  }
}

void sync_folder(int descriptor, const std::string& path) {
  if (::fsync(descriptor) != 0) throw Exception{disk_error("sync", path, errno)};
}

class PosixFile final : public File {
 public:
  PosixFile(Descriptor file, std::string path) : file_{std::move(file)}, path_{std::move(path)} {}
  ~PosixFile() override {
    if (!mapping_.empty()) ::munmap(mapping_.data(), mapping_.size());
  }
  PosixFile(const PosixFile&) = delete;
  PosixFile& operator=(const PosixFile&) = delete;

  [[nodiscard]] const std::string& path() const noexcept override { return path_; }

  [[nodiscard]] std::uint64_t size() const override {
    struct stat status{};
    if (::fstat(file_.get(), &status) != 0) fail("read", path_);
    return static_cast<std::uint64_t>(status.st_size);
  }

  [[nodiscard]] bool read(std::uint64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const ssize_t count = uninterrupted(
          [&] { return ::pread(file_.get(), out.data(), out.size(), static_cast<off_t>(offset)); });
      if (count < 0) fail("read", path_);
      if (count == 0) return false;
      offset += static_cast<std::size_t>(count);
      out = out.subspan(static_cast<std::size_t>(count));
    }
    return true;
  }

  void write(std::uint64_t offset, std::span<const ByteView> parts) override {
    std::vector<iovec> pieces;
    std::uint64_t end = offset;
    for (const ByteView part : parts) {
      if (!part.empty()) pieces.push_back({const_cast<std::byte*>(part.data()), part.size()});
      end += part.size();
    }
    check_size_limit(path_, end);
    for (std::span<iovec> rest = pieces; !rest.empty();) {
      const int most = static_cast<int>(std::min<std::size_t>(rest.size(), IOV_MAX));
      const ssize_t count = uninterrupted(
          [&] { return ::pwritev(file_.get(), rest.data(), most, static_cast<off_t>(offset)); });
      if (count < 0) fail("write", path_);
      auto done = static_cast<std::size_t>(count);
      offset += done;
      for (; !rest.empty() && done >= rest[0].iov_len; rest = rest.subspan(1))
        done -= rest[0].iov_len;
      if (done > 0)
        rest[0] = {static_cast<std::byte*>(rest[0].iov_base) + done, rest[0].iov_len - done};
    }
  }

  void resize(std::uint64_t wanted) override {
    const auto length = static_cast<off_t>(wanted);
    if (wanted < size() && ::ftruncate(file_.get(), length) != 0) fail("write", path_);
    if (wanted == 0) return;
    check_size_limit(path_, wanted);
    int number = EINTR;
    while (number == EINTR) number = ::posix_fallocate(file_.get(), 0, length);
    if (number != 0) fail("write", path_, number);
  }

  void sync() override {
    if (::fdatasync(file_.get()) != 0) throw Exception{disk_error("sync", path_, errno)};
  }

  [[nodiscard]] std::span<std::byte> map() override {
    if (!is_written_in_place()) return {};
    const auto length = static_cast<std::size_t>(size());
    void* start = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
    if (start == MAP_FAILED) fail("map", path_);
    return mapping_ = {static_cast<std::byte*>(start), length};
  }

 private:
  /// Whether the room that `resize` took is all that writing will ever need. Btrfs's attribute for
  /// that does not hold after a snapshot, and an overlay does not say what lies under it.
  [[nodiscard]] bool is_written_in_place() const {
    struct statfs system{};
    if (::fstatfs(file_.get(), &system) != 0) return false;
    if (system.f_type == XFS_SUPER_MAGIC) {  // where a copy of the file may share its blocks
      const auto length = static_cast<off_t>(size());
      return ::fallocate(file_.get(), FALLOC_FL_UNSHARE_RANGE, 0, length) == 0 ||
             errno == EOPNOTSUPP;
    }
    return system.f_type == EXT4_SUPER_MAGIC || system.f_type == TMPFS_MAGIC;
  }

  Descriptor file_;
  std::string path_;
  std::span<std::byte> mapping_;
};

class PosixFolder final : public Folder {
 public:
  PosixFolder(std::string path, Access access)
      : folder_{::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)},
        path_{std::move(path)},
        may_write_{access != Access::look} {
    if (!folder_) fail("open the store", path_);
    if (!may_write_) return;
    if (::faccessat(folder_.get(), ".", W_OK, AT_EACCESS) != 0) fail("write in the store", path_);
    const int refusal = lock_.take();
    if (refusal == 0) return;
    if (refusal != EWOULDBLOCK) fail("lock the store", path_, refusal);
    throw Exception{Errc::already_exists,
                    fmt::format("the store {} is in use; one publisher has a store at a time, so "
                                "stop that one or use another folder",
                                path_)};
  }

  [[nodiscard]] const std::string& path() const noexcept override { return path_; }

  [[nodiscard]] std::vector<std::string> list() const override {
    std::vector<std::string> names;
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator{absolute_, error}) {
      names.push_back(entry.path().filename());
    }
    if (error) fail("read", path_, error.value());
    return names;
  }

  [[nodiscard]] std::unique_ptr<File> open(const std::string& name) const override {
    return open(name, may_write_ ? O_RDWR : O_RDONLY);
  }
  [[nodiscard]] std::unique_ptr<File> create(const std::string& name) override {
    return open(name, O_RDWR | O_CREAT | O_TRUNC);
  }
  void rename(const std::string& from, const std::string& to) override {
    if (::renameat(folder_.get(), from.c_str(), folder_.get(), to.c_str()) != 0) {
      fail("write", path_of(to));
    }
  }
  void remove(const std::string& name) override {
    if (::unlinkat(folder_.get(), name.c_str(), 0) == 0 || errno == ENOENT) return;
    fail("remove", path_of(name));
  }
  void sync() override { sync_folder(folder_.get(), path_); }

 private:
  [[nodiscard]] std::string path_of(const std::string& name) const {
    return std::filesystem::path{path_} / name;
  }

  [[nodiscard]] std::unique_ptr<File> open(const std::string& name, int flags) const {
    std::string path = path_of(name);
    Descriptor file{::openat(folder_.get(), name.c_str(), flags | O_CLOEXEC, 0666)};
    if (!file && errno == ENOENT && (flags & O_CREAT) == 0) return nullptr;
    if (!file) fail("open", path);
    return std::make_unique<PosixFile>(std::move(file), std::move(path));
  }

  Descriptor folder_;
  FolderLock lock_{folder_.get()};
  std::string path_;
  /// The program may change its working directory.
  std::filesystem::path absolute_ = std::filesystem::absolute(path_);
  bool may_write_;
};

/// Each new folder is synced into its parent.
void make_folders(const std::filesystem::path& path) {
  if (std::error_code error; std::filesystem::exists(path, error) || !path.has_relative_path())
    return;
  const std::filesystem::path parent = path.parent_path();
  make_folders(parent);
  if (::mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) fail("make the folder", path);
  if (const Descriptor above{::open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)}) {
    sync_folder(above.get(), parent);
  }
}

}  // namespace

std::unique_ptr<Folder> open_folder(const std::string& path, Access access) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    throw Exception{Errc::invalid_argument, "a store's path may not be empty or hold a null byte"};
  }
  if (access == Access::create) make_folders(std::filesystem::absolute(path));
  return std::make_unique<PosixFolder>(path, access);
}

}  // namespace towpath::store
