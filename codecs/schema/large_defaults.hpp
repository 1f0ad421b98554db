#pragma once

// A binary schema holds 0 for a `ulong` default above 2^63 - 1. Ours list the true ones after their
// last byte, where other readers do not look: a zero byte and "towpath.defaults\n", then a line
// "TABLE OFFSET VALUE" for each, where OFFSET is the field's place in the vtable.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <towpath/core/bytes.hpp>
#include <utility>

namespace towpath::detail {

/// By the table's full name and the field's offset.
using LargeDefaults = std::map<std::pair<std::string, std::uint16_t>, std::uint64_t>;

/// Nothing for a schema without the list, in which a `ulong` default of 0 may stand for a large
/// one.
[[nodiscard]] std::optional<LargeDefaults> large_defaults_of(ByteView schema);
[[nodiscard]] SharedBytes with_large_defaults(ByteView schema, const LargeDefaults& defaults);

}  // namespace towpath::detail
