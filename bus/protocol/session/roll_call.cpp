#include "protocol/session/roll_call.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/session/node.hpp"

namespace towpath::protocol {
namespace {

/// From the start of an attempt to dial until its hello has arrived.
constexpr Duration handshake_allowance = std::chrono::milliseconds{200};
/// How much longer a peer that has said hello is given to announce its subscriptions.
constexpr Duration longest_greeting = std::chrono::seconds{5};
/// While it waits for diallers it looks this often, to see whether this process is being held up.
constexpr Duration look_interval = std::chrono::milliseconds{50};
constexpr Duration watch_interval = std::chrono::seconds{1};

}  // namespace

RollCall::RollCall(Node& node)
    : node_{node},
      review_{node.timers(), [this] { review(); }},
      watch_{node.timers(), [this] { on_change(); }} {}

std::string RollCall::waiting_for() const {
  for (const auto& [address, deadline] : addresses_) {
    if (deadline != Time::min()) return fmt::format("an answer from {}", address);
  }
  if (!is_open_) return fmt::format("the consumers of the relay {}", relays_.begin()->second);
  return "consumers that may be about to dial again";
}

void RollCall::on_listen() {
  is_listening_ = true;
  looked_at_ = node_.now();
  listening_until_ = looked_at_ + longest_redial + handshake_allowance;
  greeting_until_ = listening_until_ + longest_greeting;
  open();
}

void RollCall::on_connect(const std::string& address) {
  addresses_[address] = detail::later(node_.now(), node_.config().peer_timeout);
  open();
}

void RollCall::on_refusal(const std::string& address) {
  if (const auto known = addresses_.find(address); known != addresses_.end()) {
    known->second = Time::min();
    on_change();
  }
}

void RollCall::on_disconnect(const std::string& address) {
  addresses_.erase(address);
  on_change();
}

void RollCall::on_relay(const Session& session, bool is_calling) {
  const bool has_changed = is_calling && node_.config().has_roll_call
                               ? relays_.emplace(session.epoch(), session.peer().name).second
                               : relays_.erase(session.epoch()) > 0;
  if (!has_changed) return;
  for (Service* service : node_.services()) service->on_roll_call();
}

void RollCall::on_stood_still() {
  if (is_listening_) on_listen();
  for (const auto& [address, deadline] : addresses_) on_connect(address);
}

void RollCall::on_change() {
  if (is_open_) review_.at_end_of_step();
  const bool is_linkable = is_listening_ || !addresses_.empty();
  if (is_linkable && node_.config().has_roll_call && node_.open_peers() == 0) {
    watch_.after(watch_interval);
  }
}

void RollCall::stop() {
  is_listening_ = false;
  addresses_.clear();
  review_.cancel();
  watch_.cancel();
}

void RollCall::open() {
  if (!node_.config().has_roll_call) return;
  if (!std::exchange(is_open_, true)) {
    for (Service* service : node_.services()) service->on_roll_call();
  }
  on_change();
}

void RollCall::review() {
  const Time now = node_.now();
  Time next = Time::max();
  // A hello that came while this process was held up may still be unread.
  if (looked_at_ < listening_until_ && now - looked_at_ > 2 * look_interval) {
    listening_until_ = std::clamp(now + handshake_allowance, listening_until_, greeting_until_);
  }
  looked_at_ = now;
  if (now < listening_until_) {
    next = std::min(listening_until_, now + look_interval);
  } else if (now < greeting_until_ && node_.is_meeting_a_peer()) {
    next = greeting_until_;
  }
  for (auto& [address, deadline] : addresses_) {
    if (deadline == Time::min()) continue;
    if (node_.has_answer_from(address)) {
      deadline = Time::min();
    } else if (deadline <= now) {
      deadline = Time::min();
      if (!is_heeded_) continue;
      node_.raise({.kind = Event::Kind::absent,
                   .peer = address,
                   .cause = Errc::unreachable,
                   .message = fmt::format(
                       "{} has not answered within peer_timeout, so publishers no longer wait for "
                       "it; name its groups in required_groups if they must get everything",
                       address)});
    } else {
      next = std::min(next, deadline);
    }
  }
  if (next != Time::max()) return review_.at(next);
  is_open_ = false;
  for (Service* service : node_.services()) service->on_roll_call();
}

}  // namespace towpath::protocol
