#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <towpath/bus/event.hpp>
#include <towpath/bus/topic_options.hpp>

#include "protocol/topics/group.hpp"
#include "protocol/topics/log.hpp"
#include "protocol/topics/lossy_destination.hpp"
#include "protocol/topics/plain_destination.hpp"
#include "protocol/topics/stored_log.hpp"
#include "runtime/slots.hpp"

namespace towpath::protocol {

class Node;
class PublisherTable;

/// One publisher: its log, and the destinations that read it.
class PublisherState {
 public:
  /// Called during a step. None of these may call back into the publisher.
  class Observer {
   public:
    virtual ~Observer() = default;
    /// The log takes this much less of the budget or, for a group that came late, more.
    virtual void on_budget_freed(std::size_t cost) = 0;
    virtual void on_charged(std::size_t cost) = 0;
    /// If `slice.redelivered`, they may have been handled all the same.
    virtual void on_undelivered(const Slice& slice, const std::string& destination,
                                const Error& why) = 0;
    /// Any of the answers below may have changed.
    virtual void on_progress() = 0;
  };

  /// How many messages were given up, and how many of those may have been handled.
  struct Reported {
    std::uint64_t count = 0;
    std::uint64_t in_doubt = 0;
  };

  /// `restored` is from its store, if it has one, and `calendar` the time now.
  PublisherState(PublisherTable& publishers, Observer& observer, std::uint64_t id,
                 std::string topic, TypeRef type, PublisherOptions options,
                 Restored* restored = nullptr, CalendarTime calendar = {});

  /// Batches come in the order of their sequence numbers.
  void add(Sealed sealed);
  /// Tells `done` the outcome of one message, which has yet to be added.
  void track(std::uint64_t sequence, Function<void(Status)> done);
  /// Whether the user waits for what was sent to be settled.
  void set_waiting(bool is_waiting);
  /// No batch follows.
  void finish();
  /// Stops waiting for a group that has no live member. Returns how many messages it had pending.
  Result<std::uint64_t> forget_group(const std::string& name);
  /// Offers a group its dead letters again; or each group, with an empty name. Needs a store.
  Result<std::uint64_t> redrive(const std::string& group);
  /// Reports all that is unsettled and not stored, and withdraws. It may then be destroyed on any
  /// thread.
  void close();

  [[nodiscard]] std::size_t unsettled_batches() const noexcept { return log_.unsettled_batches(); }
  /// Whether every message before `end` has its outcomes, and the roll call can add no more.
  [[nodiscard]] bool is_settled_below(std::uint64_t end) const noexcept;
  /// The same for all messages; true of a publisher that has sent none.
  [[nodiscard]] bool is_drained() const noexcept {
    return store_ ? store_->first_unsettled() == store_->end() &&
                        (!log_.is_pinned() || log_.pinned_from() == store_->end())
                  : log_.oldest() == nullptr;
  }
  /// When a destination that has members and pending messages last settled any; `Time::min()` if
  /// there is none.
  [[nodiscard]] Time last_progress() const noexcept;
  [[nodiscard]] const Reported& reported() const noexcept { return reported_; }
  [[nodiscard]] const std::optional<Error>& last_failure() const noexcept { return last_failure_; }
  [[nodiscard]] std::size_t subscribers() const noexcept { return subscribers_; }
  /// Enough destinations are matched for messages to be released.
  [[nodiscard]] bool is_flowing() const noexcept;
  /// False while all destinations may drop, so that messages are settled as they are released.
  [[nodiscard]] bool keeps_messages() const noexcept { return !reliable_.empty() || !is_flowing(); }
  [[nodiscard]] bool is_calling_roll() const noexcept { return log_.is_pinned(); }
  [[nodiscard]] bool is_finishing() const noexcept { return is_finishing_; }
  /// After `finish`: all is settled, and everyone who should have Stop has it.
  [[nodiscard]] bool has_finished() const noexcept { return has_finished_; }
  [[nodiscard]] bool is_closed() const noexcept { return is_closed_; }
  [[nodiscard]] PublisherStats stats() const;
  /// All that its messages and Stop wait for, and what to do about it.
  [[nodiscard]] std::string explain() const;
  /// Why it has no more subscribers, as far as that is known.
  [[nodiscard]] std::string explain_subscribers() const;

  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] const std::string& topic() const noexcept { return topic_; }
  [[nodiscard]] const TypeRef& type() const noexcept { return type_; }
  [[nodiscard]] const PublisherOptions& options() const noexcept { return options_; }
  /// Those of its stored messages, which a subscription must be able to read too.
  [[nodiscard]] const std::vector<TypeRef>& older_types() const noexcept { return older_types_; }
  /// Null without a store.
  [[nodiscard]] StoredLog* store() const noexcept { return store_.get(); }

