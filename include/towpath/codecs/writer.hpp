#pragma once

#include <cstddef>
#include <span>
#include <towpath/codecs/detail/memory.hpp>
#include <towpath/core/bytes.hpp>
#include <utility>

namespace towpath {

/// Where a codec puts its bytes: a buffer that grows, and that keeps its memory when cleared, so a
/// reused one does not allocate. Streams flush theirs between values, which is why a failed encode
/// never leaves half a value in a file. For one thread at a time.
class Writer {
 public:
  Writer() noexcept = default;
  Writer(Writer&& other) noexcept { swap(other); }
  Writer& operator=(Writer&& other) noexcept {
    Writer{std::move(other)}.swap(*this);
    return *this;
  }
  ~Writer();

  /// Appends `bytes`, which must not lie in this writer.
  void write(ByteView bytes) { commit(detail::copy_bytes(bytes, reserve(bytes.size()))); }

  /// Room for `count` bytes after those written. Fill some, then `commit` where they end.
  /// Pointers and views into the writer are good until it next grows.
  [[nodiscard]] std::byte* reserve(std::size_t count) {
    if (count > static_cast<std::size_t>(end_ - at_)) [[unlikely]] {
      grow(count);
    }
    return at_;
  }
  void commit(std::byte* end) noexcept { at_ = end; }

  [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(at_ - begin_); }
  /// What has been written, to change in place.
  [[nodiscard]] std::byte* data() noexcept { return begin_; }
  /// What has been written. It starts at an address aligned to 16.
  [[nodiscard]] ByteView view() const noexcept { return {begin_, size()}; }

  /// Forgets all but the first `count` bytes; `count` is at most `size()`.
  void truncate(std::size_t count) noexcept { at_ = begin_ + count; }
  /// Forgets all, and keeps the memory.
  void clear() noexcept { at_ = begin_; }

 private:
  [[gnu::cold]] void grow(std::size_t count);
  void swap(Writer& other) noexcept {
    std::swap(begin_, other.begin_);
    std::swap(at_, other.at_);
    std::swap(end_, other.end_);
  }

  std::byte* begin_ = nullptr;
  std::byte* at_ = nullptr;
  std::byte* end_ = nullptr;
};

}  // namespace towpath
