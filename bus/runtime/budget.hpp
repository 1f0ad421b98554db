#pragma once

#include <cassert>
#include <cstddef>

namespace towpath::detail {

/// Counts the bytes that a queue holds against its limit. It has no lock. An empty queue has room
/// for one item of any size, so no limit can make an item wait for ever.
class ByteBudget {
 public:
  explicit ByteBudget(std::size_t limit) noexcept : limit_{limit} {}

  /// For a queue that makes senders wait: the last item may go past the limit.
  [[nodiscard]] bool has_room() const noexcept { return used_ < limit_; }
  /// For a queue that refuses: only an item that is alone may go past it.
  [[nodiscard]] bool has_room_for(std::size_t bytes) const noexcept {
    return used_ == 0 || used_ + bytes <= limit_;
  }
  void take(std::size_t bytes) noexcept { used_ += bytes; }
  void give_back(std::size_t bytes) noexcept {
    assert(bytes <= used_);
    used_ -= bytes;
  }

  [[nodiscard]] std::size_t used() const noexcept { return used_; }
  [[nodiscard]] std::size_t limit() const noexcept { return limit_; }

 private:
  std::size_t limit_;
  std::size_t used_ = 0;
};

}  // namespace towpath::detail
