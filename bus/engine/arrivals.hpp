#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "protocol/wire/frame.hpp"
#include "transport/transport.hpp"

namespace towpath::detail {

/// What one thread has gathered from the transport, on its way to the protocol.
struct Arrivals {
  /// How many events came before these.
  std::uint64_t place = 0;
  std::vector<transport::LinkEvent> events;
  /// One for each packet among the events.
  std::vector<Result<protocol::Frame>> frames;

  void parse_frames() {
    for (const transport::LinkEvent& event : events) {
      if (event.kind == transport::LinkEvent::Kind::packet) {
        frames.push_back(protocol::parse_frame(event.packet));
      }
    }
  }
};

/// Two threads may gather at once, and reach the bus's lock in either order. The one that comes too
/// early leaves its events here for the other. Both calls leave `arrivals` empty.
class ArrivalOrder {
 public:
  /// Calls `visit(event, frame)` for every event whose turn has come. Only packets have a frame.
  template <typename Visit>
  void apply(Arrivals& arrivals, Visit visit) {
    arrivals.place == applied_ ? visit_all(arrivals, visit) : keep(arrivals);
    while (!early_.empty() && early_.begin()->first == applied_) {
      visit_all(early_.extract(early_.begin()).mapped(), visit);
    }
  }

  /// Leaves them for a later `apply`.
  void keep(Arrivals& arrivals) {
    const std::uint64_t place = arrivals.place;
    if (!arrivals.events.empty()) early_.emplace(place, std::exchange(arrivals, {}));
  }
  [[nodiscard]] bool has_waiting() const noexcept { return !early_.empty(); }

 private:
  template <typename Visit>
  void visit_all(Arrivals& arrivals, Visit& visit) {
    auto frame = arrivals.frames.begin();
    for (transport::LinkEvent& event : arrivals.events) {
      visit(event, event.kind == transport::LinkEvent::Kind::packet ? &*frame++ : nullptr);
    }
    applied_ += arrivals.events.size();
    arrivals.events.clear();
    arrivals.frames.clear();
  }

  std::uint64_t applied_ = 0;
  std::map<std::uint64_t, Arrivals> early_;  // by place
};

}  // namespace towpath::detail
