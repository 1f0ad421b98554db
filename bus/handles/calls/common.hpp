#pragma once

#include <string_view>
#include <towpath/bus/calls/method.hpp>
#include <towpath/bus/headers.hpp>

#include "engine/engine.hpp"

// What clients and servers share.

namespace towpath::detail {

/// Things sent this close together are a burst. Its first leaves at once, from the sender's thread;
/// the rest gather for a moment, and leave in one frame.
inline constexpr Duration burst_gap = std::chrono::microseconds{20};

/// Throws for a bad name or option. `options` is the struct's name.
void check_method(std::string_view method, std::string_view options, std::size_t max_calls,
                  std::size_t budget_bytes, std::size_t stream_window_bytes);
/// Within a step. Throws if the bus has too many types.
[[nodiscard]] protocol::Signature intern(Engine& engine, MethodType type);
Result<SharedBytes> header_block(const Headers& headers);

}  // namespace towpath::detail