  // For a relay's store, whose publishers stand for others.

  /// Before `finish`.
  void set_sources(Sources sources) { sources_ = std::move(sources); }
  [[nodiscard]] const Sources& sources() const noexcept { return sources_; }

  // For `PublisherTable`.

  void attach(SendFlow& flow, const std::string& group);
  void on_leave(SendFlow& flow);
  void detach(SendFlow& flow, const Error* lost);
  /// A subscription was not matched. If `group` is given, it is waited for all the same.
  void on_refusal(const std::string& group, const std::string& why);
  /// A relay knows of this group, which has no member for now. It is waited for all the same.
  void expect_group(const std::string& name);
  [[nodiscard]] const std::vector<std::string>& required_groups() const noexcept {
    return required_groups_;
  }
  void on_roll_call();

  // For destinations.

  [[nodiscard]] Timers& timers() const noexcept { return timers_; }
  [[nodiscard]] Log& log() noexcept { return log_; }
  [[nodiscard]] bool is_waiting() const noexcept;
  [[nodiscard]] bool requires_group(const std::string& group) const;
  void wake_on_room(SendFlow& flow);
  void raise(Event::Kind kind, const std::string& peer, Errc cause, std::string message);
  /// One more destination is owed these messages.
  void on_owed(const Parcel& parcel);
  /// One destination has accounted for these messages. This may destroy the entry.
  void resolve(Log::Entry& entry, const Parcel& parcel, const Status& outcome);
  void report(Slice slice, const std::string& destination, const Error& why, bool is_in_doubt);
  /// Some of the batch is unsent again, and may have expired meanwhile.
  void check_expiry(Log::Entry& entry);
  /// Drops all that has expired unsent.
  void expire_due();
  [[nodiscard]] static const Error& expired_error();
  /// Its subscription is away, and is to get this destination again.
  void keep_place(PlainDestination& destination);
  /// Reports its backlog and destroys it, unless it is the last and so stays on as vacant.
  void retire(Destination& destination, const Error& why, bool is_orderly);
  [[nodiscard]] Batches last_values_before(std::uint64_t sequence) const;
  /// Reports messages that are only in the store, by their number.
  void report_stored(const Ranges& backlog, const Destination& destination, const Error& why);
  void resolve_tracked(Range range, const Status& outcome);
  /// Looks again at what is held and at Stop, at the end of the step.
  void review() { review_.at_end_of_step(); }
  void trim_at_end_of_step() { trim_.at_end_of_step(); }

  // For its store.

  [[nodiscard]] Node& node() const noexcept;
  [[nodiscard]] const LastValues* last_values() const noexcept {
    return last_values_ ? &*last_values_ : nullptr;
  }
  void on_synced(Sealed sealed);
  /// Gives a new destination the last values from before its start.
  void on_start_found(ReliableDestination& destination, std::uint64_t sequence);
  /// Gives a batch from the store its age and lifetime.
  void date(Batch& batch, CalendarTime calendar) const;

