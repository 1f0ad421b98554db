#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace towpath::mcap {

/// Replaces `out` with a chunk's records, which must come to exactly `size` bytes. Memory grows
/// with what `packed` really holds, so a false `size` costs nothing.
void decompress(std::string_view compression, std::string_view packed, std::size_t size,
                std::string& out);

}  // namespace towpath::mcap
