#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <towpath/bus/topic_options.hpp>

#include "protocol/topics/batch_builder.hpp"
#include "protocol/topics/destination.hpp"

namespace towpath::protocol {

class Publishers;

/// One publisher: it holds batches until there are destinations, gives each batch to all of them,
/// and keeps it until the reliable ones have accounted for every message.
class Outlet {
 public:
  /// Called during a step. Only `on_progress` may call back into the outlet.
  class Observer {
   public:
    virtual ~Observer() = default;
    /// A batch of this cost is no longer kept.
    virtual void on_released(std::size_t cost) = 0;
    virtual void on_undelivered(const Slice& slice, const std::string& destination,
                                const Error& why) = 0;
    /// Any of the answers below may have changed.
    virtual void on_progress() = 0;
  };

  Outlet(Publishers& publishers, Observer& observer, std::uint64_t id, std::string topic,
         TypeRef type, PublisherOptions options);

  /// Batches come in the order of their sequence numbers.
  void add(Sealed sealed);
  /// Tells `done` the outcome of one message, which has yet to be added.
  void track(std::uint64_t sequence, Function<void(Status)> done);
  /// Whether the user waits for what was sent to be settled.
  void set_waiting(bool is_waiting);
  /// No batch follows.
  void finish();
  /// Reports all that is unsettled, and withdraws. It may then be destroyed on any thread.
  void close();

  [[nodiscard]] std::size_t unsettled_batches() const noexcept { return kept_.size(); }
  /// Every message before this one was handled or reported.
  [[nodiscard]] std::uint64_t settled_below() const noexcept;
  [[nodiscard]] std::uint64_t reported() const noexcept { return reported_; }
  [[nodiscard]] const std::optional<Error>& last_failure() const noexcept { return last_failure_; }
  [[nodiscard]] std::size_t subscribers() const noexcept { return subscribers_; }
  /// Enough destinations are matched for messages to be released.
  [[nodiscard]] bool is_flowing() const noexcept;
  /// False while all destinations may drop, so that messages are forgotten as they are released.
  [[nodiscard]] bool keeps_messages() const noexcept { return reliable_ > 0 || !is_flowing(); }
  /// After `finish`: all is settled, and everyone who should have Stop has it.
  [[nodiscard]] bool has_finished() const noexcept { return has_finished_; }
  [[nodiscard]] bool is_closed() const noexcept { return is_closed_; }
  [[nodiscard]] PublisherStats stats() const;

  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] const std::string& topic() const noexcept { return topic_; }
  [[nodiscard]] const TypeRef& type() const noexcept { return type_; }
  [[nodiscard]] const PublisherOptions& options() const noexcept { return options_; }

  // For `Publishers`.

  void attach(Outflow& flow, const std::string& group);
  void on_leave(Outflow& flow);
  void detach(Outflow& flow, const Error* lost);

  // For destinations.

  [[nodiscard]] Timers& timers() const noexcept { return timers_; }
  [[nodiscard]] bool is_waiting() const noexcept;
  [[nodiscard]] std::size_t largest_payload() const noexcept { return largest_payload_; }
  [[nodiscard]] bool requires_group(const std::string& group) const;
  void wake_on_room(Outflow& flow);
  /// One destination has accounted for these messages.
  void resolve(const Slice& slice, const Status& outcome);
  void report(const Slice& slice, const std::string& destination, const Error& why);
  /// Reports its backlog and destroys it.
  void retire(Destination& destination, const Error& why, bool is_orderly);
  /// Looks again at what is held and at Stop, at the end of the step.
  void review() { review_.soon(); }

 private:
  struct Kept {
    std::size_t cost = 0;
    /// Outcomes still due: one for each message and reliable destination.
    std::uint64_t due = 0;
  };
  struct Tracked {
    Function<void(Status)> done;
    std::size_t due = 1;
    Status outcome = {};
  };

  void on_review();
  void release(const Slice& slice);
  void advance_stop();
  void wake_destinations();
  void fold_into_past(const Destination& destination);

  Publishers& publishers_;
  Timers& timers_;
  Observer& observer_;
  std::uint64_t id_;
  std::string topic_;
  TypeRef type_;
  PublisherOptions options_;

  std::list<Destination> destinations_;
  std::map<std::string, Destination*> groups_;
  std::size_t counted_ = 0;  // destinations that are not taps
  std::size_t reliable_ = 0;
  std::size_t subscribers_ = 0;

  std::deque<Slice> held_;
  std::map<std::uint64_t, Kept> kept_;  // by each batch's first sequence number
  std::map<std::uint64_t, Tracked> tracked_;
  std::uint64_t next_sequence_ = 1;
  std::size_t largest_payload_ = 0;

  std::uint64_t sent_bytes_ = 0;
  std::uint64_t unrouted_ = 0;
  std::uint64_t reported_ = 0;
  std::optional<Error> last_failure_;
  Ledger past_;

  bool is_user_waiting_ = false;
  bool is_finishing_ = false;
  /// Too few destinations are left, but only because they chose to go.
  bool was_left_ = false;
  bool is_stop_released_ = false;
  bool has_finished_ = false;
  bool is_closed_ = false;
  Timer review_;
};

}  // namespace towpath::protocol
