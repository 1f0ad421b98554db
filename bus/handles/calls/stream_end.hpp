#pragma once

#include <atomic>
#include <memory>
#include <towpath/bus/detail/stream_end.hpp>

#include "handles/calls/common.hpp"

namespace towpath::detail {

/// A pipe as threads use it.
struct SharedPipe {
  /// `window` is 0 if nothing streams this way.
  SharedPipe(Engine& engine, std::size_t window)
      : pipe{engine.timers(), static_cast<std::uint32_t>(window),
             [&engine, this] { engine.notify(changed); }, &engine.held_batches()} {}

  /// The one thing that needs no lock.
  void on_sender_resumed() noexcept TOWPATH_LOCKING(no_thread_safety_analysis) {
    pipe.on_sender_resumed(Clock::now());
  }

  const std::shared_ptr<Signal> changed = std::make_shared<Signal>();
  protocol::Pipe pipe TOWPATH_BUS_GUARDED;
};

/// What the copies of one `StreamSender` or `StreamReceiver` share.
class StreamEnd {
 public:
  StreamEnd(std::shared_ptr<Engine> bus, std::shared_ptr<SharedPipe> pipe,
            const DecodeLimits& decode_limits)
      : engine{std::move(bus)}, shared{std::move(pipe)}, limits{decode_limits} {}
  ~StreamEnd() {
    if (on_drop && !engine->is_inherited()) on_drop();
  }
  StreamEnd(const StreamEnd&) = delete;
  StreamEnd& operator=(const StreamEnd&) = delete;

  const std::shared_ptr<Engine> engine;
  const std::shared_ptr<SharedPipe> shared;
  const DecodeLimits limits;
  /// Either may be empty. Several threads may run `on_close` at once.
  Job on_close;
  Job on_drop;
  /// Of the items whose `send_async` waits.
  std::atomic<std::size_t> waiting_bytes{0};
};

}  // namespace towpath::detail
