#pragma once

#include <list>
#include <memory>
#include <string>
#include <towpath/bus/stats.hpp>
#include <vector>

#include "protocol/topics/log.hpp"
#include "protocol/topics/send_flow.hpp"
#include "protocol/topics/timing.hpp"

namespace towpath::protocol {

class PublisherState;

/// A group, or a subscription without one, as one publisher serves it: who gets which message, and
/// what became of each. The kinds are `LossyDestination`, `PlainDestination` and `Group`.
///
/// Invariant: each accepted message is unsent, with one member, or counted in the ledger.
class Destination {
 public:
  /// What a new flow is told of where it starts.
  struct Opening {
    /// Names a place that a subscription can resume; 0 for none.
    std::uint64_t place = 0;
    std::uint64_t start = 0;
    std::uint64_t missed = 0;
  };

  Destination(PublisherState& publisher, std::string name);
  virtual ~Destination() = default;
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;

  [[nodiscard]] PublisherState& publisher() const noexcept { return publisher_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const std::vector<SendFlow*>& members() const noexcept { return members_; }
  [[nodiscard]] bool is_group() const noexcept { return counts_.is_group; }
  [[nodiscard]] virtual bool is_tap() const noexcept { return false; }
  [[nodiscard]] virtual DestinationStats stats() const;
  [[nodiscard]] virtual Opening opening() const = 0;

  /// It came too late for this many messages.
  void miss(std::uint64_t count, std::string_view because);
  /// This many messages were just released.
  virtual void accept(std::uint64_t count) = 0;
  /// Sends what can be sent, at the end of the step.
  void wake() { dispatch_.at_end_of_step(); }

  virtual void add(SendFlow& member);
  virtual void on_leave(SendFlow& /*member*/) {}
  virtual Status on_settle(SendFlow& member, const wire::Settle& settle) = 0;
  /// `lost` is null if the member unsubscribed, having started nothing that it did not settle.
  /// This may destroy the destination.
  virtual void remove(SendFlow& member, const Error* lost) = 0;

  /// Sends Stop to every member that has not had it, if nothing has to come before.
  virtual void send_stop() = 0;
  [[nodiscard]] virtual bool awaits_stop() const noexcept { return false; }
  /// Gives up all that is unsettled, and returns how many of those no member was sent.
  virtual std::uint64_t give_up(const Error& why) = 0;

  /// Where its publisher keeps it, and whether it counts towards `min_destinations`.
  std::list<std::unique_ptr<Destination>>::iterator place;
  bool is_counted = false;

 protected:
  virtual void dispatch() = 0;
  /// How many messages `member` may be sent now. If its lane is what is full, `dispatch` follows.
  [[nodiscard]] std::size_t room_of(SendFlow& member, bool is_paced);
  [[nodiscard]] bool has_lane_room(SendFlow& member);
  /// The part of `parcel` before the first payload that is too large for `member`.
  [[nodiscard]] static Parcel fitting_part(const SendFlow& member, const Log::Entry& entry,
                                           Parcel parcel);
  /// What every settlement begins with: its terms, and its news of Stop and of a gap.
  Status accept_terms(SendFlow& member, const wire::Settle& settle);
  void count_missed(std::uint64_t count, std::string_view because);

  PublisherState& publisher_;
  std::string name_;
  std::vector<SendFlow*> members_;
  DestinationStats counts_;
  /// What the next flow is told that it has missed.
  std::uint64_t untold_missed_ = 0;
  Timer dispatch_;
};

}  // namespace towpath::protocol
