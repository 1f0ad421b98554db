#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <towpath/bus/headers.hpp>
#include <towpath/core/bytes.hpp>
#include <towpath/core/result.hpp>

// Headers on the wire: entries of a kind, a name's size, a value's size, the name and the value.
// Reading stops at an entry that does not fit, so any bytes are safe to read.

namespace towpath::protocol {

enum class HeaderKind : std::uint8_t {
  key = 1,
  traceparent = 2,
  user = 3,
  id = 4,
  lifetime = 5,
  repeat = 6
};

inline constexpr std::size_t header_entry_bytes = 4;

/// The commonest headers, which have short cuts.
[[nodiscard]] inline bool is_key_alone(const Headers& headers) noexcept {
  return !headers.key.empty() && headers.traceparent.empty() && headers.user.empty() &&
         !headers.id && !headers.expire_after && !headers.redelivered;
}

/// The first bytes of a key's entry, as an integer.
[[nodiscard]] constexpr std::uint32_t key_entry_head(std::size_t key_bytes) noexcept {
  return static_cast<std::uint32_t>(HeaderKind::key) | static_cast<std::uint32_t>(key_bytes) << 16;
}

/// The size of `headers` as a block, or why they cannot be sent.
Result<std::size_t> header_block_size(const Headers& headers);
/// `out` has room for that size.
void write_header_block(const Headers& headers, std::byte* out) noexcept;

[[nodiscard]] Headers read_header_block(ByteView block);
[[nodiscard]] std::optional<std::string_view> find_header(ByteView block, HeaderKind kind,
                                                          std::string_view name = {}) noexcept;
[[nodiscard]] std::optional<MessageId> find_id(ByteView block) noexcept;
[[nodiscard]] std::optional<Duration> find_lifetime(ByteView block) noexcept;

/// Spans of time cross the wire as microseconds. One too long for a `Duration` is the longest.
[[nodiscard]] std::uint64_t to_microseconds(Duration span) noexcept;
[[nodiscard]] Duration from_microseconds(std::uint64_t count) noexcept;

}  // namespace towpath::protocol
