#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <towpath/bus/start.hpp>
#include <vector>

#include "protocol/session/session.hpp"
#include "protocol/topics/data_message.hpp"
#include "protocol/topics/log.hpp"
#include "runtime/slots.hpp"

namespace towpath::protocol {

class Destination;

/// One publisher's messages to one subscription, at the publisher: what is unsettled there, and
/// how much more may be sent.
class SendFlow {
 public:
  /// Names a subscription in every bus alike, and across its sessions.
  using Identity = std::pair<std::uint64_t, std::uint32_t>;

  SendFlow(Session& session, std::uint32_t id, std::uint32_t subscription, wire::Mode mode);

  [[nodiscard]] Session& session() const noexcept { return session_; }
  [[nodiscard]] std::uint32_t id() const noexcept { return id_; }
  [[nodiscard]] std::uint32_t subscription() const noexcept { return subscription_; }
  [[nodiscard]] wire::Mode mode() const noexcept { return mode_; }
  /// The session leads to a relay, and the subscription has this number in the bus `beyond` it.
  void set_far_end(std::shared_ptr<const Peer> beyond, std::uint32_t number) noexcept {
    beyond_ = std::move(beyond);
    own_number_ = number;
  }
  /// The subscription's bus.
  [[nodiscard]] const Peer& peer() const noexcept { return beyond_ ? *beyond_ : session_.peer(); }
  [[nodiscard]] Identity identity() const noexcept { return {peer().id, own_number_}; }
  /// Its bus's name, a slash and its number.
  [[nodiscard]] std::string name() const;
  /// Whether it knows gaps, resuming and trials.
  [[nodiscard]] bool has_delivery_feature() const noexcept {
    return (peer().features & feature_delivery) != 0;
  }
  /// Once it is lost: nothing says that the subscription is gone.
  [[nodiscard]] bool may_return() const noexcept { return may_return_ || session_.may_return(); }
  void expect_return() noexcept { may_return_ = true; }

  [[nodiscard]] std::uint64_t in_flight() const noexcept { return in_flight_; }
  /// Those in flight that it has not set aside.
  [[nodiscard]] std::uint64_t busy() const noexcept {
    return in_flight_ - std::min(set_aside_, in_flight_);
  }
  [[nodiscard]] bool has_lane_room() const { return session_.has_room(lane_); }
  /// How many more messages the subscription has asked for. Only a group's members are paced.
  [[nodiscard]] std::size_t room(bool is_paced) const noexcept;
  [[nodiscard]] bool has_free_worker() const noexcept { return busy() < workers_; }
  /// Orders members from the least busy to the most.
  [[nodiscard]] std::pair<double, Time> load() const noexcept;
  /// How many messages it handles so quickly that sharing them out would gain nothing.
  [[nodiscard]] std::size_t worth_a_trip() const noexcept;
  /// It fails whatever it is given.
  [[nodiscard]] bool is_sick() const noexcept { return is_sick_; }
  /// Its user has asked for messages to be given up after some attempts.
  [[nodiscard]] bool limits_attempts() const noexcept { return limits_attempts_; }

  /// The flow fills in its own part of `head`.
  void send(const Log::Entry& entry, Parcel parcel, DataHead head, Time now);
  /// Takes on messages that the subscription still has from an earlier session.
  void adopt(const Parcel& parcel, Time now);
  /// Takes the terms from a settlement; its ranges are the destination's to apply.
  void accept_terms(const wire::Settle& settle);
  /// Takes the messages with these numbers off the books, and appends them to `settled`. Returns
  /// how many of them were there.
  std::uint64_t settle(std::uint64_t first, std::uint64_t count, std::vector<Parcel>& settled);
  /// The same for a flow that may drop, whose messages are only counted.
  Status settle_count(std::uint64_t count);
  /// Counts outcomes from 0 again, as a subscription does that has resumed.
  void restart_count() noexcept { settled_ = 0; }
  /// Empties the books.
  [[nodiscard]] std::vector<Parcel> settle_all();
  /// The sequence number of a message in flight; 0 if none has this number.
  [[nodiscard]] std::uint64_t sequence_of(std::uint64_t number) const noexcept;
  [[nodiscard]] bool holds(std::uint64_t sequence) const noexcept;
  template <typename Visit>
  void for_each_in_flight(Visit visit) const {
    for (const auto& [end, sent] : sent_) visit(sent.parcel);
  }

  /// When its unstarted messages should be taken back, if another member is idle by then.
  [[nodiscard]] Time recall_due() const noexcept;
  [[nodiscard]] bool is_recalling() const noexcept { return is_recalling_; }
  /// With `stuck`, those that it keeps failing too.
  void recall(Time now, bool stuck);
  /// Tells the subscription that it is waited for, so that it reports promptly and takes a short
  /// batch.
  void say_waiting();
  void say_dropped(std::uint64_t count, bool has_expired);
  void say_trial(bool is_over);
  void send_stop(std::uint64_t sequence, const Sources& sources);
  [[nodiscard]] bool awaits_stop() const noexcept;
  [[nodiscard]] bool has_stopped() const noexcept { return has_stopped_; }
  /// `missed` messages will never be sent.
  void say_close(std::uint64_t missed);
  /// The subscription has gone, and would ignore what has yet to leave.
  void discard_unsent() { session_.discard(lane_); }

  void start_leaving() noexcept { is_leaving_ = true; }
  [[nodiscard]] bool is_leaving() const noexcept { return is_leaving_; }

  Destination* destination = nullptr;
  /// Where its subscription wants a new destination to start.
  Start start;

 private:
  struct Sent {
    Parcel parcel;
    Time at;
  };

  /// To the subscription and back, through any relays.
  [[nodiscard]] Duration round_trip() const noexcept {
    return session_.round_trip() + trip_beyond_;
  }

  Session& session_;
  std::uint32_t id_;
  std::uint32_t subscription_;
  std::shared_ptr<const Peer> beyond_;
  std::uint32_t own_number_ = subscription_;
  wire::Mode mode_;
  LaneId lane_;

  detail::SlotMap<std::uint64_t, Sent>
      sent_;  // by the number after its last; kept only if reliable
  std::uint64_t next_gap_number_ = first_gap_number;
  std::uint64_t in_flight_ = 0;
  std::uint64_t settled_ = 0;
  std::uint64_t reports_ = 0;

  // Until the subscriber speaks, it is owed one batch, or as a member one message.
  std::uint64_t credit_ = 1;
  std::uint64_t charged_ = 0;
  std::uint64_t workers_ = 1;
  std::uint64_t prefetch_ = 0;
  std::uint64_t set_aside_ = 0;
  Duration pace_ = {};
  Duration trip_beyond_ = {};
  bool is_sick_ = false;
  bool limits_attempts_ = false;
  bool was_told_waiting_ = false;

  Time sent_at_;
  Time recalled_at_;
  bool has_sent_since_recall_ = false;
  bool is_recalling_ = false;
  bool is_leaving_ = false;
  bool was_sent_stop_ = false;
  bool has_stopped_ = false;
  bool may_return_ = false;
};

}  // namespace towpath::protocol
