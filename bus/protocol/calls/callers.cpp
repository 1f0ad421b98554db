#include "protocol/calls/callers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/session/beyond.hpp"
#include "protocol/wire/names.hpp"

namespace towpath::protocol {
namespace {

constexpr std::size_t most_near_methods = 3;

template <typename Multimap, typename Value>
void erase_entry(Multimap& map, const std::string& key, const Value* value) {
  const auto [first, end] = map.equal_range(key);
  map.erase(std::find_if(first, end, [&](const auto& entry) { return &*entry.second == value; }));
}

}  // namespace

void Callers::add(Caller& caller) {
  callers_.emplace(caller.method(), &caller);
  for (auto [known, end] = by_method_.equal_range(caller.method()); known != end; ++known) {
    caller.on_offer(known->second);
  }
}

void Callers::remove(Caller& caller) {
  erase_entry(callers_, caller.method(), &caller);
  std::erase(stalled_, &caller);
  near_misses_.erase(caller.method());
}

const std::vector<std::string>& Callers::near_misses(const std::string& method) {
  const auto [known, is_new] = near_misses_.try_emplace(method);
  std::vector<std::string>& names = known->second;
  if (!is_new) return names;
  for (auto next = by_method_.begin(); next != by_method_.end() && names.size() < most_near_methods;
       next = by_method_.upper_bound(next->first)) {
    if (is_near_miss(method, next->first)) names.push_back(next->first);
  }
  return names;
}

Error Callers::report_misfit(const Offer& offer, const Error& why) {
  ControlWriter& control = offer.session->control();
  const auto reason = control.reason(why);
  control.add(wire::CreateMisfit(control.builder(), offer.number, reason));
  std::string message =
      fmt::format("cannot call {} at {}: {}", offer.method, offer.server, why.message());
  node_.raise({.kind = Event::Kind::type_mismatch,
               .peer = offer.server,
               .topic = offer.method,
               .cause = Errc::type_mismatch,
               .message = message});
  return {Errc::type_mismatch, std::move(message)};
}

Outcall* Callers::find(const Session& session, CallId id) const {
  Outcall* const call = sent_.find(id);
  return call != nullptr && call->offer->session == &session ? call : nullptr;
}

void Callers::await_room(Caller& caller) { stalled_.push_back(&caller); }

void Callers::on_room(Session& /*session*/) {
  for (Caller* caller : std::exchange(stalled_, {})) caller->on_room();
}

void Callers::on_start(Session& session) { offers_.try_emplace(session.epoch()); }

void Callers::on_end(Session& session, const Error& why) {
  const auto ended = offers_.extract(session.epoch());
  for (const auto& [number, offer] : ended.mapped()) forget(*offer);
  const auto was_there = [&](const Outcall& call) { return call.offer->session == &session; };
  for (const auto& call : sent_.select(was_there)) call->caller_->on_lost(*call, why);
}

void Callers::forget(const Offer& offer) {
  for (auto [entry, end] = callers_.equal_range(offer.method); entry != end; ++entry) {
    entry->second->on_withdrawn(offer);
  }
  erase_entry(by_method_, offer.method, &offer);
  near_misses_.clear();
}

Status Callers::on_op(Session& session, const wire::Op& op) {
  if (const wire::Offer* offer = op.body_as_Offer()) return on_offer(session, *offer);
  if (const wire::Withdraw* withdraw = op.body_as_Withdraw()) on_withdraw(session, *withdraw);
  return {};
}

Status Callers::on_offer(Session& session, const wire::Offer& offer) {
  const std::string_view method = text_of(offer.name());
  const Result<TypeRef> request = session.their_type(offer.request());
  const Result<TypeRef> reply = session.their_type(offer.reply());
  if (!request || !reply) return request ? reply.error() : request.error();
  if (Status good = check_name("method", method); !good) return good;
  Numbered& offers = offers_.at(session.epoch());
  if (offers.contains(offer.method())) return violation("it used a method's number twice");
  if (offers.size() >= max_handles) return violation("it offers too many methods");

  const auto known = std::make_shared<Offer>(
      Offer{.method = std::string{method},
            .server = session.peer().name,
            .signature = {*request, *reply, offer.streams_requests(), offer.streams_replies()},
            .session = &session,
            .number = offer.method(),
            .lane = session.new_lane(),
            .workers = std::max(offer.workers(), 1U)});
  offers.emplace(known->number, known);
  by_method_.emplace(known->method, known);
  near_misses_.clear();
  for (auto [entry, end] = callers_.equal_range(known->method); entry != end; ++entry) {
    entry->second->on_offer(known);
  }
  return {};
}

void Callers::on_withdraw(Session& session, const wire::Withdraw& withdraw) {
  const auto entry = offers_.at(session.epoch()).extract(withdraw.method());
  if (!entry) return;
  const std::shared_ptr<Offer>& offer = entry.mapped();
  forget(*offer);
  if (offer->ours == 0) return;
  const auto came_late = [&](const Outcall& call) {
    return call.offer == offer && call.id_ > withdraw.last_call();
  };
  for (const auto& call : sent_.select(came_late)) call->caller_->on_declined(*call);
  if (const std::optional<Loss> loss = loss_of(withdraw.loss())) {
    const auto was_there = [&](const Outcall& call) { return call.offer == offer; };
    for (const auto& call : sent_.select(was_there)) call->caller_->on_lost(*call, loss->why);
  }
}

Status Callers::on_message(Session& session, const Incoming& message) {
  const std::size_t limit = node_.config().max_message_bytes;
  if (message.kind == MessageKind::reply) {
    ByteView headers;
    const Result<ReplyHead> head = parse_reply(message, limit, headers);
    if (!head) return head.error();
    if (Outcall* call = find(session, head->call)) {
      call->caller_->on_reply(*call, *head, headers, message);
    }
  } else {
    const Result<NoteHead> note = parse_note(message, limit);
    if (!note) return note.error();
    Outcall* call = note->is_from_server ? find(session, note->call) : nullptr;
    if (call != nullptr && call->pipe) return call->pipe->on_note(*note, message);
  }
  return {};
}

}  // namespace towpath::protocol
