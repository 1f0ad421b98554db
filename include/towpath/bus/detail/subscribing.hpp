#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <thread>
#include <towpath/bus/detail/run.hpp>
#include <towpath/bus/stats.hpp>
#include <towpath/bus/topic_options.hpp>
#include <towpath/runtime/detail/signal.hpp>
#include <towpath/runtime/detail/source.hpp>
#include <towpath/runtime/future.hpp>
#include <vector>

// A subscription without its type.

namespace towpath::detail {

class Engine;
class SubscriptionCore;

/// One message taken from a subscription, and the duty to say what became of it. After the first
/// outcome the rest do nothing.
class Lease {
 public:
  Lease() = default;
  Lease(Lease&& other) noexcept = default;
  Lease& operator=(Lease&& other) noexcept;
  ~Lease() { release(); }

  void settle();
  void retry();
  void reject(const Error& reason);

  /// Until `mark_read`, destroying it gives the message back: it may never have reached anyone.
  void mark_unread() noexcept { is_unread_ = true; }
  void mark_read() const noexcept {
    if (is_unread_) is_unread_ = false;
  }

  // For drains: see `Source`.
  [[nodiscard]] bool start(bool ends_with_call);
  [[nodiscard]] Verdict fail(const Error& error);
  void give_back();

  [[nodiscard]] const Run& run() const noexcept { return run_; }

 private:
  friend class SubscriptionCore;
  void release() noexcept;

  std::shared_ptr<SubscriptionCore> core_;  // null once the outcome is given
  Run run_;
  Time started_at_;
  std::uint64_t reservation_ = 0;  // while not 0 the subscription may take the message back
  std::thread::id drained_by_;     // set while a drain's handler has it
  bool ends_with_call_ = false;    // that handler returns no future
  mutable bool is_unread_ = false;
  int exceptions_ = std::uncaught_exceptions();
};

/// A drain lane's claim on a slice. The lane starts messages one by one without a lock; whoever
/// holds the bus's lock may take back the ones that it has not started.
class Claim {
 public:
  explicit Claim(std::shared_ptr<SubscriptionCore> core) noexcept : core_{std::move(core)} {}
  ~Claim() { rest(); }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  Poll next() {
    // Relaxed: the slice was published under the lock, and only who gets each index is at stake.
    current_ = next_.fetch_add(1, std::memory_order_relaxed);
    return current_ < run_.end ? Poll::ready : refill();
  }
  void succeed() noexcept { done_.store(current_ + 1, std::memory_order_release); }
  [[nodiscard]] Lease keep();
  void rest();

  [[nodiscard]] const Run& run() const noexcept { return run_; }
  [[nodiscard]] std::uint32_t index() const noexcept { return current_; }

 private:
  friend class SubscriptionCore;
  Poll refill();

  std::shared_ptr<SubscriptionCore> core_;
  Run run_;  // written by the lane, under the lock
  std::uint32_t current_ = 0;
  std::atomic<std::uint32_t> next_{0};
  std::atomic<std::uint32_t> done_{0};

  // Under the lock: [accounted_, claimed_end_) of `run_` has no outcome yet.
  std::uint32_t accounted_ = 0;
  std::uint32_t claimed_end_ = 0;
  Time accounted_at_;
  std::thread::id thread_;
};

/// The copies of a `Subscription` and its drains share one; destroying it leaves.
class Subscribing {
 public:
  Subscribing(std::shared_ptr<Engine> engine, std::string_view pattern, WireType type,
              SubscriptionOptions options, bool is_tap);
  ~Subscribing();
  Subscribing(const Subscribing&) = delete;
  Subscribing& operator=(const Subscribing&) = delete;

  /// None of these waits.
  Poll take(Lease& lease);
  /// `most` messages; or fewer, if no more can come until some are settled, or `partial` is set.
  Poll take_batch(std::vector<Lease>& leases, std::size_t most, bool partial);
  Poll reserve(std::vector<Lease>& leases, std::size_t most);

  void add_workers(std::ptrdiff_t count);
  [[nodiscard]] std::unique_ptr<Claim> claim() const { return std::make_unique<Claim>(core_); }
  [[nodiscard]] const std::shared_ptr<Signal>& readable() const noexcept;
  /// Whether messages were left queued when some were last taken.
  [[nodiscard]] bool has_more() const noexcept;
  [[nodiscard]] const DecodeLimits& limits() const noexcept;
  Future<void> leave();
  Status outcome() const;
  [[nodiscard]] SubscriptionStats stats() const;

 private:
  std::shared_ptr<SubscriptionCore> core_;
};

}  // namespace towpath::detail
