#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <towpath/codecs/reader.hpp>
#include <towpath/core/wait.hpp>

namespace towpath {

/// For `Bus::client`.
struct ClientOptions {
  /// With this many calls in flight, or this many bytes of requests, a further call is
  /// `overloaded`. One call alone may be of any legal size.
  std::size_t max_calls = 65536;
  std::size_t budget_bytes = std::size_t{256} << 20;
  /// How often a call is tried, within its deadline, after a server was `overloaded` or lost. Above
  /// 1 it may run more than once. A handler's error is never retried, nor a stream that has begun.
  std::uint32_t attempts = 1;
  /// The pause before the first retry. It doubles each time, up to 64 times this. At most an hour.
  Duration retry_delay = std::chrono::milliseconds{50};
  /// How far a stream of replies may run ahead of its reader, counting 64 bytes for each item
  /// beside its own. One item may go past it. At most 1 GiB.
  std::size_t stream_window_bytes = std::size_t{1} << 20;
  /// What decoding one reply may cost.
  DecodeLimits limits = {};
};

/// For `Bus::serve` and `Bus::accept`.
struct ServerOptions {
  /// With this many calls queued or unanswered, or this many bytes of their requests, a further
  /// call is `overloaded`. One call alone may be of any legal size. Replies that wait for a slow
  /// caller have as many bytes again, and its calls start only as fast as it reads.
  std::size_t max_calls = 65536;
  std::size_t budget_bytes = std::size_t{256} << 20;
  /// How many of the executor's threads may run the handler at once; 0 for all. A suspended
  /// coroutine holds none. Callers weigh a server's load by it; for `accept`, 0 counts as 1.
  std::size_t concurrency = 0;
  /// Runs the handler on the thread that brings the request in: the bus's I/O thread, or the
  /// caller's within one bus. That needs no free worker, and holds up the whole bus meanwhile, so
  /// the handler must be brief and never wait. A coroutine resumes on the executor. Not for
  /// streams.
  bool run_inline = false;
  /// As in `ClientOptions`, for each stream of requests.
  std::size_t stream_window_bytes = std::size_t{1} << 20;
  /// What decoding one request may cost.
  DecodeLimits limits = {};
};

}  // namespace towpath
