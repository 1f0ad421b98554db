#pragma once

#include <towpath/core/function.hpp>

namespace towpath {
class Bus;
}

namespace towpath::detail {

/// Says false once the bus has begun to close, and may outlive it. Shared builds export this.
[[nodiscard]] Function<bool()> open_check(Bus& bus);

}  // namespace towpath::detail
