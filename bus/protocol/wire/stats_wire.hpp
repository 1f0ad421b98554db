#pragma once

#include <towpath/bus/stats.hpp>
#include <towpath/core/bytes.hpp>
#include <towpath/core/result.hpp>

namespace towpath::protocol {

/// As the root table of schemas/stats.fbs.
[[nodiscard]] SharedBytes encode_stats(const Stats& stats);
Result<Stats> decode_stats(ByteView bytes);

}  // namespace towpath::protocol
