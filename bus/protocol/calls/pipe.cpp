#include "protocol/calls/pipe.hpp"

#include <cassert>
#include <limits>

namespace towpath::protocol {
namespace {

/// Credit bounds one stream, and this bounds all those of a session, however many its peer opens.
constexpr std::size_t most_queued_for_streams = std::size_t{64} << 20;
constexpr Duration stream_retry = std::chrono::milliseconds{20};

std::int64_t item_cost(ByteView item) {
  return static_cast<std::int64_t>(item.size()) + item_overhead;
}

/// `closed` is how a reader learns that a stream was whole, so no failure may look like it.
Error as_stream_failure(const Error& error) {
  if (error.code() != Errc::closed) return error;
  return Error{Errc::failed, error.message(), error.details()}.with("code", "closed");
}

}  // namespace

Pipe::Pipe(Timers& timers, std::uint32_t window, Function<void()> on_change, HeldBatches* held)
    : window_{window},
      on_change_{std::move(on_change)},
      batcher_{timers, [this] { send_batch(); }, held},
      retry_{timers, [this] { on_change_(); }},
      room_{window} {}

std::uint32_t Pipe::open_to_server(Session& session, CallId call) {
  session_ = &session;
  call_ = call;
  lane_ = session.new_lane();
  room_ = 0;
  allowed_ = window_;
  return static_cast<std::uint32_t>(window_);
}

void Pipe::open_to_caller(Session& session, CallId call, std::uint32_t credit) {
  session_ = &session;
  call_ = call;
  lane_ = session.new_lane();
  is_server_ = true;
  credit_ = credit;
}

void Pipe::detach() noexcept {
  session_ = nullptr;
  batch_ = {};
  batcher_.cancel();
  retry_.cancel();
}

void Pipe::discard() {
  if (session_ != nullptr) session_->discard(lane_);
}

void Pipe::end(const Status& outcome, SharedBytes reply_headers) {
  detach();
  if (ended_) return;
  ended_ = outcome ? Error{Errc::closed} : as_stream_failure(outcome.error());
  reply_headers_ = std::move(reply_headers);
  on_change_();
}

void Pipe::say(NoteHead::Kind kind, std::uint32_t amount, SharedBytes body) {
  // Credit goes by the control lane, past any items of ours that are waiting for the link.
  session_->send(kind == NoteHead::Kind::credit ? control_lane : lane_,
                 note_message({call_, amount, kind, is_server_}, std::move(body)));
}

// A batch is held only while the pipe is attached and its output open.
bool Pipe::try_append(ByteView item) {
  if (!batcher_.is_holding() || credit_ <= 0 || !batch_.has_room_for(item) ||
      item.size() > std::min(largest_batched_item, session_->peer().max_message_bytes)) {
    return false;
  }
  credit_ -= item_cost(item);
  batch_.append(item);
  return true;
}

std::optional<Status> Pipe::send(ByteView item, const SharedBytes* shared) {
  if (ended_) return Status{*ended_};
  if (is_output_closed_) return Status{Errc::closed};
  if (session_ == nullptr) return std::nullopt;
  const bool is_batched = item.size() <= largest_batched_item;
  if (credit_ <= 0 || !is_batched || !batch_.has_room_for(item)) flush();
  if (credit_ <= 0) return std::nullopt;
  if (session_->bytes_queued() > most_queued_for_streams && session_->bytes_in(lane_) > 0) {
    retry_.after(stream_retry);
    return std::nullopt;
  }
  if (Status fits = check_size("item", item.size(), session_->peer().max_message_bytes); !fits) {
    return fits;
  }
  credit_ -= item_cost(item);
  if (is_batched) {
    batch_.append(item);
    batcher_.on_opened(true);
  } else {
    assert(shared != nullptr);
    say(NoteHead::Kind::item, 0, *shared);
  }
  return Status{};
}

void Pipe::send_batch() {
  const std::size_t count = batch_.count();
  if (count == 0) return;
  SharedBytes records = batch_.take();
  batcher_.on_sent(count, records.size() >= block_bytes / 2);
  if (count > 1 && session_->has(feature_item_batches)) {
    return say(NoteHead::Kind::items, 0, std::move(records));
  }
  for (ByteView rest = records; !rest.empty();) {
    say(NoteHead::Kind::item, 0, {records.owner(), *take_record(rest)});
  }
}

LaneId Pipe::flush() {
  batcher_.flush();
  return lane_;
}

void Pipe::close_output() {
  if (std::exchange(is_output_closed_, true)) return;
  on_change_();
  flush();
  if (is_server_ || !has_begun_ || session_ == nullptr) return;
  say(NoteHead::Kind::end);
}

std::optional<Result<SharedBytes>> Pipe::take() {
  if (SharedBytes item; take_into(item)) return item;
  if (is_input_whole_) return Errc::closed;
  if (ended_) return *ended_;
  return std::nullopt;
}

bool Pipe::take_into(SharedBytes& item) {
  if (items_.is_empty()) return false;
  items_.pop_into(item);
  room_ += item_cost(item);
  return true;
}

void Pipe::put_back(SharedBytes item) {
  room_ -= item_cost(item);
  items_.push_front(std::move(item));
  on_change_();
}

bool Pipe::owes_credit() const noexcept {
  return session_ != nullptr && !is_input_whole_ && room_ > 0 && room_ >= window_ / 2;
}

void Pipe::grant() {
  if (session_ == nullptr || room_ <= 0) return;
  allowed_ += room_;
  say(NoteHead::Kind::credit, static_cast<std::uint32_t>(std::exchange(room_, 0)));
}

Status Pipe::on_items(const Incoming& message) {
  if (!session_->has(feature_item_batches)) {
    return violation("it sent a batch of items without having agreed to");
  }
  for (ByteView rest = message.body; !rest.empty();) {
    if (allowed_ <= 0 || is_input_whole_) return violation("it streams without credit");
    allowed_ -= item_cost(*take_record(rest));
  }
  items_.push_batch(message.body_to_keep());
  return {};
}

Status Pipe::on_note(const NoteHead& note, const Incoming& message) {
  if (session_ == nullptr) return {};
  // Until the server has spoken, anything in our lane could overtake the request.
  if (!std::exchange(has_begun_, true) && is_output_closed_ && !is_server_) {
    say(NoteHead::Kind::end);
  }
  bool is_news = false;
  if (note.kind == NoteHead::Kind::item) {
    if (allowed_ <= 0 || is_input_whole_) return violation("it streams without credit");
    is_news = items_.is_empty();
    allowed_ -= item_cost(message.body);
    items_.push_back(message.body_to_keep());
  } else if (note.kind == NoteHead::Kind::items) {
    is_news = items_.is_empty();
    if (Status taken = on_items(message); !taken) return taken;
  } else if (note.kind == NoteHead::Kind::end && is_server_) {
    is_news = is_input_whole_ = true;
  } else if (note.kind == NoteHead::Kind::credit) {
    is_news = credit_ <= 0;
    credit_ =
        std::min<std::int64_t>(credit_ + note.amount, std::numeric_limits<std::int32_t>::max());
  }
  if (is_news) on_change_();
  return {};
}

}  // namespace towpath::protocol
