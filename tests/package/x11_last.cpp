// Compiles only if X11 may come after our headers, or between them.

// clang-format off
#include <towpath/core/result.hpp>
#include <X11/Xlib.h>

static_assert(std::is_same_v<Status, int>);
static_assert(std::is_default_constructible_v<towpath::Result<void>>);

#include <towpath/runtime/executor.hpp>
// clang-format on

static_assert(std::is_same_v<Status, int>);
static_assert(std::is_same_v<towpath::Status, towpath::Result<void>>);
