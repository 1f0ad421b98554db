#include "protocol/topics/records.hpp"

#include <fmt/core.h>

#include <limits>

#include "protocol/header_block.hpp"
#include "protocol/lanes.hpp"

namespace towpath {

ByteView detail::Batch::header_block(std::uint32_t index) const noexcept {
  const std::size_t size = protocol::load<std::uint16_t>(records.data() + offsets[index] + 6);
  return {records.data() + offsets[index + 1] - protocol::padded(size), size};
}

}  // namespace towpath

namespace towpath::protocol {
namespace {

constexpr std::uint8_t data_head_bytes = 16;
constexpr std::uint8_t flag_redelivered = 1;
constexpr std::uint8_t flag_detached = 2;

Message data_head(std::uint32_t flow, std::uint64_t first, std::uint8_t flags) {
  Message message{.kind = MessageKind::data, .fixed_size = data_head_bytes};
  store<std::uint32_t>(message.fixed.data(), flow);
  store<std::uint8_t>(&message.fixed[4], flags);
  store<std::uint64_t>(&message.fixed[8], first);
  return message;
}

/// The whole batch was compressed before. Where that paid, a part is worth a try too.
void use_compression(const Slice& slice, Message& message) {
  const Batch& batch = *slice.batch;
  if (batch.compression == Compression::none) return;
  if (slice.count() == batch.count()) {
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

Result<SharedBytes> plain_body(const Incoming& message, std::size_t limit) {
  const auto compression = static_cast<Compression>(message.head[5]);
  if (compression == Compression::none) return message.body_to_keep();
  if (compression > Compression::zstd) return violation("it uses an unknown compression");
  Bytes plain;
  if (Status inflated = detail::decompress(compression, message.body, limit, plain); !inflated) {
    return inflated.error();
  }
  plain.shrink_to_fit();
  return SharedBytes{std::move(plain)};
}

Status index_records(Batch& batch) {
  const std::byte* start = batch.records.data();
  const std::size_t size = batch.records.size();
  std::size_t at = 0;
  std::size_t largest = 0;
  while (size - at >= detail::record_header_bytes) {
    const auto header = load<std::uint64_t>(start + at);
    const std::size_t payload = header & 0xFFFF'FFFF;
    const std::size_t length = record_size(batch.is_detached ? 0 : payload, header >> 48);
    if (length > size - at || static_cast<std::uint8_t>(header >> 32) != tag_data) break;
    // Records tend to be alike, so the first gives a good guess at their number.
    if (at == 0) batch.offsets.reserve(std::min<std::size_t>(size / length, 4096) + 1);
    batch.offsets.push_back(static_cast<std::uint32_t>(at));
    largest = std::max(largest, payload);
    at += length;
  }
  batch.offsets.push_back(static_cast<std::uint32_t>(at));
  batch.largest_payload = largest;
  if (at != size || size == 0)
    return violation(fmt::format("bad record at byte {} of a batch", at));
  if (batch.is_detached && (batch.count() != 1 || largest != batch.detached.size())) {
    return violation("a detached payload does not match its record");
  }
  return {};
}

}  // namespace

Message data_message(std::uint32_t flow, const Slice& slice) {
  const Batch& batch = *slice.batch;
  Message message = data_head(flow, slice.first(),
                              (slice.redelivered ? flag_redelivered : std::uint8_t{0}) |
                                  (batch.is_detached ? flag_detached : std::uint8_t{0}));
  if (batch.is_detached) {
    message.extra = batch.records;
    message.body = batch.detached;
  } else {
    message.body = batch.records.slice(batch.offsets[slice.begin], slice.bytes());
  }
  use_compression(slice, message);
  return message;
}

Message stop_message(std::uint32_t flow, std::uint64_t sequence) {
  Message message = data_head(flow, sequence, 0);
  Bytes record(detail::record_header_bytes);
  write_record_header(record.data(), 0, tag_stop, 0);
  message.body = SharedBytes{std::move(record)};
  return message;
}

Result<std::uint32_t> flow_of(const Incoming& message) {
  if (message.head.size() < data_head_bytes) return violation("a data message's head is short");
  return load<std::uint32_t>(message.head.data());
}

Result<Data> parse_data(const Incoming& message, std::size_t max_message_bytes) {
  const auto flags = load<std::uint8_t>(&message.head[4]);
  auto batch = std::make_shared<Batch>();
  batch->first = load<std::uint64_t>(&message.head[8]);
  batch->is_detached = (flags & flag_detached) != 0;
  if (batch->first > std::numeric_limits<std::int64_t>::max()) {
    return violation("a sequence number is out of range");
  }

  const std::size_t limit = batch->is_detached ? max_message_bytes : largest_whole_body;
  Result<SharedBytes> body = plain_body(message, limit);
  if (!body) return body.error();
  if (body->size() > limit) return violation("a batch is over the size limit");
  if (batch->is_detached) {
    batch->records = SharedBytes::copy_of(message.head.subspan(data_head_bytes));
    batch->detached = std::move(*body);
  } else if (body->size() == detail::record_header_bytes && (*body)[4] == std::byte{tag_stop}) {
    return Data{};
  } else {
    batch->records = std::move(*body);
  }

  if (Status indexed = index_records(*batch); !indexed) return indexed.error();
  if (batch->largest_payload > max_message_bytes) {
    return violation(fmt::format("a message has {} bytes, over the limit of {}",
                                 batch->largest_payload, max_message_bytes));
  }
  return Data{std::move(batch), (flags & flag_redelivered) != 0};
}

}  // namespace towpath::protocol
