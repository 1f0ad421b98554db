#include <fmt/format.h>

#include <algorithm>

#include "format/text.hpp"
#include "network.hpp"
#include "shell/activity.hpp"
#include "shell/console.hpp"
#include "shell/output.hpp"

namespace towpath::cli {
namespace {

/// Waits for every peer that can be expected, and returns how many of the addresses are silent.
std::size_t await_all_peers(const Bus& bus, const NetworkArguments& network, const Wait& wait) {
  constexpr Duration time_to_dial_again = std::chrono::milliseconds{700};
  await_peers(bus, network, wait);
  if (!network.listen.empty()) pause(time_to_dial_again, wait.stop_token());
  static_cast<void>(bus.wait_for_peers(network.connect.size(), wait));
  if (wait.stop_token().stop_requested()) {
    throw Exception{Errc::cancelled, "interrupted; nothing was forgotten"};
  }
  return network.connect.size() - std::min(network.connect.size(), bus.stats().peers.size());
}

/// Prints what was forgotten, and returns how many publishers refused.
std::size_t show_answers(const std::vector<Forgotten>& answers, const std::string& group,
                         const Output& output) {
  std::size_t refusals = 0;
  for (const auto& [peer, topic, pending] : answers) {
    if (pending) {
      output.print(printable(fmt::format("{} forgot group {} of {}, which had {} pending", peer,
                                         group, topic, counted(*pending, "message"))) +
                   '\n');
    } else {
      ++refusals;
      note(fmt::format("towpath: {} refused: {}", peer, pending.error().message()));
    }
  }
  return refusals;
}

}  // namespace

void forget(const NetworkArguments& network, const ForgetArguments& arguments,
            const std::stop_token& stop) {
  const Output output{stop};
  // A bad name is refused now, not after the wait.
  static_cast<void>(from_arguments(
      [&] { return Bus{}.forget_group(arguments.pattern, arguments.group, Duration{}); }));
  const Bus bus = open_bus(network);
  const Wait patience{Seconds{arguments.timeout}, stop};
  const std::size_t silent = await_all_peers(bus, network, patience.started());
  const auto answers = bus.forget_group(arguments.pattern, arguments.group, patience);
  if (!answers) {
    throw Exception{answers.code(),
                    fmt::format("not every peer answered ({}), so the group may or may not be "
                                "forgotten; `towpath info` shows which",
                                answers.error().message())};
  }
  if (const std::size_t refusals = show_answers(*answers, arguments.group, output); refusals > 0) {
    throw Exception{Errc::refused, fmt::format("{} did not forget group {}",
                                               counted(refusals, "publisher"), arguments.group)};
  }
  if (silent > 0) {
    throw Exception{
        Errc::unreachable,
        fmt::format("{} did not answer, and nothing was forgotten there", counted(silent, "peer"))};
  }
  if (answers->empty()) {
    throw Exception{Errc::not_found, fmt::format("no publisher of {} waits for a group {}",
                                                 arguments.pattern, arguments.group)};
  }
}

}  // namespace towpath::cli
