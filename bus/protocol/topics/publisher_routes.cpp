// A subscription may be reached in several ways: through two relays, or through one and directly.
// Only the first route is matched, and the others stand by to take over from it.
#include <fmt/core.h>

#include <algorithm>

#include "protocol/topics/publisher_table.hpp"

namespace towpath::protocol {

bool PublisherTable::add_route(Interest& interest) {
  if (interest.is_vacancy) return true;
  const auto [routes, is_first] = routes_.try_emplace(
      {interest.peer().id, interest.own_number, interest.mode, interest.pattern, interest.group});
  routes->second.push_back(&interest);
  interest.routes = routes;
  if (!is_first) reroute_.at_end_of_step();
  return is_first;
}

PublisherTable::Interest* PublisherTable::remove_route(Interest& interest, bool is_over) {
  const auto place = std::exchange(interest.routes, std::nullopt);
  if (!place) return nullptr;
  std::vector<Interest*>& routes = (*place)->second;
  const bool was_first = routes.front() == &interest;
  std::erase(routes, &interest);
  if (routes.empty() || (was_first && is_over)) {
    // The others are about to say the same.
    for (Interest* other : routes) other->routes.reset();
    routes_.erase(*place);
    return nullptr;
  }
  return was_first ? choose_route(routes) : nullptr;
}

PublisherTable::Interest* PublisherTable::choose_route(std::vector<Interest*>& routes) {
  const auto is_connected = [](const Interest* any) { return any->session->is_connected(); };
  if (const auto best = std::ranges::find_if(routes, is_connected); best != routes.end()) {
    std::iter_swap(routes.begin(), best);
  }
  return routes.front();
}

void PublisherTable::lose(Subscriber& subscriber, Interest& interest, Loss loss) {
  Interest* const next = remove_route(interest, false);
  if (next != nullptr) loss = {{Errc::peer_lost, loss.why.message()}, true};
  forget(subscriber, interest, &loss);
  if (next != nullptr) static_cast<void>(match_all(*next, false));
}

void PublisherTable::close_flows(Interest& interest, const Loss& loss) {
  ControlWriter& control = interest.session->control();
  for (const std::uint32_t flow : interest.flows) {
    const auto lost = write_loss(control.builder(), &loss);
    control.add(wire::CreateClose(control.builder(), flow, 0, lost));
  }
}

// A relay whose connection is gone has most likely died, so its session is not waited out.
void PublisherTable::reroute() {
  for (auto& [key, routes] : routes_) {
    Interest& first = *routes.front();
    if (!first.beyond || first.session->is_connected() || choose_route(routes) == &first) continue;
    const Loss loss{
        {Errc::peer_lost, fmt::format("the relay {} is disconnected", first.session->peer().name)},
        true};
    close_flows(first, loss);
    forget(subscribers_.at(first.session), first, &loss);
    static_cast<void>(match_all(*routes.front(), false));
  }
}

// Ending the session would punish all the others beyond the relay.
void PublisherTable::refuse_beyond(Subscriber& subscriber, Interest& interest, const Error& why) {
  const std::string& name = interest.beyond->name;
  const Loss loss{{Errc::peer_lost, fmt::format("{} was given up: {}", name, why.message())}};
  node_.raise({.kind = Event::Kind::peer_lost,
               .peer = name,
               .cause = why.code(),
               .message = loss.why.message()});
  close_flows(interest, loss);
  remove_route(interest, true);
  forget(subscriber, interest, &loss);
}

}  // namespace towpath::protocol
