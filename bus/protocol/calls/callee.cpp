#include "protocol/calls/callee.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>

#include "protocol/calls/callees.hpp"

namespace towpath::protocol {
namespace {

void fail_instead(Incall& call, const Error& why) {
  const SharedBytes body = error_body(why);
  call.ending = Ending::failed;
  call.reply.assign(body, &body);
}

std::size_t request_cost(const Incall& call) {
  return call.request.view().size() + call.headers.size();
}

}  // namespace

Callee::Callee(Callees& service, Owner& owner, std::string method, Signature signature,
               const ServerOptions& options, std::size_t workers)
    : service_{service},
      owner_{owner},
      method_{std::move(method)},
      signature_{std::move(signature)},
      max_calls_{options.max_calls},
      workers_{static_cast<std::uint32_t>(std::min<std::size_t>(workers, UINT32_MAX))},
      deadlines_{service.node().timers(),
                 [this](Timed& call) { drop(static_cast<Incall&>(call), Errc::timed_out); }},
      request_bytes_{options.budget_bytes},
      held_bytes_{options.budget_bytes} {}

void Callee::open() {
  number_ = service_.next_number();
  service_.add(number_, *this);
}

void Callee::announce(Session& session) const {
  const std::uint32_t request = session.announce(signature_.request);
  const std::uint32_t reply = session.announce(signature_.reply);
  ControlWriter& control = session.control();
  const auto name = control.text(method_);
  control.add(wire::CreateOffer(control.builder(), number_, name, request, reply,
                                signature_.streams_requests, signature_.streams_replies, workers_));
}

std::uint32_t Callee::reported_load() const noexcept {
  return static_cast<std::uint32_t>(std::min<std::size_t>(pending_, UINT32_MAX));
}

void Callee::on_request(Visitor& visitor, const RequestHead& head, ByteView headers,
                        const Incoming& message) {
  Session& session = *visitor.session;
  const std::size_t cost = message.body.size() + headers.size();
  if (pending_ >= max_calls_ || !request_bytes_.has_room_for(cost)) {
    ++failed_;
    const ReplyHead refusal{
        .call = head.call, .load = reported_load(), .ending = Ending::overloaded};
    return session.send(visitor.refusal_lane, reply_message(refusal, {}, {}));
  }

  std::shared_ptr<Incall> call = owner_.make_call();
  call->request.assign(message);
  if (!headers.empty()) call->headers = SharedBytes::copy_of(headers);
  call->arrived = service_.node().now();
  call->deadline = detail::later(call->arrived, head.remaining);
  call->peer = visitor.peer;
  call->id_ = head.call;
  call->callee_ = this;
  call->visitor_ = &visitor;
  if (call->pipe) call->pipe->open_to_caller(session, head.call, head.credit);

  ++pending_;
  ++awaited_;
  request_bytes_.take(cost);
  deadlines_.set(*call, call->deadline);
  visitor.calls.add(call);
  if (held_ == 0 || !park(call)) owner_.on_call(std::move(call));
}

void Callee::finish(const std::shared_ptr<Incall>& call) {
  assert(pending_ > 0 && awaited_ <= pending_ && call->stage_ == Incall::Stage::with_owner);
  --pending_;
  request_bytes_.give_back(request_cost(*call));
  if (call->visitor_ == nullptr) {
    ++failed_;
    return;
  }
  --awaited_;
  if (call->ending == Ending::replied) {
    Status fits = check_size("reply", call->reply.view().size(), call->peer->max_message_bytes);
    if (fits && held_ > 0) fits = check_budget(*call);
    if (!fits) fail_instead(*call, fits.error());
  }
  ++(call->ending == Ending::replied ? answered_ : failed_);
  Session& session = *call->visitor_->session;
  if (call->pipe || !session.send_copy({MessageKind::reply, packed(reply_head(*call)),
                                        call->reply_headers, call->reply.view()})) {
    if (must_wait(*call)) return hold(call);
    send_reply(call);
  }
  if (call->pipe) call->pipe->end(Error{Errc::cancelled, "the call has been answered"});
  release(*call);
}

ReplyHead Callee::reply_head(const Incall& call) const noexcept {
  return {call.id_, call.queue_time, call.run_time, reported_load(), call.ending};
}

void Callee::send_reply(const std::shared_ptr<Incall>& call) {
  const Visitor& visitor = *call->visitor_;
  const LaneId lane =
      call->pipe ? call->pipe->flush() : visitor.reply_lanes[reply_class(call->reply.view())];
  visitor.session->send(
      lane, reply_message(reply_head(*call), call->reply_headers, call->reply.share(call)));
}

std::shared_ptr<Incall> Callee::release(Incall& call) {
  deadlines_.remove(call);
  return std::exchange(call.visitor_, nullptr)->calls.remove(call);
}

void Callee::drop(Incall& call, Errc why) {
  if (call.stage_ == Incall::Stage::reply_held) return forget_held(call);
  if (call.stage_ == Incall::Stage::parked) unpark(call);
  --awaited_;
  call.dropped = why;
  if (call.pipe) {
    if (!is_closed_) call.pipe->discard();  // or the reply that `close` sent would go too
    call.pipe->end(why);
  }
  owner_.on_dropped(release(call));
}

void Callee::withdraw() {
  if (number_ != 0) service_.remove(std::exchange(number_, 0));
}

std::vector<std::shared_ptr<Incall>> Callee::awaited_calls() const {
  return awaited_ == 0 ? std::vector<std::shared_ptr<Incall>>{} : service_.calls_of(*this);
}

void Callee::close() {
  is_closed_ = true;
  withdraw();
  send_all_held();
  for (const std::shared_ptr<Incall>& call : awaited_calls()) {
    const Error why{Errc::peer_lost,
                    fmt::format("{} closed before it answered; the call of {} may have run",
                                service_.node().config().name, method_)};
    const Visitor& visitor = *call->visitor_;
    visitor.session->send(
        call->pipe ? call->pipe->flush() : visitor.reply_lanes[0],
        reply_message({.call = call->id_, .ending = Ending::failed}, {}, error_body(why)));
    drop(*call, Errc::cancelled);
  }
  deadlines_.stop();
  service_.forget_waits(*this);
}

MethodStats Callee::stats() const {
  return {.name = method_,
          .request_type = signature_.request->name,
          .reply_type = signature_.reply->name,
          .answered = answered_,
          .failed = failed_,
          .pending = pending_};
}

}  // namespace towpath::protocol
