#pragma once

#include <towpath/runtime/detail/future_state.hpp>

#include "error_hook.hpp"

namespace towpath::detail {

struct FutureCore::Extras {
  std::stop_source stop{std::nostopstate};
  Job on_cancel;
  Function<Status()> finish_hook;
  FutureTimes times;

  std::vector<FutureRef> inputs;
  bool any_input_will_do = false;

  std::optional<Error> exception;  // to report if it is never read
  SharedHook error_hook;

  std::thread::id bound_id;
  Mutex joining;  // guards `bound` once it is set
  std::thread bound;
};

}  // namespace towpath::detail
