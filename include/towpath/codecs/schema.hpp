#pragma once

#include <string_view>
#include <towpath/core/bytes.hpp>
#include <towpath/core/result.hpp>

namespace towpath {

/// Whether code generated from `reader` reads correctly whatever code generated from `writer`
/// writes. Both are binary FlatBuffers schemas (.bfbs), at any alignment, compared from their root
/// tables. Any thread may call this.
///
/// Appended fields, enum values and union members pass, as do deprecations and renames of anything
/// but the root table. Whatever would be misread is `type_mismatch`. Its message names the first
/// ten differences with both forms, and each of them is also a detail named "difference".
///
/// Neither schema is trusted. One that is malformed is `corrupt`; one over 16 MiB, or so tangled
/// that it takes millions of steps, is `limit_exceeded`. So `check_schema(s, s)` tells whether `s`
/// is safe to walk from its root table: every index is in range, every name is an identifier, and
/// the fields of every struct lie inside it.
Status check_schema(ByteView writer, ByteView reader);

namespace detail {

/// The schema in `bytes` with the fully qualified `table` as its root table, or `not_found`. A file
/// identifier belongs to the declared root table, so any other table gets none.
Result<SharedBytes> rerooted(ByteView bytes, std::string_view table);

}  // namespace detail
}  // namespace towpath
