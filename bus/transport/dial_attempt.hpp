#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "transport/loop/loop.hpp"
#include "transport/security/policy.hpp"

namespace towpath::transport {

/// One connection that a dialler makes, from its start to its end. Destroying it hangs up.
class DialAttempt {
 public:
  struct Progress {
    /// The handshake has succeeded, now or earlier.
    bool is_up = false;
    /// It wants another turn at once.
    bool has_more = false;
    /// Set after the last packet.
    std::optional<Error> end = {};
    /// The user should hear of `end`, since no later event will say why.
    bool is_end_trouble = false;
    /// Once it is up: when it wants its next turn, if nothing happens before.
    Time due = Time::max();
  };

  virtual ~DialAttempt() = default;

  /// Appends a turn's worth of packets.
  virtual Progress advance(bool has_news, std::vector<Packet>& packets) = 0;
  virtual void send(std::span<const Packet> burst) = 0;
  [[nodiscard]] virtual std::uint64_t bytes_received() const { return 0; }
};

/// Brings `state` up to date with an event of a socket that has dialled `target`.
void apply_event(const MonitorEvent& event, const Endpoint& owner, const Target& target,
                 DialAttempt::Progress& state);

/// These use `owner.call()` whenever the attempt may advance. They throw `Exception` if it cannot
/// start.
[[nodiscard]] std::unique_ptr<DialAttempt> dial_socket(Endpoint& owner, const Target& target);
[[nodiscard]] std::unique_ptr<DialAttempt> dial_inproc(Endpoint& owner, const Target& target);

}  // namespace towpath::transport
