#pragma once

#include <deque>
#include <map>

#include "store/state.hpp"

namespace towpath::store {

/// The block that starts a segment. With it a segment can be read alone.
struct SegmentHead {
  std::uint64_t id = 0;
  std::uint64_t salt = 0;
  std::string topic;
  /// Its `first` is that of the segment.
  SavedType type;
};

[[nodiscard]] std::string segment_name(std::uint64_t first);
/// The first sequence numbers of the folder's segments, in order.
[[nodiscard]] std::vector<std::uint64_t> list_segments(const Folder& folder);
/// Returns where its frames start.
std::uint64_t read_segment_head(const File& file, SegmentHead& head);
[[nodiscard]] Bytes make_segment_head(const SegmentHead& head);

/// A store's messages: files of frames, each named after its first message. Only the last is
/// written to, and the one before it is synced before that is made.
class Segments {
 public:
  /// Finds the end of the messages, and changes nothing. Throws if any before `synced` are missing
  /// from the folder or damaged in the last segment. `state` must outlive it.
  Segments(Folder& folder, const State& state, std::uint64_t synced);

  /// Cuts a torn tail, and syncs all before it. From then on a segment ends at `segment_bytes`.
  void recover(std::uint64_t segment_bytes);
  /// Starts a new segment, unless the last one has the state's newest type and some room.
  void roll_if_due();
  /// Takes batches from the front as it writes them. After `DiskFull` it may be called again.
  void append(std::deque<std::shared_ptr<const Batch>>& batches);
  void sync();
  void remove_before(std::uint64_t first);

  /// Gives `take` each batch with messages in `wanted`, in order, until it returns false. One that
  /// a repair has found lost is null. Throws for damage.
  void read(Range wanted, Function<bool(Range, std::shared_ptr<Batch>)> take);
  /// The first message of the first batch that was begun at `time` or later; at most `synced()`.
  [[nodiscard]] std::uint64_t find(CalendarTime time);

  struct Segment {
    std::uint64_t first = 0;
    std::uint64_t bytes = 0;
  };
  [[nodiscard]] const std::deque<Segment>& all() const noexcept { return segments_; }
  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }
  /// The sequence number after the last message that is written, and after the last that is synced.
  [[nodiscard]] std::uint64_t end() const noexcept { return end_; }
  [[nodiscard]] std::uint64_t synced() const noexcept { return synced_; }

 private:
  struct Opened {
    std::unique_ptr<File> file;
    Range sequences;
    std::uint64_t start = 0;
    std::uint64_t bytes = 0;
    WireType type = {};
  };

  [[nodiscard]] Opened open(std::size_t index) const;
  void scan_last(std::uint64_t synced);
  void add_hint(std::uint64_t sequence, std::uint64_t offset);

  Folder& folder_;
  const State& state_;
  std::deque<Segment> segments_;
  std::uint64_t bytes_ = 0;
  std::uint64_t segment_bytes_ = 0;

  std::unique_ptr<File> last_;  // null while there is no segment
  WireType last_type_;
  std::uint64_t end_;
  std::uint64_t synced_;
  /// Where, in the last segment as it was found, the frames start that may not be synced.
  std::uint64_t unsynced_at_ = 0;

  /// Where some frames are, by their first message, so that a read need not walk a whole segment.
  std::map<std::uint64_t, std::uint64_t> hints_;
  std::deque<std::uint64_t> hint_order_;
  std::uint64_t hinted_at_ = 0;
};

}  // namespace towpath::store
