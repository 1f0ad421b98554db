#include "store/frames.hpp"

#include <array>
#include <towpath/codecs/detail/checksum.hpp>

#include "protocol/topics/data_message.hpp"
#include "protocol/wire/header_block.hpp"
#include "protocol/wire/limits.hpp"

namespace towpath::store {
namespace {

using protocol::padded;

constexpr std::size_t smallest_window = 4096;
constexpr std::size_t largest_window = std::size_t{128} << 10;

std::uint64_t checksum_of(std::uint64_t salt, ByteView note, ByteView record, ByteView body) {
  return detail::xxh3(body, detail::xxh3(record, detail::xxh3(note, salt)));
}

bool inflate(SharedBytes& bytes, Compression compression, std::size_t limit) {
  if (compression == Compression::none) return true;
  Bytes plain;
  if (!detail::decompress(compression, bytes, limit, plain)) return false;
  plain.shrink_to_fit();
  bytes = SharedBytes{std::move(plain)};
  return true;
}

}  // namespace

std::uint64_t FrameHead::end() const noexcept {
  return offset + bytes + padded(note_bytes) + padded(record_bytes) + padded(body_bytes);
}

void FrameWriter::add(const std::shared_ptr<const Batch>& batch, std::uint64_t synced,
                      ByteView note) {
  batches_.push_back(batch);
  add_frame({.sequences = {batch->first, batch->first + batch->count()},
             .synced = synced,
             .sent_at = batch->sent_at,
             .kind = batch->is_detached ? FrameHead::Kind::detached : FrameHead::Kind::packed,
             .compression = batch->compression},
            note, batch->is_detached ? batch->records.view() : ByteView{},
            batch->compression == Compression::none ? batch->body() : batch->compressed);
}

void FrameWriter::add_lost(Range sequences) {
  add_frame({.sequences = sequences, .kind = FrameHead::Kind::lost}, {}, {}, {});
}

void FrameWriter::add_block(Bytes block) {
  size_ += block.size();
  parts_.emplace_back(owned_.emplace_back(std::move(block)));
}

void FrameWriter::add_frame(FrameHead head, ByteView note, ByteView record, ByteView body) {
  Bytes front(FrameHead::bytes + padded(note.size()) + padded(record.size()));
  const auto put = [&](std::size_t at, auto value) {
    protocol::store<decltype(value)>(&front[at], value);
  };
  put(8, checksum_of(salt_, note, record, body));
  put(16, head.sequences.first);
  put(24, head.sequences.end);
  put(32, head.synced);
  put(40, protocol::to_microseconds(head.sent_at.time_since_epoch()));
  put(48, static_cast<std::uint8_t>(head.kind));
  put(49, static_cast<std::uint8_t>(head.compression));
  put(52, static_cast<std::uint32_t>(note.size()));
  put(56, static_cast<std::uint32_t>(record.size()));
  put(60, static_cast<std::uint32_t>(body.size()));
  put(0, detail::xxh3(ByteView{front}.subspan(8, FrameHead::bytes - 8), salt_));
  std::ranges::copy(note, front.data() + FrameHead::bytes);
  std::ranges::copy(record, front.data() + FrameHead::bytes + padded(note.size()));
  add_block(std::move(front));

  static constexpr std::array<std::byte, 8> zeros{};
  parts_.push_back(body);
  parts_.push_back(ByteView{zeros}.first(padded(body.size()) - body.size()));
  size_ += padded(body.size());
}

FrameReader::FrameReader(const File& file, std::uint64_t salt, std::uint64_t end)
    : file_{file}, salt_{salt}, end_{std::min(end, file.size())} {}

bool FrameReader::read(std::uint64_t offset, std::span<std::byte> out) {
  if (offset > end_ || out.size() > end_ - offset) return false;
  if (out.empty()) return true;
  const std::uint64_t window_end = window_at_ + window_.size();
  if (offset < window_at_ || offset + out.size() > window_end) {
    if (out.size() > smallest_window) return file_.read(offset, out);
    const bool follows = offset >= window_at_ && offset <= window_end + smallest_window;
    const std::size_t size =
        std::clamp(follows ? 2 * window_.size() : 0, smallest_window, largest_window);
    window_.resize(std::min<std::uint64_t>(size, end_ - offset));
    window_at_ = offset;
    if (!file_.read(offset, window_)) {
      window_.clear();
      return false;
    }
  }
  std::copy_n(&window_[offset - window_at_], out.size(), out.data());
  return true;
}

std::optional<FrameHead> FrameReader::head_at(std::uint64_t offset) {
  std::array<std::byte, FrameHead::bytes> bytes;
  const auto word = [&](std::size_t at) { return protocol::load<std::uint64_t>(&bytes[at]); };
  const auto half = [&](std::size_t at) { return protocol::load<std::uint32_t>(&bytes[at]); };
  if (!read(offset, bytes) || word(0) != detail::xxh3(ByteView{bytes}.subspan(8), salt_)) {
    return std::nullopt;
  }
  const FrameHead head{.offset = offset,
                       .sequences = {word(16), word(24)},
                       .synced = word(32),
                       .sent_at = CalendarTime{} + protocol::from_microseconds(word(40)),
                       .kind = static_cast<FrameHead::Kind>(bytes[48]),
                       .compression = static_cast<Compression>(bytes[49]),
                       .note_bytes = half(52),
                       .record_bytes = half(56),
                       .body_bytes = half(60),
                       .checksum = word(8)};
  const bool is_sound = head.sequences.first > 0 && head.sequences.first < head.sequences.end &&
                        head.sequences.end <= protocol::first_gap_number &&
                        head.kind <= FrameHead::Kind::lost &&
                        head.compression <= Compression::zstd && head.end() <= end_;
  return is_sound ? std::optional{head} : std::nullopt;
}

std::optional<FrameHead> FrameReader::find_head(std::uint64_t offset) {
  for (offset = padded(offset); offset + FrameHead::bytes <= end_; offset += 8) {
    if (std::optional<FrameHead> head = head_at(offset)) return head;
  }
  return std::nullopt;
}

std::shared_ptr<Batch> FrameReader::read_batch(const FrameHead& head, Bytes* note) {
  if (head.kind == FrameHead::Kind::lost) return nullptr;
  const std::size_t size = head.body_bytes;
  const std::shared_ptr<std::byte[]> memory =
      size >= protocol::block_bytes / 2 && size <= protocol::block_bytes
          ? protocol::take_block(true)
          : std::make_unique_for_overwrite<std::byte[]>(size);
  Bytes front(padded(head.note_bytes) + padded(head.record_bytes));
  const std::uint64_t at = head.offset + FrameHead::bytes;
  if (!read(at, front) || !read(at + front.size(), {memory.get(), size})) return nullptr;
  const ByteView its_note = ByteView{front}.first(head.note_bytes);
  const ByteView record = ByteView{front}.subspan(padded(head.note_bytes), head.record_bytes);
  SharedBytes body{memory, {memory.get(), size}};
  if (checksum_of(salt_, its_note, record, body) != head.checksum) return nullptr;
  if (note != nullptr) note->assign(its_note.begin(), its_note.end());

  auto batch = std::make_shared<Batch>();
  batch->first = head.sequences.first;
  batch->sent_at = head.sent_at;
  batch->is_detached = head.kind == FrameHead::Kind::detached;
  batch->compression = head.compression;
  if (head.compression != Compression::none) batch->compressed = body;
  const std::size_t limit =
      batch->is_detached ? protocol::largest_message_limit : protocol::block_bytes;
  if (!inflate(body, head.compression, limit) || body.size() > limit) return nullptr;
  if (batch->is_detached) {
    batch->records = SharedBytes::copy_of(record);
    batch->detached_bytes = body.size();
    batch->detached = std::move(body);
  } else {
    batch->records = std::move(body);
  }
  const bool is_whole = protocol::index_records(*batch) &&
                        batch->count() == head.sequences.count() &&
                        (!batch->is_detached ||
                         (batch->count() == 1 && batch->largest_payload == batch->detached_bytes));
  return is_whole ? batch : nullptr;
}

}  // namespace towpath::store
