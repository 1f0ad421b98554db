#include "protocol/calls/pipe.hpp"

#include <limits>

namespace towpath::protocol {
namespace {

/// Credit bounds one stream, and this bounds all those of a session, however many its peer opens.
constexpr std::size_t most_queued_for_streams = std::size_t{64} << 20;
constexpr Duration stream_retry = std::chrono::milliseconds{20};

std::int64_t item_cost(const SharedBytes& item) {
  return static_cast<std::int64_t>(item.size()) + item_overhead;
}

/// `closed` is how a reader learns that a stream was whole, so no failure may look like it.
Error as_stream_failure(const Error& error) {
  if (error.code() != Errc::closed) return error;
  return Error{Errc::failed, error.message(), error.details()}.with("code", "closed");
}

}  // namespace

Pipe::Pipe(Timers& timers, std::uint32_t window, Function<void()> on_change)
    : window_{window},
      on_change_{std::move(on_change)},
      release_{timers, [this] { flush(); }},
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
  held_.clear();
  release_.cancel();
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

std::optional<Status> Pipe::send(const SharedBytes& item, bool is_held) {
  if (ended_) return Status{*ended_};
  if (is_output_closed_) return Status{Errc::closed};
  if (session_ == nullptr || credit_ <= 0) return std::nullopt;
  if (session_->bytes_queued() > most_queued_for_streams && session_->bytes_in(lane_) > 0) {
    retry_.after(stream_retry);
    return std::nullopt;
  }
  if (Status fits = check_size("item", item.size(), session_->peer().max_message_bytes); !fits) {
    return fits;
  }
  credit_ -= item_cost(item);
  held_.push_back(item);
  if (!is_held) {
    flush();
  } else if (!is_holding()) {
    release_.after(Duration{1});
  }
  return Status{};
}

LaneId Pipe::flush() {
  for (SharedBytes& item : held_) say(NoteHead::Kind::item, 0, std::move(item));
  held_.clear();
  release_.cancel();
  return lane_;
}

void Pipe::close_output() {
  if (std::exchange(is_output_closed_, true)) return;
  on_change_();
  if (is_server_ || !has_begun_ || session_ == nullptr) return;
  flush();
  say(NoteHead::Kind::end);
}

std::optional<Result<SharedBytes>> Pipe::take() {
  if (items_.empty()) {
    if (is_input_whole_) return Errc::closed;
    if (ended_) return *ended_;
    return std::nullopt;
  }
  SharedBytes item = std::move(items_.front());
  items_.pop_front();
  room_ += item_cost(item);
  return item;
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

Status Pipe::on_note(const NoteHead& note, const Incoming& message) {
  if (session_ == nullptr) return {};
  // Until the server has spoken, anything in our lane could overtake the request.
  if (!std::exchange(has_begun_, true) && is_output_closed_ && !is_server_) {
    say(NoteHead::Kind::end);
  }
  bool is_news = false;
  if (note.kind == NoteHead::Kind::item) {
    if (allowed_ <= 0 || is_input_whole_) return violation("it streams without credit");
    is_news = items_.empty();
    allowed_ -= item_cost(items_.emplace_back(message.body_to_keep()));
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
