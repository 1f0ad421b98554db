#pragma once

#include <towpath/interop/relay.hpp>

#include "cli/process.hpp"
#include "support/buses.hpp"

namespace towpath::test {

inline BusOptions quiet(std::string name) {
  return patient({.name = std::move(name), .on_event = [](const Event&) {}});
}

inline ::testing::AssertionResult says(const std::string& text, std::string_view part) {
  if (text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
}

/// A relay, and buses that know only its address.
class Relayed : public ::testing::Test {
 protected:
  [[nodiscard]] Bus join(BusOptions options) const {
    Bus bus{std::move(options)};
    bus.connect(address);
    return bus;
  }
  [[nodiscard]] Bus join(const char* name) const { return join(quiet(name)); }

  /// Returns once the relay has all that `bus` has said so far.
  static void catch_up(const Bus& bus) { static_cast<void>(bus.peer_stats(patience).value()); }

  testing::Scratch scratch;
  ThreadPool pool;
  std::string address = "ipc://" + scratch.path("relay");
  Relay relay = start();

  [[nodiscard]] Relay start(RelayOptions options = {.bus = quiet("relay")}) const {
    Relay started{std::move(options)};
    started.listen(address);
    return started;
  }
};

}  // namespace towpath::test
