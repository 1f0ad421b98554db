#pragma once

#include <cstddef>
#include <towpath/core/error.hpp>

// libzmq aborts the process when it cannot have an epoll set or a thread, and spins when it cannot
// accept. These keep it away from both.

namespace towpath::transport {

/// These throw an error that names the limit, unless this many more can be had now.
void require_descriptors(std::size_t count);
void require_threads(std::size_t count);
/// The error for a thread that could not be started.
[[nodiscard]] Error thread_shortage();

/// If the process has no descriptor left, hangs up on the connections that wait at `listener`,
/// which is then no longer readable. Their diallers try again after a pause.
void turn_away_waiting(int listener);

}  // namespace towpath::transport
