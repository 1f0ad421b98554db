#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <towpath/bus/bus.hpp>
#include <towpath/runtime/thread_pool.hpp>

// What a coordinator and its workers agree on; docs/protocol-calls.md tells it in full.
//
// A worker holds its rank by an open stream, the *seat*, so each learns of the other's loss at any
// moment. It gets work by calling *step*, whose request is its last output and whose reply is its
// next input.

namespace towpath::rounds {

/// Steps carry what the typed side has encoded.
using RawCodec = decltype(codecs::raw());

/// A seat's first item is a ticket. Later ones are probes, which the worker sends back.
using SeatItems = Streamed<std::uint64_t>;

inline std::string seat_method(std::string_view name) { return std::string{name} + ".seat"; }
inline std::string step_method(std::string_view name) { return std::string{name} + ".step"; }

inline constexpr const char* rank_header = "rank";
inline constexpr const char* ticket_header = "ticket";
/// A step that tells of a failed map has these, and Stop in place of an output.
inline constexpr const char* code_header = "code";
inline constexpr const char* failure_header = "failure";

/// The same bytes whatever the type beneath.
inline const SharedBytes& stop_bytes() {
  static const auto* const bytes = new SharedBytes{
      encode(codecs::controlled(codecs::u8), Controlled<std::uint8_t>::stop()).value()};
  return *bytes;
}

}  // namespace towpath::rounds
