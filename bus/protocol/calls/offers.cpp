#include "protocol/calls/offers.hpp"

#include <algorithm>

namespace towpath::protocol {
namespace {

/// A server that is passed over sends no reply to correct its load, so the figure has to lapse.
constexpr Duration load_lifetime = std::chrono::seconds{1};
/// From this many failures in a row the server is suspected, and not its requests.
constexpr std::uint32_t sick_server_failures = 3;
/// In calls. So a server that fails everything gets a sixteenth of its share, or less.
constexpr std::uint32_t heaviest_failure = 16;
/// A sick server's penalty lapses no faster than if calls took this long, so that it gets few of
/// them even when they are quick and far apart.
constexpr Duration shortest_sick_call = std::chrono::milliseconds{100};

bool is_sick(const Offer& offer) { return offer.failures_in_a_row >= sick_server_failures; }

Duration usual_time_of(const Offers& offers) {
  Duration longest = {};
  for (const std::shared_ptr<Offer>& offer : offers) longest = std::max(longest, offer->usual_time);
  return longest;
}

/// Until some call has succeeded there is nothing to measure by, and penalties stand.
double penalty_left(const Offer& offer, Duration usual, Time now) {
  if (offer.penalty == 0 || usual == Duration{}) return offer.penalty;
  const std::chrono::duration<double> one_call =
      is_sick(offer) ? std::max(usual, shortest_sick_call) : usual;
  return std::max(offer.penalty - (now - offer.penalised_at) / one_call, 0.0);
}

}  // namespace

const std::shared_ptr<Offer>* least_loaded(const Offers& offers, Time now) {
  const auto has_room = [](const auto& offer) { return offer->session->has_room(offer->lane); };
  if (offers.size() == 1) return has_room(offers[0]) ? offers.data() : nullptr;
  const Duration usual = usual_time_of(offers);
  const std::shared_ptr<Offer>* best = nullptr;
  std::pair<double, CallId> lowest;
  for (const std::shared_ptr<Offer>& offer : offers) {
    if (!has_room(offer)) continue;
    const double others = now - offer->others_seen < load_lifetime ? offer->others : 0;
    const double calls = (offer->ours + others) / offer->workers;
    // Among equals, the one that has gone longest without a call.
    const std::pair load{calls + penalty_left(*offer, usual, now), offer->last_call};
    if (best == nullptr || load < lowest) {
      best = &offer;
      lowest = load;
    }
  }
  return best;
}

void note_success(Offer& offer, Duration took) {
  took = std::max(took, Duration{1});
  offer.usual_time += offer.usual_time == Duration{} ? took : (took - offer.usual_time) / 8;
  if (is_sick(offer)) offer.penalty = 0;
  offer.failures_in_a_row = 0;
}

void note_failure(Offer& offer, const Offers& offers, Duration took, Time now) {
  const Duration usual = usual_time_of(offers);
  for (const std::shared_ptr<Offer>& each : offers) {
    each->penalty = penalty_left(*each, usual, now);
    each->penalised_at = now;
  }
  offer.failures_in_a_row = std::min(offer.failures_in_a_row + 1, heaviest_failure);
  const double time_saved =
      usual == Duration{} ? 1 : std::max(1 - took / std::chrono::duration<double>{usual}, 0.0);
  offer.penalty += is_sick(offer) ? offer.failures_in_a_row : time_saved / offer.workers;

  // What every server fails is no server's fault.
  double shared = offer.penalty;
  for (const std::shared_ptr<Offer>& each : offers) shared = std::min(shared, each->penalty);
  for (const std::shared_ptr<Offer>& each : offers) each->penalty -= shared;
}

}  // namespace towpath::protocol
