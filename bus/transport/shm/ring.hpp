#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <towpath/core/bytes.hpp>

// A stream of bytes from one process to another. Either may write anything anywhere in it at any
// time, so each end keeps its own position privately, and checks the other's whenever it loads it.
//
// No wake-up is missed, since each end stores its own word and then loads the other's, all in one
// order: a position and then a flag, or a flag and then a position.

namespace towpath::transport::shm {

inline constexpr std::size_t cache_line = 64;

/// Lies in shared memory, and starts as zeroes. Positions count bytes from the stream's start.
struct RingControl {
  alignas(cache_line) std::atomic<std::uint64_t> written;
  /// One more than the number of the core on which the writer last ran.
  std::atomic<std::uint32_t> writer_core;
  alignas(cache_line) std::atomic<std::uint64_t> read;
  /// The reader will look again without being woken.
  alignas(cache_line) std::atomic<std::uint32_t> is_reader_awake;
  alignas(cache_line) std::atomic<std::uint32_t> wants_room;
};
static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

/// As `RingControl::writer_core` has it, for the calling thread.
[[nodiscard]] std::uint32_t current_core() noexcept;

/// The size of `bytes` is a power of two.
struct Ring {
  RingControl* control = nullptr;
  std::span<std::byte> bytes;
};

class RingWriter {
 public:
  explicit RingWriter(Ring ring) noexcept : ring_{ring} {}

  /// Whether `size` bytes fit. A reader whose position makes no sense leaves no room.
  [[nodiscard]] bool has_room(std::size_t size) noexcept;
  /// Writes as many as fit, and returns their number.
  std::size_t write(ByteView bytes) noexcept;
  /// Lets the reader see what was written. Returns whether it must be woken.
  [[nodiscard]] bool publish() noexcept;
  /// Asks to be woken when the reader has read more. False if it has already.
  [[nodiscard]] bool await_room() noexcept;

 private:
  [[nodiscard]] std::size_t room() const noexcept;

  Ring ring_;
  std::uint64_t written_ = 0;
  std::uint64_t published_ = 0;
  std::uint64_t read_ = 0;  // as last seen
};

class RingReader {
 public:
  explicit RingReader(Ring ring) noexcept : ring_{ring} {}

  /// Brings `available` up to date. False if the writer's position makes no sense.
  [[nodiscard]] bool refresh() noexcept;
  [[nodiscard]] std::size_t available() const noexcept { return written_ - read_; }
  /// Copies out as many as are available, and returns their number.
  std::size_t read(std::span<std::byte> into) noexcept;
  /// Gives the writer the room of what was read. Returns whether it must be woken.
  [[nodiscard]] bool release() noexcept;
  /// Asks to be woken when more is written. False if more has been already.
  [[nodiscard]] bool await_input() noexcept;

 private:
  Ring ring_;
  std::uint64_t written_ = 0;  // as last seen
  std::uint64_t read_ = 0;
  std::uint64_t released_ = 0;
};

}  // namespace towpath::transport::shm
