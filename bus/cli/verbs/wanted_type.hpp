#pragma once

#include <towpath/bus/bus.hpp>

#include "arguments.hpp"

namespace towpath::cli {

/// Waits for the subscribers that `pub` is to wait for, and gives the type that most of them can
/// read. That is `string` if they all take anything, or do not say.
[[nodiscard]] Result<WireType> wanted_type(Bus& bus, const NetworkArguments& network,
                                           const PubArguments& arguments, const Wait& wait);

}  // namespace towpath::cli
