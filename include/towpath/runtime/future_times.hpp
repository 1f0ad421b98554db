#pragma once

#include <optional>
#include <towpath/core/wait.hpp>

namespace towpath {

/// When a future's work reached each stage. A stage is empty until then, or if not recorded.
struct FutureTimes {
  std::optional<Time> queued;
  std::optional<Time> started;
  std::optional<Time> finished;
};

}  // namespace towpath
