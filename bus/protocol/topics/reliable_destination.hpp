#pragma once

#include <optional>

#include "protocol/topics/cursor.hpp"
#include "protocol/topics/destination.hpp"

namespace towpath::protocol {

/// A destination that the log keeps every message for, until it has an outcome here.
class ReliableDestination : public Destination {
 public:
  ReliableDestination(PublisherState& publisher, std::string name);

  /// Before it has a member: takes over what `vacant` had yet to handle.
  void inherit(ReliableDestination& vacant);
  /// Takes on the released messages from `start` on too.
  void reach_back(std::uint64_t start);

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
  void report(const Parcel& parcel, const Error& why);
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
  std::vector<Parcel> struck_;  // scratch
};

}  // namespace towpath::protocol
