#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <towpath/codecs/detail/reading.hpp>
#include <towpath/codecs/detail/tables.hpp>
#include <towpath/codecs/schema.hpp>

namespace towpath::detail {
namespace {

constexpr std::size_t root_bytes = sizeof(std::uint32_t);
constexpr std::size_t identifier_bytes = 4;

}  // namespace

Status bad_table(const TableKind& kind, ByteView buffer, bool is_size_prefixed,
                 const DecodeLimits& limits, std::uint64_t offset) {
  const std::size_t identifier_at = root_bytes + (is_size_prefixed ? size_prefix_bytes : 0);
  if (kind.identifier != nullptr && buffer.size() >= identifier_at + identifier_bytes &&
      std::memcmp(&buffer[identifier_at], kind.identifier, identifier_bytes) != 0) {
    return error_at(Errc::corrupt, offset,
                    fmt::format("the buffer lacks the file identifier \"{}\" of {}; it is of "
                                "another type, or was finished without it",
                                kind.identifier, kind.name));
  }
  // The verifier says only no. To learn whether a limit was the reason, ask again with more room,
  // yet not so much that a hostile buffer could take the stack or more than linear time.
  DecodeLimits more_tables = limits;
  more_tables.max_tables = static_cast<std::uint32_t>(
      std::min<std::size_t>(std::size_t{limits.max_tables} + buffer.size() / 4, UINT32_MAX - 1));
  DecodeLimits more_depth = more_tables;
  more_depth.max_depth = std::max<std::uint32_t>(limits.max_depth, 1024);
  if (kind.verify(buffer, is_size_prefixed, more_tables)) {
    return error_at(Errc::limit_exceeded, offset,
                    fmt::format("the {} has more than {} tables; raise DecodeLimits::max_tables",
                                kind.name, limits.max_tables));
  }
  if (kind.verify(buffer, is_size_prefixed, more_depth)) {
    return error_at(Errc::limit_exceeded, offset,
                    fmt::format("the {} nests more than {} deep; raise DecodeLimits::max_depth",
                                kind.name, limits.max_depth));
  }
  return error_at(Errc::corrupt, offset,
                  fmt::format("the {} bytes are not a valid {}; they are damaged, lack a required "
                              "field, had a size prefix cut off, or are of another type",
                              buffer.size(), kind.name));
}

Status no_table(std::string_view name) {
  return Error{Errc::invalid_argument,
               fmt::format("there is no {} to encode: the Flat is empty, or the builder callback "
                           "returned a null offset",
                           name)};
}

void write_with_prefix(ByteView plain, bool has_identifier, std::size_t alignment, Writer& out) {
  // The buffer moves up by a whole alignment, behind a new header. That may run into the old root
  // offset, which nothing else refers to.
  std::byte* start = out.reserve(alignment + plain.size());
  std::memset(start, 0, alignment);
  out.commit(copy_bytes(plain, start + alignment));
  const auto shift = static_cast<std::uint32_t>(alignment - size_prefix_bytes);
  std::byte* at = store_little(static_cast<std::uint32_t>(plain.size()) + shift, start);
  at = store_little(load_little<std::uint32_t>(plain.data()) + shift, at);
  if (has_identifier) std::memcpy(at, &plain[root_bytes], identifier_bytes);
}

void write_without_prefix(ByteView prefixed, bool has_identifier, Writer& out) {
  // Everything stays where it is, and the header moves down over the size.
  std::byte* start = out.reserve(prefixed.size());
  out.commit(copy_bytes(prefixed, start));
  const auto root = load_little<std::uint32_t>(&prefixed[size_prefix_bytes]);
  std::byte* at = store_little(static_cast<std::uint32_t>(root + size_prefix_bytes), start);
  if (has_identifier) std::memcpy(at, &prefixed[size_prefix_bytes + root_bytes], identifier_bytes);
}

WireType table_type(std::string_view name, std::string_view schema) {
  const SharedBytes aligned = SharedBytes::copy_of(as_bytes(schema));
  return {std::string{name}, "flatbuffer", rerooted(aligned.view(), name).value()};
}

}  // namespace towpath::detail
