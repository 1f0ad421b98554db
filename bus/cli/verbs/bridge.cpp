#include <fmt/format.h>

#include "network.hpp"
#include "shell/activity.hpp"
#include "shell/console.hpp"

namespace towpath::cli {

#ifdef TOWPATH_WITH_NATS
namespace {

template <typename Bridge, typename Options>
void run_bridge(const NetworkArguments& network, const BridgeArguments& arguments,
                const Options& options, const std::stop_token& stop) {
  NatsOptions nats = arguments.nats;
  nats.on_notice = [](const std::string& text) { note("towpath: " + text); };
  Bus bus = open_bus(network);
  Bridge bridge = from_arguments([&] { return Bridge{bus, arguments.pattern, nats, options}; });
  std::optional<Activity> activity{std::in_place, bus, 1, true};
  const Status outcome = bridge.run(stop);
  activity.reset();
  note(fmt::format("copied {}", counted(bridge.messages(), "message")));
  outcome.or_throw();
}

}  // namespace

void to_nats(const NetworkArguments& network, const BridgeArguments& arguments,
             const std::stop_token& stop) {
  run_bridge<ToNats>(network, arguments, arguments.to, stop);
}

void from_nats(const NetworkArguments& network, const BridgeArguments& arguments,
               const std::stop_token& stop) {
  FromNatsOptions options = arguments.from;
  if (arguments.is_text) options.foreign_type = wire_type(codecs::string);
  run_bridge<FromNats>(network, arguments, options, stop);
}
#else
void to_nats(const NetworkArguments& /*network*/, const BridgeArguments& /*arguments*/,
             const std::stop_token& /*stop*/) {
  throw UsageError{
      "this towpath was built without the bridge; build it with TOWPATH_BUILD_NATS=ON"};
}

void from_nats(const NetworkArguments& network, const BridgeArguments& arguments,
               const std::stop_token& stop) {
  to_nats(network, arguments, stop);
}
#endif

}  // namespace towpath::cli
