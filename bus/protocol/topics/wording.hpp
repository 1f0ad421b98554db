#pragma once

#include <cstdint>
#include <string>

#include "protocol/topics/records.hpp"

// Phrases that events, errors and statistics have in common.

namespace towpath::protocol {

/// "1 message", "2 messages".
[[nodiscard]] std::string messages(std::uint64_t count);
/// "2.5 s".
[[nodiscard]] std::string in_seconds(Duration span);
/// `message 7`, or `message 7 (key 'ada')`.
[[nodiscard]] std::string name_of_message(const Batch& batch, std::uint32_t index);

}  // namespace towpath::protocol
