#include "store/intake.hpp"

#include <towpath/codecs/detail/checksum.hpp>

#include "protocol/topics/batch_builder.hpp"

namespace towpath::store {
namespace {

// The file is a head and the ring. The head is the synced position, its check and the life. An
// entry is its sequence number and its check, the time, and a record.
constexpr std::size_t intake_head_bytes = 64;
constexpr std::size_t entry_head_bytes = 24;
constexpr std::size_t largest_intake = std::size_t{64} << 20;

std::uint64_t word_at(const std::byte* at) noexcept { return protocol::load<std::uint64_t>(at); }

/// Differs from life to life, so that nothing stale passes, and cannot be guessed by a sender.
std::uint64_t intake_key(std::uint64_t salt, std::uint32_t life) noexcept {
  std::array<std::byte, 4> bytes{};
  protocol::store<std::uint32_t>(bytes.data(), life);
  return detail::xxh3(bytes, salt);
}

std::uint64_t check_of(std::uint64_t key, std::uint64_t sequence, std::uint64_t hash) noexcept {
  return (key + sequence) * 0x9E37'79B9'7F4A'7C15 ^ hash;
}

}  // namespace

std::size_t Intake::entry_bytes(std::size_t payload, std::size_t header_bytes) noexcept {
  return entry_head_bytes + protocol::record_size(payload, header_bytes);
}

Intake::Intake(Folder& folder, std::size_t size, std::uint64_t salt, std::uint32_t life)
    : key_{intake_key(salt, life)}, file_{folder.open(name)} {
  if (!file_) file_ = folder.create(name);
  file_->resize(size);
  std::span<std::byte> memory = file_->map();
  if (memory.empty()) memory = unmapped_ = Bytes(size);
  head_ = memory.first(intake_head_bytes);
  ring_ = memory.subspan(intake_head_bytes);
  protocol::store<std::uint32_t>(&head_[16], life);
  if (!is_mapped()) write_through(head_);
}

void Intake::write_through(ByteView part) {
  file_->write(static_cast<std::uint64_t>(part.data() - unmapped_.data()), part);
}

bool Intake::has_room(std::size_t payload, std::size_t header_bytes) const noexcept {
  if (bypassed_ != 0) return false;
  if (starts_.empty() || !takes(payload, header_bytes)) return true;
  const std::size_t entry = entry_bytes(payload, header_bytes);
  const std::size_t oldest = starts_.front().offset;
  return end_ > oldest ? !wraps(entry) || entry < oldest : end_ + entry < oldest;
}

void Intake::append(std::uint64_t sequence, bool starts_batch, CalendarTime sent_at,
                    ByteView payload, ByteView header_block) {
  if (!takes(payload.size(), header_block.size())) {
    bypassed_ = sequence;
    return;
  }
  const std::size_t size = entry_bytes(payload.size(), header_block.size());
  // Starting over whenever it is empty keeps a quiet publisher to a few pages.
  const std::size_t start = starts_.empty() || wraps(size) ? 0 : end_;
  std::byte* const entry = &ring_[start];
  std::byte* const record = entry + entry_head_bytes;
  protocol::store<std::uint64_t>(entry, sequence ^ key_);
  protocol::store<std::uint64_t>(entry + 16, protocol::to_microseconds(sent_at.time_since_epoch()));
  protocol::write_record_header(record, payload.size(), protocol::tag_data, header_block.size());
  protocol::write_padded(protocol::write_padded(record + detail::record_header_bytes, payload),
                         header_block);
  protocol::store<std::uint64_t>(entry + 8,
                                 check_of(key_, sequence, detail::xxh3({entry + 16, size - 16})));
  if (!is_mapped()) {
    // The number goes last, so that a failed write never passes for the next message to have it.
    write_through({entry + 8, size - 8});
    write_through({entry, 8});
  }
  if (starts_batch) starts_.push_back({sequence, start});
  end_ = start + size;
}

void Intake::on_synced(std::uint64_t sequence) noexcept {
  while (!starts_.empty() && starts_.front().sequence < sequence) starts_.pop_front();
  if (bypassed_ < sequence) bypassed_ = 0;
  protocol::store<std::uint64_t>(head_.data(), sequence);
  protocol::store<std::uint64_t>(&head_[8], check_of(key_, sequence, 0));
  try {
    if (!is_mapped()) write_through(head_);
  } catch (const Exception&) {
    return;  // the file keeps an earlier position, which is still true
  }
}

Intake::Remains::Remains(const Folder& folder, std::uint64_t salt, std::uint32_t life)
    : key_{intake_key(salt, life)} {
  const std::unique_ptr<File> file = folder.open(name);
  if (!file) return;
  bytes_.resize(std::min<std::uint64_t>(file->size(), largest_intake));
  if (bytes_.size() < intake_head_bytes || !file->read(0, bytes_)) bytes_.clear();
}

std::uint32_t Intake::Remains::life_in(const Folder& folder) {
  const std::unique_ptr<File> file = folder.open(name);
  std::array<std::byte, 4> bytes{};
  return file && file->read(16, bytes) ? protocol::load<std::uint32_t>(bytes.data()) : 0;
}

std::uint64_t Intake::Remains::synced() const noexcept {
  if (bytes_.empty()) return 0;
  const std::uint64_t sequence = word_at(bytes_.data());
  return word_at(&bytes_[8]) == check_of(key_, sequence, 0) ? sequence : 0;
}

std::size_t Intake::Remains::entry_at(std::size_t offset, std::uint64_t sequence) const noexcept {
  if (offset + entry_bytes(0, 0) > bytes_.size()) return 0;
  const std::byte* const entry = &bytes_[offset];
  if (word_at(entry) != (sequence ^ key_)) return 0;
  const std::uint64_t header = word_at(entry + entry_head_bytes);
  const std::size_t size = entry_bytes(header & 0xFFFF'FFFF, header >> 48);
  const bool is_whole =
      size <= bytes_.size() - offset &&
      word_at(entry + 8) == check_of(key_, sequence, detail::xxh3({entry + 16, size - 16}));
  return is_whole ? size : 0;
}

Batches Intake::Remains::from(std::uint64_t sequence) const {
  std::size_t offset = intake_head_bytes;
  while (offset < bytes_.size() && entry_at(offset, sequence) == 0) offset += 8;

  Batches batches;
  protocol::BatchBuilder builder{sequence};
  CalendarTime time;
  const auto keep = [&](protocol::Sealed sealed) {
    sealed.batch->sent_at = time;
    batches.push_back(std::move(sealed.batch));
  };
  const auto seal = [&] {
    if (!builder.is_empty()) keep(builder.seal());
  };
  for (;; ++sequence) {
    std::size_t size = entry_at(offset, sequence);
    if (size == 0) size = entry_at(offset = intake_head_bytes, sequence);
    if (size == 0) break;
    const ByteView entry{&bytes_[std::exchange(offset, offset + size)], size};
    const CalendarTime sent_at = CalendarTime{} + protocol::from_microseconds(word_at(&entry[16]));
    const std::uint64_t header = word_at(&entry[entry_head_bytes]);
    const ByteView payload = entry.subspan(entry_bytes(0, 0), header & 0xFFFF'FFFF);
    const Headers headers =
        protocol::read_header_block(entry.subspan(entry_bytes(payload.size(), 0), header >> 48));
    const Result<std::size_t> header_bytes = protocol::header_block_size(headers);
    if (!header_bytes) break;

    const bool is_detached = payload.size() >= protocol::BatchBuilder::smallest_detached;
    if (sent_at != time || is_detached) seal();
    time = sent_at;
    if (is_detached) {
      auto detached =
          protocol::BatchBuilder::detach(SharedBytes::copy_of(payload), headers, *header_bytes);
      builder.number(detached);
      keep(std::move(detached));
      continue;
    }
    while (!builder.grow(protocol::record_size(payload.size(), *header_bytes))) seal();
    builder.append(payload, headers, *header_bytes);
  }
  seal();
  return batches;
}

}  // namespace towpath::store
