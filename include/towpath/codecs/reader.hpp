#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <towpath/core/bytes.hpp>
#include <towpath/core/result.hpp>

namespace towpath {

/// What decoding one value may cost. Input past a limit fails with `limit_exceeded`, naming it.
struct DecodeLimits {
  /// The most that any length may claim, that a value's compressed parts may inflate to in all,
  /// and that one value may take up in a stream.
  std::size_t max_bytes = std::size_t{64} << 20;
  /// The memory that the elements of a value's vectors and maps may take in all, since a byte of
  /// input can stand for a large element. Vectors of plain numbers are held to `max_bytes` instead.
  std::size_t max_memory_bytes = std::size_t{256} << 20;
  /// How deep containers and wrappers may nest, and the tables of a FlatBuffer.
  std::uint32_t max_depth = 64;
  /// Tables in one FlatBuffer.
  std::uint32_t max_tables = 1'000'000;
};

namespace detail {

struct ReaderAccess;

/// The slow path of a `Reader` on a stream.
class ByteSource {
 public:
  /// A window that starts with the bytes of `unread` and holds at least `wanted`; a shorter one if
  /// the stream has no more to give. Bytes of earlier windows stay where they are.
  virtual ByteView extend(ByteView unread, std::size_t wanted) = 0;
  /// Why `extend` fell short, unless the stream simply ended.
  virtual Status failure() = 0;

 protected:
  ~ByteSource() = default;
};

/// The part of a reader that changes while it is inside a frame.
struct Window {
  const std::byte* begin = nullptr;
  const std::byte* at = nullptr;
  const std::byte* end = nullptr;
  std::uint64_t offset = 0;  // of `begin`
  ByteSource* source = nullptr;
  const std::shared_ptr<const void>* owner = nullptr;
  bool is_enclosed = false;   // a whole frame: running out is damage, not a need for more
  bool is_transient = false;  // gone before the value is used, so there can be no views of it
};

}  // namespace detail

/// Where a codec takes its bytes from: a window on memory that, on a stream, refills when it runs
/// out. After an error its position is unspecified. For one thread at a time.
class Reader {
 public:
  /// Reads `bytes`, which must outlive the reader and any views decoded from it.
  explicit Reader(ByteView bytes, const DecodeLimits& limits = {}) noexcept
      : window_{bytes.data(), bytes.data(), bytes.data() + bytes.size()}, limits_{limits} {}
  /// The same, and a `SharedBytes` or `Flat` decoded from it shares the memory without a copy.
  explicit Reader(const SharedBytes& bytes, const DecodeLimits& limits = {}) noexcept
      : Reader{bytes.view(), limits} {
    if (bytes.owner()) window_.owner = &bytes.owner();
  }
  explicit Reader(SharedBytes&& bytes, const DecodeLimits& limits = {}) = delete;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  /// The next `count` bytes, or `truncated`. Copy from them what the value needs to keep.
  Result<ByteView> take(std::size_t count) {
    if (!fill(count)) [[unlikely]] {
      return shortfall(count);
    }
    return ByteView{advance(count), count};
  }

  /// Runs `decode`, which returns a `Status` or `Result`, one level deeper. The library's
  /// containers do this themselves; a codec that calls itself directly should too.
  template <typename F>
  auto nested(F&& decode) -> decltype(decode()) {
    if (depth_ >= limits_.max_depth) [[unlikely]] {
      return too_deep();
    }
    ++depth_;
    auto result = decode();
    --depth_;
    return result;
  }

  /// An error that says `what` is wrong at this offset. Containers add the path on its way out.
  [[nodiscard, gnu::cold]] Error error(Errc code, std::string_view what) const;

  /// Bytes read so far. Inside a compressed frame: the frame's offset plus the inflated bytes read.
  [[nodiscard]] std::uint64_t offset() const noexcept {
    return window_.offset + static_cast<std::uint64_t>(window_.at - window_.begin);
  }
  /// The bytes at hand. On a stream more may follow.
  [[nodiscard]] ByteView unread() const noexcept { return {window_.at, window_.end}; }
  [[nodiscard]] const DecodeLimits& limits() const noexcept { return limits_; }

 private:
  friend struct detail::ReaderAccess;

  bool fill(std::size_t count) {
    return count <= static_cast<std::size_t>(window_.end - window_.at) || refill(count);
  }
  const std::byte* advance(std::size_t count) noexcept {
    return std::exchange(window_.at, window_.at + count);
  }
  [[gnu::cold]] bool refill(std::size_t count);
  [[gnu::cold]] Error shortfall(std::size_t count);
  [[nodiscard, gnu::cold]] Error too_deep() const;

  detail::Window window_;
  DecodeLimits limits_;
  std::size_t memory_ = 0;
  std::size_t inflated_ = 0;
  std::uint32_t depth_ = 0;
  std::uint64_t wanted_ = 0;  // after running out: the least offset at which the value can end
};

}  // namespace towpath