 private:
  struct Tracked {
    Function<void(Status)> done;
    /// Outcomes still due, once it is released.
    std::size_t due = 1;
    Status outcome = {};
  };
  /// Where a destination that was given up would go on.
  struct Departure {
    std::uint64_t next = 0;
    std::uint64_t given_up = 0;
  };

  // In publisher_state.cpp: messages.

  void on_review();
  void release(Log::Entry& entry);
  void resolve_tracked(const Parcel& parcel, const Status& outcome, bool is_final);
  void expire_in(Log& log);
  void expire_held(Log::Entry& entry);
  void trim();
  void compact();
  /// Whether `log` takes so much of its `budget` that it should be compacted.
  [[nodiscard]] bool is_crowded(const Log* log) const noexcept;
  [[nodiscard]] std::size_t budget_of(const Log& log) const noexcept;
  void tell_cost();
  void advance_stop();
  void wake_destinations();

  // In publisher_destinations.cpp.

  Destination& destination_for(SendFlow& flow, const std::string& group);
  Group& make_group(const std::string& name);
  Group& add_group(const std::string& name, const Start& wanted = {});
  template <typename Kind, typename... Args>
  Kind& add_destination(Args&&... args);
  void start_reliable(ReliableDestination& destination, std::uint64_t start, bool inherits);
  void set_counted(Destination& destination, bool is_counted);
  void remember(std::string name, Departure departure);
  void erase(Destination& destination);
  void fold_into_past(const Destination& destination);

  // In publisher_store.cpp.

  void restore(Restored& restored, CalendarTime calendar);
  void release_stored();
  [[nodiscard]] std::uint64_t start_for(const Start& start, bool is_group);
  void start_stored(ReliableDestination& destination, std::string name, std::uint64_t sequence,
                    const Start& start, bool inherits);
  void tell_evictions(Destination& destination);

  // In publisher_waits.cpp.

  [[nodiscard]] std::string explain_hold() const;
  void check_stalls();

  PublisherTable& publishers_;
  Timers& timers_;
  Observer& observer_;
  std::uint64_t id_;
  std::string topic_;
  TypeRef type_;
  PublisherOptions options_;
  std::vector<std::string> required_groups_;
  Sources sources_;

  Log log_;
  std::unique_ptr<StoredLog> store_;
  std::optional<LastValues> last_values_;
  std::vector<TypeRef> older_types_;
  /// What the observer takes the log to cost.
  std::size_t told_cost_ = 0;
  std::map<std::uint64_t, Tracked> tracked_;
  /// Handled messages are kept until then, from the first destination on.
  std::optional<Time> history_until_;

  std::list<std::unique_ptr<Destination>> destinations_;
  std::vector<ReliableDestination*> reliable_;
  std::vector<LossyDestination*> lossy_;
  std::map<std::string, Group*> groups_;
  std::map<SendFlow::Identity, PlainDestination*> away_;
  PlainDestination* vacant_ = nullptr;
  std::map<std::string, Departure> departures_;
  detail::SlotList<std::string> departure_order_;
  std::uint64_t last_place_ = 0;
  std::size_t counted_ = 0;
  std::size_t subscribers_ = 0;

  PublisherStats past_;
  Reported reported_;
  std::optional<Error> last_failure_;
  std::string last_refusal_;

  bool is_user_waiting_ = false;
  bool is_finishing_ = false;
  /// Too few destinations are left, but only because they chose to go.
  bool was_left_ = false;
  bool is_stop_released_ = false;
  bool has_finished_ = false;
  bool is_closed_ = false;
  /// Since when messages or Stop have been held, and how long that has to last for the next event.
  Time held_since_ = Time::max();
  Duration hold_interval_ = {};

  Timer review_{timers_, [this] { on_review(); }};
  Timer trim_{timers_, [this] { trim(); }};
  Timer history_{timers_, [this] { trim(); }};
  Timer compact_{timers_, [this] { compact(); }};
  Timer expiry_{timers_, [this] { expire_due(); }};
  Timer stalls_{timers_, [this] { check_stalls(); }};
};

}  // namespace towpath::protocol
