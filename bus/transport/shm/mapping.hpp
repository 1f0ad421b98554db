#pragma once

#include <cstddef>
#include <memory>

#include "transport/loop/descriptor.hpp"

namespace towpath::transport::shm {

/// A memfd in this process's address space. It has no name, so it ends with its last mapping, and
/// its size is sealed, so no access within it can fault.
class Mapping {
 public:
  /// What the process that is given the descriptor may do.
  enum class Access { read, write };

  /// Zeroes, of which no page is resident yet. Null if the system refuses.
  [[nodiscard]] static std::shared_ptr<Mapping> create(std::size_t size, Access others,
                                                       Descriptor& file);
  /// A peer's file. Null unless it is sealed, in ordinary pages, and of at most `most_bytes`.
  [[nodiscard]] static std::shared_ptr<Mapping> adopt(const Descriptor& file,
                                                      std::size_t most_bytes, Access access);

  Mapping() = default;
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// Makes these pages resident in one go. False if there is no memory for them.
  [[nodiscard]] bool populate(std::size_t offset, std::size_t size) const noexcept;

 private:
  static std::shared_ptr<Mapping> map(const Descriptor& file, std::size_t size, Access access);

  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace towpath::transport::shm
