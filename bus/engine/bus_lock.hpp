#pragma once

#include <towpath/runtime/detail/mutex.hpp>

// The order of a bus's locks. A thread takes them from the top down, and may skip any.
//
//   1. the reader role       `ReaderRole::taken_`, only ever tried while the bus is open
//   2. the bus's lock        `Engine::mutex_`, taken by a `Step` or by `Engine::lock`
//   3. one handle's mutex    a publisher's, a client's or a server's; or the transport's
//   4. the runtime's         pools, futures, signals and drains, which never call the bus
//
// No thread holds the locks of two buses, and none runs a user's code under any of these.

namespace towpath::detail {

/// Stands for `Engine::mutex_` in annotations, since clang cannot tell that two pointers lead to
/// one engine. Builds with assertions check that it is the right engine's.
class TOWPATH_LOCKING(capability("mutex")) BusLock {};
inline constexpr BusLock bus_lock;

}  // namespace towpath::detail

/// On a member that the bus's lock guards.
#define TOWPATH_BUS_GUARDED TOWPATH_GUARDED_BY(::towpath::detail::bus_lock)
/// On a function or lambda that runs under the bus's lock.
#define TOWPATH_BUS_LOCKED TOWPATH_REQUIRES(::towpath::detail::bus_lock)
