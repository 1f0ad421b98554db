#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <towpath/bus/headers.hpp>
#include <towpath/core/bytes.hpp>
#include <towpath/core/error.hpp>

// MCAP's records (https://mcap.dev/spec). Each is an opcode, a 64-bit length and its content.
// Everything in this folder's `mcap` namespace reports failure by throwing `Exception`.

namespace towpath::mcap {

inline constexpr std::string_view magic = "\x89MCAP0\r\n";
inline constexpr std::size_t record_prefix_bytes = 9;

enum class Opcode : std::uint8_t {
  invalid = 0x00,
  header = 0x01,
  footer = 0x02,
  schema = 0x03,
  channel = 0x04,
  message = 0x05,
  chunk = 0x06,
  message_index = 0x07,
  chunk_index = 0x08,
  statistics = 0x0b,
  summary_offset = 0x0e,
  data_end = 0x0f,
  /// Inside a chunk, before its message: `message_headers_mark` and a block of headers. Only read,
  /// since checkers allow no private record there.
  message_headers = 0x80,
  /// MCAP has no place for headers, so those of a chunk's messages precede it in a private record,
  /// which other readers skip. It holds `chunk_headers_mark`, the checksum of the rest, the chunk's
  /// checksum, the size of a list, and that list as a zstd frame. Each entry is the 32-bit position
  /// of a message in the chunk, then a block of headers.
  chunk_headers = 0x81,
};
/// A block of headers is the key, the traceparent, a 32-bit count, and that many names and values.
/// With this bit in the count, the two 64-bit numbers of a passed-on id follow.
inline constexpr std::uint32_t has_id_bit = std::uint32_t{1} << 31;
/// Other programs may use these opcodes too.
inline constexpr std::string_view message_headers_mark = "towpath.headers\n";
inline constexpr std::string_view chunk_headers_mark = "towpath.chunk_headers\n";

struct Schema {
  std::string name = {};
  std::string encoding = {};
  std::string data = {};

  auto operator<=>(const Schema&) const = default;
};

struct Channel {
  std::string topic = {};
  std::string encoding = {};
  std::uint16_t schema = 0;  ///< 0 for none.
  std::map<std::string, std::string> metadata = {};

  bool operator==(const Channel&) const = default;
};

struct Message {
  std::uint16_t channel = 0;
  std::uint32_t sequence = 0;
  std::uint64_t time = 0;  ///< In nanoseconds since 1970.
  std::string_view data = {};
  Headers headers = {};                            ///< `expire_after` is not stored.
  std::optional<std::uint64_t> publish_time = {};  ///< If unknown, MCAP asks for `time`.
};

/// The CRC-32 of what `before` covered, followed by `bytes`.
[[nodiscard]] std::uint32_t checksum(std::string_view bytes, std::uint32_t before = 0);

/// Appends one record to `out`, and fills in its length when destroyed.
class RecordWriter {
 public:
  RecordWriter(std::string& out, Opcode opcode);
  /// Appends fields alone, with no opcode or length.
  explicit RecordWriter(std::string& out) : out_{out} {}
  ~RecordWriter();
  RecordWriter(const RecordWriter&) = delete;
  RecordWriter& operator=(const RecordWriter&) = delete;

  RecordWriter& u8(std::uint64_t value) { return number(value, 1); }
  RecordWriter& u16(std::uint64_t value) { return number(value, 2); }
  RecordWriter& u32(std::uint64_t value) { return number(value, 4); }
  RecordWriter& u64(std::uint64_t value) { return number(value, 8); }
  RecordWriter& text(std::string_view value) { return u32(value.size()).raw(value); }
  RecordWriter& raw(std::string_view bytes);

 private:
  RecordWriter& number(std::uint64_t value, std::size_t size);

  std::string& out_;
  std::size_t start_ = std::string::npos;
};

/// Takes fields from the front of a record. Running out is `corrupt`.
class RecordReader {
 public:
  explicit RecordReader(std::string_view content = {}) : rest_{content} {}

  template <std::unsigned_integral T>
  T number() {
    const std::string_view bytes = raw(sizeof(T));
    std::uint64_t value = 0;
    for (std::size_t i = sizeof(T); i-- > 0;)
      value = value << 8 | static_cast<std::uint8_t>(bytes[i]);
    return static_cast<T>(value);
  }
  std::string_view text() { return raw(number<std::uint32_t>()); }
  std::string_view raw(std::uint64_t size);
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

}  // namespace towpath::mcap
