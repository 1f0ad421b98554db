#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <towpath/bus/topic_options.hpp>
#include <unordered_map>
#include <vector>

#include "protocol/topics/failure_log.hpp"
#include "protocol/topics/health.hpp"
#include "protocol/topics/lost_publishers.hpp"
#include "protocol/topics/schedule.hpp"

namespace towpath::protocol {

class SubscriptionTable;

/// A failed attempt, as the consumer saw it.
struct Attempt {
  Error why;
  /// The pause that the consumer chose, in place of the back-off.
  std::optional<Duration> pause = {};
  /// The consumer named this very message, and not just the batch that it was in.
  bool is_singled_out = false;
  bool is_unreadable = false;
};

/// One subscription: the schedule that its flows fill, the outcome of each message, and its end.
///
/// Invariant: a received message is scheduled, withheld, taken, or has an outcome. Whoever takes a
/// run gives every part of it to exactly one of `settle`, `reject`, `retry`, `put_back`,
/// `put_back_unread` and `revoke`.
class SubscriptionState {
 public:
  /// Called during a step; it may call back into the subscription.
  class Observer {
   public:
    virtual ~Observer() = default;
    /// There may be something to take, or the subscription has ended or left.
    virtual void on_change() = 0;
    /// Put back what was taken but has not started: of `flow`, or with null of every flow.
    virtual void reclaim(const ReceiveFlow* flow) = 0;
    /// `revoke` what is overdue of this flow.
    virtual void revoke_overdue(const ReceiveFlow& /*flow*/) {}
  };

  SubscriptionState(SubscriptionTable& subscribers, Observer& observer, std::string pattern,
                    TypeRef type, SubscriptionOptions options, bool is_tap);

  /// Its codec takes any bytes as they are, and so has no checks that a change could undo.
  [[nodiscard]] bool is_opaque() const noexcept { return type_->shape == "bytes"; }
  /// Its codec copies each payload without looking at it, so no value refers to a batch.
  [[nodiscard]] bool only_copies() const noexcept { return only_copies_; }
  void note_only_copies() noexcept { only_copies_ = true; }

  // For the consumer; in subscription.cpp.

  /// Up to `most` messages of one batch. Finding none tells the publishers that a worker is free.
  [[nodiscard]] std::optional<Run> take(std::size_t most);
  /// Up to `most` for one call of a handler: fewer while batches keep failing.
  void take_batch(std::size_t most, std::vector<Run>& runs);
  /// Whether a consumer that wants `most` at once should take what there is, as it should once the
  /// oldest has waited for `patience`. Until it does, work is not taken back from it.
  [[nodiscard]] bool has_batch(std::size_t most, Duration patience);
  /// Whether another worker might find something.
  [[nodiscard]] bool has_more() const noexcept;
  /// A consumer has a use for `count` messages beside those that are taken.
  void want(std::size_t count);
  /// A drain comes or, with negative numbers, goes. Each of its lanes takes `each` at once.
  void add_lanes(std::ptrdiff_t lanes, std::size_t each);

  /// While drains have key functions, no batch is taken before its keys have been replaced.
  void add_labellers(std::ptrdiff_t count) noexcept {
    labellers_ += static_cast<std::size_t>(count);
  }
  /// The batch that is next, if it needs that and nobody else is at it. `label` must follow.
  [[nodiscard]] std::optional<Run> begin_labelling();
  void label(const Run& run, std::vector<std::uint64_t> keys);

  // Outcomes; in subscription_outcomes.cpp.

  void settle(const Run& run);
  /// Gives it up, and tells its publisher why.
  void reject(const Run& run, const Error& why);
  /// Of one message. It is tried again after a pause, unless that was its last attempt.
  /// Returns whether it may come again.
  bool retry(Run run, const Attempt& attempt);
  void put_back(Run run);
  /// Of one message that was lent with others and never looked at.
  void put_back_unread(Run run, bool is_first_of_batch);
  /// A message has been running for `elapsed`, with `others` beside it. It stays taken.
  void note_slow(const Run& run, Duration elapsed, std::size_t others);
  /// Offers a message that is still running to its group's other members.
  void note_overdue(const Run& run);
  /// Hands an overdue message back, though its handler runs on.
  void revoke(const Run& run);
  /// This many workers are stuck in overdue handlers.
  void set_hung(std::size_t count);
  /// One worker took `elapsed` over `count` messages, which are among the taken.
  void note_time(std::size_t count, Duration elapsed);

