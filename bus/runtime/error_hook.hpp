#pragma once

#include <memory>
#include <towpath/runtime/executor.hpp>

namespace towpath::detail {

using SharedHook = std::shared_ptr<ErrorHook>;

/// The hook of the pool that this thread works for, if it has one.
[[nodiscard]] SharedHook local_error_hook() noexcept;

/// Calls `hook`, or that of the process if it is null.
void report_error(const Error& error, SharedHook hook) noexcept;

}  // namespace towpath::detail
