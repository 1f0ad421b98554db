#include "protocol/topics/data_message.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "protocol/session/lanes.hpp"
#include "protocol/topics/blocks.hpp"
#include "protocol/wire/header_block.hpp"
#include "runtime/slots.hpp"

namespace towpath::protocol {
namespace {

constexpr std::uint8_t short_head_bytes = 16;
constexpr std::uint8_t long_head_bytes = 48;
constexpr std::uint8_t flag_redelivered = 1;
constexpr std::uint8_t flag_detached = 2;
constexpr std::uint8_t flag_long_head = 4;
constexpr std::uint8_t flag_gaps = 8;
constexpr std::uint8_t flag_last_resort = 16;

Message with_head(std::uint32_t flow, std::uint64_t first, unsigned flags) {
  Message message{.kind = MessageKind::data, .fixed_size = short_head_bytes};
  store<std::uint32_t>(message.fixed.data(), flow);
  store<std::uint8_t>(&message.fixed[4], static_cast<std::uint8_t>(flags));
  store<std::uint64_t>(&message.fixed[8], first);
  return message;
}

Message with_head(const DataHead& head, const Batch& batch, std::uint64_t first, unsigned flags) {
  flags |= (head.is_redelivered ? flag_redelivered : 0U) | (batch.is_detached ? flag_detached : 0U);
  if (!head.written) return with_head(head.flow, first, flags);
  Message message = with_head(
      head.flow, first, flags | flag_long_head | (head.is_last_resort ? flag_last_resort : 0U));
  message.fixed_size = long_head_bytes;
  store<std::uint16_t>(&message.fixed[6],
                       static_cast<std::uint16_t>(std::min(head.strikes, 0xFFFFU)));
  store<std::uint64_t>(&message.fixed[16], to_microseconds(batch.sent_at.time_since_epoch()));
  store<std::uint64_t>(&message.fixed[24], to_wire_time(batch.born));
  store<std::uint64_t>(&message.fixed[32], to_wire_time(*head.written));
  store<std::uint64_t>(&message.fixed[40], head.reports);
  return message;
}

Status split_off_sequences(Batch& batch) {
  const std::size_t words = batch.records.size() / 8;
  const std::byte* start = batch.records.data();
  const std::uint64_t count = words > 0 ? load<std::uint64_t>(start + 8 * (words - 1)) : 0;
  if (count == 0 || count > words / 2) return violation("a batch's list of numbers does not fit");
  const std::size_t records = 8 * (words - 1 - count);
  batch.sequences.resize(count);
  for (std::size_t i = 0; i < count; ++i) {
    batch.sequences[i] = load<std::uint64_t>(start + records + 8 * i);
  }
  batch.records = batch.records.slice(0, records);
  return {};
}

/// Where the whole batch was worth compressing, a part is worth a try too.
void use_compression(const Batch& batch, bool is_whole, Message& message) {
  if (batch.compression == Compression::none) return;
  if (is_whole) {
    message.body = batch.compressed;
  } else {
    Bytes packed;
    if (message.body.size() < 1024) return;
    detail::compress(batch.compression, message.body, packed);
    if (packed.size() >= message.body.size()) return;
    message.body = SharedBytes{std::move(packed)};
  }
  store<std::uint8_t>(&message.fixed[5], static_cast<std::uint8_t>(batch.compression));
}

Status read_packed(const Incoming& message, Compression compression, Batch& batch) {
  if (compression == Compression::none) {
    batch.records = message.body_to_keep();
  } else {
    Bytes plain;
    Status inflated = detail::decompress(compression, message.body, largest_whole_body, plain);
    if (!inflated) return inflated;
    plain.shrink_to_fit();
    batch.records = SharedBytes{std::move(plain)};
  }
  if (batch.records.size() > largest_whole_body) return violation("a batch is over the size limit");
  return {};
}

Status read_detached(const Incoming& message, Compression compression, Batch& batch) {
  batch.detached_bytes = batch.largest_payload;
  batch.compression = compression;
  (compression == Compression::none ? batch.detached : batch.compressed) = message.body_to_keep();
  if (batch.count() != 1 || (compression == Compression::none && batch.is_deflated())) {
    return violation("a detached payload does not match its record");
  }
  return {};
}

// Its payload is the number of finished sources, and then the id and life of each of those and of
// the lost ones.
Result<Data> read_stop(ByteView record) {
  const ByteView payload = record.subspan(detail::record_header_bytes);
  if (payload.empty()) return Data{};
  const std::size_t count = payload.size() / 16;
  const std::uint64_t finished = count > 0 ? load<std::uint64_t>(payload.data()) : 0;
  if (load<std::uint32_t>(record.data()) != payload.size() || payload.size() % 16 != 8 ||
      finished == 0 || finished > count || finished > max_sources ||
      count - finished > max_sources) {
    return violation("a Stop's list of publishers does not fit");
  }
  auto sources = std::make_shared<Sources>();
  for (std::size_t i = 0; i < count; ++i) {
    const std::byte* const at = &payload[8 + 16 * i];
    (i < finished ? sources->finished : sources->lost)
        .push_back({load<std::uint64_t>(at), load<std::uint64_t>(at + 8)});
  }
  return Data{{}, nullptr, std::move(sources)};
}

}  // namespace

std::uint64_t to_wire_time(Time time) noexcept { return to_microseconds(time.time_since_epoch()); }

Time from_wire_time(std::uint64_t microseconds) noexcept {
  return Time{std::min(from_microseconds(microseconds), Duration::max() / 8)};
}

Packed data_message(const DataHead& head, const Slice& slice) {
  const Batch& batch = *slice.batch;
  Message message = with_head(head, batch, slice.first(), 0);
  if (batch.is_detached) {
    message.extra = batch.records;
    message.body = batch.detached;
  } else {
    message.body = batch.records.slice(batch.offsets[slice.begin], slice.bytes());
  }
  use_compression(batch, slice.count() == batch.count(), message);
  return {std::move(message), slice.bytes()};
}

// The body is the records, then their sequence numbers, then their count.
Packed data_message_with_gaps(const DataHead& head, const Batch& batch,
                              std::span<const std::uint32_t> indexes, std::uint64_t first_number) {
  const std::uint32_t* const offsets = batch.offsets.data();
  std::size_t record_bytes = 0;
  for (const std::uint32_t index : indexes) record_bytes += offsets[index + 1] - offsets[index];
  const std::size_t size = record_bytes + 8 * (indexes.size() + 1);
  const std::shared_ptr<std::byte[]> memory =
      size > block_bytes / 4 && size <= block_bytes
          ? take_block(size > block_bytes / 2)
          : std::make_unique_for_overwrite<std::byte[]>(size);

  // Read once, since any write of bytes might change them for all that the compiler knows.
  const std::byte* const records = batch.records.data();
  const bool is_whole = batch.sequences.empty();
  const std::uint64_t first = batch.first;
  std::byte* record = memory.get();
  std::byte* number = record + record_bytes;
  for (const std::uint32_t index : indexes) {
    prefetch_to_write(record + std::min<std::ptrdiff_t>(1024, number - record));
    record = put_short({records + offsets[index], offsets[index + 1] - offsets[index]}, record);
    store<std::uint64_t>(std::exchange(number, number + 8),
                         is_whole ? first + index : batch.sequences[index]);
  }
  store<std::uint64_t>(number, indexes.size());

  Message message = with_head(head, batch, first_number, flag_gaps);
  message.body = {memory, {memory.get(), size}};
  use_compression(batch, false, message);
  return {std::move(message), record_bytes};
}

Message stop_message(std::uint32_t flow, std::uint64_t sequence, const Sources& sources) {
  Message message = with_head(flow, sequence, 0);
  std::vector<std::uint64_t> words;
  if (!sources.finished.empty()) {
    words.push_back(sources.finished.size());
    for (const auto* list : {&sources.finished, &sources.lost}) {
      for (const Source& source : *list) words.insert(words.end(), {source.publisher, source.life});
    }
  }
  Bytes record(record_size(8 * words.size(), 0));
  write_record_header(record.data(), 8 * words.size(), tag_stop, 0);
  for (std::size_t i = 0; i < words.size(); ++i) {
    store<std::uint64_t>(&record[detail::record_header_bytes + 8 * i], words[i]);
  }
  message.body = SharedBytes{std::move(record)};
  return message;
}

Result<std::uint32_t> flow_of(const Incoming& message) {
  const bool is_long =
      message.head.size() > 4 && (load<std::uint8_t>(&message.head[4]) & flag_long_head) != 0;
  if (message.head.size() < (is_long ? long_head_bytes : short_head_bytes)) {
    return violation("a data message's head is short");
  }
  return load<std::uint32_t>(message.head.data());
}

bool is_stop(const Incoming& message) noexcept {
  const ByteView body = message.body;
  return (load<std::uint8_t>(&message.head[4]) & flag_detached) == 0 &&
         message.head[5] == std::byte{0} && body.size() >= detail::record_header_bytes &&
         body[4] == std::byte{tag_stop};
}

std::size_t least_charge(const Incoming& message) noexcept {
  const ByteView body = message.body;
  std::size_t records = body.size();
  if ((load<std::uint8_t>(&message.head[4]) & flag_gaps) != 0 && body.size() >= 8) {
    // No record is smaller than its number.
    const std::size_t most = body.size() / 16;
    const bool is_plain = message.head[5] == std::byte{0};
    const auto count = load<std::uint64_t>(&body[body.size() - 8]);
    records -= 8 * (1 + (is_plain ? std::min<std::size_t>(count, most) : most));
  }
  return records + batch_overhead;
}

void mark_redelivered(Message& message) noexcept {
  message.fixed[4] |= std::byte{flag_redelivered};
}

bool is_bare_payload(const Incoming& message) noexcept {
  return (load<std::uint8_t>(&message.head[4]) & flag_detached) != 0 &&
         static_cast<Compression>(message.head[5]) == Compression::none;
}

bool looks_plain(const Incoming& message) noexcept {
  return (load<std::uint8_t>(&message.head[4]) & (flag_detached | flag_gaps)) == 0 &&
         static_cast<Compression>(message.head[5]) == Compression::none &&
         message.body.size() > detail::record_header_bytes &&
         load<std::uint16_t>(&message.body.view()[6]) == 0;
}

Result<Data> parse_data(const Incoming& message, std::size_t max_message_bytes) {
  const auto parse_copy = [&] {
    return parse_data(
        {message.kind, message.head, SharedBytes::copy_of(message.body), message.body.size()},
        max_message_bytes);
  };
  const bool has_lent_records = message.is_lent && !is_bare_payload(message);
  if (has_lent_records && !looks_plain(message)) return parse_copy();

  const auto word = [&](std::size_t at) { return load<std::uint64_t>(&message.head[at]); };
  const auto flags = load<std::uint8_t>(&message.head[4]);
  const auto compression = static_cast<Compression>(message.head[5]);
  if (compression > Compression::zstd) return violation("it uses an unknown compression");
  Data data{{.flow = load<std::uint32_t>(message.head.data()),
             .is_redelivered = (flags & flag_redelivered) != 0,
             .is_last_resort = (flags & flag_last_resort) != 0},
            detail::make_in_slot<Batch>()};
  Batch& batch = *data.batch;
  batch.first = word(8);
  batch.is_detached = (flags & flag_detached) != 0;
  if (batch.first > std::numeric_limits<std::int64_t>::max()) {
    return violation("a sequence number is out of range");
  }
  if ((flags & flag_long_head) != 0) {
    data.head.strikes = load<std::uint16_t>(&message.head[6]);
    batch.sent_at += from_microseconds(word(16));
    batch.born = from_wire_time(word(24));
    data.head.written = from_wire_time(word(32));
    data.head.reports = word(40);
  }

  const bool has_gaps = (flags & flag_gaps) != 0 && !batch.is_detached;
  if (batch.is_detached) {
    batch.records = SharedBytes::copy_of(
        message.head.subspan(data.head.written ? long_head_bytes : short_head_bytes));
  } else if (Status read = read_packed(message, compression, batch); !read) {
    return read.error();
  } else if (batch.records.size() >= detail::record_header_bytes &&
             batch.records[4] == std::byte{tag_stop}) {
    return read_stop(batch.records);
  } else if (Status split = has_gaps ? split_off_sequences(batch) : Status{}; !split) {
    return split.error();
  }

  batch.was_lent = has_lent_records;
  if (Status indexed = index_records(batch); !indexed) {
    return has_lent_records ? parse_copy() : indexed.error();
  }
  if (has_gaps && batch.sequences.size() != batch.count()) {
    return violation("a batch's list of numbers does not fit");
  }
  if (batch.largest_payload > max_message_bytes) {
    return violation(fmt::format("a message {} {} bytes, over the limit of {}",
                                 compression == Compression::none ? "has" : "inflates to",
                                 batch.largest_payload, max_message_bytes));
  }
  if (Status read = batch.is_detached ? read_detached(message, compression, batch) : Status{};
      !read) {
    return read.error();
  }
  return data;
}

}  // namespace towpath::protocol
