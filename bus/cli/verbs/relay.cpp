#include <algorithm>
#include <optional>
#include <towpath/interop/relay.hpp>

#include "network.hpp"
#include "shell/activity.hpp"
#include "shell/console.hpp"

namespace towpath::cli {

void relay(const NetworkArguments& network, const RelayArguments& arguments,
           const std::stop_token& stop) {
  const auto own = std::ranges::find_first_of(network.connect, network.listen);
  if (own != network.connect.end()) {
    throw UsageError{"--connect " + *own + " is this relay's own address, which would be a loop"};
  }
  std::optional<Relay> running;
  open_bus(network, [&](BusOptions options) {
    // A service's log should say who comes and goes, too.
    options.on_event = [](const Event& event) { note("towpath: " + event.message); };
    return &running
                .emplace(RelayOptions{.bus = std::move(options),
                                      .store = arguments.store,
                                      .store_bytes = arguments.store_bytes})
                .bus();
  });
  while (pause(std::chrono::hours{24}, stop)) {
  }
}

}  // namespace towpath::cli
