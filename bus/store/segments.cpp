#include "store/segments.hpp"

#include <fmt/core.h>

#include <charconv>

#include "store/block.hpp"

namespace towpath::store {
namespace {

constexpr std::size_t most_hints = 1024;
constexpr std::uint64_t bytes_between_hints = std::uint64_t{256} << 10;

Exception unreadable(const std::string& path, Range sequences, std::uint64_t offset) {
  return damage(path, fmt::format("messages {} to {} cannot be read, at byte {}", sequences.first,
                                  sequences.end - 1, offset));
}

}  // namespace

std::string segment_name(std::uint64_t first) { return fmt::format("{:020}.log", first); }

std::vector<std::uint64_t> list_segments(const Folder& folder) {
  std::vector<std::uint64_t> firsts;
  for (const std::string& name : folder.list()) {
    std::uint64_t first = 0;
    std::from_chars(name.data(), name.data() + name.size(), first);
    if (first > 0 && name == segment_name(first)) firsts.push_back(first);
  }
  std::ranges::sort(firsts);
  return firsts;
}

std::uint64_t read_segment_head(const File& file, SegmentHead& head) {
  return read_block(file, head);
}

Bytes make_segment_head(const SegmentHead& head) { return make_block(head); }

// Opening

Segments::Segments(Folder& folder, const State& state, std::uint64_t synced)
    : folder_{folder}, state_{state}, end_{state.bookmarks.first}, synced_{end_} {
  for (const std::uint64_t first : list_segments(folder)) {
    // One may be removed meanwhile, if this is only a look.
    const std::unique_ptr<File> file = folder.open(segment_name(first));
    if (file) bytes_ += segments_.emplace_back(Segment{first, file->size()}).bytes;
  }
  const std::uint64_t found_from = segments_.empty() ? synced : segments_.front().first;
  if (found_from > end_) {
    throw damage(folder.path(), fmt::format("the file {} is missing, with messages {} to {}",
                                            segment_name(end_), end_, found_from - 1));
  }
  if (!segments_.empty()) scan_last(synced);
}

Segments::Opened Segments::open(std::size_t index) const {
  const Segment& segment = segments_[index];
  const std::string name = segment_name(segment.first);
  const Range sequences{segment.first,
                        index + 1 < segments_.size() ? segments_[index + 1].first : end_};
  Opened opened{folder_.open(name), sequences, 0, segment.bytes};
  if (!opened.file) {
    throw damage(folder_.path(), fmt::format("the file {} is missing, with messages {} to {}", name,
                                             sequences.first, sequences.end - 1));
  }
  SegmentHead head;
  opened.start = read_segment_head(*opened.file, head);
  if (head.salt != state_.salt || head.type.first != segment.first) {
    throw damage(opened.file->path(), "it is of another store, or was renamed");
  }
  opened.type = from_saved(head.type).type;
  return opened;
}

void Segments::scan_last(std::uint64_t synced) {
  Opened last = open(segments_.size() - 1);
  FrameReader frames{*last.file, state_.salt, last.bytes};
  end_ = last.sequences.first;
  std::uint64_t offset = unsynced_at_ = last.start;
  while (const std::optional<FrameHead> head = frames.head_at(offset)) {
    if (head->sequences.first != end_) break;
    if (head->kind != FrameHead::Kind::lost && !frames.read_batch(*head)) break;
    end_ = head->sequences.end;
    offset = head->end();
    if (end_ <= synced) unsynced_at_ = offset;
  }
  // A later frame may know that this one was synced.
  for (auto head = frames.find_head(offset); head; head = frames.find_head(head->end())) {
    synced = std::max(synced, head->synced);
  }
  if (end_ < synced) throw unreadable(last.file->path(), {end_, synced}, offset);

  synced_ = end_;
  bytes_ -= std::exchange(segments_.back().bytes, offset) - offset;
  last_ = std::move(last.file);
  last_type_ = std::move(last.type);
}

void Segments::recover(std::uint64_t segment_bytes) {
  segment_bytes_ = segment_bytes;
  if (!last_) return;
  // After a failed sync the kernel shows pages that it will never write, so they are written anew.
  const std::uint64_t size = segments_.back().bytes;
  Bytes piece;
  for (std::uint64_t offset = unsynced_at_; offset < size; offset += piece.size()) {
    piece.resize(std::min<std::uint64_t>(size - offset, std::size_t{1} << 20));
    if (!last_->read(offset, piece)) throw unreadable(last_->path(), {end_ - 1, end_}, offset);
    last_->write(offset, piece);
  }
  if (last_->size() > size) last_->resize(size);
  last_->sync();
}

// Writing

void Segments::roll_if_due() {
  const WireType& type = state_.types.back().type;
  const bool is_empty = last_ && segments_.back().first == end_;
  if (last_ && last_type_ == type && (is_empty || segments_.back().bytes < segment_bytes_)) return;
  sync();
  const Bytes head =
      make_segment_head({state_.id, state_.salt, state_.topic, to_saved({end_, type})});
  write_whole(folder_, segment_name(end_), std::array{ByteView{head}});
  last_ = folder_.open(segment_name(end_));
  if (is_empty) {
    bytes_ -= segments_.back().bytes;
    segments_.pop_back();
  }
  bytes_ += segments_.emplace_back(Segment{end_, head.size()}).bytes;
  last_type_ = type;
  hints_.erase(end_);
  hinted_at_ = 0;
}

void Segments::append(std::deque<std::shared_ptr<const Batch>>& batches) {
  while (!batches.empty()) {
    if (!last_ || segments_.back().bytes >= segment_bytes_) roll_if_due();
    const std::uint64_t offset = segments_.back().bytes;
    FrameWriter frames{state_.salt};
    auto next = batches.begin();
    do {
      frames.add(*next++, synced_);
    } while (next != batches.end() && offset + frames.size() < segment_bytes_);
    try {
      last_->write(offset, frames.parts());
    } catch (const DiskFull&) {
      last_->resize(offset);
      throw;
    }
    if (offset >= hinted_at_ + bytes_between_hints) add_hint(end_, hinted_at_ = offset);
    end_ = (*(next - 1))->first + (*(next - 1))->count();
    segments_.back().bytes += frames.size();
    bytes_ += frames.size();
    batches.erase(batches.begin(), next);
  }
  // At once, so that a segment which is full can be removed.
  if (last_ && segments_.back().bytes >= segment_bytes_) roll_if_due();
}

void Segments::sync() {
  if (synced_ == end_) return;
  last_->sync();
  synced_ = end_;
}

void Segments::remove_before(std::uint64_t first) {
  while (!segments_.empty() && segments_.front().first < first &&
         (segments_.size() > 1 ? segments_[1].first : end_) <= first) {
    if (segments_.size() == 1) last_.reset();
    folder_.remove(segment_name(segments_.front().first));
    bytes_ -= segments_.front().bytes;
    segments_.pop_front();
  }
}

// Reading

void Segments::add_hint(std::uint64_t sequence, std::uint64_t offset) {
  if (!hints_.emplace(sequence, offset).second) return;
  hint_order_.push_back(sequence);
  if (hint_order_.size() <= most_hints) return;
  hints_.erase(hint_order_.front());
  hint_order_.pop_front();
}

void Segments::read(Range wanted, Function<bool(Range, std::shared_ptr<Batch>)> take) {
  while (wanted.first < std::min(wanted.end, end_)) {
    const auto after = std::ranges::upper_bound(segments_, wanted.first, {}, &Segment::first);
    const Opened segment = open(static_cast<std::size_t>(after - segments_.begin()) - 1);
    FrameReader frames{*segment.file, state_.salt, segment.bytes};
    std::uint64_t sequence = segment.sequences.first;
    std::uint64_t offset = segment.start;
    if (const auto later = hints_.upper_bound(wanted.first);
        later != hints_.begin() && std::prev(later)->first > sequence) {
      std::tie(sequence, offset) = *std::prev(later);
    }

    bool wants_more = true;
    while (wants_more && sequence < std::min(wanted.end, segment.sequences.end)) {
      std::optional<FrameHead> head = frames.head_at(offset);
      if (!head || head->sequences.first != sequence ||
          head->sequences.end > segment.sequences.end) {
        head = frames.find_head(offset + 8);
        const bool is_later = head && head->sequences.first > sequence &&
                              head->sequences.end <= segment.sequences.end;
        // Damage to what is not wanted holds nobody up.
        if (!is_later || head->sequences.first > wanted.first) {
          throw unreadable(segment.file->path(),
                           {sequence, is_later ? head->sequences.first : segment.sequences.end},
                           offset);
        }
      }
      if (head->sequences.end > wanted.first) {
        std::shared_ptr<Batch> batch = frames.read_batch(*head);
        if (!batch && head->kind != FrameHead::Kind::lost) {
          throw unreadable(segment.file->path(), head->sequences, head->offset);
        }
        wanted.first = head->sequences.end;
        wants_more = take(head->sequences, std::move(batch));
      }
      sequence = head->sequences.end;
      offset = head->end();
    }
    if (sequence < segment.sequences.end) add_hint(sequence, offset);
    if (!wants_more) return;
  }
}

std::uint64_t Segments::find(CalendarTime time) {
  std::uint64_t found = synced_;
  for (std::size_t index = segments_.size(); index-- > 0;) {
    const Opened segment = open(index);
    FrameReader frames{*segment.file, state_.salt, segment.bytes};
    std::uint64_t sequence = segment.sequences.first;
    std::uint64_t after_earlier = sequence;
    for (std::uint64_t offset = segment.start; sequence < segment.sequences.end;) {
      const std::optional<FrameHead> head = frames.head_at(offset);
      if (!head || head->sequences.first != sequence) {
        throw unreadable(segment.file->path(), {sequence, segment.sequences.end}, offset);
      }
      // Lost messages have no time, so they may have been late enough.
      if (head->kind != FrameHead::Kind::lost) {
        if (head->sent_at >= time) break;
        after_earlier = head->sequences.end;
      }
      sequence = head->sequences.end;
      offset = head->end();
    }
    found = std::min(found, after_earlier);
    if (after_earlier > segment.sequences.first) break;
  }
  return found;
}

}  // namespace towpath::store
