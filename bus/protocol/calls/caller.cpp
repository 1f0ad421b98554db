#include "protocol/calls/caller.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>

#include "protocol/calls/callers.hpp"

namespace towpath::protocol {
namespace {

constexpr std::uint32_t most_doublings = 6;

std::string_view call_form(const Signature& signature) {
  if (signature.streams_requests) {
    return signature.streams_replies ? "streams both ways" : "streams requests";
  }
  return signature.streams_replies ? "streams replies" : "has one request and one reply";
}

/// Untyped bytes may be sent to anything: the reader's codec still checks each message.
Status check_direction(std::string_view what, const WireType& writer, const WireType& reader) {
  const Status readable = writer.shape.empty() ? Status{} : check_readable(writer, reader);
  if (readable) return {};
  return Error{Errc::type_mismatch, fmt::format("for {}, {}", what, readable.error().message())};
}

/// `overloaded` promises that the call never ran, which a handler's own error cannot.
Error as_handler_error(Error error) {
  if (error.code() != Errc::overloaded) return error;
  return Error{Errc::failed, error.message(), error.details()}.with("code", "overloaded");
}

}  // namespace

Caller::Caller(Callers& service, Owner& owner, std::string method, Signature signature,
               const ClientOptions& options)
    : service_{service},
      owner_{owner},
      method_{std::move(method)},
      signature_{std::move(signature)},
      options_{options},
      deadlines_{service.node().timers(),
                 [this](Timed& call) { on_due(static_cast<Outcall&>(call)); }},
      route_{service.node().timers(), [this] { route_waiting(); }},
      progress_check_{service.node().timers(), [this] { check_progress(); }} {}

void Caller::open() { service_.add(*this); }

// Servers

Status Caller::check_fit(const Offer& offer) const {
  const Signature& theirs = offer.signature;
  if (call_form(theirs) != call_form(signature_)) {
    return Error{Errc::type_mismatch,
                 fmt::format("the server {} and the client {}; write Streamed<T> alike at both",
                             call_form(theirs), call_form(signature_))};
  }
  return check_direction("requests", *signature_.request, *theirs.request).and_then([&] {
    return check_direction("replies", *theirs.reply, *signature_.reply);
  });
}

void Caller::on_offer(const std::shared_ptr<Offer>& offer) {
  Node& node = service_.node();
  if (!check_peer(node, *offer->session, Right::serve, method_)) return;
  if (const Status permitted = check_self(node, *offer->session, Right::call, method_);
      !permitted) {
    misfits_.push_back({offer.get(), permitted.error()});
  } else if (const Status fits = check_fit(*offer); fits) {
    if (servers_.empty()) {
      patience_ = first_patience;
      progress_check_.cancel();
      if (open_calls_ > 0) note_progress();
    }
    servers_.push_back(offer);
  } else {
    misfits_.push_back({offer.get(), service_.report_misfit(*offer, fits.error())});
  }
  owner_.on_servers_changed();
  route_.request();
}

void Caller::on_withdrawn(const Offer& offer) {
  std::erase_if(servers_, [&](const auto& server) { return server.get() == &offer; });
  std::erase_if(misfits_, [&](const Misfit& misfit) { return misfit.offer == &offer; });
  route_.request();
}

void Caller::on_room() {
  awaits_room_ = false;
  route_.request();
}

std::optional<Result<std::shared_ptr<const Offer>>> Caller::server() const {
  if (is_closed_) return Errc::closed;
  if (!servers_.empty()) return std::shared_ptr<const Offer>{servers_.front()};
  if (!misfits_.empty()) return misfits_.front().why;
  return std::nullopt;
}

// A call's stages

void Caller::start(std::shared_ptr<Outcall> call) {
  const std::size_t cost = call->payload.view().size() + call->headers.size();
  const bool is_full = open_calls_ >= options_.max_calls || !open_bytes_.has_room_for(cost);
  call->caller_ = this;
  call->cost_ = cost;
  ++open_calls_;
  open_bytes_.take(cost);

  if (is_closed_) return finish(std::move(call), Error{Errc::closed, "the bus is closed"});
  if (call->stage_ == Outcall::Stage::cancelled_early) {
    return finish(std::move(call), Errc::cancelled);
  }
  if (is_full) {
    return finish(std::move(call),
                  Error{Errc::overloaded,
                        fmt::format("this client of {} has {} calls and {} bytes in flight; wait "
                                    "for some, or raise ClientOptions::max_calls or budget_bytes",
                                    method_, open_calls_ - 1, open_bytes_.used() - cost)});
  }
  if (open_calls_ == 1 || !progress_check_.is_set()) note_progress();
  deadlines_.set(*call, call->deadline);
  route(std::move(call));
}

void Caller::route(std::shared_ptr<Outcall> call) {
  const Time now = service_.node().now();
  if (const auto* offer = waiting_.empty() ? least_loaded(servers_, now) : nullptr) {
    return send(std::move(call), *offer);
  }
  enqueue(std::move(call), Outcall::Stage::waiting);
  route_.request();
}

void Caller::route_waiting() {
  while (!waiting_.empty()) {
    if (const auto* offer = least_loaded(servers_, service_.node().now())) {
      send(take(*waiting_.front()), *offer);
    } else if (servers_.empty() && !misfits_.empty()) {
      Outcall& call = *waiting_.front();
      Error why = refusal(call, misfits_.front().why);
      finish(take(call), std::move(why));
    } else {
      if (!servers_.empty() && !std::exchange(awaits_room_, true)) service_.await_room(*this);
      return;
    }
  }
}

void Caller::send(std::shared_ptr<Outcall> call, const std::shared_ptr<Offer>& offer) {
  Session& session = *offer->session;
  const Time now = service_.node().now();
  if (call->deadline <= now) {
    return finish(std::move(call),
                  Error{Errc::timed_out,
                        fmt::format("the deadline passed before the call of {} could be sent to {}",
                                    method_, offer->server)});
  }
  const std::size_t size = call->payload.view().size();
  if (Status fits = check_size("request", size, session.peer().max_message_bytes); !fits) {
    return finish(std::move(call), std::move(fits));
  }

  call->stage_ = Outcall::Stage::sent;
  call->offer = offer;
  call->sent_at_ = now;
  call->id_ = offer->last_call = service_.next_id();
  ++offer->ours;
  const RequestHead head{
      .call = call->id_,
      .remaining = call->deadline == Time::max() ? Duration::max() : call->deadline - now,
      .method = offer->number,
      .credit = call->pipe ? call->pipe->open_to_server(session, call->id_) : 0};
  if (!session.send_copy(
          {MessageKind::request, packed(head), call->headers, call->payload.view()})) {
    session.send(offer->lane, request_message(head, call->headers, call->payload.share(call)));
  }
  service_.sent().add(std::move(call));
}

void Caller::enqueue(std::shared_ptr<Outcall> call, Outcall::Stage stage) {
  auto& queue = stage == Outcall::Stage::waiting ? waiting_ : resting_;
  Outcall& queued = *call;
  queued.stage_ = stage;
  queued.place_ = queue.insert(queue.end(), std::move(call));
}

std::shared_ptr<Outcall> Caller::take(Outcall& call) {
  if (call.stage_ == Outcall::Stage::sent) {
    --call.offer->ours;
    if (call.pipe) call.pipe->detach();
    return service_.sent().remove(call);
  }
  std::shared_ptr<Outcall> taken = std::move(*call.place_);
  (call.stage_ == Outcall::Stage::waiting ? waiting_ : resting_).erase(call.place_);
  return taken;
}

void Caller::finish(std::shared_ptr<Outcall> call, Status outcome) {
  assert(open_calls_ > 0 && call->stage_ != Outcall::Stage::finished);
  deadlines_.remove(*call);
  --open_calls_;
  open_bytes_.give_back(call->cost_);
  call->stage_ = Outcall::Stage::finished;
  call->outcome = std::move(outcome);
  if (call->pipe) call->pipe->end(call->outcome, call->outcome ? call->headers : SharedBytes{});
  owner_.on_finished(std::move(call));
}

// What ends an attempt

void Caller::on_reply(Outcall& call, const ReplyHead& head, ByteView headers,
                      const Incoming& message) {
  Offer& offer = *call.offer;
  offer.others = head.load - std::min(head.load, offer.ours - 1);
  const Time now = offer.others_seen = progress_at_ = service_.node().now();
  const Duration waited = now - call.sent_at_;
  const Duration took = waited - std::clamp(head.queue_time, Duration{}, waited);
  switch (head.ending) {
    case Ending::replied:
      note_success(offer, took);
      last_failure_.reset();
      call.payload.assign(message);
      call.headers = headers.empty() ? SharedBytes{} : SharedBytes::copy_of(headers);
      call.queue_time = head.queue_time;
      call.run_time = head.run_time;
      return finish(take(call), {});
    case Ending::failed:
      // The server's timer may run just ahead of ours, and its error explains nothing.
      if (call.deadline <= now) return time_out(call);
      note_failure(offer, servers_, took, now);
      last_failure_ = as_handler_error(read_error(message.body));
      return finish(take(call), *last_failure_);
    case Ending::overloaded:
      note_failure(offer, servers_, took, now);
      return retry_or_fail(
          call,
          refusal(call, {Errc::overloaded,
                         fmt::format(
                             "{} has no room for another call of {}; call later, add a server, or "
                             "raise ServerOptions::max_calls or budget_bytes",
                             offer.server, method_)}));
    case Ending::declined:
      return on_declined(call);
  }
}

void Caller::on_declined(Outcall& call) {
  if (call.pipe && call.pipe->has_begun()) {
    return finish(take(call), Error{Errc::peer_lost, "the server closed during the stream"});
  }
  route(take(call));
}

void Caller::on_lost(Outcall& call, const Error& why) {
  call.may_have_run_ = true;
  retry_or_fail(call, {Errc::peer_lost,
                       fmt::format("{}; the call of {} may have run", why.message(), method_)});
}

void Caller::retry_or_fail(Outcall& call, Error why) {
  last_failure_ = why;
  const Duration pause = options_.retry_delay * (1 << std::min(call.attempts_, most_doublings));
  const Time due = detail::later(service_.node().now(), pause);
  if (++call.attempts_ >= options_.attempts || due >= call.deadline ||
      (call.pipe && call.pipe->has_begun())) {
    return finish(take(call), std::move(why));
  }
  enqueue(take(call), Outcall::Stage::resting);
  deadlines_.set(call, due);
}

Error Caller::refusal(const Outcall& call, Error why) const {
  if (!call.may_have_run_) return why;
  return {Errc::peer_lost,
          fmt::format("a server was lost, where the call of {} may have run, and then {}", method_,
                      why.message())};
}

void Caller::on_due(Outcall& call) {
  if (call.deadline <= service_.node().now()) return time_out(call);
  deadlines_.set(call, call.deadline);
  route(take(call));
}

void Caller::time_out(Outcall& call) {
  if (call.stage_ == Outcall::Stage::sent) {
    const Time now = service_.node().now();
    note_failure(*call.offer, servers_, now - call.sent_at_, now);
  }
  give_up(call, expiry(call));
}

void Caller::cancel(Outcall& call) {
  using Stage = Outcall::Stage;
  if (call.stage_ == Stage::fresh) call.stage_ = Stage::cancelled_early;
  if (call.stage_ == Stage::cancelled_early || call.stage_ == Stage::finished) return;
  give_up(call, Errc::cancelled);
}

void Caller::give_up(Outcall& call, Error why) {
  if (call.stage_ == Outcall::Stage::sent) {
    const NoteHead note{call.id_, static_cast<std::uint32_t>(why.code()), NoteHead::Kind::cancel};
    call.offer->session->send(call.offer->lane, note_message(note));
    if (call.pipe) call.pipe->discard();
  }
  finish(take(call), std::move(why));
}

void Caller::fail_all(const Error& why) {
  while (!waiting_.empty()) give_up(*waiting_.front(), why);
  while (!resting_.empty()) give_up(*resting_.front(), why);
  if (open_calls_ == 0) return;
  const auto is_ours = [&](const Outcall& call) { return call.caller_ == this; };
  for (const auto& call : service_.sent().select(is_ours)) give_up(*call, why);
}

void Caller::close() {
  if (std::exchange(is_closed_, true)) return;
  if (open_calls_ > 0) fail_all({Errc::cancelled, "the bus closed before the reply came"});
  assert(open_calls_ == 0 && open_bytes_.used() == 0);
  servers_.clear();
  misfits_.clear();
  deadlines_.stop();
  route_.cancel();
  progress_check_.cancel();
  service_.remove(*this);
  owner_.on_servers_changed();
}

}  // namespace towpath::protocol
