// What a method does when its replies come faster than a caller's link takes them.
#include <fmt/core.h>

#include <algorithm>

#include "protocol/calls/callees.hpp"

namespace towpath::protocol {
namespace {

/// A caller with this part of the budget in held replies has its calls parked, until half is sent.
constexpr std::size_t callers_per_budget = 16;

std::size_t held_cost(const Incall& call) {
  return sizeof call + call.request.view().size() + call.headers.size() + call.reply.view().size() +
         call.reply_headers.size();
}

}  // namespace

bool Callee::must_wait(const Incall& call) const {
  if (call.pipe) return false;  // it follows the stream's items
  const Visitor& visitor = *call.visitor_;
  const std::size_t kind = reply_class(call.reply.view());
  const auto arrears = arrears_.find(visitor.session->epoch());
  return (arrears != arrears_.end() && !arrears->second.replies[kind].empty()) ||
         !visitor.session->has_room(visitor.reply_lanes[kind]);
}

// Parking cannot stop calls that have started. Those that hold a worker are few, and always get
// through; those that are answered later can be any number.
Status Callee::check_budget(const Incall& call) const {
  const auto arrears = arrears_.find(call.visitor_->session->epoch());
  if (held_bytes_.has_room_for(held_cost(call)) || arrears == arrears_.end() || !must_wait(call) ||
      arrears->second.replies[reply_class(call.reply.view())].size() <= 2 * std::size_t{workers_}) {
    return {};
  }
  return Error{Errc::limit_exceeded,
               fmt::format("the call of {} ran, but {} has no room for its reply beside {} bytes "
                           "of others that wait to be read; keep fewer calls in flight, or raise "
                           "ServerOptions::budget_bytes",
                           method_, service_.node().config().name, held_bytes_.used())};
}

void Callee::hold(const std::shared_ptr<Incall>& call) {
  Visitor& visitor = *call->visitor_;
  Arrears& arrears = arrears_[visitor.session->epoch()];
  call->stage_ = Incall::Stage::reply_held;
  arrears.replies[reply_class(call->reply.view())].emplace(call->id_, call);
  arrears.bytes += held_cost(*call);
  held_bytes_.take(held_cost(*call));
  ++held_;
  Callees::await_room(visitor, *this);

  const bool is_behind = arrears.bytes >= held_bytes_.limit() / callers_per_budget ||
                         held_bytes_.used() >= held_bytes_.limit() / 2;
  if (!is_behind || std::exchange(arrears.is_parking, true)) return;
  arrears.parked = owner_.take_back(*visitor.peer);
  std::ranges::sort(arrears.parked, {}, [](const auto& parked) { return parked->id_; });
  for (const auto& parked : arrears.parked) parked->stage_ = Incall::Stage::parked;
}

void Callee::forget_held(Incall& call) {
  const auto entry = arrears_.find(call.visitor_->session->epoch());
  Arrears& arrears = entry->second;
  const std::shared_ptr<Incall> kept = release(call);
  arrears.replies[reply_class(call.reply.view())].erase(call.id_);
  arrears.bytes -= held_cost(call);
  held_bytes_.give_back(held_cost(call));
  --held_;
  call.reply.release();  // the handler may have kept the call

  const bool has_caught_up = arrears.bytes <= held_bytes_.limit() / callers_per_budget / 2 &&
                             held_bytes_.used() < held_bytes_.limit() / 2;
  if (has_caught_up || arrears.bytes == 0) unpark(arrears);
  if (arrears.bytes == 0) arrears_.erase(entry);
}

void Callee::on_room(Visitor& visitor) {
  const std::uint32_t epoch = visitor.session->epoch();
  for (std::size_t kind = 0; kind < visitor.reply_lanes.size(); ++kind) {
    while (arrears_.contains(epoch) && visitor.session->has_room(visitor.reply_lanes[kind])) {
      const auto& replies = arrears_.at(epoch).replies[kind];
      if (replies.empty()) break;
      send_reply(replies.begin()->second);
      forget_held(*replies.begin()->second);
    }
  }
  if (arrears_.contains(epoch)) Callees::await_room(visitor, *this);
}

void Callee::send_all_held() {
  while (!arrears_.empty()) {
    const auto& replies = arrears_.begin()->second.replies;
    const std::shared_ptr<Incall>& call = replies[replies[0].empty() ? 1 : 0].begin()->second;
    send_reply(call);
    forget_held(*call);
  }
}

bool Callee::park(const std::shared_ptr<Incall>& call) {
  const auto arrears = arrears_.find(call->visitor_->session->epoch());
  if (arrears == arrears_.end() || !arrears->second.is_parking) return false;
  call->stage_ = Incall::Stage::parked;
  arrears->second.parked.push_back(call);
  return true;
}

void Callee::unpark(Incall& call) {
  Calls& parked = arrears_.at(call.visitor_->session->epoch()).parked;
  const auto place =
      std::ranges::lower_bound(parked, call.id_, {}, [](const auto& each) { return each->id_; });
  call.stage_ = Incall::Stage::with_owner;
  owner_.on_call(std::move(*place));
  parked.erase(place);
}

void Callee::unpark(Arrears& arrears) {
  if (!std::exchange(arrears.is_parking, false)) return;
  for (std::shared_ptr<Incall>& call : std::exchange(arrears.parked, {})) {
    call->stage_ = Incall::Stage::with_owner;
    owner_.on_call(std::move(call));
  }
}

void Callee::unpark_all() {
  for (auto& [epoch, arrears] : arrears_) unpark(arrears);
}

}  // namespace towpath::protocol
