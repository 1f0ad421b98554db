// How a session's messages become frames, and how those reach its link.
#include "protocol/session/node.hpp"

namespace towpath::protocol {

FrameHeader Session::header(std::uint64_t sequence) const {
  return {.from_epoch = epoch_,
          .to_epoch = peer_epoch_,
          .sequence = sequence,
          .ack = received_,
          .ack_bytes = static_cast<std::uint32_t>(partial_.bytes())};
}

void Session::transmit(LinkId link, const Packet& packet) {
  bytes_sent_ += packet.head.size() + packet.body.size();
  node_.transmit(link, packet);
}

bool Session::is_link_ready() const noexcept { return !links_.empty() && !awaits_resume_point_; }

// New frames wait for the link, so that they are made for its pace and lanes can still take turns.
bool Session::may_send_more() const noexcept {
  return is_link_ready() && !outbound_.has_ungiven() && pace_.has_room();
}

bool Session::send_copy(const MessageView& message) {
  const std::size_t piece_bytes = pace_.piece_bytes();
  if (message.body.size() >= std::min(smallest_second_part, piece_bytes) || !lanes_.is_empty() ||
      !control_.is_empty() || !may_send_more() || is_halted_) {
    return false;
  }
  frame_.add_copy(message);
  if (frame_.is_full(piece_bytes)) emit_frame();
  mark_dirty();
  return true;
}

void Session::flush() {
  is_dirty_ = false;
  if (is_halted_ || !is_started()) return;
  if (!control_.is_empty()) lanes_.push(control_lane, control_.finish());
  // On a slow link an acknowledgement should not wait for the whole of the frame that it rides on.
  if (owes_ack_ && !lanes_.is_empty() && pace_.piece_bytes() < largest_whole_body) beat();
  give_backlog();
  const bool wrote = write_frames();

  if (is_leaving_ && goodbye_frame_ == 0 && lanes_.is_empty()) {
    control_.add(wire::CreateGoodbye(control_.builder()));
    frame_.add(control_.finish());
    goodbye_frame_ = outbound_.made() + 1;
    emit_frame();
  }
  if ((pace_.is_stuck() || pace_.wants_quiet()) && is_link_ready()) {
    FrameHeader question = header(0);
    question.wants_ack = true;
    question.wants_quiet = pace_.wants_quiet();
    transmit(links_.back().id, make_frame(question));
    pace_.on_asked();
  }
  if (owes_ack_) beat();

  if (outbound_.bytes() > max_unacknowledged_bytes) {
    node_.end(*this, violation("it does not acknowledge what it is sent"));
  } else if (std::exchange(was_relinked_, false) || wrote) {
    for (Service* service : node_.services()) service->on_room(*this);
  }
}

bool Session::write_frames() {
  const std::uint64_t before = outbound_.made();
  // Control ignores the window, so that settlement and credit flow past a stalled stream.
  while (lanes_.write_control(frame_) ||
         (may_send_more() && lanes_.write_other(frame_, pace_.piece_bytes()))) {
    if (frame_.is_full(pace_.piece_bytes())) emit_frame();
  }
  if (!frame_.is_empty()) emit_frame();
  return outbound_.made() != before;
}

void Session::emit_frame() {
  const std::uint64_t sequence = outbound_.made() + 1;
  const std::size_t size = frame_.size();
  // A frame is finished once it passes the size of a piece, so up to twice that is usual.
  const bool goes_whole =
      is_link_ready() && !outbound_.has_ungiven() && size / 3 <= pace_.piece_bytes();
  FrameHeader own = header(sequence);
  own.wants_ack = sequence == 1 || sequence == proof_frame_ || goodbye_frame_ != 0 || is_self() ||
                  (goes_whole && pace_.should_ask(size + frame_overhead, node_.now()));
  own.is_body_unchecked = frame_.has_second_part() && is_in_memory() && is_paced();
  // The driver completes what it is given, but pieces are cut from a frame that is complete.
  outbound_.add(goes_whole ? frame_.finish_draft(own) : frame_.finish(own));
  if (!goes_whole) return give_backlog();
  give(outbound_.give_frame(), own.wants_ack);
  bytes_to_ack_ = 0;
  owes_ack_ = false;
}

void Session::give(Packet packet, bool asks) {
  packet.ends_burst = asks && pace_.piece_bytes() < largest_whole_body;
  pace_.on_sent(outbound_.given_position(), asks, node_.now());
  transmit(links_.back().id, packet);
}

void Session::give_backlog() {
  while (outbound_.has_ungiven() && is_link_ready()) {
    if (!is_paced()) {
      give(outbound_.give_frame(), false);
    } else if (pace_.has_room()) {
      const std::size_t size = outbound_.next_piece_bytes(pace_.piece_bytes());
      FrameHeader own = header(0);
      own.wants_ack = pace_.should_ask(size, node_.now());
      give(outbound_.give_piece(own, size), own.wants_ack);
    } else {
      return;
    }
  }
}

Status Session::acknowledge(const FrameHeader& header) {
  const std::uint64_t before = outbound_.acked_position();
  Status sound = outbound_.acknowledge(header.ack, has(feature_pace) ? header.ack_bytes : 0);
  if (!sound || outbound_.acked_position() == before) return sound;
  pace_.on_acknowledged(outbound_.acked_position(), node_.now());
  if (!lanes_.is_empty() || outbound_.has_ungiven() || pace_.wants_quiet()) mark_dirty();
  if (proof_frame_ != 0 && outbound_.acked() >= proof_frame_) {
    proof_frame_ = 0;
    node_.roll_call().on_change();
    for (Service* service : node_.services()) service->on_trust(*this);
  }
  return {};
}

void Session::say_goodbye() {
  is_leaving_ = true;
  mark_dirty();
}

bool Session::has_parted() const noexcept {
  return peer_said_goodbye_ || (goodbye_frame_ != 0 && outbound_.acked() >= goodbye_frame_);
}

}  // namespace towpath::protocol
