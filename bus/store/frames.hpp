#pragma once

#include <deque>
#include <optional>
#include <towpath/core/function.hpp>

#include "protocol/topics/storage.hpp"
#include "store/disk.hpp"

// A frame is one batch as it travels, with a checksummed head. Segments, dead letters and last
// values are all rows of frames. docs/store-format.md has the layout.

namespace towpath::store {

using protocol::Batch;
using protocol::Batches;
using protocol::CalendarTime;
using protocol::Range;
using protocol::Ranges;

struct FrameHead {
  static constexpr std::size_t bytes = 64;
  /// A `lost` frame has no records. A repair leaves it in place of messages that were damaged.
  enum class Kind : std::uint8_t { packed, detached, lost };

  /// Where it is in its file.
  std::uint64_t offset = 0;
  Range sequences = {};
  /// The messages before this one were synced when it was written.
  std::uint64_t synced = 0;
  CalendarTime sent_at = {};
  Kind kind = Kind::packed;
  Compression compression = Compression::none;
  std::uint32_t note_bytes = 0;
  /// The record of a detached payload.
  std::uint32_t record_bytes = 0;
  std::uint32_t body_bytes = 0;
  std::uint64_t checksum = 0;

  /// Where the next frame is.
  [[nodiscard]] std::uint64_t end() const noexcept;
};

/// Gathers frames for one write. Each store has its own `salt`, so that no other's frame, nor a
/// message that holds one, passes for its own.
class FrameWriter {
 public:
  explicit FrameWriter(std::uint64_t salt) noexcept : salt_{salt} {}

  /// `batch` has no gaps.
  void add(const std::shared_ptr<const Batch>& batch, std::uint64_t synced = 0, ByteView note = {});
  void add_lost(Range sequences);
  /// Any other bytes, a multiple of 8.
  void add_block(Bytes block);

  [[nodiscard]] std::span<const ByteView> parts() const noexcept { return parts_; }
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

 private:
  void add_frame(FrameHead head, ByteView note, ByteView record, ByteView body);

  std::uint64_t salt_;
  std::vector<ByteView> parts_;
  std::deque<Bytes> owned_;
  Batches batches_;
  std::uint64_t size_ = 0;
};

/// Reads frames from a file, which may hold any bytes.
class FrameReader {
 public:
  /// It reads no further than `end`, nor than the file's size as it is now.
  FrameReader(const File& file, std::uint64_t salt, std::uint64_t end = ~std::uint64_t{0});

  /// Nothing, if no whole head is there or its frame does not fit in the file.
  [[nodiscard]] std::optional<FrameHead> head_at(std::uint64_t offset);
  /// The first whole head from `offset` on.
  [[nodiscard]] std::optional<FrameHead> find_head(std::uint64_t offset);
  /// Null if the frame is damaged, or `lost`.
  [[nodiscard]] std::shared_ptr<Batch> read_batch(const FrameHead& head, Bytes* note = nullptr);
  [[nodiscard]] std::uint64_t end() const noexcept { return end_; }

 private:
  [[nodiscard]] bool read(std::uint64_t offset, std::span<std::byte> out);

  const File& file_;
  std::uint64_t salt_;
  std::uint64_t end_;
  /// Small frames are read many at a time.
  Bytes window_;
  std::uint64_t window_at_ = 0;
};

}  // namespace towpath::store
