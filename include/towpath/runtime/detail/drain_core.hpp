#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <towpath/runtime/detail/signal.hpp>
#include <towpath/runtime/detail/source.hpp>
#include <towpath/runtime/executor.hpp>
#include <towpath/runtime/future.hpp>
#include <vector>

namespace towpath::detail {

/// Advances at the end of a time slice, if a lane has asked it to. Lanes watch this, not a clock.
extern std::atomic<std::uint32_t> slice_tick;

/// One unit of a drain's concurrency. It is on a thread, queued for one, waiting, or spare.
struct DrainLane {
  enum class Phase {
    free,       ///< It holds no ticket.
    due,        ///< Its tickets are to be started.
    attempted,  ///< Its tickets are to be settled with `status`.
  };
  virtual ~DrainLane() = default;

  Phase phase = Phase::free;
  Status status;
  FutureRef awaited;      ///< The handler's future, or a back-off.
  bool is_scout = false;  ///< It is the one that looks for work.

  std::uint32_t tick = 0;  ///< While `slice_tick` equals this, the lane need not look up.
  unsigned looks = 0;
  Time slice_end;

  // Guarded by the drain's mutex: what a stop should cut short.
  FutureRef suspended_on;
  bool is_backing_off = false;
};

/// Decides which lanes run and when the drain ends, for every kind of source and handler.
///
/// While there is room for another lane, the drain has one *scout*: a lane that has yet to find
/// anything. It is looking, or it waits to be posted by a notice from the source's signal; only
/// then can the drain be claimed. A scout that finds work passes the watch on to another.
class DrainCore : public std::enable_shared_from_this<DrainCore>, private Waiter {
 public:
  DrainCore(AnyExecutor executor, std::size_t concurrency)
      : executor_{std::move(executor)}, concurrency_{concurrency} {}
  virtual ~DrainCore() = default;

  Future<void> start(Signal& readable);

 protected:
  /// Whether a lane may go straight on to another item.
  [[nodiscard]] bool may_continue(const DrainLane& lane) const noexcept {
    return slice_tick.load(std::memory_order_relaxed) == lane.tick &&
           !stopping_.load(std::memory_order_relaxed);
  }
  /// The same, at more cost, when `may_continue` said no.
  [[nodiscard]] bool renew_slice(DrainLane& lane);
  /// A scout calls this on finding work, before it starts on it.
  void pass_watch(DrainLane& lane);
  void stop(Error why, bool interrupt_handlers) noexcept;

  AnyExecutor executor_;

 private:
  class Turn;
  struct OnShutdown {
    DrainCore* drain;
    bool may_finish;
    void operator()() const noexcept;
  };

  virtual std::unique_ptr<DrainLane> make_lane() = 0;
  /// Handles items, or takes tickets and sets the phase. `ready` if there may be more.
  virtual Poll advance(DrainLane& lane) = 0;
  virtual bool has_more() = 0;
  [[nodiscard]] virtual bool is_sealed() const noexcept = 0;
  /// Starts the lane's tickets and calls the handler, which sets `status` or `awaited`.
  virtual void attempt(DrainLane& lane) = 0;
  /// Reports `status`. Keeps the tickets that are to be retried, if any, and says when.
  virtual std::optional<Duration> settle(DrainLane& lane) = 0;
  virtual void give_back(DrainLane& lane) = 0;
  /// Destroys the handler and the source, and returns the source's outcome if it `ended`.
  virtual Status dismantle(bool ended) = 0;

  void wake() noexcept override;
  void run(DrainLane& lane);
  void work_on_tickets(DrainLane& lane);
  void suspend(DrainLane& lane);
  void post(DrainLane& lane) noexcept;
  bool retire(DrainLane& lane, Poll poll, std::optional<Signal::Key> key);
  void finish_if_done(std::unique_lock<std::mutex>& lock) noexcept;
  DrainLane& add_scout();
  /// Leaves the scout to the next notice. False if one has come since `key`.
  bool listen(Signal::Key key) noexcept;

  const std::size_t concurrency_;
  Signal* readable_ = nullptr;
  Entry entry_;
  Promise<void> promise_;
  std::atomic<bool> stopping_{false};

  std::mutex mutex_;  // guards the rest
  std::vector<std::unique_ptr<DrainLane>> lanes_;
  std::vector<DrainLane*> spare_;
  DrainLane* scout_ = nullptr;  // also read by whoever has claimed the drain
  Status failure_;
  bool interrupting_ = false;
  bool ended_ = false;
  bool finished_ = false;
  std::shared_ptr<DrainCore> self_;  // until finished
  std::optional<std::stop_callback<OnShutdown>> on_closing_;
  std::optional<std::stop_callback<OnShutdown>> on_cancelling_;
};

}  // namespace towpath::detail
