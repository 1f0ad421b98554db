#pragma once

#include <string>
#include <string_view>
#include <towpath/core/error.hpp>

namespace towpath {

/// Something that happened to a bus, which no call's result tells.
struct Event {
  enum class Kind {
    peer_up,         ///< A session has opened.
    peer_left,       ///< It has ended with a goodbye.
    peer_lost,       ///< It has ended without: silence, a restart or a broken protocol.
    unreachable,     ///< Nothing answers at an address yet. The bus keeps trying.
    refused,         ///< A connection was turned away, by either end: keys, version, a stranger.
    type_mismatch,   ///< A match was refused because the reader would misread the writer.
    undelivered,     ///< Messages were not handled, and no `on_undelivered` hook took them.
    hook_failed,     ///< One of your hooks threw.
    absent,          ///< An address never answered the roll call, and is no longer waited for.
    stalled,         ///< Messages or calls have waited for 10 s or more. It says for what.
    missed,          ///< A group or a subscription has missed messages. It says how many.
    handler_failed,  ///< Attempts to handle messages fail: the first, and then summaries.
    slow_handler,    ///< A handler has run for 30 s, or past `settle_within`.
    parked,          ///< A message crashes the members that run it, and is offered only rarely.
    denied,          ///< A key lacks the right to a topic, a method, statistics or `forget`.
    store_failed,    ///< A store cannot write or is damaged, or its disk is full. It says which.
  };

  Kind kind = Kind::peer_up;
  /// The peer's name, or its address if it has given none.
  std::string peer = {};
  /// The topic or method concerned, if any.
  std::string topic = {};
  /// `ok` for `peer_up` and `peer_left`.
  Errc cause = Errc::ok;
  /// One sentence for people. It may quote a peer, so it can hold any bytes.
  std::string message = {};
};

/// The enumerator's name, such as "peer_lost".
[[nodiscard]] std::string_view to_string(Event::Kind kind) noexcept;

}  // namespace towpath
