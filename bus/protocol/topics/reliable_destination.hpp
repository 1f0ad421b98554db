#pragma once

#include <optional>

#include "protocol/topics/cursor.hpp"
#include "protocol/topics/destination.hpp"
#include "protocol/topics/storage.hpp"

namespace towpath::protocol {

/// A destination that the log keeps every message for, until it has an outcome here.
class ReliableDestination : public Destination {
 public:
  ReliableDestination(PublisherState& publisher, std::string name);

  /// Before it has a member: takes over what `vacant` had yet to handle.
  void inherit(ReliableDestination& vacant);
  /// Takes on the released messages from `start` on too.
  void reach_back(std::uint64_t start);

  /// Takes on one of the publisher's last values, unless that is pending here.
  void add_last_value(const std::shared_ptr<const Batch>& value);
  /// Holds the batches that it alone was given; null if there are none.
  [[nodiscard]] Log* own_log() const noexcept { return cursor_.own_log(); }

  // With a store; in reliable_destination_store.cpp.

  /// What it is owed and has not loaded.
  [[nodiscard]] const Ranges& backlog() const noexcept { return cursor_.backlog; }
  void take_on(const Ranges& owed);
  /// Is not owed what came before `sequence`.
  void start_at(std::uint64_t sequence);
  /// Removes this part of its backlog, which is then to be `offer`ed.
  [[nodiscard]] std::vector<Range> take_backlog(Range range) { return cursor_.backlog.take(range); }
  void offer(const std::shared_ptr<const Batch>& run, bool is_marked);
  /// The store does not have this part of its backlog.
  void lose(Range range, bool is_missed);
  /// No more of its backlog is loaded until something is settled.
  void set_out_of_room(bool is_out_of_room);
  [[nodiscard]] Place place_now() const;
  /// Takes away all that is pending, as if it had never been accepted.
  [[nodiscard]] Place withdraw();
  /// Grows whenever its place changes in a way that the store must be told.
  [[nodiscard]] std::uint64_t changes() const noexcept { return changes_; }
  void count_change() noexcept { ++changes_; }
  [[nodiscard]] std::size_t loaded_bytes() const noexcept {
    return own_log() != nullptr ? own_log()->owed_bytes() : 0;
  }
  [[nodiscard]] bool has_unsent() const noexcept { return cursor_.unsent() > 0; }
  [[nodiscard]] bool is_pending(std::uint64_t sequence) const noexcept {
    return cursor_.is_pending(sequence);
  }
  /// The lowest of `limit` and its pending messages; or of those from `sequence` on.
  [[nodiscard]] std::uint64_t first_pending(std::uint64_t limit) const {
    return cursor_.first_pending(0, limit);
  }
  [[nodiscard]] std::uint64_t first_pending_from(std::uint64_t sequence,
                                                 std::uint64_t limit) const {
    return cursor_.first_pending(sequence, limit);
  }

  [[nodiscard]] Time progressed_at() const noexcept { return progressed_at_; }
  [[nodiscard]] std::uint64_t pending() const noexcept { return cursor_.pending(); }
  [[nodiscard]] std::uint64_t pending_below(std::uint64_t sequence) const noexcept {
    return cursor_.pending_below(sequence);
  }
  /// Since when it has been stuck: it has settled nothing, or its oldest message keeps failing.
  /// `Time::max()` if it has nothing pending.
  [[nodiscard]] Time stuck_since() const;
  /// A sentence on what is pending, what keeps it so, and what to do; empty if nothing is.
  [[nodiscard]] std::string explain() const;
  /// Drops the batch's unsent messages that have expired.
  void expire(const Log::Entry& entry);
  void list_pending(const Log::Entry& entry, std::vector<std::uint64_t>& owed) {
    cursor_.list_pending(entry, owed);
  }
  /// The roll call has ended.
  virtual void on_roll_call() {}

  [[nodiscard]] DestinationStats stats() const override;
  void accept(std::uint64_t count) override;
  Status on_settle(SendFlow& member, const wire::Settle& settle) override;
  void send_stop() override;
  std::uint64_t give_up(const Error& why) override;

  /// How long it has to be stuck for the next `stalled` event.
  Duration stall_interval = {};

 protected:
  /// What keeps its oldest message pending, where no member holds that.
  [[nodiscard]] virtual std::string why_unsent(std::uint64_t sequence) const = 0;
  /// These have left the member that held them, whatever becomes of them.
  virtual void on_back(SendFlow& /*member*/, const Parcel& /*parcel*/) {}
  /// These are unsent again.
  virtual void on_unsent(const Parcel& parcel) = 0;
  /// These are about to have their outcome.
  virtual void on_done(Cursor::Page& /*page*/, const Parcel& /*parcel*/) {}
  virtual void on_trouble(SendFlow& /*member*/, std::uint64_t /*sequence*/,
                          const wire::Trouble& /*trouble*/) {}
  /// Whether an unsent message with this note can be dropped without its subscription's say.
  [[nodiscard]] virtual bool may_expire(const Note& /*note*/) const { return true; }

  /// Applies a settlement's outcomes. With `may_repeat`, it may name messages a second time.
  Status apply_outcomes(SendFlow& member, const wire::Settle& settle, bool may_repeat);
  void send_unsent(SendFlow& member, Cursor::Page& page, Parcel parcel, DataHead head);
  void hand_back(const Parcel& parcel);
  /// Hands back all that a member held. If it was `lost` they are marked.
  void take_back_all(SendFlow& member, bool lost);
  /// In a group with a store they become dead letters, unless the whole group `is_given_up`.
  void report(const Parcel& parcel, const Error& why, bool is_given_up = false);
  [[nodiscard]] static Error too_large(const SendFlow& member, std::size_t size);
  /// The last part of `dispatch`: tells members that they are waited for, and what has expired.
  void tell_members();

  Cursor cursor_;

 private:
  struct Failure {
    std::uint64_t sequence = 0;
    Error why;
  };

  void finish(const Parcel& parcel, const Status& outcome);
  void drop_expired(const Parcel& parcel);
  Status apply_troubles(SendFlow& member, const wire::Settle& settle);

  /// Of the oldest message that keeps failing.
  std::optional<Failure> failure_;
  Time progressed_at_;
  std::uint64_t untold_expiries_ = 0;
  std::uint64_t start_ = 0;
  /// The end of the newest batch that it was offered.
  std::uint64_t offered_end_ = 0;
  std::uint64_t changes_ = 0;
  bool is_out_of_room_ = false;
  std::vector<Parcel> struck_;  // scratch
};

}  // namespace towpath::protocol
