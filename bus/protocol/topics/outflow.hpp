#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "protocol/session.hpp"
#include "protocol/topics/backlog.hpp"

namespace towpath::protocol {

class Destination;

/// One publisher's messages to one subscription, at the publisher: what is unsettled there, and
/// how much more may be sent.
class Outflow {
 public:
  Outflow(Session& session, std::uint32_t id, std::uint32_t subscription, wire::Mode mode);

  [[nodiscard]] Session& session() const noexcept { return session_; }
  [[nodiscard]] std::uint32_t id() const noexcept { return id_; }
  [[nodiscard]] std::uint32_t subscription() const noexcept { return subscription_; }
  [[nodiscard]] wire::Mode mode() const noexcept { return mode_; }
  [[nodiscard]] Backlog::MemberId member_id() const noexcept {
    return std::uint64_t{session_.epoch()} << 32 | id_;
  }
  [[nodiscard]] std::uint64_t in_flight() const noexcept { return in_flight_; }
  [[nodiscard]] bool has_lane_room() const { return session_.has_room(lane_); }
  /// How many more messages the subscription has asked for. Only a group's members are paced.
  [[nodiscard]] std::size_t room(bool is_paced) const noexcept;
  [[nodiscard]] bool has_free_worker() const noexcept { return in_flight_ < workers_; }
  /// Orders members from the least busy to the most.
  [[nodiscard]] std::pair<double, Time> load() const noexcept;
  /// How many messages it handles so quickly that sharing them out would gain nothing.
  [[nodiscard]] std::size_t worth_a_trip() const noexcept;

  void send(Parcel parcel, Time now);
  /// Takes the terms from a settlement; its ranges are the destination's to apply.
  void accept_terms(const wire::Settle& settle);
  /// Takes settled messages off the books, and appends them to `settled` if they were kept.
  Status settle(std::uint64_t first, std::uint64_t count, std::vector<Parcel>& settled);
  /// Empties the books of the messages that were kept.
  [[nodiscard]] std::vector<Parcel> settle_all();

  /// When its unstarted messages should be taken back, if another member is idle by then.
  [[nodiscard]] Time recall_due() const noexcept;
  void recall(Time now);
  /// Tells the subscription that it is waited for, so that it reports promptly and takes a short
  /// batch.
  void say_waiting();
  void say_dropped(std::uint64_t count);
  void send_stop(std::uint64_t sequence);
  [[nodiscard]] bool awaits_stop() const noexcept;
  [[nodiscard]] bool has_stopped() const noexcept { return has_stopped_; }
  void say_close();
  /// The subscription has gone, and would ignore what has yet to leave.
  void discard_unsent() { session_.discard(lane_); }

  void start_leaving() noexcept { is_leaving_ = true; }
  [[nodiscard]] bool is_leaving() const noexcept { return is_leaving_; }
  /// It takes no new work for now.
  [[nodiscard]] bool is_paused() const noexcept { return is_leaving_ || workers_ == 0; }

  Destination* destination = nullptr;

 private:
  struct Sent : Parcel {
    Time at;
  };

  Session& session_;
  std::uint32_t id_;
  std::uint32_t subscription_;
  wire::Mode mode_;
  LaneId lane_;

  std::map<std::uint64_t, Sent> sent_;  // by the end of the range; kept only if reliable
  std::uint64_t in_flight_ = 0;
  std::uint64_t settled_ = 0;
  std::uint64_t reports_ = 0;
  bool holds_suspect_ = false;

  // Until the subscriber speaks, it is owed one batch, or as a member one message.
  std::uint64_t credit_ = 1;
  std::uint64_t charged_ = 0;
  std::uint64_t workers_ = 1;
  std::uint64_t prefetch_ = 0;
  Duration pace_ = {};
  bool was_told_waiting_ = false;

  Time sent_at_;
  Time recalled_at_;
  bool has_sent_since_recall_ = false;
  bool is_recalling_ = false;
  bool is_leaving_ = false;
  bool was_sent_stop_ = false;
  bool has_stopped_ = false;
};

}  // namespace towpath::protocol
