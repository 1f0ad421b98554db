#pragma once

#include <memory>

#include "transport/loop/loop.hpp"

// Links within a process are queues of our own. libzmq's inproc tells neither end that a connection
// has been made or has broken, and checks no keys.

namespace towpath::transport {

/// Throws `address_in_use`.
[[nodiscard]] std::unique_ptr<Endpoint> listen_inproc(Loop& loop, const Address& address);

}  // namespace towpath::transport
