#pragma once

#include <list>
#include <memory>
#include <string>
#include <towpath/bus/stats.hpp>
#include <vector>

#include "protocol/topics/outflow.hpp"

namespace towpath::protocol {

class Outlet;

/// A group, or a subscription without one, as one publisher serves it: who gets which message, and
/// what became of each.
///
/// Invariant: each accepted message is in the backlog, with one member, or counted in the ledger.
class Destination {
 public:
  Destination(Outlet& outlet, std::string name, bool is_group, wire::Mode mode);

  [[nodiscard]] Outlet& outlet() const noexcept { return outlet_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] bool is_group() const noexcept { return is_group_; }
  [[nodiscard]] bool is_reliable() const noexcept { return mode_ == wire::Mode::reliable; }
  [[nodiscard]] bool is_tap() const noexcept { return mode_ == wire::Mode::tap; }
  [[nodiscard]] const std::vector<Outflow*>& members() const noexcept { return members_; }
  [[nodiscard]] DestinationStats stats() const;

  void accept(const Slice& slice);
  /// Sends what can be sent, at the end of the step.
  void wake() { dispatch_.soon(); }

  void add(Outflow& member);
  void on_leave(Outflow& member);
  Status on_settle(Outflow& member, const wire::Settle& settle);
  /// `lost` is null if the member unsubscribed, having started nothing that it did not settle.
  /// This may destroy the destination.
  void remove(Outflow& member, const Error* lost);

  /// Sends Stop to every member that has not had it.
  void send_stop(std::uint64_t sequence);
  [[nodiscard]] bool awaits_stop() const noexcept;
  /// Reports all that is unsettled. What may be dropped gets its chance to leave first.
  void give_up(const Error& why);

  /// Where its outlet keeps it.
  std::list<Destination>::iterator place;

 private:
  void dispatch();
  bool serve(Outflow& member, std::size_t most);
  void share_out();
  void take_work_back();
  void drop_oldest();
  void send_whole_backlog();
  [[nodiscard]] bool has_lane_room(Outflow& member);
  [[nodiscard]] std::size_t room_of(Outflow& member);

  /// Takes a range off the member's books, and gives `outcome` each part of it that was kept.
  template <typename Outcome>
  Status strike(Outflow& member, std::uint64_t first, std::uint64_t count, Outcome outcome);
  void hand_back(Parcel parcel);
  void redeliver(Parcel parcel, const Error& lost);
  void report(const Slice& slice, const Error& why);

  Outlet& outlet_;
  std::string name_;
  bool is_group_;
  wire::Mode mode_;
  std::vector<Outflow*> members_;
  Backlog backlog_;
  Ledger ledger_;
  std::uint64_t untold_drops_ = 0;
  /// A member was lost before the group had Stop, and may be restarted.
  bool expects_restart_ = false;
  bool had_stop_ = false;
  Timer dispatch_;
  Timer expiry_;
  std::vector<Parcel> struck_;  // scratch
  std::vector<Outflow*> takers_;
};

}  // namespace towpath::protocol
