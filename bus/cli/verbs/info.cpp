#include <fmt/format.h>

#include <algorithm>
#include <towpath/interop/metrics.hpp>

#include "info_report.hpp"
#include "network.hpp"
#include "shell/activity.hpp"
#include "shell/console.hpp"
#include "shell/output.hpp"

namespace towpath::cli {
namespace {

template <typename Item, typename Key>
double growth(const std::vector<Item>& before, const Item& now, Key Item::* key,
              std::uint64_t Item::* count) {
  const auto earlier = std::ranges::find(before, now.*key, key);
  if (earlier == before.end() || (*earlier).*count > now.*count) return 0;
  return static_cast<double>(now.*count - (*earlier).*count);
}

struct Sample {
  std::vector<Stats> peers;
  Time time;
};

/// The command's own link to each peer is left out.
Result<Sample> take_sample(const Bus& bus, const Wait& wait) {
  Result<std::vector<Stats>> peers = bus.peer_stats(wait);
  if (!peers) return peers.error();
  const std::uint64_t self = bus.stats().id;
  for (Stats& peer : *peers) {
    std::erase_if(peer.peers, [&](const PeerStats& each) { return each.id == self; });
  }
  std::ranges::sort(*peers, {}, &Stats::name);
  return Sample{*std::move(peers), Clock::now()};
}

std::string report(const Sample& before, const Sample& now, bool as_json) {
  std::string text;
  for (const Stats& peer : now.peers) {
    const auto earlier = std::ranges::find(before.peers, peer.id, &Stats::id);
    const Observation seen{earlier == before.peers.end() ? peer : *earlier, peer,
                           Seconds{now.time - before.time}.count()};
    text += as_json ? info_json(seen) : (text.empty() ? "" : "\n") + info_text(seen);
  }
  return text;
}

}  // namespace

double Observation::rate(const PublisherStats& publisher) const {
  return growth(before.publishers, publisher, &PublisherStats::id, &PublisherStats::sent) / seconds;
}

double Observation::rate(const SubscriptionStats& subscription) const {
  return growth(before.subscriptions, subscription, &SubscriptionStats::id,
                &SubscriptionStats::handled) /
         seconds;
}

double Observation::rate(const MethodStats& method) const {
  return growth(before.methods, method, &MethodStats::name, &MethodStats::answered) / seconds;
}

const DestinationStats* slowest(const PublisherStats& publisher) {
  const auto found = std::ranges::max_element(
      publisher.destinations, {}, [](const DestinationStats& each) { return each.ledger.pending; });
  return found == publisher.destinations.end() || found->ledger.pending == 0 ? nullptr : &*found;
}

void info(const NetworkArguments& network, const InfoArguments& arguments,
          const std::stop_token& stop) {
  const Output output{stop};
  const Bus bus = open_bus(network);
  const Wait patience{Seconds{arguments.timeout}, stop};
  await_peers(bus, network, patience);
  Result<Sample> before = take_sample(bus, patience);
  if (before && arguments.prometheus) {
    output.print(prometheus_text(before->peers));
    return;
  }
  while (before && pause(to_duration(arguments.interval), stop)) {
    if (arguments.watch && bus.stats().peers.empty()) note("waiting for a peer");
    Result<Sample> now = take_sample(bus, arguments.watch ? Wait{stop} : patience);
    if (now) {
      std::string text = report(*before, *now, arguments.json);
      if (arguments.watch && !arguments.json)
        text.insert(0, output.is_terminal() ? "\x1b[H\x1b[J" : "\n");
      if (!output.print(text) || !arguments.watch) return;
    }
    before = std::move(now);
  }
  if (stop.stop_requested()) return;
  if (before.code() == Errc::refused) throw Exception{before.error()};
  throw Exception{before.code(), "a peer did not answer: " + before.error().message()};
}

}  // namespace towpath::cli
