#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <towpath/bus/topic_options.hpp>
#include <unordered_map>
#include <vector>

#include "protocol/topics/run_queue.hpp"

namespace towpath::protocol {

class Subscribers;

/// One subscription: the queue that its flows fill, the outcome of each message, and its end.
///
/// Invariant: a received message is queued, taken, or has an outcome. Whoever takes a run gives
/// every part of it to exactly one of `settle`, `fail`, `retry` and `put_back`.
class Inbox {
 public:
  /// Called during a step; it may call back into the inbox.
  class Observer {
   public:
    virtual ~Observer() = default;
    /// There may be something to take, or the inbox has ended or left.
    virtual void on_change() = 0;
    /// Put back what was taken but has not started: of `flow`, or with null of every flow.
    virtual void reclaim(const Inflow* flow) = 0;
  };

  Inbox(Subscribers& subscribers, Observer& observer, std::string pattern, TypeRef type,
        SubscriptionOptions options, bool is_tap);

  // For the consumer.

  /// Up to `most` messages of one batch. Finding none tells the publishers that a worker is free.
  [[nodiscard]] std::optional<Run> take(std::size_t most);
  /// Whether a consumer that wants `most` at once should take what there is. Until it does, work is
  /// not taken back from it.
  [[nodiscard]] bool has_batch(std::size_t most, bool takes_any);
  /// A consumer has a use for `count` messages beside those that are taken.
  void want(std::size_t count);
  void add_workers(std::ptrdiff_t count);

  void settle(const Run& run);
  void fail(const Run& run, const Error& why);
  /// Counts a failed attempt. Returns the pause before the next, or nothing if none is left: then
  /// the run was reported with `why`.
  [[nodiscard]] std::optional<Duration> count_failure(Run& run, const Error& why);
  /// The same, and the run is queued again; nothing is taken until the pause is over.
  void retry(Run run, const Error& why);
  void put_back(Run run);
  /// One worker took `elapsed` over `count` messages, which are among the taken.
  void note_time(std::size_t count, Duration elapsed);

  /// Tells publishers, in this step, the outcomes that would otherwise wait for company.
  void report_now() {
    if (!listed_.empty()) report_.soon();
  }

  /// Stops intake and hands back what has not started. It has left once nothing is taken.
  void leave();
  /// Withdraws without that wait, so that what is taken counts as lost.
  void abandon();

  /// Whether a taken run may still be started.
  [[nodiscard]] bool may_start(const Run& run) const noexcept;
  /// Nothing more will be given.
  [[nodiscard]] bool has_ended() const noexcept;
  /// It may now be destroyed on any thread.
  [[nodiscard]] bool has_left() const noexcept { return state_ == State::left; }
  [[nodiscard]] std::uint64_t taken() const noexcept { return taken_; }
  [[nodiscard]] std::uint64_t queued() const noexcept { return queue_.count(); }
  /// The time that one worker takes over one message; zero until known.
  [[nodiscard]] Duration pace() const noexcept { return pace_; }
  Status outcome() const;
  [[nodiscard]] SubscriptionStats stats() const;
  [[nodiscard]] const SubscriptionOptions& options() const noexcept { return options_; }

  // For `Subscribers`.

  void announce(Session& session) const;
  [[nodiscard]] const std::string& pattern() const noexcept { return pattern_; }
  [[nodiscard]] bool is_active() const noexcept { return state_ == State::active; }
  void on_open(std::shared_ptr<Inflow> flow);
  Status on_data(const std::shared_ptr<Inflow>& flow, Data data);
  void on_trust() { review_.soon(); }
  void on_recall(Inflow& flow);
  void on_waiting(Inflow& flow, const wire::Waiting& waiting);
  void on_dropped(std::uint64_t count) noexcept { counts_.dropped += count; }
  /// `lost` is null if the publisher said so itself.
  void on_close(Inflow& flow, const Error* lost);

 private:
  enum class State { active, leaving, left };

  [[nodiscard]] bool is_reliable() const noexcept { return mode_ == wire::Mode::reliable; }
  [[nodiscard]] bool is_complete() const noexcept;
  [[nodiscard]] std::uint32_t workers() const noexcept;
  [[nodiscard]] Terms terms() const noexcept;
  void on_stop(Inflow& flow);
  void on_review();
  void on_hunger();
  void unpause();
  void answer_recalls();
  Status hold(const Run& run);
  void drop_oldest();
  void hand_back(const Run& run);
  void untake(const Run& run) noexcept;
  void account(const Run& run);
  void set_waiting(Inflow& flow, bool is_waiting) noexcept;
  void list(Inflow& flow);
  void list_all();
  void send_reports();
  void withdraw(bool tells_publishers);

  Subscribers& subscribers_;
  Timers& timers_;
  Observer& observer_;
  std::string pattern_;
  TypeRef type_;
  SubscriptionOptions options_;
  wire::Mode mode_;
  std::uint32_t id_ = 0;
  State state_ = State::active;

  RunQueue queue_;
  std::uint64_t arrivals_ = 0;
  std::uint64_t taken_ = 0;
  std::size_t taken_bytes_ = 0;
  Time retry_at_;

  std::map<Inflow::Key, std::shared_ptr<Inflow>> flows_;
  std::vector<Inflow*> listed_;  // null where a flow has closed
  std::set<Inflow::Key> paused_;
  /// Reliable messages that have no outcome yet, by the epoch of the session they came on.
  std::unordered_map<std::uint32_t, std::size_t> bytes_held_;
  bool has_recalls_ = false;
  bool is_report_awaited_ = false;
  Time reported_at_;
  std::size_t open_flows_ = 0;
  std::size_t waiting_flows_ = 0;
  bool has_closed_flows_queued_ = false;
  std::set<std::uint64_t> finished_;
  std::map<std::uint64_t, Error> lost_;

  std::size_t lanes_ = 0;
  std::uint64_t demand_ = 0;
  Duration pace_ = {};
  bool is_batching_ = false;
  bool is_gathering_ = false;
  /// A publisher that is never waited for has no more to send.
  bool has_tail_ = false;

  SubscriptionStats counts_;
  Timer report_;
  Timer review_;
  Timer retry_;
};

}  // namespace towpath::protocol
