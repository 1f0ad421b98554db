#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "protocol/session/session.hpp"
#include "protocol/topics/data_message.hpp"

namespace towpath::protocol {

class SubscriptionState;
using detail::Run;

/// What a subscription asks of each of its publishers.
struct Terms {
  /// Bytes that it may hold of this publisher's.
  std::size_t window = 0;
  std::uint32_t workers = 1;
  std::uint32_t prefetch = 0;
  Duration pace = {};
  bool is_batching = false;
  bool is_sick = false;
  /// 0 for no limit.
  std::uint32_t attempts = 0;
};

/// An attempt that failed, or has not ended in time.
struct Trouble {
  Error why;
  /// Another member should try.
  bool is_stuck = false;
  bool is_unreadable = false;
  bool is_overdue = false;
};

/// One publisher's messages to one subscription, at the subscriber: the credit given, and the
/// outcomes yet to be told. Runs keep it alive after it has closed.
class ReceiveFlow : public detail::Origin {
 public:
  /// The session's epoch, and the flow's number in it.
  using Key = std::pair<std::uint32_t, std::uint32_t>;
  enum class Recall { none, unstarted, stuck };

  ReceiveFlow(detail::Origin origin, Session& session, const wire::Open& open,
              SubscriptionState& subscription, Time now);

  [[nodiscard]] static ReceiveFlow& of(const Run& run) noexcept {
    return static_cast<ReceiveFlow&>(*run.origin);
  }

  [[nodiscard]] std::uint32_t id() const noexcept { return key_.second; }
  [[nodiscard]] const Key& key() const noexcept { return key_; }
  [[nodiscard]] std::uint64_t peer_id() const noexcept { return peer_id_; }
  /// Its publisher's bus, which is not its session's peer if it comes through a relay.
  [[nodiscard]] std::uint64_t sender_id() const noexcept { return sender_id_; }
  [[nodiscard]] bool is_relayed() const noexcept { return is_relayed_; }
  [[nodiscard]] SubscriptionState& subscription() const noexcept { return *subscription_; }
  /// Whether its publisher knows of troubles and trials.
  [[nodiscard]] bool has_delivery_feature() const noexcept { return has_delivery_feature_; }
  /// Null once closed, when outcomes have nobody to go to.
  [[nodiscard]] Session* session() const noexcept { return session_; }
  /// A flow that `may_resume` keeps its messages, and their outcomes for a later session.
  void close(bool may_resume) noexcept;
  [[nodiscard]] bool is_suspended() const noexcept { return is_suspended_; }
  /// Goes on as the flow that `open` opens, if that is this one's place at its publisher.
  [[nodiscard]] bool resume(Session& session, const wire::Open& open);
  /// The sequence number after the last that has arrived.
  [[nodiscard]] std::uint64_t next_sequence() const noexcept { return next_sequence_; }

  /// How often its publisher's store had been opened; 0 without one.
  [[nodiscard]] std::uint32_t life() const noexcept { return life_; }

  [[nodiscard]] bool has_credit() const noexcept { return charged_ < credit_; }
  [[nodiscard]] std::uint64_t unsettled() const noexcept { return received_ - settled_; }
  /// What was unsettled when it was closed.
  [[nodiscard]] std::uint64_t left_unsettled() const noexcept { return left_unsettled_; }
  /// Puts the batch's times on this bus's clock.
  void on_data(const DataHead& head, Batch& batch, Time now);
  void note_handled(const Slice& slice);
  void note_returned(const Slice& slice);
  void note_failed(const Slice& slice, const Error& why);
  void note_expired(const Slice& slice);
  void note_dropped(const Slice& slice) noexcept;
  void note_retry() noexcept { ++untold_retries_; }
  /// Of the first message of `run`.
  void note_trouble(const Run& run, Trouble trouble);
  void note_missed(std::uint64_t count) noexcept { untold_missed_ += count; }
  void note_trial_granted() noexcept { owes_grant_ = true; }
  void note_stop() noexcept { has_finished_ = true; }

  /// It has messages without an outcome that are not set aside.
  [[nodiscard]] bool has_work() const noexcept { return received_ - settled_ > set_aside; }
  [[nodiscard]] bool has_finished() const noexcept { return has_finished_; }
  /// Whether the publisher knew of every outcome and every report when it said this, and is owed
  /// no report, whose terms might let it go on.
  [[nodiscard]] bool is_current(const wire::Waiting& waiting) const noexcept {
    return waiting.settled() == settled_ && waiting.reports() == reports_ && !listed_at;
  }
  /// Whether the publisher may run short unless it is told now.
  [[nodiscard]] bool is_report_urgent() const noexcept;
  void report(const Terms& terms);

  // The subscription's notes.
  std::optional<std::size_t> listed_at;  // for a report
  Recall recall = Recall::none;          // the next report answers it
  std::uint64_t set_aside = 0;
  /// Messages before this one came through an earlier flow, or may have.
  std::uint64_t repeats_below = 0;
  /// How many of those were let go unsettled, for a store to send again, and have not come yet.
  std::uint64_t due_again = 0;
  bool is_paused = false;   // work was taken back, and no worker has been free since
  bool is_pressed = false;  // the publisher has said that it waits, since its last data
  bool is_waiting = false;  // the publisher sends no more until something is settled

 private:
  struct Outcome {
    enum class Kind : std::uint8_t { handled, returned, failed, expired };
    wire::Range range;
    Kind kind = Kind::handled;
    std::optional<Error> why = {};
    /// The report that told it, counting from 1.
    std::uint64_t report = 0;
  };
  struct UntoldTrouble : Trouble {
    std::uint64_t number = 0;
    std::uint32_t strikes = 0;
  };

  void release(const Slice& slice) noexcept;
  void add_outcome(const Slice& slice, Outcome::Kind kind, const Error* why);
  void add_range(std::uint64_t first, std::uint64_t count, Outcome::Kind kind, const Error* why);

  Session* session_;
  Key key_;
  std::uint64_t peer_id_;
  std::uint64_t sender_id_;
  bool is_relayed_;
  SubscriptionState* subscription_;
  bool has_delivery_feature_;
  std::uint32_t life_;
  std::uint64_t place_;
  bool is_suspended_ = false;
  std::uint64_t next_sequence_;
  bool owes_resumed_ = false;

  Duration lifetime_;
  /// This bus's clock less the publisher's, with the quickest trip seen, and when that was.
  Duration clock_offset_;
  Time clock_seen_at_;

  // Credit is cumulative, so a report that crosses data in flight takes nothing back.
  std::uint64_t credit_ = 1;
  std::uint64_t charged_ = 0;
  std::uint64_t released_ = 0;
  std::uint64_t released_when_told_ = 0;
  /// What it still held when it resumed, which the publisher has not charged again.
  std::uint64_t carried_ = 0;

  std::uint64_t received_ = 0;
  std::uint64_t settled_ = 0;
  std::uint64_t settled_when_told_ = 0;
  std::uint64_t left_unsettled_ = 0;
  std::uint64_t reports_ = 0;
  std::vector<Outcome> untold_;
  std::size_t untold_reasons_ = 0;
  /// Told, but perhaps not heard. Kept only by a flow that could resume.
  std::vector<Outcome> unconfirmed_;
  std::vector<UntoldTrouble> troubles_;
  std::uint64_t dropped_ = 0;
  std::uint64_t untold_retries_ = 0;
  std::uint64_t untold_missed_ = 0;
  bool owes_grant_ = false;
  bool has_finished_ = false;
};

}  // namespace towpath::protocol
