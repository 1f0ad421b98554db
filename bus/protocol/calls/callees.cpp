#include "protocol/calls/callees.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace towpath::protocol {

std::uint32_t Callees::next_number() {
  do {
    ++last_number_;
  } while (last_number_ == 0 || callees_.contains(last_number_));
  return last_number_;
}

void Callees::add(std::uint32_t number, Callee& callee) {
  callees_.emplace(number, &callee);
  for (const auto& [epoch, visitor] : visitors_) callee.announce(*visitor.session);
}

void Callees::remove(std::uint32_t number) {
  callees_.erase(number);
  for (auto& [epoch, visitor] : visitors_) {
    const auto last = visitor.last_calls.extract(number);
    ControlWriter& control = visitor.session->control();
    control.add(wire::CreateWithdraw(control.builder(), number, last ? last.mapped() : 0));
  }
}

std::vector<std::shared_ptr<Incall>> Callees::calls_of(const Callee& callee) const {
  const auto is_its = [&](const Incall& call) {
    return call.callee_ == &callee && call.stage_ != Incall::Stage::reply_held;
  };
  std::vector<std::shared_ptr<Incall>> calls;
  for (const auto& [epoch, visitor] : visitors_) {
    std::ranges::move(visitor.calls.select(is_its), std::back_inserter(calls));
  }
  return calls;
}

void Callees::await_room(Visitor& visitor, Callee& callee) {
  std::vector<Callee*>& waiting = visitor.awaiting_room;
  if (std::ranges::find(waiting, &callee) == waiting.end()) waiting.push_back(&callee);
}

void Callees::forget_waits(Callee& callee) {
  for (auto& [epoch, visitor] : visitors_) std::erase(visitor.awaiting_room, &callee);
}

void Callees::on_room(Session& session) {
  Visitor& visitor = visitors_.at(session.epoch());
  if (visitor.awaiting_room.empty()) return;
  // Each in turn is the first, since the first may fill the lanes again.
  std::vector<Callee*> waiting = std::exchange(visitor.awaiting_room, {});
  std::ranges::rotate(waiting, waiting.begin() + 1);
  for (Callee* callee : waiting) callee->on_room(visitor);
}

void Callees::on_start(Session& session) {
  visitors_.emplace(session.epoch(),
                    Visitor{.session = &session,
                            .peer = std::make_shared<const Peer>(session.peer()),
                            .reply_lanes = {session.new_lane(), session.new_lane()},
                            .refusal_lane = session.new_lane()});
  for (const auto& [number, callee] : callees_) callee->announce(session);
}

void Callees::on_key(Session& session) {
  visitors_.at(session.epoch()).peer = std::make_shared<const Peer>(session.peer());
}

void Callees::on_end(Session& session, const Error& why) {
  const auto is_any = [](const Incall& /*call*/) { return true; };
  for (const auto& call : visitors_.at(session.epoch()).calls.select(is_any)) {
    call->callee_->drop(*call, why.code() == Errc::closed ? Errc::cancelled : Errc::peer_lost);
  }
  visitors_.erase(session.epoch());
}

Status Callees::on_op(Session& session, const wire::Op& op) {
  const wire::Misfit* misfit = op.body_as_Misfit();
  if (misfit == nullptr) return {};
  const auto callee = callees_.find(misfit->method());
  if (callee == callees_.end()) return {};
  const std::string& method = callee->second->method();
  node_.raise({.kind = Event::Kind::type_mismatch,
               .peer = session.peer().name,
               .topic = method,
               .cause = Errc::type_mismatch,
               .message = fmt::format("{} cannot call our {}: {}", session.peer().name, method,
                                      text_of(misfit->reason()).substr(0, max_reason_bytes))});
  return {};
}

Status Callees::on_message(Session& session, const Incoming& message) {
  Visitor& visitor = visitors_.at(session.epoch());
  if (message.kind == MessageKind::request) return on_request(visitor, message);
  return on_note(visitor, message);
}

Status Callees::on_request(Visitor& visitor, const Incoming& message) {
  ByteView headers;
  const Result<RequestHead> head =
      parse_request(message, node_.config().max_message_bytes, headers);
  if (!head) return head.error();
  const auto callee = callees_.find(head->method);
  if (callee == callees_.end()) return {};  // the Withdraw on its way sends the call elsewhere

  CallId& last = visitor.last_calls[head->method];
  if (head->call <= last || visitor.calls.find(head->call) != nullptr) {
    return violation("it numbered a call out of turn");
  }
  if (visitor.session->bytes_in(visitor.refusal_lane) > max_control_bytes) {
    return violation("it calls faster than it reads the refusals");
  }
  last = head->call;
  if (const Status permitted =
          check_peer(node_, *visitor.session, Right::call, callee->second->method());
      !permitted) {
    visitor.session->send(visitor.refusal_lane,
                          reply_message({.call = head->call, .ending = Ending::failed}, {},
                                        error_body(permitted.error())));
    return {};
  }
  callee->second->on_request(visitor, *head, headers, message);
  return {};
}

Status Callees::on_note(Visitor& visitor, const Incoming& message) {
  const Result<NoteHead> note = parse_note(message, node_.config().max_message_bytes);
  if (!note) return note.error();
  Incall* const found = visitor.calls.find(note->call);
  if (note->is_from_server || found == nullptr) return {};
  Incall& call = *found;
  if (note->kind != NoteHead::Kind::cancel) {
    return call.pipe ? call.pipe->on_note(*note, message) : Status{};
  }
  const bool has_expired = note->amount == static_cast<std::uint32_t>(Errc::timed_out);
  call.callee_->drop(call, has_expired ? Errc::timed_out : Errc::cancelled);
  return {};
}

}  // namespace towpath::protocol
