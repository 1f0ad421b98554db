#include "output_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <towpath/core/error.hpp>

namespace towpath::mcap {
namespace {

/// A new file's contents survive a power cut only if its name does. Not every folder can be read.
void sync_folder_of(const std::filesystem::path& file) {
  const int folder = ::open((file.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  ::fsync(folder);
  ::close(folder);
}

}  // namespace

OutputFile::OutputFile(std::filesystem::path path, bool overwrite) : path_{std::move(path)} {
  std::error_code ignored;
  if (const auto status = std::filesystem::status(path_, ignored);
      exists(status) && !is_regular_file(status)) {
    throw Exception{Errc::invalid_argument,
                    fmt::format("{} is not a regular file; a recording needs one", path_.string())};
  }
  constexpr mode_t everybody = 0666;
  descriptor_ = ::open(path_.c_str(),
                       O_WRONLY | O_CREAT | O_CLOEXEC | (overwrite ? O_TRUNC : O_EXCL), everybody);
  if (descriptor_ < 0 && errno == EEXIST) {
    throw Exception{
        Errc::already_exists,
        fmt::format("{} exists; choose another name, or ask to overwrite it", path_.string())};
  }
  if (descriptor_ < 0) fail(errno);
  sync_folder_of(path_);
}

OutputFile::~OutputFile() { ::close(descriptor_); }

void OutputFile::append(std::string_view bytes, std::uint64_t spare) {
  reserve(bytes.size() + spare);
  std::size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::pwrite(
        descriptor_, bytes.data() + done, bytes.size() - done, static_cast<off_t>(size_ + done)));
    if (count < 0) break;
    done += static_cast<std::size_t>(count);
  }
  if (done < bytes.size() || TEMP_FAILURE_RETRY(::fdatasync(descriptor_)) != 0) {
    const int cause = errno;
    trim();
    fail(cause);
  }
  size_ += done;
}

void OutputFile::trim() {
  if (TEMP_FAILURE_RETRY(::ftruncate(descriptor_, static_cast<off_t>(size_))) != 0) fail(errno);
}

void OutputFile::reserve(std::uint64_t bytes) {
  // Writing past this limit would raise SIGXFSZ, and setting room aside does not check it.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_ + bytes > limit.rlim_cur) {
    fail(EFBIG);
  }
  if (TEMP_FAILURE_RETRY(::fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, static_cast<off_t>(size_),
                                     static_cast<off_t>(bytes))) != 0 &&
      (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) {
    fail(errno);
  }
}

void OutputFile::fail(int error_number) const {
  throw Exception{Errc::io_error, fmt::format("cannot write {}: {}", path_.string(),
                                              std::generic_category().message(error_number))};
}

}  // namespace towpath::mcap
