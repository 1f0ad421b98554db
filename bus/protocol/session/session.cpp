// A session's links and its liveness. Its frames are in session_sending.cpp and
// session_receiving.cpp.
#include "protocol/session/session.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/session/node.hpp"

namespace towpath::protocol {
namespace {

constexpr std::size_t full_lane_bytes = std::size_t{1} << 20;

auto whole_milliseconds(Duration span) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(span).count();
}

}  // namespace

Session::Session(Node& node, Peer peer, std::uint32_t epoch)
    : node_{node},
      peer_{std::move(peer)},
      epoch_{epoch},
      heard_{node.now()},
      ticked_{node.now()},
      tick_{node.timers(), [this] { tick(); }},
      pace_{!is_paced()},
      reassembly_{node.max_body_bytes(), has(feature_pace) ? slot_count : std::uint8_t{2},
                  &node.buffers()},
      retry_{node.timers(), [this] { ask_again(); }} {
  if (!is_self()) tick_.after(beat_interval());
}

bool Session::is_self() const noexcept { return peer_.id == node_.config().id; }

bool Session::has_room(LaneId lane) const {
  return !links_.empty() && lanes_.bytes_in(lane) < full_lane_bytes;
}

void Session::send(LaneId lane, Message message) {
  lanes_.push(lane, std::move(message));
  mark_dirty();
}

ControlWriter& Session::control() {
  if (control_.is_full()) lanes_.push(control_lane, control_.finish());
  mark_dirty();
  return control_;
}

void Session::mark_dirty() {
  if (!is_halted_ && !std::exchange(is_dirty_, true)) node_.schedule_flush(*this);
}

void Session::set_key(const std::string& key, Limits limits) {
  if (key != peer_.key) {
    peer_.key = key;
    peer_.next_key.clear();
  }
  peer_.limits = std::move(limits);
}

void Session::halt() {
  is_halted_ = true;
  tick_.cancel();
  retry_.cancel();
}

PeerStats Session::stats() const {
  return {.name = peer_.name,
          .id = peer_.id,
          .address = peer_.address,
          .key = peer_.key,
          .connected = !links_.empty(),
          .reconnects = attachments_ - 1,
          .bytes_sent = bytes_sent_,
          .bytes_received = bytes_received_,
          .shared_memory = is_in_memory()};
}

// Links and liveness

std::vector<LinkId> Session::links() const {
  std::vector<LinkId> ids(links_.size());
  std::ranges::transform(links_, ids.begin(), &Link::id);
  return ids;
}

void Session::attach(LinkId id) {
  const auto known = std::ranges::find(links_, id, &Link::id);
  Link link = known != links_.end() ? *known : Link{.id = id, .heard = {}};
  link.heard = node_.now();
  if (known != links_.end()) links_.erase(known);
  if (links_.empty()) ++attachments_;
  links_.push_back(link);
  beat();

  outbound_.rewind();
  pace_.restart();
  if (link.is_memory) pace_.fix();
  // What we take for unacknowledged may well have arrived, and a bad link has no bytes to waste.
  awaits_resume_point_ = is_paced() && outbound_.has_ungiven() && !link.has_spoken;
  give_backlog();
  was_relinked_ = true;
  mark_dirty();
  if (links_.size() == 1) tell_connection();
}

// The newest link is the likeliest to work, but shared memory goes before any socket.
void Session::on_first_frame(Link& link, bool is_memory) {
  link.has_spoken = true;
  link.is_memory = is_memory;
  if (is_memory && &link == &links_.back()) {
    pace_.fix();
    mark_dirty();
  } else if (const auto best = std::ranges::find(links_, true, &Link::is_memory);
             best != links_.end() && !is_in_memory()) {
    const Time heard = best->heard;
    attach(best->id);
    links_.back().heard = heard;
  }
}

void Session::tell_connection() {
  if (!is_started() || is_halted_) return;
  for (Service* service : node_.services()) service->on_connection(*this);
}

void Session::detach(LinkId link) {
  const bool was_active = !links_.empty() && links_.back().id == link;
  std::erase_if(links_, [&](const Link& known) { return known.id == link; });
  if (was_active && !links_.empty()) {
    const Link next = *std::ranges::max_element(links_, {}, &Link::heard);
    attachments_ -= links_.size() == 1 ? 1 : 0;  // moving to a spare link is no reconnect
    attach(next.id);
    links_.back().heard = next.heard;
  } else if (was_active) {
    tell_connection();
  }
}

void Session::start(std::uint32_t peer_epoch) {
  peer_epoch_ = peer_epoch;
  heard_ = node_.now();
  for (Service* service : node_.services()) service->on_start(*this);
  send(control_lane, control_.finish());  // even if empty: it is what opens the session
}

Duration Session::beat_interval() const {
  return std::min(node_.config().peer_timeout, peer_.timeout) / 4;
}

void Session::beat() {
  const Packet packet = make_frame(header(0));
  for (const Link& link : links_) transmit(link.id, packet);
  bytes_to_ack_ = 0;
  owes_ack_ = false;
}

bool Session::has_been_silent() const noexcept {
  return !is_self() && node_.now() - heard_ > peer_.timeout / 2;
}

bool Session::is_in_doubt() const noexcept { return proof_frame_ != 0 || has_been_silent(); }

void Session::tick() {
  const Time now = node_.now();
  // If we were the one held up, the peer's frames may be waiting unread, or it may be dialling.
  if (now - ticked_ > 2 * beat_interval()) woke_ = now;
  count_bytes(std::exchange(ticked_, now));
  const Time deadline = detail::later(std::max(heard_, woke_), node_.config().peer_timeout);
  if (now >= deadline && !node_.has_unread_input()) {
    may_return_ = is_connected();
    const char* state = is_connected() ? "silent" : "disconnected";
    node_.end(*this, {Errc::peer_lost,
                      fmt::format("it was {} for {} ms", state, whole_milliseconds(now - heard_))});
    return;
  }
  tend_links();
  beat();
  tick_.after(beat_interval());
  if (now < deadline) tick_.at(deadline);
}

// On a link that has become slow, one frame can take longer than the timeout.
void Session::count_bytes(Time since) {
  for (Link& link : links_) {
    const std::uint64_t bytes = node_.bytes_received(link.id);
    if (bytes > std::exchange(link.bytes, bytes) && link.heard < since)
      hear(&link, since + (node_.now() - since) / 2);
  }
}

void Session::hear(Link* link, Time time) {
  // What has come may have waited for as long, so it proves nothing about the present.
  if (has_been_silent() && goodbye_frame_ == 0) {
    proof_frame_ = outbound_.made() + 1;
    send(control_lane, control().finish());
  }
  heard_ = std::max(heard_, time);
  if (link != nullptr) link->heard = time;
}

void Session::tend_links() {
  if (links_.size() < 2) return;
  const Duration timeout = node_.config().peer_timeout;
  const Link liveliest = *std::ranges::max_element(links_, {}, &Link::heard);
  if (liveliest.heard - links_.back().heard > timeout / 2) attach(liveliest.id);
  for (const Link& link : std::vector{links_}) {
    if (liveliest.heard - link.heard > timeout) node_.reset(link.id, Errc::timed_out);
  }
}

}  // namespace towpath::protocol
