#pragma once

#include <list>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "protocol/topics/run_queue.hpp"
#include "runtime/slots.hpp"

namespace towpath::protocol {

/// A subscription's unstarted messages, and which of them may start.
///
/// With one worker that is simply the oldest. With several, taking a message locks its key until
/// `release`, and a message whose key is locked is set aside in that key's *line*, so that those
/// behind it go on. So is one that waits for another attempt.
///
/// Invariant: a key's line is in order, and comes before all of that key's messages in the queue.
class Schedule {
 public:
  struct Ask {
    std::size_t most = 1;
    /// A taker may have several runs of one key. Never 0.
    std::uint64_t taker = 0;
    /// It has taken nothing yet.
    bool is_first = true;
    /// Messages take so little time that waiting for a key is cheaper than working around it.
    bool is_quick = false;
    /// A batch is taken only once a key function has replaced its keys.
    bool needs_labels = false;
    Time now = {};
  };

  /// `on_aside(flow)` is called when `flow.set_aside` has changed.
  Schedule(std::size_t budget, Function<void(ReceiveFlow&)> on_aside);

  void set_parallel(bool is_parallel);
  [[nodiscard]] bool is_parallel() const noexcept { return is_parallel_; }

  void add(Run run);
  /// Messages of one batch.
  [[nodiscard]] std::optional<Run> take(const Ask& ask);
  /// Unlocks the keys of a run that was taken, or of any part of one.
  void release(const Run& run);
  /// Puts a released run back in its place.
  void put_back(Run run);
  /// The same for one message, which has to wait `until` then. Needs `is_parallel`.
  void put_off(Run run, Time until);

  /// Removes the runs that `chosen(run)` is true of. From a line, all that follow such a run and
  /// are of its flow go too, so that none overtakes it.
  [[nodiscard]] std::vector<Run> take_if(Function<bool(const Run&)> chosen);

  /// The queue, without the lines.
  [[nodiscard]] RunQueue& queue() noexcept { return queue_; }
  /// Whether `take` may find something now, and otherwise when it next may.
  [[nodiscard]] bool may_offer(bool is_quick, Time now) const noexcept;
  [[nodiscard]] Time next_change() const noexcept;
  [[nodiscard]] bool has_ready_line(Time now) const noexcept;

  [[nodiscard]] bool is_empty() const noexcept { return count() == 0; }
  [[nodiscard]] std::uint64_t count() const noexcept { return queue_.count() + aside_; }
  [[nodiscard]] std::uint64_t set_aside() const noexcept { return aside_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return queue_.bytes() + aside_bytes_; }
  /// About what the lines take beside their messages' bytes.
  [[nodiscard]] std::size_t overhead() const noexcept;

 private:
  using Waits = std::multimap<Time, std::uint64_t>;
  struct Key {
    /// How many of its messages are taken, by whom, and since when.
    std::uint64_t taken = 0;
    std::uint64_t taker = 0;
    Time since = {};
    std::list<Run> line = {};
    /// Set while the first in line waits for another attempt.
    std::optional<Waits::iterator> wait = {};
    bool is_listed_ready = false;
    bool is_listed_loose = false;
  };
  using Keys = std::unordered_map<std::uint64_t, Key>;

  std::optional<Run> take_from_queue(const Ask& ask);
  std::optional<Run> take_from_lines(const Ask& ask);
  std::uint32_t lock_free_keys(const Run& run, std::size_t most, const Ask& ask);
  void lock_sweep();
  void join_line(std::uint64_t name, Run run);
  void leave_line(const Run& run);
  /// After a change: lists the key as ready, or forgets it. Returns the next key.
  Keys::iterator review(Keys::iterator place);
  void stop_waiting(Key& key);
  void pack_lines();
  void pack(std::list<Run>& line);

  std::size_t budget_;
  Function<void(ReceiveFlow&)> on_aside_;
  bool is_parallel_ = false;
  RunQueue queue_;

  Keys keys_;
  /// Keys that were ready when they were listed: they had a line, and nothing taken or to wait for.
  detail::SlotList<std::uint64_t> ready_;
  Waits waits_;
  /// A run that was taken while no key was locked. It locks them all, at no cost for each message,
  /// until somebody needs to know which ones it really has.
  std::optional<Run> sweep_;
  Ask sweeper_;
  /// Until then it is not worth looking past the front of the queue.
  Time blocked_until_ = Time::max();
  bool is_queues_turn_ = false;
  std::uint64_t last_own_line_ = 0;

  std::uint64_t aside_ = 0;
  std::size_t aside_bytes_ = 0;
  std::size_t aside_runs_ = 0;
  std::size_t packed_runs_ = 0;
  /// Keys whose lines have runs that still lie in the batch they came in.
  std::vector<std::uint64_t> loose_;
  std::size_t bytes_since_packing_ = 0;
};

}  // namespace towpath::protocol
