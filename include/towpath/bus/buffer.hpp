#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <towpath/core/bytes.hpp>
#include <utility>

namespace towpath {

/// Memory from `Bus::borrow`, to fill and then send. Peers in shared memory read a large one where
/// it lies, so it is never copied. It is aligned to 16, and may outlive its bus.
///
/// It starts with whatever this process last had there: write every byte that you send.
class Buffer {
 public:
  /// Empty, as is one that was moved from.
  Buffer() = default;
  Buffer(Buffer&& other) noexcept
      : memory_{std::move(other.memory_)}, size_{std::exchange(other.size_, 0)} {}
  Buffer& operator=(Buffer&& other) noexcept {
    memory_ = std::move(other.memory_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }
  ~Buffer() = default;

  [[nodiscard]] std::byte* data() const noexcept { return memory_.get(); }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::byte* begin() const noexcept { return data(); }
  [[nodiscard]] std::byte* end() const noexcept { return data() + size_; }

  /// Ends the writing, and gives the first `count` bytes, or all, to send any number of times.
  [[nodiscard]] SharedBytes share(std::size_t count = std::dynamic_extent) && noexcept {
    const ByteView bytes{data(), std::min(count, std::exchange(size_, 0))};
    return {std::move(memory_), bytes};
  }

 private:
  friend class Bus;
  Buffer(std::shared_ptr<std::byte[]> memory, std::size_t size) noexcept
      : memory_{std::move(memory)}, size_{size} {}

  std::shared_ptr<std::byte[]> memory_;
  std::size_t size_ = 0;
};

}  // namespace towpath
