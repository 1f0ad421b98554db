#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <towpath/core/bytes.hpp>
#include <towpath/core/error.hpp>
#include <vector>

// What a store asks of a disk, real or simulated. Failures throw `Exception`, naming the file.

namespace towpath::store {

/// There was no room for a write, which may be tried again. A sync never throws this.
struct DiskFull : Exception {
  using Exception::Exception;
};

/// A file could not be opened for want of a descriptor. It too may be tried again.
struct NoDescriptor : DiskFull {
  using DiskFull::DiskFull;
};

/// A power cut may keep any part of what was written since the last `sync`.
class File {
 public:
  virtual ~File() = default;

  [[nodiscard]] virtual const std::string& path() const noexcept = 0;
  [[nodiscard]] virtual std::uint64_t size() const = 0;
  /// Fills `out`, or returns false if the file ends first.
  [[nodiscard]] virtual bool read(std::uint64_t offset, std::span<std::byte> out) const = 0;
  virtual void write(std::uint64_t offset, std::span<const ByteView> parts) = 0;
  void write(std::uint64_t offset, ByteView bytes) { write(offset, std::span{&bytes, 1}); }
  /// Cuts it, or extends it with zeros that have their room on the disk.
  virtual void resize(std::uint64_t size) = 0;
  virtual void sync() = 0;
  /// The whole file as memory, for as long as this object lives. What is put there survives the
  /// process. Empty if putting it there could find the disk full, which would be a SIGBUS.
  [[nodiscard]] virtual std::span<std::byte> map() = 0;
};

/// Making, renaming and removing files is sure to survive a power cut only after `sync`.
class Folder {
 public:
  virtual ~Folder() = default;

  [[nodiscard]] virtual const std::string& path() const noexcept = 0;
  [[nodiscard]] virtual std::vector<std::string> list() const = 0;
  /// Null if there is no such file.
  [[nodiscard]] virtual std::unique_ptr<File> open(const std::string& name) const = 0;
  /// An empty file, in place of any of that name.
  [[nodiscard]] virtual std::unique_ptr<File> create(const std::string& name) = 0;
  virtual void rename(const std::string& from, const std::string& to) = 0;
  /// It need not exist.
  virtual void remove(const std::string& name) = 0;
  virtual void sync() = 0;
};

enum class Access {
  /// Beside a running publisher, and with no right to write.
  look,
  /// As the only writer, for as long as the folder is open.
  change,
  /// The same, and the folder is made if it is missing.
  create,
};

[[nodiscard]] std::unique_ptr<Folder> open_folder(const std::string& path, Access access);

}  // namespace towpath::store
