#pragma once

#include <memory>
#include <string>
#include <vector>

#include "protocol/calls/messages.hpp"
#include "protocol/session/session.hpp"

// The servers of a method, and which of them gets the next call.
//
// A call goes where the load is lowest. A server that fails at once would always look idle, so each
// failure goes on counting as load for as long as a good call takes, and a run of them for longer.

namespace towpath::protocol {

/// A method that a peer serves. The names and the signature never change.
struct Offer {
  std::string method;
  std::string server;
  Signature signature;

  /// Good while the offer stands, or has a call of ours.
  Session* session = nullptr;
  std::uint32_t number = 0;
  /// Carries every request, so that the server sees them in the order of their ids.
  LaneId lane = control_lane;
  std::uint32_t workers = 1;
  /// Our calls there, and other callers' as the last reply told.
  std::uint32_t ours = 0;
  std::uint32_t others = 0;
  Time others_seen = {};
  CallId last_call = 0;

  /// How long a successful call takes there, less its time in the queue; zero until one has.
  Duration usual_time = {};
  std::uint32_t failures_in_a_row = 0;
  /// What its failures counted for at `penalised_at`, in calls for each worker.
  double penalty = 0;
  Time penalised_at = {};
};

using Offers = std::vector<std::shared_ptr<Offer>>;

/// Null if none can take a request now.
[[nodiscard]] const std::shared_ptr<Offer>* least_loaded(const Offers& offers, Time now);

void note_success(Offer& offer, Duration took);
/// `offer` failed a call, refused it or let it run out of time. `offers` are all of its method's.
void note_failure(Offer& offer, const Offers& offers, Duration took, Time now);

}  // namespace towpath::protocol
