#include "protocol/wire/header_block.hpp"

#include <fmt/core.h>

#include <array>

#include "protocol/wire/endian.hpp"
#include "protocol/wire/limits.hpp"

namespace towpath::protocol {
namespace {

struct HeaderEntry {
  HeaderKind kind;
  std::string_view name;
  std::string_view value;
};

template <typename Visit>
void for_each_entry(const Headers& headers, Visit visit) {
  if (!headers.key.empty()) visit(HeaderEntry{HeaderKind::key, {}, headers.key});
  if (!headers.traceparent.empty()) {
    visit(HeaderEntry{HeaderKind::traceparent, {}, headers.traceparent});
  }
  for (const auto& [name, value] : headers.user) visit(HeaderEntry{HeaderKind::user, name, value});
  std::array<std::byte, 16> number{};
  if (headers.id) {
    store<std::uint64_t>(number.data(), headers.id->publisher);
    store<std::uint64_t>(&number[8], headers.id->sequence);
    visit(HeaderEntry{HeaderKind::id, {}, as_text(ByteView{number})});
  }
  if (headers.expire_after) {
    store<std::uint64_t>(number.data(), to_microseconds(*headers.expire_after));
    visit(HeaderEntry{HeaderKind::lifetime, {}, as_text(ByteView{number}.first(8))});
  }
  if (headers.redelivered) visit(HeaderEntry{HeaderKind::repeat, {}, {}});
}

/// Removes the first entry of `block`.
std::optional<HeaderEntry> next_entry(ByteView& block) noexcept {
  if (block.size() < header_entry_bytes) return std::nullopt;
  const std::size_t name_size = load<std::uint8_t>(&block[1]);
  const std::size_t value_size = load<std::uint16_t>(&block[2]);
  const std::string_view rest = as_text(block.subspan(header_entry_bytes));
  if (rest.size() < name_size + value_size) return std::nullopt;
  const HeaderEntry entry{static_cast<HeaderKind>(block[0]), rest.substr(0, name_size),
                          rest.substr(name_size, value_size)};
  block = block.subspan(header_entry_bytes + name_size + value_size);
  return entry;
}

}  // namespace

Result<std::size_t> header_block_size(const Headers& headers) {
  std::size_t size = 0;
  std::size_t longest_name = 0;
  for_each_entry(headers, [&](const HeaderEntry& entry) {
    size += header_entry_bytes + entry.name.size() + entry.value.size();
    longest_name = std::max(longest_name, entry.name.size());
  });
  if (longest_name > max_name_bytes) {
    return Error{Errc::limit_exceeded,
                 fmt::format("a header's name has {} bytes, over the limit of {}; shorten it",
                             longest_name, max_name_bytes)};
  }
  if (size > max_header_bytes) {
    return Error{Errc::limit_exceeded,
                 fmt::format("the headers take {} bytes, over the limit of {}; "
                             "move large values into the payload",
                             size, max_header_bytes)};
  }
  return size;
}

void write_header_block(const Headers& headers, std::byte* out) noexcept {
  for_each_entry(headers, [&](const HeaderEntry& entry) {
    store<std::uint8_t>(out, static_cast<std::uint8_t>(entry.kind));
    store<std::uint8_t>(out + 1, static_cast<std::uint8_t>(entry.name.size()));
    store<std::uint16_t>(out + 2, static_cast<std::uint16_t>(entry.value.size()));
    out = put(as_bytes(entry.name), out + header_entry_bytes);
    out = put(as_bytes(entry.value), out);
  });
}

Headers read_header_block(ByteView block) {
  Headers headers{
      .key = std::string{find_header(block, HeaderKind::key).value_or("")},
      .traceparent = std::string{find_header(block, HeaderKind::traceparent).value_or("")},
      .id = find_id(block),
      .expire_after = find_lifetime(block),
      .redelivered = find_header(block, HeaderKind::repeat).has_value()};
  while (const auto entry = next_entry(block)) {
    if (entry->kind == HeaderKind::user) headers.user.emplace_back(entry->name, entry->value);
  }
  return headers;
}

std::optional<std::string_view> find_header(ByteView block, HeaderKind kind,
                                            std::string_view name) noexcept {
  while (const auto entry = next_entry(block)) {
    if (entry->kind == kind && entry->name == name) return entry->value;
  }
  return std::nullopt;
}

std::optional<MessageId> find_id(ByteView block) noexcept {
  const ByteView id = as_bytes(find_header(block, HeaderKind::id).value_or(""));
  if (id.size() != 16) return std::nullopt;
  return MessageId{load<std::uint64_t>(id.data()), load<std::uint64_t>(&id[8])};
}

std::optional<Duration> find_lifetime(ByteView block) noexcept {
  const ByteView count = as_bytes(find_header(block, HeaderKind::lifetime).value_or(""));
  if (count.size() != 8) return std::nullopt;
  return from_microseconds(load<std::uint64_t>(count.data()));
}

std::uint64_t to_microseconds(Duration span) noexcept {
  return static_cast<std::uint64_t>(std::max(span, Duration{}) / std::chrono::microseconds{1});
}

Duration from_microseconds(std::uint64_t count) noexcept {
  if (count >= to_microseconds(Duration::max())) return Duration::max();
  return std::chrono::microseconds{count};
}

}  // namespace towpath::protocol
