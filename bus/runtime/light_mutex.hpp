#pragma once

#include <towpath/runtime/detail/mutex.hpp>

namespace towpath::detail {

using LightMutex = Mutex;

}  // namespace towpath::detail
