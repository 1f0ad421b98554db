#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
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
class RawSubscription;
class SubscriptionCore;

/// Who has a message, which tells closing whether to wait for it.
enum class Borrower : std::uint8_t {
  receiver,  ///< `receive` or `receive_batch`: any thread may have it by now.
  future,    ///< `receive_async`: perhaps nobody will ever look.
  loop,
  handler,        ///< A drain's, until it returns.
  later_handler,  ///< A drain's, until its future is ready.
};

/// Gives a key to each message of a batch, or 0 where it cannot.
using Labeller = Function<std::vector<std::uint64_t>(const Run&)>;

/// How a drain takes messages.
struct Draining {
  std::size_t lanes = 0;
  /// For a batch handler, the most that it takes; otherwise 0.
  std::size_t batch = 0;
  Borrower borrower = Borrower::handler;
  /// Null without a key function.
  std::shared_ptr<Labeller> labeller = {};
};

/// One message taken from a subscription, and the duty to say what became of it. After the first
/// outcome the rest do nothing.
class Lease {
 public:
  Lease() = default;
  Lease(Lease&& other) noexcept = default;
  Lease& operator=(Lease&& other) noexcept;
  ~Lease() { release(); }

  void settle();
  void retry(std::optional<Duration> pause);
  /// It does not decode. Returns whether it may come again, so that none may overtake it.
  bool refuse(const Error& why);
  /// Until then, destroying one that may never have reached anyone gives the message back.
  void mark_read() const noexcept {
    if (is_unread_) is_unread_ = false;
  }

  /// Its handler has succeeded, which settles it if it was read.
  void succeed();
  /// A failed attempt or, with the code `rejected`, the last.
  void fail(const Error& error);
  void give_back();

  [[nodiscard]] const Run& run() const noexcept { return run_; }

 private:
  friend class SubscriptionCore;
  void release() noexcept;

  std::shared_ptr<SubscriptionCore> core_;  // null once the outcome is given
  Run run_;
  std::size_t loan_ = 0;  // its place in the subscription's books
  bool is_first_of_batch_ = false;
  mutable bool is_unread_ = false;
  int exceptions_ = std::uncaught_exceptions();
};

/// How long a message has been in hand.
enum class Lateness : std::uint8_t {
  none,
  slow,     ///< An event has said so.
  overdue,  ///< It is past `settle_within`.
  revoked,  ///< It has gone to another member, and its outcome here does not count.
};

/// A drain lane's claim on a slice. The lane starts messages one by one without a lock; whoever
/// holds the bus's lock may take back the ones that it has not started.
class alignas(64) Claim {  // lanes write theirs for each message, so no two share a cache line
 public:
  Claim(const RawSubscription& from, const Draining& drain) noexcept;
  ~Claim() { rest(); }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  Poll next() {
    if (stale_at_ != Time::max() && is_stale()) [[unlikely]] {
      return refill();
    }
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
  [[nodiscard]] bool is_stale() const noexcept;

  std::shared_ptr<SubscriptionCore> core_;
  std::shared_ptr<Labeller> labeller_;
  Run run_;  // written by the lane, under the lock
  /// In a group. A process that has stood still must ask again: its work may have moved on.
  Time stale_at_ = Time::max();
  std::uint32_t current_ = 0;
  std::atomic<std::uint32_t> next_{0};
  std::atomic<std::uint32_t> done_{0};

  // Under the lock: [accounted_, claimed_end_) of `run_` has no outcome yet.
  std::uint32_t accounted_ = 0;
  std::uint32_t claimed_end_ = 0;
  Time accounted_at_;
  std::thread::id thread_;
  Lateness lateness_ = Lateness::none;
};

/// The copies of a `Subscription` and its drains share one; destroying it leaves.
class RawSubscription {
 public:
  /// With `only_copies` its codec copies each payload without looking at it, and so can do that
  /// straight from the sender's memory.
  RawSubscription(std::shared_ptr<Engine> engine, std::string_view pattern, WireType type,
                  SubscriptionOptions options, bool is_tap, bool only_copies = false);
  ~RawSubscription();
  RawSubscription(const RawSubscription&) = delete;
  RawSubscription& operator=(const RawSubscription&) = delete;

  /// None of these waits.
  Poll take(Lease& lease, Borrower borrower);
  /// `most` messages; or fewer, if no more can come until some are settled, or the oldest has
  /// waited for `patience`.
  Poll take_batch(std::vector<Lease>& leases, std::size_t most, Duration patience);
  Poll take_for(const Draining& drain, std::vector<Lease>& leases);

  void add_drain(const Draining& drain);
  void remove_drain(const Draining& drain);
  [[nodiscard]] std::unique_ptr<Claim> claim(const Draining& drain) const {
    return std::make_unique<Claim>(*this, drain);
  }
  [[nodiscard]] const std::shared_ptr<Signal>& readable() const noexcept;
  /// Whether another lane might have found something, when one last looked.
  [[nodiscard]] bool has_more() const noexcept;
  [[nodiscard]] const DecodeLimits& limits() const noexcept;
  Future<void> leave();
  Status outcome() const;
  [[nodiscard]] SubscriptionStats stats() const;

 private:
  friend class Claim;
  std::shared_ptr<SubscriptionCore> core_;
};

inline Claim::Claim(const RawSubscription& from, const Draining& drain) noexcept
    : core_{from.core_}, labeller_{drain.labeller} {}

}  // namespace towpath::detail
