#pragma once

// The part of the FlatBuffers codec that does not depend on the table or on the FlatBuffers
// headers.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <towpath/codecs/reader.hpp>
#include <towpath/codecs/wire_type.hpp>
#include <towpath/codecs/writer.hpp>

namespace towpath::detail {

/// Specialised for each table by the header that `towpath_add_schemas` generates, with the members
/// `identifier` (or null), `required_identifier`, `alignment` and `schema`. An identifier that an
/// including file gives is written but not required, since other writers may lack that file.
template <typename T>
struct TableInfo;

inline constexpr std::size_t size_prefix_bytes = sizeof(std::uint32_t);
/// The verifier asserts on anything larger.
inline constexpr std::size_t max_table_bytes = 0x7FFF'FFFE;

/// A table's type, with the type erased.
struct TableKind {
  const char* name;
  const char* identifier;
  bool (*verify)(ByteView buffer, bool is_size_prefixed, const DecodeLimits& limits);
};

/// Says why `buffer`, which lies at `offset` of the input, did not verify.
[[gnu::cold]] Status bad_table(const TableKind& kind, ByteView buffer, bool is_size_prefixed,
                               const DecodeLimits& limits, std::uint64_t offset);
[[gnu::cold]] Status no_table(std::string_view name);

/// No scalar needs more. Code that copies a struct which does may crash if it is misaligned.
inline constexpr std::size_t scalar_alignment = 8;

/// Where a table can hold such structs. The verifier does not check the alignment of a vector's
/// elements, nor that of a nested buffer.
class WideStructs;
[[nodiscard]] std::shared_ptr<const WideStructs> find_wide_structs(const WireType& type);
/// `buffer` has passed the verifier.
[[nodiscard]] bool are_aligned(const WideStructs& structs, ByteView buffer, bool is_size_prefixed);

/// These write a verified buffer in its other form. A FlatBuffer is aligned from its first byte, so
/// the size cannot simply be put on or cut off.
void write_with_prefix(ByteView plain, bool has_identifier, std::size_t alignment, Writer& out);
void write_without_prefix(ByteView prefixed, bool has_identifier, Writer& out);

/// `schema` is the binary schema of the file that declares the table.
[[nodiscard]] WireType table_type(std::string_view name, std::string_view schema);

}  // namespace towpath::detail
