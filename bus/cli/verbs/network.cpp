#include "network.hpp"

#include <fmt/format.h>

#include "key_files.hpp"
#include "shell/console.hpp"

namespace towpath::cli {
namespace {

void note_event(const Event& event) {
  using Kind = Event::Kind;
  if (event.kind == Kind::peer_up || event.kind == Kind::peer_left) return;
  // The command's only failed attempts are the unwritten messages that it hands back as it ends.
  if (event.kind == Kind::handler_failed) return;
  note("towpath: " + event.message);
}

}  // namespace

Bus open_bus(const NetworkArguments& network) {
  std::optional<Bus> bus;
  open_bus(network, [&](BusOptions options) { return &bus.emplace(std::move(options)); });
  return std::move(bus).value();
}

void open_bus(const NetworkArguments& network, Function<Bus*(BusOptions)> make) {
  const KeyFiles keys = KeyFiles::read(network);
  const ConnectOptions connecting{.server_keys = keys.server_keys};
  BusOptions options{.name = network.name,
                     .security = {.keys = keys.own,
                                  .allow_plaintext = network.allow_plaintext,
                                  .limited = keys.allowed},
                     .on_event = note_event};
  from_arguments([&] {
    Bus& bus = *make(std::move(options));
    for (const std::string& address : network.listen) note("listening on " + bus.listen(address));
    for (const std::string& address : network.connect) bus.connect(address, connecting);
    if (keys.own && network.key_watch != nullptr) network.key_watch->start(network, bus.keyring());
  });
}

Wait for_a_moment(const Wait& wait) {
  return {std::min(wait.deadline(), Clock::now() + std::chrono::milliseconds{300}),
          wait.stop_token()};
}

void await_peers(const Bus& bus, const NetworkArguments& network, const Wait& wait) {
  const Wait whole = wait.started();
  const std::size_t expected = std::max<std::size_t>(network.connect.size(), 1);
  if (bus.wait_for_peers(expected, for_a_moment(whole))) return;
  note(expected == 1 ? "waiting for a peer" : fmt::format("waiting for {} peers", expected));
  const Status met = bus.wait_for_peers(1, whole);
  if (met.code() == Errc::cancelled) throw Exception{met.code(), "interrupted"};
  if (met.code() == Errc::timed_out) throw Exception{met.code(), "no peer came in time"};
  if (!met) throw Exception{met.code(), "gave up: " + met.error().message()};
  static_cast<void>(bus.wait_for_peers(expected, for_a_moment(whole)));
}

std::string account_of_sending(const Bus& bus) {
  std::uint64_t sent = 0;
  std::uint64_t open = 0;
  bool has_copies = false;
  for (const PublisherStats& each : bus.stats().publishers) {
    sent += each.sent;
    open += each.held + each.total.pending + each.total.reported + each.total.dropped;
    has_copies = has_copies || each.destinations.size() > 1 || each.total.accepted > each.sent;
  }
  // What is pending may be with a handler, so it is never called "not handled".
  return fmt::format("of {} sent, {} not confirmed as handled{}", counted(sent, "message"), open,
                     has_copies && open > 0 ? ", counting once for each destination" : "");
}

void abandon(Bus& bus) { static_cast<void>(bus.close(std::chrono::milliseconds{200})); }

}  // namespace towpath::cli
