#pragma once

#include <stop_token>

namespace towpath {

/// A token that stops at the first SIGTERM or SIGINT, so that any wait can end in an orderly exit.
/// A repeat within half a second is the same request, since `timeout` and others send it twice. A
/// later one ends the process at once, as the first would have; process 1, which no such signal can
/// kill, exits with 128 plus its number.
///
/// The first call installs the handlers, in place of any others; a signal that was ignored stays
/// so. Stop callbacks run on a thread of ours, never in a signal handler. A forked child is ended
/// by these signals unless it asks for a token of its own.
[[nodiscard]] std::stop_token termination_token();

}  // namespace towpath
