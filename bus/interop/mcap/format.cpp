#include "format.hpp"

#include <zlib.h>

namespace towpath::mcap {

std::uint32_t checksum(std::string_view bytes, std::uint32_t before) {
  if (bytes.empty()) return before;  // given a null pointer, zlib starts afresh
  return static_cast<std::uint32_t>(
      crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

RecordWriter::RecordWriter(std::string& out, Opcode opcode) : out_{out}, start_{out.size()} {
  u8(static_cast<std::uint8_t>(opcode)).u64(0);
}

RecordWriter::~RecordWriter() {
  if (start_ == std::string::npos) return;
  const std::uint64_t length = out_.size() - start_ - record_prefix_bytes;
  for (std::size_t i = 0; i < 8; ++i) out_[start_ + 1 + i] = static_cast<char>(length >> (8 * i));
}

RecordWriter& RecordWriter::raw(std::string_view bytes) {
  out_.append(bytes);
  return *this;
}

RecordWriter& RecordWriter::number(std::uint64_t value, std::size_t size) {
  for (std::size_t i = 0; i < size; ++i) out_ += static_cast<char>(value >> (8 * i));
  return *this;
}

std::string_view RecordReader::raw(std::uint64_t size) {
  if (size > rest_.size())
    throw Exception{Errc::corrupt, "a field runs past the end of its record"};
  const std::string_view bytes = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return bytes;
}

}  // namespace towpath::mcap
