// How a session takes frames, and hands their messages to the services.
#include <fmt/core.h>

#include <algorithm>

#include "protocol/session/node.hpp"

namespace towpath::protocol {
namespace {

constexpr std::size_t ack_every_bytes = full_window / 8;

}  // namespace

Status Session::receive(LinkId link, const Frame& frame) {
  const auto from = std::ranges::find(links_, link, &Link::id);
  hear(from != links_.end() ? &*from : nullptr, node_.now());
  if (from != links_.end() && !from->has_spoken) on_first_frame(*from, frame.is_from_memory);
  if (awaits_resume_point_ && is_connected() && links_.back().has_spoken) {
    awaits_resume_point_ = false;
    mark_dirty();
  }
  bytes_received_ += frame.size();
  const FrameHeader& header = frame.header;
  if (Status acknowledged = acknowledge(header); !acknowledged) return acknowledged;
  if (header.wants_quiet) pace_.on_peer_probe();

  if (header.sequence <= received_ || retry_.is_set()) {  // a heartbeat, a repeat, or unwanted
    if (header.wants_ack && has(feature_pace)) owe_ack();
    return {};
  }
  if (header.sequence != received_ + 1) return Error{Errc::corrupt, "a frame went missing"};
  return header.type == FrameType::piece ? take_piece(frame) : take_frame(frame);
}

void Session::owe_ack() {
  owes_ack_ = true;
  mark_dirty();
}

Status Session::take_piece(const Frame& piece) {
  if (!has(feature_pace)) return violation("it sent a piece without having agreed to");
  const Result<std::optional<Packet>> whole = partial_.add(piece);
  if (!whole) return whole.code() == Errc::limit_exceeded ? starve(whole.error()) : whole.status();
  if (*whole) {
    const Result<Frame> frame = parse_frame(**whole);
    if (!frame || frame->header.type != FrameType::session ||
        frame->header.sequence != piece.header.sequence) {
      return violation("its pieces do not make the frame that they claim to");
    }
    if (Status taken = take_frame(*frame); !taken) return taken;
  }
  if (piece.header.wants_ack) owe_ack();
  return {};
}

Status Session::take_frame(const Frame& frame) {
  Incoming message;
  std::size_t count = 0;
  for (FrameReader reader{frame}; !reader.is_done() && !peer_said_goodbye_; ++count) {
    if (Status read = reader.next(message); !read) return read;
    if (count < delivered_early_) continue;
    if (Status delivered = deliver(message); !delivered) {
      if (delivered.code() != Errc::limit_exceeded) return delivered;
      delivered_early_ = count;
      return starve(delivered.error());
    }
  }
  ++received_;
  partial_.clear();
  delivered_early_ = 0;
  starved_since_.reset();
  bytes_to_ack_ += frame.size() + frame_overhead;
  if (frame.header.wants_ack || bytes_to_ack_ >= ack_every_bytes) owe_ack();
  return {};
}

// Memory may come free as earlier messages are handled, so the frame is left unacknowledged and
// asked for again. If none does, the session's end gives the message back to its sender.
Status Session::starve(const Error& why) {
  const Duration timeout = node_.config().peer_timeout;
  if (!starved_since_) {
    starved_since_ = node_.now();
    node_.raise({.kind = Event::Kind::stalled,
                 .peer = peer_.name,
                 .cause = why.code(),
                 .message = fmt::format("cannot receive from {}: {}", peer_.name, why.message())});
  }
  if (node_.now() - *starved_since_ >= timeout && !is_self()) return why;
  retry_.after(timeout / 16);
  return {};
}

// A sender repeats frames only on a new link.
void Session::ask_again() {
  if (is_self()) return attach(self_link);
  for (const LinkId link : links()) node_.reset(link, {Errc::overloaded, "it was out of memory"});
}

// `limit_exceeded` if there was no memory for it; any other error is a violation.
Status Session::deliver(const Incoming& message) {
  if (message.kind == MessageKind::fragment) {
    const Result<std::optional<Incoming>> whole = reassembly_.add(message);
    if (!whole || !*whole) return whole.status();
    if ((*whole)->kind == MessageKind::fragment) return violation("it nested fragments");
    return deliver(**whole);
  }
  if (message.is_lent && message.kind != MessageKind::data) {
    const Result<Incoming> own = copy_lent(message);
    return own ? deliver(*own) : own.status();
  }
  if (message.kind == MessageKind::control) {
    const Status applied = apply_control(message.body);
    return applied ? Status{} : violation(applied.error().message());
  }
  for (Service* service : node_.services()) {
    if (!service->takes(message.kind)) continue;
    Status taken = service->on_message(*this, message);
    if (message.is_lent && taken.code() == Errc::limit_exceeded) return taken;  // from `copy_lent`
    if (!taken) return violation(taken.error().message());
  }
  return {};
}

Result<Incoming> Session::copy_lent(const Incoming& message) {
  const std::size_t size = message.body.size();
  const std::shared_ptr<std::byte[]> memory = node_.buffers().take(size);
  if (!memory) return out_of_memory(size);
  std::copy_n(message.body.data(), size, memory.get());
  return Incoming{message.kind, message.head, {memory, {memory.get(), size}}, size};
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
