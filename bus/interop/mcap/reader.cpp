#include "reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <towpath/codecs/compression.hpp>
#include <utility>

namespace towpath::mcap {
namespace {

void require_sound(bool holds, std::string_view fault) {
  if (!holds) throw Exception{Errc::corrupt, std::string{fault}};
}

Compression compression_named(std::string_view name) {
  if (name.empty()) return Compression::none;
  if (name == "lz4") return Compression::lz4;
  if (name == "zstd") return Compression::zstd;
  throw Exception{Errc::corrupt,
                  fmt::format("a chunk is compressed with {:?}, where MCAP has lz4 and zstd",
                              name.substr(0, 16))};
}

/// A chunk's records, in `out`, which must come to exactly `size` bytes. Memory grows with what
/// `packed` really holds, so a false `size` costs nothing.
std::string_view unpack(Compression method, std::string_view packed, std::size_t size,
                        towpath::Writer& out) {
  out.clear();
  const Status status =
      packed.empty() ? Status{} : detail::decompress(method, as_bytes(packed), size, out);
  if (status.code() == Errc::corrupt) {
    throw Exception{Errc::corrupt, "a chunk does not decompress: " + status.error().message()};
  }
  require_sound(status && out.size() == size, "a chunk's size is not the stated one");
  return as_text(out.view());
}

bool may_be_outside_chunks(Opcode opcode) {
  return opcode == Opcode::schema || opcode == Opcode::channel || opcode == Opcode::message;
}

bool is_needed(Opcode opcode) {
  return may_be_outside_chunks(opcode) || opcode == Opcode::chunk || opcode == Opcode::data_end;
}

Headers read_headers(RecordReader& block) {
  Headers headers;
  headers.key = block.text();
  headers.traceparent = block.text();
  const auto marked_count = block.number<std::uint32_t>();
  const std::uint32_t count = marked_count & ~has_id_bit;
  require_sound(count <= max_header_bytes, "a message has too many headers");
  for (std::uint32_t i = 0; i < count; ++i) {
    const std::string_view name = block.text();
    headers.user.emplace_back(name, block.text());
  }
  if ((marked_count & has_id_bit) != 0) {
    headers.id = MessageId{block.number<std::uint64_t>(), block.number<std::uint64_t>()};
  }
  return headers;
}

/// Points the segment's entries at their blocks in its list of headers.
void attach_headers(Segment& segment) {
  for (RecordReader list{as_text(segment.headers.view())}; !list.rest().empty();) {
    const auto index = list.number<std::uint32_t>();
    require_sound(index < segment.entries.size(), "there are headers for no message");
    const std::size_t at = segment.headers.size() - list.rest().size();
    read_headers(list);
    segment.entries[index].headers_at = at;
  }
}

}  // namespace

Message Segment::message(std::size_t index) const {
  const Entry& entry = entries[index];
  RecordReader content{as_text(records.view()).substr(entry.at, entry.size)};
  Message message{content.number<std::uint16_t>(), content.number<std::uint32_t>(),
                  content.number<std::uint64_t>()};
  message.publish_time = content.number<std::uint64_t>();
  message.data = content.rest();
  if (entry.headers_at != std::string::npos) {
    RecordReader block{as_text(headers.view()).substr(entry.headers_at)};
    message.headers = read_headers(block);
  }
  return message;
}

Reader::Reader(std::istream& input, std::size_t max_record_bytes)
    : input_{input}, limit_{max_record_bytes}, can_seek_{input.tellg() == 0} {
  require_sound(read(magic.size(), true) && record_ == magic, "it is not an MCAP file");
  progress_.last_bytes.clear();
}

std::unique_ptr<Segment> Reader::next_segment() {
  auto segment = std::make_unique<Segment>();
  segment->offset = progress_.position;
  try {
    for (Draft draft{*segment}; !progress_.has_ended && !is_complete(draft);) read_record(draft);
  } catch (const Exception& failure) {
    // The messages before the damage go first.
    progress_.has_ended = true;
    progress_.failure = Error{
        failure.code(), fmt::format("at byte {}, {}", progress_.record_start, failure.what())};
  }
  if (!segment->entries.empty()) return segment;
  progress_.failure.or_throw();
  return nullptr;
}

std::unique_ptr<Segment> Reader::reread(std::uint64_t offset, std::size_t count) {
  const auto go_to = [this](Progress place) {
    input_.clear();
    input_.seekg(static_cast<std::streamoff>(place.position));
    return std::exchange(progress_, std::move(place));
  };
  Progress ahead = go_to({.position = offset});
  std::unique_ptr<Segment> segment = next_segment();
  go_to(std::move(ahead));
  require_sound(segment && segment->entries.size() >= count, "it changed while it was read");
  segment->entries.resize(count);
  return segment;
}

std::optional<Message> Reader::next() {
  if (!current_ || given_ == current_->entries.size()) {
    current_ = next_segment();
    given_ = 0;
  }
  return current_ ? std::optional{current_->message(given_++)} : std::nullopt;
}

bool Reader::is_complete(const Draft& draft) {
  constexpr std::size_t stretch_bytes = std::size_t{256} << 10;
  if (draft.segment.entries.empty()) return false;
  // On a pipe, the next message may be long in coming.
  return draft.is_chunk || !can_seek_ || draft.segment.records.size() >= stretch_bytes ||
         !may_be_outside_chunks(static_cast<Opcode>(input_.peek()));
}

/// Reads into `record_`, piece by piece, so that a false length costs no memory. False if the input
/// ends first.
bool Reader::read(std::uint64_t size, bool keep) {
  constexpr std::uint64_t piece_bytes = std::uint64_t{256} << 10;
  record_.clear();
  while (size > 0) {
    const std::size_t start = keep ? record_.size() : 0;
    const std::size_t wanted = std::min(size, piece_bytes);
    record_.resize(start + wanted);
    input_.read(record_.data() + start, static_cast<std::streamsize>(wanted));
    if (input_.bad()) throw Exception{Errc::io_error, "it cannot be read"};
    const std::string_view got{record_.data() + start, static_cast<std::size_t>(input_.gcount())};
    progress_.position += got.size();
    progress_.file_checksum = checksum(got, progress_.file_checksum);
    std::string& last = progress_.last_bytes;
    last += got.substr(got.size() - std::min(got.size(), magic.size()));
    last.erase(0, last.size() - std::min(last.size(), magic.size()));
    if (got.size() < wanted) return false;
    size -= wanted;
  }
  return true;
}

void Reader::read_record(Draft& draft) {
  progress_.record_start = progress_.position;
  const std::uint32_t data_checksum = progress_.file_checksum;
  Opcode opcode = Opcode::invalid;
  bool is_kept = false;
  bool is_whole = read(record_prefix_bytes, true);
  if (is_whole) {
    RecordReader prefix{record_};
    opcode = Opcode{prefix.number<std::uint8_t>()};
    auto size = prefix.number<std::uint64_t>();
    // A power cut can leave zeros in place of a file's end.
    require_sound(opcode != Opcode::invalid || has_only_zeros_left(), "there is no valid record");
    // Some writers put all ones, and fill in the length when the record is complete.
    const bool is_unfinished = size == UINT64_MAX;
    is_kept = (is_needed(opcode) || opcode >= Opcode::message_headers) && size <= limit_;
    if (is_needed(opcode) && !is_unfinished) require_within_limit(size, "a record");
    if (opcode == Opcode::chunk_headers && size > limit_ && !is_unfinished) {
      // Another program's record of this size is skipped.
      require_sound(read(chunk_headers_mark.size(), true),
                    "a record runs past the end of the file");
      if (record_ == chunk_headers_mark) require_within_limit(size, "a record");
      size -= std::min<std::uint64_t>(size, record_.size());
    }
    is_whole = opcode != Opcode::invalid && read(size, is_kept && !is_unfinished);
  }
  if (!is_whole) {
    require_sound(progress_.last_bytes != magic, "a record runs past the end of the file");
    progress_.has_ended = progress_.was_cut_short = true;
  } else if (opcode == Opcode::data_end) {
    const auto stated = RecordReader{record_}.number<std::uint32_t>();
    require_sound(stated == 0 || stated == data_checksum, "the data before it fails its checksum");
    progress_.has_ended = true;
  } else if (opcode == Opcode::footer) {
    require_sound(read(magic.size(), true) && record_ == magic, "a footer does not end the file");
    progress_.has_ended = true;
  } else if (opcode == Opcode::chunk) {
    open_chunk(RecordReader{record_}, draft);
  } else if (opcode == Opcode::message) {
    draft.segment.records.write(as_bytes(record_));
    take(opcode, as_text(draft.segment.records.view().last(record_.size())), draft);
  } else if (is_needed(opcode)) {
    take(opcode, record_, draft);
  } else if (is_kept) {
    take_chunk_headers(draft);
  }
}

/// Counting what was last read.
bool Reader::has_only_zeros_left() {
  constexpr std::size_t piece_bytes = std::size_t{64} << 10;
  for (bool has_more = true; record_.find_first_not_of('\0') == std::string::npos;) {
    if (!has_more) return true;
    has_more = read(piece_bytes, true);
  }
  return false;
}

void Reader::open_chunk(RecordReader content, Draft& draft) {
  content.raw(16);  // the times of its first and last messages
  const auto size = content.number<std::uint64_t>();
  const auto stated = content.number<std::uint32_t>();
  const std::string_view compression = content.text();
  require_within_limit(size, "a chunk");
  const std::string_view records =
      unpack(compression_named(compression), content.raw(content.number<std::uint64_t>()), size,
             draft.segment.records);
  require_sound(stated == 0 || stated == checksum(records), "a chunk fails its checksum");
  require_sound(draft.chunk_of_headers.value_or(stated) == stated,
                "a chunk follows the headers of another");
  for (RecordReader rest{records}; !rest.rest().empty();) {
    const Opcode opcode{rest.number<std::uint8_t>()};
    take(opcode, rest.raw(rest.number<std::uint64_t>()), draft);
  }
  if (std::exchange(draft.chunk_of_headers, std::nullopt)) attach_headers(draft.segment);
  draft.is_chunk = !draft.segment.entries.empty();
}

/// A message's `content` lies in the segment.
void Reader::take(Opcode opcode, std::string_view content, Draft& draft) {
  Segment& segment = draft.segment;
  RecordReader fields{content};
  if (opcode == Opcode::message) {
    const auto channel = fields.number<std::uint16_t>();
    fields.raw(4);  // the sequence
    const auto time = fields.number<std::uint64_t>();
    fields.raw(8);  // the time of sending
    require_sound(channels_.contains(channel), "a message comes before its channel");
    const auto at =
        static_cast<std::size_t>(content.data() - as_text(segment.records.view()).data());
    segment.entries.push_back({channel, time, at, content.size(),
                               std::exchange(draft.next_headers_at, std::string::npos)});
  } else if (opcode == Opcode::schema) {
    const auto id = fields.number<std::uint16_t>();
    Schema schema{std::string{fields.text()}, std::string{fields.text()},
                  std::string{fields.text()}};
    if (id != 0) define(schemas_, id, std::move(schema), content.size());
  } else if (opcode == Opcode::channel) {
    take_channel(fields);
  } else if (opcode == Opcode::message_headers && content.starts_with(message_headers_mark)) {
    fields.raw(message_headers_mark.size());
    draft.next_headers_at = segment.headers.size();
    segment.headers.write(as_bytes(fields.rest()));
    read_headers(fields);
  }
}

// Either the mark or the checksum shows that a private record is ours, so that damage to the other,
// or to the opcode, cannot send messages out without their headers.
void Reader::take_chunk_headers(Draft& draft) {
  if (record_.size() <= chunk_headers_mark.size() + sizeof(std::uint32_t)) return;
  RecordReader content{record_};
  const bool has_mark = content.raw(chunk_headers_mark.size()) == chunk_headers_mark;
  const auto stated = content.number<std::uint32_t>();
  const bool is_intact = stated == checksum(content.rest());
  if (!has_mark && !is_intact) return;
  require_sound(is_intact, "a chunk's headers fail their checksum");
  require_sound(!draft.chunk_of_headers, "the chunk of the headers before it is missing");
  draft.chunk_of_headers = content.number<std::uint32_t>();
  const auto size = content.number<std::uint64_t>();
  require_within_limit(size, "a chunk's list of headers");
  unpack(Compression::zstd, content.rest(), size, draft.segment.headers);
}

void Reader::take_channel(RecordReader content) {
  constexpr std::size_t bytes_per_entry = 100;  // what a node of the map costs
  const std::size_t bytes = content.rest().size();
  const auto id = content.number<std::uint16_t>();
  Channel channel{.schema = content.number<std::uint16_t>()};
  channel.topic = content.text();
  channel.encoding = content.text();
  for (RecordReader entries{content.text()}; !entries.rest().empty();) {
    const std::string_view name = entries.text();
    channel.metadata[std::string{name}] = entries.text();
    require_within_limit(channel.metadata.size() * bytes_per_entry, "a channel");
  }
  require_sound(channel.schema == 0 || schemas_.contains(channel.schema),
                "a channel comes before its schema");
  const std::size_t cost = bytes + channel.metadata.size() * bytes_per_entry;
  define(channels_, id, std::move(channel), cost);
}

template <typename Definition>
void Reader::define(std::map<std::uint16_t, Definition>& known, std::uint16_t id,
                    Definition definition, std::size_t bytes) {
  if (const auto earlier = known.find(id); earlier != known.end()) {
    require_sound(earlier->second == definition, "two schemas or channels have one id");
    return;
  }
  defined_bytes_ += bytes;
  require_within_limit(defined_bytes_, "the list of schemas and channels");
  known.emplace(id, std::move(definition));
}

void Reader::require_within_limit(std::uint64_t size, std::string_view what) const {
  if (size <= limit_) return;
  throw Exception{Errc::limit_exceeded,
                  fmt::format("{} has {} bytes, over the limit of {}; unless the file is damaged, "
                              "raise max_record_bytes",
                              what, size, limit_)};
}

}  // namespace towpath::mcap
