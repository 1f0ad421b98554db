#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace towpath::mcap {

/// A regular file that grows by whole, durable pieces.
class OutputFile {
 public:
  OutputFile(std::filesystem::path path, bool overwrite);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  /// Returns once `bytes` are on disk, with room for `spare` more set aside where the file system
  /// can do that. After a failure the file is as it was.
  void append(std::string_view bytes, std::uint64_t spare);
  /// Gives back the room that was set aside.
  void trim();

  [[nodiscard]] std::uint64_t size() const { return size_; }

 private:
  void reserve(std::uint64_t bytes);
  [[noreturn]] void fail(int error_number) const;

  std::filesystem::path path_;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
};

}  // namespace towpath::mcap
