#include "protocol/session.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/node.hpp"

namespace towpath::protocol {
namespace {

/// Bounds what sits in socket queues, and so how long one lane's burst delays the others.
constexpr std::size_t window_bytes = std::size_t{4} << 20;
constexpr std::size_t ack_every_bytes = window_bytes / 8;
constexpr std::size_t full_lane_bytes = std::size_t{1} << 20;
/// What a frame takes beside its bytes, so that tiny frames fill the window too.
constexpr std::size_t frame_overhead = 128;

std::size_t packet_cost(const Packet& packet) {
  return packet.head.size() + packet.body.size() + frame_overhead;
}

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
      reassembly_{node.max_body_bytes()} {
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

bool Session::send_copy(const MessageView& message) {
  if (message.body.size() >= smallest_second_part || !lanes_.is_empty() || !control_.is_empty() ||
      unacked_bytes_ >= window_bytes || is_halted_) {
    return false;
  }
  frame_.add_copy(message);
  if (frame_.is_full()) emit_frame();
  mark_dirty();
  return true;
}

ControlWriter& Session::control() {
  if (control_.is_full()) lanes_.push(control_lane, control_.finish());
  mark_dirty();
  return control_;
}

void Session::mark_dirty() {
  if (!is_halted_ && !std::exchange(is_dirty_, true)) node_.schedule_flush(*this);
}

void Session::halt() {
  is_halted_ = true;
  tick_.cancel();
}

PeerStats Session::stats() const {
  return {.name = peer_.name,
          .id = peer_.id,
          .address = peer_.address,
          .key = peer_.key,
          .connected = !links_.empty(),
          .reconnects = attachments_ - 1,
          .bytes_sent = bytes_sent_,
          .bytes_received = bytes_received_};
}

// Links and liveness

std::vector<LinkId> Session::links() const {
  std::vector<LinkId> ids(links_.size());
  std::ranges::transform(links_, ids.begin(), &Link::id);
  return ids;
}

void Session::attach(LinkId link) {
  std::erase_if(links_, [&](const Link& known) { return known.id == link; });
  if (links_.empty()) ++attachments_;
  links_.push_back({link, node_.now()});
  beat();
  for (const Packet& packet : unacked_) transmit(link, packet);
  was_relinked_ = true;
  mark_dirty();
}

void Session::detach(LinkId link) {
  const bool was_active = !links_.empty() && links_.back().id == link;
  std::erase_if(links_, [&](const Link& known) { return known.id == link; });
  if (was_active && !links_.empty()) {
    const Link next = *std::ranges::max_element(links_, {}, &Link::heard);
    attachments_ -= links_.size() == 1 ? 1 : 0;  // moving to a spare link is no reconnect
    attach(next.id);
    links_.back().heard = next.heard;
  }
}

void Session::start(std::uint32_t peer_epoch) {
  peer_epoch_ = peer_epoch;
  heard_ = started_ = node_.now();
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
  ticked_ = now;
  const Time deadline = detail::later(std::max(heard_, woke_), node_.config().peer_timeout);
  if (now >= deadline) {
    may_return_ = is_connected();
    const char* state = is_connected() ? "silent" : "disconnected";
    node_.end(*this, {Errc::peer_lost,
                      fmt::format("it was {} for {} ms", state, whole_milliseconds(now - heard_))});
    return;
  }
  tend_links();
  beat();
  tick_.after(beat_interval());
  tick_.at(deadline);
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

// Sending

FrameHeader Session::header(std::uint64_t sequence) const {
  const bool is_awaited = sequence == 1 || sequence == proof_frame_ || goodbye_frame_ != 0;
  return {.wants_ack = sequence != 0 && (is_awaited || is_self()),
          .from_epoch = epoch_,
          .to_epoch = peer_epoch_,
          .sequence = sequence,
          .ack = received_};
}

void Session::transmit(LinkId link, const Packet& packet) {
  bytes_sent_ += packet.head.size() + packet.body.size();
  node_.transmit(link, packet);
}

void Session::flush() {
  is_dirty_ = false;
  if (is_halted_ || !is_started()) return;
  if (!control_.is_empty()) lanes_.push(control_lane, control_.finish());
  const bool wrote = write_frames();

  if (is_leaving_ && goodbye_frame_ == 0 && lanes_.is_empty()) {
    control_.add(wire::CreateGoodbye(control_.builder()));
    frame_.add(control_.finish());
    goodbye_frame_ = sent_ + 1;
    emit_frame();
  }
  if (owes_ack_) beat();

  if (unacked_bytes_ > max_unacknowledged_bytes) {
    node_.end(*this, violation("it does not acknowledge what it is sent"));
  } else if (std::exchange(was_relinked_, false) || wrote) {
    for (Service* service : node_.services()) service->on_room(*this);
  }
}

bool Session::write_frames() {
  const std::uint64_t before = sent_;
  // Control ignores the window, so that settlement and credit flow past a stalled stream.
  while (lanes_.write_control(frame_) ||
         (unacked_bytes_ < window_bytes && lanes_.write_other(frame_))) {
    if (frame_.is_full()) emit_frame();
  }
  if (!frame_.is_empty()) emit_frame();
  return sent_ != before;
}

void Session::emit_frame() {
  const Packet& packet = unacked_.emplace_back(frame_.finish(header(++sent_)));
  unacked_bytes_ += packet_cost(packet);
  if (links_.empty()) return;
  transmit(links_.back().id, packet);
  bytes_to_ack_ = 0;
  owes_ack_ = false;
}

void Session::say_goodbye() {
  is_leaving_ = true;
  mark_dirty();
}

bool Session::has_parted() const noexcept {
  return peer_said_goodbye_ || (goodbye_frame_ != 0 && acked_ >= goodbye_frame_);
}

// Receiving

Status Session::receive(LinkId link, const Frame& frame) {
  // This frame may have waited for as long, so it proves nothing about the present.
  if (has_been_silent() && goodbye_frame_ == 0) {
    proof_frame_ = sent_ + 1;
    send(control_lane, control().finish());
  }
  heard_ = node_.now();
  if (const auto from = std::ranges::find(links_, link, &Link::id); from != links_.end()) {
    from->heard = heard_;
  }
  bytes_received_ += frame.size();
  if (Status acknowledged = acknowledge(frame.header.ack); !acknowledged) return acknowledged;

  if (frame.header.sequence <= received_) return {};  // a heartbeat, or a repeat
  if (frame.header.sequence != received_ + 1) return Error{Errc::corrupt, "a frame went missing"};
  ++received_;
  bytes_to_ack_ += frame.size() + frame_overhead;
  if (frame.header.wants_ack || bytes_to_ack_ >= ack_every_bytes) {
    owes_ack_ = true;
    mark_dirty();
  }
  Incoming message;
  for (FrameReader reader{frame}; !reader.is_done() && !peer_said_goodbye_;) {
    if (Status read = reader.next(message); !read) return read;
    if (Status delivered = deliver(message); !delivered) {
      return violation(delivered.error().message());
    }
  }
  return {};
}

Status Session::acknowledge(std::uint64_t ack) {
  if (ack <= acked_) return {};
  if (ack > sent_) return violation("it acknowledged a frame that was never sent");
  if (acked_ == 0)
    round_trip_ = std::min<Duration>(node_.now() - started_, std::chrono::seconds{1});
  for (; acked_ < ack; ++acked_) {
    unacked_bytes_ -= packet_cost(unacked_.front());
    unacked_.pop_front();
  }
  if (!lanes_.is_empty()) mark_dirty();
  if (proof_frame_ != 0 && acked_ >= proof_frame_) {
    proof_frame_ = 0;
    node_.roll_call().on_change();
    for (Service* service : node_.services()) service->on_trust(*this);
  }
  return {};
}

Status Session::deliver(const Incoming& message) {
  if (message.kind == MessageKind::control) return apply_control(message.body);
  if (message.kind == MessageKind::fragment) {
    const Result<std::optional<Incoming>> whole = reassembly_.add(message);
    if (!whole || !*whole) return whole.status();
    if ((*whole)->kind == MessageKind::fragment) return violation("it nested fragments");
    return deliver(**whole);
  }
  for (Service* service : node_.services()) {
    if (!service->takes(message.kind)) continue;
    if (Status taken = service->on_message(*this, message); !taken) return taken;
  }
  return {};
}

Status Session::apply_control(ByteView bytes) {
  const auto* control = verified_root<wire::Control>(bytes);
  if (control == nullptr) return violation("a control message is malformed");
  if (!std::exchange(is_open_, true)) node_.announce_open(*this);
  if (control->ops() == nullptr) return {};

  for (const wire::Op* op : *control->ops()) {
    if (op->body() == nullptr) continue;
    if (const wire::Type* type = op->body_as_Type()) {
      if (Status learnt = types_.learn(*type); !learnt) return learnt;
    } else if (op->body_as_Goodbye() != nullptr) {
      peer_said_goodbye_ = true;
    } else {
      for (Service* service : node_.services()) {
        if (Status applied = service->on_op(*this, *op); !applied) return applied;
      }
    }
  }
  return {};
}

}  // namespace towpath::protocol