  /// Tells publishers, in this step, the outcomes that would otherwise wait for company.
  void report_now() {
    if (!listed_.empty()) report_.at_end_of_step();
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
  /// The time that one worker takes over one message; zero until known.
  [[nodiscard]] Duration pace() const noexcept { return pace_; }
  Status outcome() const { return lost_.outcome(); }
  [[nodiscard]] SubscriptionStats stats() const;
  [[nodiscard]] const SubscriptionOptions& options() const noexcept { return options_; }

  // For `SubscriptionTable`; in subscription_flows.cpp.

  void announce(Session& session) const;
  [[nodiscard]] const std::string& pattern() const noexcept { return pattern_; }
  [[nodiscard]] bool is_active() const noexcept { return state_ == State::active; }
  /// Returns the flow, which is an earlier one if that can resume.
  std::shared_ptr<ReceiveFlow> on_open(detail::Origin origin, Session& session,
                                       const wire::Open& open);
  Status on_data(const std::shared_ptr<ReceiveFlow>& flow, Data data);
  void confirm_stop(ReceiveFlow& flow, const Sources* sources = nullptr);
  void on_recall(ReceiveFlow& flow, bool stuck);
  /// Until `end_trial` only this flow's messages start. Its publisher is told once others have
  /// ended.
  void begin_trial(ReceiveFlow& flow);
  void end_trial();
  void on_waiting(ReceiveFlow& flow, const wire::Waiting& waiting);
  void on_dropped(const wire::Dropped& dropped) noexcept;
  void on_mismatch() noexcept { ++counts_.mismatches; }
  void on_trust();
  /// Its publisher has closed, with `missed` messages that it never sent.
  void on_close(ReceiveFlow& flow, std::uint64_t missed);
  void on_loss(const std::shared_ptr<ReceiveFlow>& flow, const Error& why, bool may_return);

 private:
  enum class State { active, leaving, left };

  [[nodiscard]] bool is_reliable() const noexcept { return mode_ == wire::Mode::reliable; }
  [[nodiscard]] bool is_group() const noexcept { return !options_.group.empty(); }
  [[nodiscard]] bool is_quick() const noexcept;
  [[nodiscard]] bool is_sick() const noexcept;
  [[nodiscard]] bool is_complete() const noexcept;
  [[nodiscard]] std::uint32_t workers() const noexcept;
  [[nodiscard]] Terms terms() const noexcept;
  [[nodiscard]] std::optional<Run> take_next(std::size_t most, bool is_first);
  void after_taking(bool has_found);
  [[nodiscard]] bool must_withhold(const Run& run) const noexcept;
  void withhold(Run run);
  void restore_withheld();
  void on_review();
  void on_nudge();
  void on_hunger();
  void unpause();
  void withdraw(bool tells_publishers);

  void untake(const Run& run);
  void account(const Run& run);
  void hand_back(const Run& run);
  void give_up(const Run& run, const Error& why);
  [[nodiscard]] Time retry_batch(Run& run, const Attempt& attempt);
  [[nodiscard]] Time retry_alone(Run& run, const Attempt& attempt);
  void review_health();
  /// Drops what has expired at the start of an unscheduled run.
  void drop_expired_front(Run& run);
  void drop_expired();
  void watch_expiry(const Run& run);

  void end_flow(ReceiveFlow& flow, bool may_resume);
  void find_gap(const ReceiveFlow& before, ReceiveFlow& flow);
  void count_missed(const ReceiveFlow& flow, std::uint64_t count, std::string_view because);
  void answer_recalls();
  void grant_when_quiet();
  Status hold(const Run& run);
  void drop_oldest();
  void set_waiting(ReceiveFlow& flow, bool is_waiting) noexcept;
  void list(ReceiveFlow& flow);
  /// Lists it for a report that may wait for company.
  void schedule_report(ReceiveFlow& flow);
  void list_all();
  void send_reports();

  SubscriptionTable& subscribers_;
  Timers& timers_;
  Observer& observer_;
  std::string pattern_;
  TypeRef type_;
  SubscriptionOptions options_;
  wire::Mode mode_;
  bool only_copies_ = false;
  std::uint32_t id_ = 0;
  State state_ = State::active;

  Schedule schedule_;
  /// A group's messages that may not start for now: their session is in doubt, so that they may
  /// have gone to another member, or another flow has a trial.
  std::vector<Run> withheld_;
  ReceiveFlow* trial_ = nullptr;
  /// When the trial is granted, whatever is still running; `Time::max()` once it is.
  Time trial_due_ = Time::max();
  std::uint64_t arrivals_ = 0;
  std::uint64_t last_taker_ = 0;
  std::uint64_t taken_ = 0;
  std::size_t taken_bytes_ = 0;
  /// Nothing is taken before then.
  Time retry_at_;
  std::size_t batch_limit_ = std::numeric_limits<std::size_t>::max();
  /// A worker has found nothing that it could start, though there were messages.
  bool is_hungry_ = false;
  std::size_t labellers_ = 0;
  bool is_labelling_ = false;

  Health health_;
  std::size_t hung_ = 0;
  bool was_sick_ = false;
  FailureLog failures_;

  std::map<ReceiveFlow::Key, std::shared_ptr<ReceiveFlow>> flows_;
  std::vector<ReceiveFlow*> listed_;  // null where a flow has closed
  std::set<ReceiveFlow::Key> paused_;
  /// Reliable messages that have no outcome yet, by the bus that they came from.
  std::unordered_map<std::uint64_t, std::size_t> bytes_held_;
  bool has_recalls_ = false;
  bool is_report_awaited_ = false;
  Time reported_at_;
  std::size_t open_flows_ = 0;
  std::size_t waiting_flows_ = 0;
  bool has_closed_flows_queued_ = false;
  std::set<std::uint64_t> finished_;
  LostPublishers lost_;

  std::size_t lanes_ = 0;
  std::size_t lane_room_ = 0;
  std::uint64_t demand_ = 0;
  Duration pace_ = {};
  bool is_batching_ = false;
  bool is_gathering_ = false;
  /// What is scheduled should not wait for a batch to fill: no more may come, or it can expire.
  bool has_tail_ = false;

  SubscriptionStats counts_;
  Timer report_{timers_, [this] { send_reports(); }};
  Timer review_{timers_, [this] { on_review(); }};
  Timer later_review_{timers_, [this] { on_review(); }};
  Timer nudge_{timers_, [this] { on_nudge(); }};
  Timer grant_{timers_, [this] { grant_when_quiet(); }};
  Timer recovery_{timers_, [this] { review_health(); }};
  Timer expiry_{timers_, [this] { drop_expired(); }};
};

}  // namespace towpath::protocol
