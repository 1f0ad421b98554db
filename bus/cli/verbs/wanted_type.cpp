#include "wanted_type.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "network.hpp"
#include "protocol/wire/names.hpp"
#include "shell/activity.hpp"
#include "shell/console.hpp"

namespace towpath::cli {
namespace {

using namespace std::chrono_literals;

/// Long enough for a subscriber that is already running to dial again.
constexpr Duration time_to_dial = 600ms;
constexpr Duration time_to_answer = 5s;

struct Readers {
  std::size_t count = 0;
  /// Of those that do not take just anything.
  std::vector<WireType> types;
};

Readers readers_of(std::string_view topic, const std::vector<Stats>& peers) {
  Readers readers;
  for (const Stats& peer : peers) {
    for (const SubscriptionStats& each : peer.subscriptions) {
      if (each.is_tap || !protocol::matches(each.pattern, topic)) continue;
      ++readers.count;
      if (each.wire_type && !each.wire_type->shape.empty())
        readers.types.push_back(*each.wire_type);
    }
  }
  return readers;
}

/// Where as many can read either, text wins, and then the version that has more members.
WireType most_readable(const std::vector<WireType>& types) {
  WireType best = wire_type(codecs::string);
  std::tuple<std::ptrdiff_t, bool, std::size_t> best_rank{0, true, 0};
  for (auto type = types.begin(); type != types.end(); ++type) {
    if (std::find(types.begin(), type, *type) != type) continue;
    const auto reads = [&](const WireType& reader) {
      return check_readable(*type, reader).has_value();
    };
    const std::tuple rank{std::ranges::count_if(types, reads), type->shape == "string",
                          type->shape.size() + type->schema.size()};
    if (rank <= best_rank) continue;
    best_rank = rank;
    best = *type;
  }
  return best;
}

/// Whether one of the peers that were `asked` gave no answer, and not because it has gone.
bool has_one_refused(const Bus& bus, const std::vector<PeerStats>& asked,
                     const std::vector<Stats>& answers) {
  const auto has = [](const auto& all, std::uint64_t id) {
    return std::ranges::any_of(all, [id](const auto& each) { return each.id == id; });
  };
  return std::ranges::any_of(asked, [&](const PeerStats& peer) {
    return !has(answers, peer.id) && has(bus.stats().peers, peer.id);
  });
}

}  // namespace

Result<WireType> wanted_type(Bus& bus, const NetworkArguments& network,
                             const PubArguments& arguments, const Wait& wait) {
  const Time start = Clock::now();
  bool has_said = false;
  // The subscribers of a peer that refuses show only by matching a publisher. It sends nothing.
  std::optional<Publisher<std::string>> probe;
  for (Duration interval = 5ms;; interval = std::min<Duration>(2 * interval, 100ms)) {
    const bool is_early = Clock::now() < start + time_to_dial;
    if (const std::vector<PeerStats> linked = bus.stats().peers; !linked.empty()) {
      const Time limit = std::min(wait.deadline(), Clock::now() + time_to_answer);
      const Result<std::vector<Stats>> peers = bus.peer_stats({limit, wait.stop_token()});
      if (peers || peers.code() == Errc::refused) {
        const std::vector<Stats> answers = peers.value_or({});
        const Readers readers = readers_of(arguments.topic, answers);
        const bool has_met_all = network.listen.empty() && linked.size() >= network.connect.size();
        const bool may_decide = has_met_all || !is_early || !readers.types.empty();
        if (may_decide && readers.count >= arguments.wait_for) return most_readable(readers.types);
        if (has_met_all && !peers) {
          note("without the right `stats` no types can be asked for, so the lines go as strings");
          return wire_type(codecs::string);
        }
        if (may_decide && has_one_refused(bus, linked, answers)) {
          if (!readers.types.empty()) return most_readable(readers.types);
          if (!probe) {
            note(
                "a peer does not grant the right `stats`, so its subscribers can get only strings");
            probe = bus.publisher<std::string>(arguments.topic);
          }
          if (probe->wait_for_subscribers(arguments.wait_for, Duration::zero())) {
            return wire_type(codecs::string);
          }
        }
      } else if (peers.code() == Errc::timed_out && limit < wait.deadline() &&
                 !bus.stats().peers.empty()) {
        note("a peer does not say what types it wants, so the lines go as strings");
        return wire_type(codecs::string);
      }
    }
    if (Clock::now() >= wait.deadline()) return Errc::timed_out;
    if (!pause(interval, wait.stop_token())) return Errc::cancelled;
    if (!is_early && !std::exchange(has_said, true)) {
      note(arguments.wait_for == 1 ? fmt::format("waiting for a subscriber to {}", arguments.topic)
                                   : fmt::format("waiting for {} subscribers to {}",
                                                 arguments.wait_for, arguments.topic));
    }
  }
}

}  // namespace towpath::cli
