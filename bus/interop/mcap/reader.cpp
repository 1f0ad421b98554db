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

bool is_needed(Opcode opcode) {
  return opcode == Opcode::schema || opcode == Opcode::channel || opcode == Opcode::message ||
         opcode == Opcode::chunk || opcode == Opcode::data_end;
}

}  // namespace

Reader::Reader(std::istream& input, std::size_t max_record_bytes)
    : input_{input}, limit_{max_record_bytes} {
  require_sound(read(magic.size(), true) && record_ == magic, "it is not an MCAP file");
  last_bytes_.clear();
}

std::optional<Message> Reader::next() {
  try {
    std::optional<Message> message;
    while (!message && !has_ended_) {
      if (rest_of_chunk_.rest().empty()) {
        message = read_record();
      } else {
        const Opcode opcode{rest_of_chunk_.number<std::uint8_t>()};
        message =
            take(opcode, RecordReader{rest_of_chunk_.raw(rest_of_chunk_.number<std::uint64_t>())});
      }
    }
    return message;
  } catch (const Exception& failure) {
    throw Exception{failure.code(), fmt::format("at byte {}, {}", record_start_, failure.what())};
  }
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
    position_ += got.size();
    file_checksum_ = checksum(got, file_checksum_);
    last_bytes_ += got.substr(got.size() - std::min(got.size(), magic.size()));
    last_bytes_.erase(0, last_bytes_.size() - std::min(last_bytes_.size(), magic.size()));
    if (got.size() < wanted) return false;
    size -= wanted;
  }
  return true;
}

std::optional<Message> Reader::read_record() {
  record_start_ = position_;
  const std::uint32_t data_checksum = file_checksum_;
  Opcode opcode = Opcode::invalid;
  bool is_whole = read(record_prefix_bytes, true);
  if (is_whole) {
    RecordReader prefix{record_};
    opcode = Opcode{prefix.number<std::uint8_t>()};
    const auto size = prefix.number<std::uint64_t>();
    require_sound(opcode != Opcode::invalid, "there is no valid record");
    if (is_needed(opcode)) require_within_limit(size, "a record");
    is_whole = read(size, is_needed(opcode));
  }
  if (!is_whole) {
    require_sound(last_bytes_ != magic, "a record runs past the end of the file");
    has_ended_ = was_cut_short_ = true;
  } else if (opcode == Opcode::data_end) {
    const auto stated = RecordReader{record_}.number<std::uint32_t>();
    require_sound(stated == 0 || stated == data_checksum, "the data before it fails its checksum");
    has_ended_ = true;
  } else if (opcode == Opcode::footer) {
    require_sound(read(magic.size(), true) && record_ == magic, "a footer does not end the file");
    has_ended_ = true;
  } else if (opcode == Opcode::chunk) {
    open_chunk(RecordReader{record_});
  } else if (is_needed(opcode)) {
    return take(opcode, RecordReader{record_});
  }
  return std::nullopt;
}

void Reader::open_chunk(RecordReader content) {
  content.raw(16);  // the times of its first and last messages
  const auto size = content.number<std::uint64_t>();
  const auto stated = content.number<std::uint32_t>();
  const std::string_view compression = content.text();
  require_within_limit(size, "a chunk");
  const std::string_view records = unpack(
      compression_named(compression), content.raw(content.number<std::uint64_t>()), size, chunk_);
  require_sound(stated == 0 || stated == checksum(records), "a chunk fails its checksum");
  rest_of_chunk_ = RecordReader{records};
}

std::optional<Message> Reader::take(Opcode opcode, RecordReader content) {
  if (opcode == Opcode::message) {
    Message message{content.number<std::uint16_t>(), content.number<std::uint32_t>(),
                    content.number<std::uint64_t>()};
    content.raw(8);  // the time of sending
    message.data = content.rest();
    message.headers = std::exchange(headers_, {});
    require_sound(channels_.contains(message.channel), "a message comes before its channel");
    return message;
  }
  if (opcode == Opcode::schema) {
    const std::size_t bytes = content.rest().size();
    const auto id = content.number<std::uint16_t>();
    Schema schema{std::string{content.text()}, std::string{content.text()},
                  std::string{content.text()}};
    if (id != 0) define(schemas_, id, std::move(schema), bytes);
  } else if (opcode == Opcode::channel) {
    take_channel(content);
  } else if (opcode == Opcode::headers && content.rest().starts_with(headers_mark)) {
    take_headers(content);
  }
  return std::nullopt;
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

void Reader::take_headers(RecordReader content) {
  content.raw(headers_mark.size());
  headers_ = {std::string{content.text()}, std::string{content.text()}};
  const auto count = content.number<std::uint32_t>();
  require_sound(count <= max_header_bytes, "a message has too many headers");
  for (std::uint32_t i = 0; i < count; ++i) {
    const std::string_view name = content.text();
    headers_.user.emplace_back(name, content.text());
  }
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
