#pragma once

#include <chrono>
#include <towpath/bus/bus.hpp>

#include "arguments.hpp"

namespace towpath::cli {

using Seconds = std::chrono::duration<double>;

[[nodiscard]] inline Duration to_duration(double seconds) {
  return std::chrono::ceil<Duration>(Seconds{seconds});
}

/// Calls `make`, for which a bad name or address is wrong usage.
template <typename Make>
auto from_arguments(Make make) {
  try {
    return make();
  } catch (const Exception& failure) {
    if (failure.code() != Errc::invalid_argument) throw;
    throw UsageError{failure.what()};
  }
}

/// A bus that listens and connects as asked, and tells stderr of what goes wrong.
[[nodiscard]] Bus open_bus(const NetworkArguments& network);
/// The same for a bus that `make` makes, and that something else owns.
void open_bus(const NetworkArguments& network, Function<Bus*(BusOptions)> make);

/// The part of `wait`, which has started, that can pass before it is worth a word on stderr.
[[nodiscard]] Wait for_a_moment(const Wait& wait);

/// Waits for a first peer, saying so if that takes a while, and briefly for the other addresses.
/// Throws `Exception` if none comes.
void await_peers(const Bus& bus, const NetworkArguments& network, const Wait& wait);

/// What the bus's publishers have sent, and how much of it is not known to be handled.
[[nodiscard]] std::string account_of_sending(const Bus& bus);

/// Closes with hardly a wait. For when messages are left that nobody is going to wait for.
void abandon(Bus& bus);

}  // namespace towpath::cli
