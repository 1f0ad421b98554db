#pragma once

#include <string_view>
#include <towpath/bus/calls/method.hpp>
#include <towpath/bus/headers.hpp>

#include "engine/engine.hpp"
#include "runtime/slots.hpp"

// What clients and servers share.

namespace towpath::detail {

/// Throws for a bad name or option. `options` is the struct's name.
void check_method(std::string_view method, std::string_view options, std::size_t max_calls,
                  std::size_t budget_bytes, std::size_t stream_window_bytes);
/// Within a step. Throws if the bus has too many types.
[[nodiscard]] protocol::Signature intern(Engine& engine, MethodType type);
Result<SharedBytes> header_block(const Headers& headers);

}  // namespace towpath::detail
