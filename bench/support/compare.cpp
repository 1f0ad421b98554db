#include "support/compare.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace bench {

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values.at(static_cast<std::size_t>(share * static_cast<double>(values.size() - 1)));
}

Suite::Suite(int argc, char** argv) : filter_{argc > 1 ? argv[1] : ""} {
  if (const char* rounds = std::getenv("BENCH_ROUNDS")) rounds_ = std::stoul(rounds);
  if (const char* peers = std::getenv("BENCH_PEERS")) peer_filter_ = peers;
}

bool Suite::wants_peer(std::string_view name) const { return name.find(peer_filter_) != name.npos; }

bool Suite::wants(std::string_view name) const { return name.find(filter_) != name.npos; }

void Suite::compare(std::string_view name, std::string_view unit, const Side& ours,
                    std::vector<Side> peers) const {
  if (!wants(name)) return;
  std::erase_if(peers, [&](const Side& peer) { return !wants_peer(peer.name); });
  std::vector<std::vector<double>> figures(peers.size() + 1);
  for (std::size_t round = 0; round < rounds_; ++round) {
    for (std::size_t turn = 0; turn < figures.size(); ++turn) {
      const std::size_t side = (round + turn) % figures.size();
      figures[side].push_back(side == 0 ? ours.run() : peers[side - 1].run());
    }
  }
  fmt::print("{}\n  {:<28}{:>10.4g} {}\n", name, ours.name, quantile(figures[0], 0.5), unit);
  for (std::size_t peer = 0; peer < peers.size(); ++peer) {
    const std::vector<double>& theirs = figures[peer + 1];
    std::vector<double> ratios(rounds_);
    std::ranges::transform(figures[0], theirs, ratios.begin(), std::divides{});
    fmt::print("  {:<28}{:>10.4g} {}   ratio {:.2f} ({:.2f} to {:.2f}, {} pairs)\n",
               peers[peer].name, quantile(theirs, 0.5), unit, quantile(ratios, 0.5),
               quantile(ratios, 0), quantile(ratios, 1), rounds_);
  }
  std::fflush(stdout);
}

}  // namespace bench
