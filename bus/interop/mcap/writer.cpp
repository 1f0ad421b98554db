#include "writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <towpath/codecs/compression.hpp>

namespace towpath::mcap {
namespace {

constexpr std::string_view chunk_compression = "zstd";
/// Covers the parts of the file's end whose size is fixed.
constexpr std::size_t fixed_ending_bytes = 256;
/// A 16-bit channel id with a 64-bit number.
constexpr std::size_t channel_entry_bytes = 10;

void require_free_id(std::size_t used, std::string_view what) {
  if (used < UINT16_MAX) return;
  throw Exception{
      Errc::limit_exceeded,
      fmt::format("an MCAP file holds at most {} {}; record a narrower pattern", UINT16_MAX, what)};
}

/// Empty if no message has headers.
std::string headers_record(std::string_view list, std::uint32_t chunk_checksum) {
  std::string record;
  if (list.empty()) return record;
  towpath::Writer frame;
  detail::compress(Compression::zstd, as_bytes(list), frame, /*level=*/1);
  std::string rest;
  RecordWriter{rest}.u32(chunk_checksum).u64(list.size()).raw(as_text(frame.view()));
  RecordWriter{record, Opcode::chunk_headers}.raw(chunk_headers_mark).u32(checksum(rest)).raw(rest);
  return record;
}

}  // namespace

Writer::Writer(const std::filesystem::path& path, bool overwrite) : file_{path, overwrite} {
  std::string opening{magic};
  RecordWriter{opening, Opcode::header}.text("").text("towpath " TOWPATH_VERSION);
  append(opening, fixed_ending_bytes);
}

std::uint16_t Writer::add(const Schema& schema) {
  if (const auto known = schema_ids_.find(schema); known != schema_ids_.end()) return known->second;
  require_free_id(schema_ids_.size(), "schemas");
  const auto id = static_cast<std::uint16_t>(schema_ids_.size() + 1);
  schema_ids_.emplace(schema, id);
  const std::size_t start = chunk_.size();
  RecordWriter{chunk_, Opcode::schema}
      .u16(id)
      .text(schema.name)
      .text(schema.encoding)
      .text(schema.data);
  new_schemas_.append(chunk_, start);
  return id;
}

std::uint16_t Writer::add(const Channel& channel) {
  require_free_id(channel_count_, "topics");
  const auto id = static_cast<std::uint16_t>(++channel_count_);
  const std::size_t start = chunk_.size();
  {
    RecordWriter record{chunk_, Opcode::channel};
    record.u16(id).u16(channel.schema).text(channel.topic).text(channel.encoding);
    std::size_t size = 0;
    for (const auto& [name, value] : channel.metadata) size += 8 + name.size() + value.size();
    record.u32(size);
    for (const auto& [name, value] : channel.metadata) record.text(name).text(value);
  }
  new_channels_.append(chunk_, start);
  return id;
}

void Writer::add(const Message& message) {
  if (message.headers != Headers{}) {
    RecordWriter entry{headers_};
    entry.u32(chunk_messages_).text(message.headers.key).text(message.headers.traceparent);
    const std::optional<MessageId>& id = message.headers.id;
    entry.u32(message.headers.user.size() | (id ? has_id_bit : 0U));
    for (const auto& [name, value] : message.headers.user) entry.text(name).text(value);
    if (id) entry.u64(id->publisher).u64(id->sequence);
  }
  ++chunk_messages_;
  times_and_offsets_[message.channel].emplace_back(message.time, chunk_.size());
  RecordWriter record{chunk_, Opcode::message};
  record.u16(message.channel).u32(message.sequence).u64(message.time);
  record.u64(message.publish_time.value_or(message.time)).raw(message.data);
}

void Writer::commit() {
  if (times_and_offsets_.empty()) return;
  std::uint64_t first = UINT64_MAX;
  std::uint64_t last = 0;
  for (auto& [channel, entries] : times_and_offsets_) {
    std::ranges::sort(entries);
    first = std::min(first, entries.front().first);
    last = std::max(last, entries.back().first);
  }
  towpath::Writer frame;
  detail::compress(Compression::zstd, as_bytes(chunk_), frame, /*level=*/1);
  const std::string_view packed = as_text(frame.view());
  const std::uint32_t chunk_checksum = checksum(chunk_);
  std::string piece = headers_record(headers_, chunk_checksum);
  const std::size_t chunk_at = piece.size();
  std::string index;
  {
    RecordWriter record{piece, Opcode::chunk};
    record.u64(first).u64(last).u64(chunk_.size()).u32(chunk_checksum).text(chunk_compression);
    record.u64(packed.size()).raw(packed);
  }
  {
    const std::size_t chunk_end = piece.size();
    RecordWriter record{index, Opcode::chunk_index};
    record.u64(first).u64(last).u64(file_.size() + chunk_at).u64(chunk_end - chunk_at);
    record.u32(times_and_offsets_.size() * channel_entry_bytes);
    for (const auto& [channel, entries] : times_and_offsets_) {
      record.u16(channel).u64(file_.size() + piece.size());
      RecordWriter message_index{piece, Opcode::message_index};
      message_index.u16(channel).u32(entries.size() * 16);
      for (const auto& [time, offset] : entries) message_index.u64(time).u64(offset);
    }
    record.u64(piece.size() - chunk_end).text(chunk_compression);
    record.u64(packed.size()).u64(chunk_.size());
  }

  Summary& summary = committed_;
  append(piece, fixed_ending_bytes + channel_count_ * channel_entry_bytes + summary.schemas.size() +
                    new_schemas_.size() + summary.channels.size() + new_channels_.size() +
                    summary.chunk_indexes.size() + index.size());

  summary.schemas += std::exchange(new_schemas_, {});
  summary.channels += std::exchange(new_channels_, {});
  summary.chunk_indexes += index;
  summary.schema_count = schema_ids_.size();
  ++summary.chunk_count;
  summary.messages_by_channel.resize(channel_count_);
  for (const auto& [channel, entries] : times_and_offsets_) {
    summary.messages_by_channel[channel - 1U] += entries.size();
  }
  summary.first_time = std::min(summary.first_time, first);
  summary.last_time = std::max(summary.last_time, last);
  times_and_offsets_.clear();
  chunk_.clear();
  headers_.clear();
  chunk_messages_ = 0;
}

void Writer::close() {
  try {
    append(ending(true), 0);
  } catch (const Exception&) {
    // Not every file system can set room aside. Without its index the file still opens.
    append(ending(false), 0);
  }
  file_.trim();
}

void Writer::append(std::string_view bytes, std::uint64_t spare) {
  file_.append(bytes, spare);
  file_checksum_ = checksum(bytes, file_checksum_);
}

std::string Writer::statistics() const {
  const std::vector<std::uint64_t>& counts = committed_.messages_by_channel;
  std::string out;
  {
    RecordWriter record{out, Opcode::statistics};
    record.u64(std::reduce(counts.begin(), counts.end()));
    record.u16(committed_.schema_count).u32(counts.size());
    record.u32(0).u32(0).u32(committed_.chunk_count);  // no attachments, no metadata
    record.u64(std::min(committed_.first_time, committed_.last_time)).u64(committed_.last_time);
    record.u32(counts.size() * channel_entry_bytes);
    for (std::size_t i = 0; i < counts.size(); ++i) record.u16(i + 1).u64(counts[i]);
  }
  return out;
}

std::string Writer::ending(bool with_summary) const {
  std::string out;
  RecordWriter{out, Opcode::data_end}.u32(file_checksum_);
  const std::size_t summary_at = out.size();
  std::uint64_t summary_start = 0;
  std::uint64_t offsets_start = 0;
  if (with_summary) {
    std::string offsets;
    const auto add_group = [&](Opcode opcode, const std::string& records) {
      if (records.empty()) return;
      RecordWriter record{offsets, Opcode::summary_offset};
      record.u8(static_cast<std::uint8_t>(opcode))
          .u64(file_.size() + out.size())
          .u64(records.size());
      out += records;
    };
    add_group(Opcode::schema, committed_.schemas);
    add_group(Opcode::channel, committed_.channels);
    add_group(Opcode::statistics, statistics());
    add_group(Opcode::chunk_index, committed_.chunk_indexes);
    summary_start = file_.size() + summary_at;
    offsets_start = file_.size() + out.size();
    out += offsets;
  }
  // The checksum covers the footer's own length and offsets.
  RecordWriter{out, Opcode::footer}.u64(summary_start).u64(offsets_start).u32(0);
  out.resize(out.size() - 4);
  const std::uint32_t sum = checksum(std::string_view{out}.substr(summary_at));
  for (int shift = 0; shift < 32; shift += 8) out += static_cast<char>(sum >> shift);
  return out.append(magic);
}

}  // namespace towpath::mcap
